"""The stored table of the fleet's held-out errors, and how a system's own errors scale it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ftrnn.fleet.model import defaults


@dataclass(frozen=True)
class Calibration:
    """The fleet's errors on held-out rows, standardised."""

    horizons: np.ndarray  # (bins,): the last number of steps ahead in each
    squared_errors: np.ndarray  # (bins, outputs)
    unexplained: np.ndarray  # the part of those that the members' disagreement does not account for
    levels: np.ndarray
    quantiles: np.ndarray  # of |error| / predicted spread, at those levels
    cold_start: np.ndarray | None = None  # as `cold_start_errors` gives them; earlier releases have none
    profile: np.ndarray | None = None  # (outputs, 2, knots): predicted levels, and an error's relative size
    signal_ranges: np.ndarray | None = None  # (2, signals): those of the linear states that it was fitted on

    def at(self, ahead: np.ndarray) -> np.ndarray:
        """(..., outputs): the squared errors so many steps ahead."""
        return self.squared_errors[horizon_bins(self.horizons, ahead)]

    def relative_sizes(self, predicted: np.ndarray) -> np.ndarray | float:
        """(..., outputs): how much larger than usual an error is at these standardised predictions."""
        if self.profile is None:
            return 1.0
        return np.stack([np.interp(predicted[..., at], *x) for at, x in enumerate(self.profile)], -1)

    def half_width(self, interval: float) -> float:
        """Of a band that holds this share, in spreads."""
        return float(np.interp(interval, self.levels, self.quantiles))

    def cold_start_errors(self, ages: np.ndarray) -> np.ndarray | float:
        if self.cold_start is None or not self.cold_start.any():
            return 0.0
        return np.stack([np.interp(ages, self.cold_start[:, 0], x) for x in self.cold_start.T[1:]], -1)

    @cached_property
    def settling(self) -> int:
        """The steps after which a cold start adds little to the error."""
        ages = np.arange(0 if self.cold_start is None else self.cold_start[-1, 0] + 1)
        return int((self.cold_start_errors(ages) > defaults.SETTLED * self.squared_errors[:1]).any(1).sum())


def horizon_bins(horizons: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    return np.minimum(np.searchsorted(horizons, ahead), len(horizons) - 1)


def error_ratio(measured: np.ndarray, labels: np.ndarray | int, expected: np.ndarray | float) -> np.ndarray:
    """A system's squared error over the fleet's, from the ratio that was `measured` on so many labels.

    Few rows seldom hold the hard cases, so small errors on them are shrunk toward the ratio that was
    `expected` without them. That also stands in for a NaN.
    """
    weight = labels / (labels + defaults.FLEET_LABELS)
    return np.where(
        np.isnan(measured), expected, np.maximum(measured, weight * measured + (1 - weight) * expected)
    )
