"""Initial values of matrices."""

import numpy as np


def dense(inputs: int, outputs: int, rng: np.random.Generator) -> np.ndarray:
    """Keeps standardised inputs in the near-linear range of a unit."""
    return rng.standard_normal((inputs, outputs)) * 0.5 / np.sqrt(max(inputs, 1))


def spectral_radius(matrix: np.ndarray) -> float:
    return float(np.abs(np.linalg.eigvals(matrix)).max())


def recurrent(units: int, rng: np.random.Generator, radius: float = 1.1) -> np.ndarray:
    matrix = rng.standard_normal((units, units))
    return matrix * radius / spectral_radius(matrix)
