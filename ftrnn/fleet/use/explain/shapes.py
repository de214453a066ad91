"""A step response as an engineer states it: a dead time, and one or two lags or a damped swing."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

# A misfit is the root mean square of what a curve leaves, over the response's peak.
_GOOD, _POOR = 0.002, 0.1
_CLEAR_GAIN = 0.6  # a curve with more parameters must bring the misfit below this share
_MOST_POINTS = 400


@dataclass(frozen=True)
class Shape:
    """In steps. A swing's `time_constant` is that of its decay."""

    dead_time: float = np.nan
    time_constant: float = np.nan
    second_time_constant: float = np.nan
    period: float = np.nan


def shape_of(response: np.ndarray) -> Shape:
    """The simplest that fits a settled response. It is empty if none does, as for one that returns to 0."""
    peak = np.abs(response).max()
    settling = np.flatnonzero(np.abs(response - response[-1]) > 0.05 * peak).max(initial=0) + 1
    times = np.unique(np.linspace(0, min(2 * settling + 8, len(response) - 1), _MOST_POINTS).astype(int))
    values, rise = response[times] / peak, np.argmax(np.abs(response) > 0.63 * peak) + 1.0
    misfit, (dead, lag) = _fitted(_one_lag, times, values, rise, [1])
    shape = Shape(dead, lag)
    if misfit > _GOOD:
        closer, (dead, *lags) = _fitted(_two_lags, times, values, rise, [0.7, 0.3])
        if closer < _CLEAR_GAIN * misfit:
            misfit, shape = closer, Shape(dead, max(lags), min(lags))
    if misfit > _GOOD and peak > 1.02 * abs(response[-1]):
        closer, (dead, decay, period) = _fitted(_swing, times, values, rise, [1, 4])
        if closer < _CLEAR_GAIN * misfit:
            misfit, shape = closer, Shape(dead, decay, period=period)
    return shape if misfit < _POOR else Shape()


def _one_lag(t: np.ndarray, lag: float) -> np.ndarray:
    return -np.expm1(-t / lag)


def _two_lags(t: np.ndarray, one: float, other: float) -> np.ndarray:
    slow, fast = max(one, other) * (1 + 1e-6), min(one, other)  # the formula needs them apart
    return 1 - (slow * np.exp(-t / slow) - fast * np.exp(-t / fast)) / (slow - fast)


def _swing(t: np.ndarray, decay: float, period: float) -> np.ndarray:
    rate = 2 * np.pi / period
    return 1 - np.exp(-t / decay) * (np.cos(rate * t) + np.sin(rate * t) / (rate * decay))


def _fitted(
    curve: Callable[..., np.ndarray], times: np.ndarray, values: np.ndarray, rise: float, shares: list[float]
) -> tuple[float, list[float]]:
    """The misfit, then the dead time and the curve's own times, which start from `shares` of the `rise`."""

    def errors(guess: np.ndarray) -> np.ndarray:
        unit = curve(np.maximum(times - guess[0], 0), *np.exp(guess[1:]))
        return values - unit * (unit @ values) / (unit @ unit + 1e-300)

    # An output that moves in its input's own row is as one whose input changed up to a step before.
    longest = 10.0 * (times[-1] + 1)
    bounds = [-1, *[np.log(0.01)] * len(shares)], [longest, *[np.log(longest)] * len(shares)]
    starts = ([dead * rise - 0.5, *np.log((1 - dead) * rise * np.array(shares))] for dead in (0, 0.3, 0.7))
    best = min((least_squares(errors, start, bounds=bounds) for start in starts), key=lambda x: x.cost)
    return float(np.sqrt(np.mean(best.fun**2))), [max(best.x[0], 0.0), *np.exp(best.x[1:])]
