"""What is known of a system's own parameters: one Gaussian for each member.

With no labels it is the fleet's prior, or what descriptors say. Adapting conditions it on labels. An update
lets it drift, and conditions it again. Bands draw from it, and the filter starts from it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.linear import Linear


@dataclass(frozen=True)
class Belief:
    """A `label_variance` is that of one standardised error, as `Model` has it."""

    mean: np.ndarray  # (Q,)
    precision: np.ndarray  # (Q, Q); zero where nothing is known

    @classmethod
    def of(cls, mean: np.ndarray, covariance: np.ndarray) -> "Belief":
        return cls(mean, _inverse(covariance))

    @property
    def covariance(self) -> np.ndarray:
        return _inverse(self.precision)

    def deviations(self, rng: np.random.Generator) -> np.ndarray:
        """(draws, Q), about the mean."""
        normal = rng.standard_normal((len(self.mean), defaults.DRAWS))
        return solve_triangular(np.linalg.cholesky(floored(self.precision)).T, normal).T

    def drifted(self, covariance: np.ndarray) -> "Belief":
        """After a random walk with this covariance."""
        return Belief.of(self.mean, self.covariance + covariance)

    def conditioned(self, fitted: Linear, label_variance: float) -> "Belief":
        """Laplace's approximation, from the errors at the most probable parameters."""
        gram = fitted.normal_equations(slice(None), fitted.at).gram
        variance = max(label_variance, np.mean(fitted.errors**2))
        # A unit prior keeps the directions that nothing determines within the range of trained weights.
        return Belief(fitted.at, (gram + label_variance * self.precision) / variance + np.eye(len(gram)))

    def held_out_errors(self, linear: Linear, label_variance: float) -> np.ndarray:
        """The error of each label, when this belief is conditioned on all blocks of rows but that label's."""
        whole, errors = linear.normal_equations(slice(None), self.mean), linear.errors.copy()
        for block in linear.blocks:
            rest = whole - linear.normal_equations(block, self.mean)
            move = np.linalg.lstsq(rest.gram + label_variance * self.precision, rest.moment)[0]
            errors[block] -= linear.jacobian[block] @ (self.mean + move - linear.at)
        return errors


def floored(matrix: np.ndarray) -> np.ndarray:
    """Positive definite despite rounding."""
    return matrix + 1e-13 * matrix.trace() * np.eye(len(matrix))


def _inverse(matrix: np.ndarray) -> np.ndarray:
    root = solve_triangular(np.linalg.cholesky(floored(matrix)), np.eye(len(matrix)), lower=True)
    return root.T @ root
