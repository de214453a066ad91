"""What both filters do with a reading: judge it, take it in, and size the bands by it."""

from typing import NamedTuple

import numpy as np

from ftrnn.fleet.model import defaults
from ftrnn.fleet.track.jit import inner

# An output's row of habits: what its latest readings say.
MISS = 0  # the mean size of an error just before its reading, over the filter's standard deviation
BAND = 1  # the same for the predictions that were given out, however far ahead they were
FAR = 2  # the last reading's miss if it was far, and otherwise 0
LEAN = 3  # the mean of the latest misses, with their signs
HASTE = 4  # the logarithm of the level's added variance, as a share of a miss's
HABITS = 5

NORMAL_MISS = (2 / np.pi) ** 0.5  # of a standard Gaussian
_LEAN_MEMORY = 8
_SOME_LAG, _SOME_NOISE = 2.0, 1.5  # what chance alone does to the haste, and to the size of misses
_LARGEST_MISS = 4.0  # that counts toward a mean, as a multiple of it


class Rules(NamedTuple):
    """Thresholds are passed in, since compiled code would keep the values that it was first cached with."""

    far: float = defaults.FAR_READING
    wild: float = defaults.WILD_READING
    impossible: float = defaults.IMPOSSIBLE_READING
    miss_memory: float = defaults.MISS_MEMORY
    band_memory: float = defaults.MISS_MEMORY
    least_haste: float = float(np.log(defaults.LEAST_HASTE))
    haste_rate: float = defaults.HASTE_RATE
    gain_haste: float = defaults.GAIN_HASTE


def first_habits(error_ratio: np.ndarray, rules: Rules) -> np.ndarray:
    habits = np.zeros((len(error_ratio), HABITS))
    habits[:, MISS] = habits[:, BAND] = NORMAL_MISS * np.sqrt(error_ratio)
    habits[:, HASTE] = rules.least_haste
    return habits


@inner
def judge(error: float, variance: float, habits: np.ndarray, rules: Rules) -> tuple[float, float, bool]:
    """For one reading: its miss in usual misses, a factor on its variance, and if it confirms a jump."""
    size = error / np.sqrt(variance)
    miss = size * NORMAL_MISS / habits[MISS]
    far = abs(miss) > rules.far
    jump = far and miss * habits[FAR] > 0
    if far and miss * habits[FAR] < 0:  # far to either side in turn: the readings have become noisier
        habits[MISS] *= min(abs(miss), abs(habits[FAR])) / 2
        miss = size * NORMAL_MISS / habits[MISS]
        far = abs(miss) > rules.far
    habits[FAR] = miss if far else 0.0
    habits[MISS] = _averaged(habits[MISS], abs(size), rules.miss_memory)
    # Misses that keep their sign show a filter that lags. Those that alternate show one that is too hasty.
    bounded = min(max(miss, -2.0), 2.0)
    agreement = bounded * habits[LEAN] * np.sqrt(2 * _LEAN_MEMORY - 1)
    habits[HASTE] = min(max(habits[HASTE] + rules.haste_rate * (agreement - 0.2), rules.least_haste), 0.0)
    habits[LEAN] += (bounded - habits[LEAN]) / _LEAN_MEMORY
    return abs(miss), (miss / rules.far) ** 4 if far and not jump else 1.0, jump


@inner
def excess_noise(habits: np.ndarray, rules: Rules) -> float:
    """A factor on a reading's variance. Misses that are far too large, with no sign of lag, are its noise."""
    lagging = max(habits[HASTE] - rules.least_haste - _SOME_LAG, 0.0)
    return max((habits[MISS] / NORMAL_MISS / _SOME_NOISE) ** 2 * np.exp(-lagging), 1.0)


@inner
def resize_band(error: float, deviation: float, habits: np.ndarray, rules: Rules) -> None:
    if deviation > 0 and np.isfinite(error):
        habits[BAND] = _averaged(habits[BAND], abs(error) / deviation, rules.band_memory)


@inner
def _averaged(mean: float, size: float, memory: float) -> float:
    return max(mean + (min(size, _LARGEST_MISS * mean) - mean) / memory, 1e-3)


@inner
def condition(covariance: np.ndarray, cross: np.ndarray, variance: float) -> None:
    """Kalman's update of a covariance, by one reading with this variance and these covariances."""
    for i in range(len(cross)):
        gain = cross[i] / variance
        for j in range(len(cross)):
            covariance[i, j] -= gain * cross[j]


@inner
def last_seen(clock: float, delay: float, horizon: float) -> float:
    """The last step whose readings the prediction for step `clock` may use."""
    return np.floor((clock - 1) / horizon) * horizon - delay


@inner
def fill(target: np.ndarray, value: float) -> None:
    for i in range(len(target)):
        target[i] = value
