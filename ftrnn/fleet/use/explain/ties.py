"""Inputs that are a linear function of others in a log, so that their effects cannot be told apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ftrnn.data.episodes import Episode

_UNEXPLAINED = 1e-3  # of an input's variance: too little to show an effect of its own
_LEAST_PART = 0.02  # of its standard deviation, for another input to be named
_MOST_ROWS = 20_000


@dataclass(frozen=True)
class Tie:
    """The input equals `inputs @ slopes + offset`."""

    input: int
    slopes: np.ndarray
    offset: float

    @property
    def inputs(self) -> set[int]:
        return {self.input, *np.flatnonzero(self.slopes).tolist()}


def ties(episodes: Sequence[Episode]) -> list[Tie]:
    """Each input is regressed on the earlier ones that are not tied themselves."""
    if not episodes:
        return []
    inputs = np.concatenate([x.inputs for x in episodes])
    inputs = inputs[:: 1 + len(inputs) // _MOST_ROWS]
    mean, spread = inputs.mean(0), inputs.std(0)
    moving = np.flatnonzero(np.ptp(inputs, 0) > 0)
    correlation = np.eye(len(mean))
    correlation[np.ix_(moving, moving)] = np.corrcoef(inputs[:, moving].T) if len(moving) > 1 else 1
    found, free = [], list[int]()
    for at in moving.tolist():
        shares = np.linalg.solve(correlation[np.ix_(free, free)], correlation[free, at])
        if 1 - shares @ correlation[free, at] > _UNEXPLAINED:
            free.append(at)
            continue
        slopes = np.zeros(len(mean))
        slopes[free] = np.where(np.abs(shares) > _LEAST_PART, shares * spread[at] / spread[free], 0)
        offset = mean[at] - mean @ slopes
        found.append(Tie(at, slopes, float(offset * (abs(offset) > _LEAST_PART * spread[at]))))
    return found
