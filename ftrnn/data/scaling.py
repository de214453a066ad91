"""Standardisation of columns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True)
class Scaling:
    """Of arrays, and of PyTensor expressions."""

    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, rows: np.ndarray) -> "Scaling":
        """From the flagged `rows` only. NaN is passed over, and a constant column stays at zero."""
        mean, spread = np.zeros(values.shape[1]), np.ones(values.shape[1])
        for at, column in enumerate(values.T):
            known = column[rows & ~np.isnan(column)]
            if known.size:
                mean[at] = known.mean()
                spread[at] = known.std() if np.ptp(known) > 1e-12 * abs(mean[at]) else max(abs(mean[at]), 1)
        return cls(mean, spread)

    def apply(self, values: Any) -> Any:
        return (values - self.mean) / self.spread

    def undo(self, values: Any) -> Any:
        return values * self.spread + self.mean


class Scalings(NamedTuple):
    inputs: Scaling
    outputs: Scaling
