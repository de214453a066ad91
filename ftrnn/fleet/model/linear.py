"""A system's errors as a linear function of its own parameters."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Linear:
    """errors - jacobian @ (own - at), with one row for each label, in time order."""

    at: np.ndarray
    errors: np.ndarray
    jacobian: np.ndarray
    rows: np.ndarray  # of the record
    outputs: np.ndarray
    ahead: np.ndarray  # steps from the window's start
    weight: float  # that makes sums count each of the log's labels once

    def normal_equations(self, chosen: np.ndarray | slice, centre: np.ndarray) -> "Quadratic":
        jacobian = self.jacobian[chosen]
        errors = self.errors[chosen] - jacobian @ (centre - self.at)
        sums = (jacobian.T @ jacobian, errors @ jacobian, errors @ errors)
        return Quadratic(*(self.weight * x for x in sums))


@dataclass(frozen=True)
class Quadratic:
    """The sum of squared errors after a move from some centre."""

    gram: np.ndarray
    moment: np.ndarray
    squares: float

    def __sub__(self, other: "Quadratic") -> "Quadratic":
        return Quadratic(self.gram - other.gram, self.moment - other.moment, self.squares - other.squares)

    def __call__(self, moves: np.ndarray) -> np.ndarray:
        value = self.squares + ((moves @ self.gram - 2 * self.moment) * moves).sum(-1)
        return np.maximum(value, 1e-12 * self.squares + 1e-300)
