"""A system's errors as a linear function of its own parameters."""

from dataclasses import dataclass

import numpy as np

from ftrnn.fleet.model import defaults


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

    @property
    def labelled_rows(self) -> int:
        return len(np.unique(self.rows))

    @property
    def blocks(self) -> list[np.ndarray]:
        """Flags for each block of consecutive rows, for cross-validation."""
        label = np.unique(self.rows, return_inverse=True)[1]
        block = label * defaults.OWN_BLOCKS // (label[-1] + 1)
        return [block == at for at in np.unique(block)]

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
