"""Kalman's equations for one reading at a time, made robust by running statistics of the innovations.

Numba compiles these functions, and a C export prints them. So they keep to what `codegen.c_functions` takes.
"""

from typing import NamedTuple

import numpy as np

from ftrnn.fleet.model import defaults
from ftrnn.fleet.track.jit import inner

# An output's running statistics. An innovation is a reading less what the filter expected of it.
SCALE = 0  # the mean size of an innovation, over the filter's standard deviation
BAND = 1  # the same for the predictions that were given out, however far ahead they were
OUTLIER = 2  # the last innovation in robust standard deviations if it was an outlier, and otherwise 0
BIAS = 3  # the mean of the latest innovations, with their signs
LEVEL_NOISE = 4  # the logarithm of the level's process noise, as a share of an innovation's variance
LAST = 5  # the last reading
VERDICT = 6  # on that reading
STATISTICS = 7
BELIEVED, WILD, JUMP = 0, 1, 2

MEAN_SIZE = (2 / np.pi) ** 0.5  # of a standard Gaussian
_BIAS_MEMORY = 8
_LARGEST_SIZE = 4.0  # that counts toward a mean, as a multiple of it


class Rules(NamedTuple):
    """Thresholds are passed in, so that a test can turn each rule off."""

    outlier: float = defaults.FAR_READING
    wild: float = defaults.WILD_READING
    impossible: float = defaults.IMPOSSIBLE_READING
    scale_memory: float = defaults.SCALE_MEMORY
    band_memory: float = defaults.SCALE_MEMORY
    least_level_noise: float = float(np.log(defaults.LEAST_LEVEL_NOISE))
    level_noise_rate: float = defaults.LEVEL_NOISE_RATE
    gain_noise: float = defaults.GAIN_NOISE
    x_excess: float = 0.0
    x_noisier: float = 1.0
    x_repeat: float = 1.0
    x_jump: float = 100.0
    x_all: float = 0.0


class StateSpace(NamedTuple):
    """The filter's N states: the errors of a simulator's states, and then the noise model's coefficients.

    A reading is `trust` times the networks' prediction, plus the sum of loading * signal * state, plus white
    noise. Each state decays toward zero with a stationary variance of 1, unless its rate is zero.
    """

    rates: np.ndarray  # (N,), as `Latent` has these four
    turns: np.ndarray
    signals: np.ndarray
    loadings: np.ndarray
    trust: np.ndarray  # (outputs,), as are the next three
    white: np.ndarray
    levels: np.ndarray  # the state that takes up a jump
    gains: np.ndarray  # that of the slowest gain, or -1
    first_scales: np.ndarray
    modes: np.ndarray  # (K,): the states that are changes of the own parameters
    belief: np.ndarray  # (K, K): their covariance under the system's belief


@inner
def reset(
    space: StateSpace, rules: Rules, mean: np.ndarray, covariance: np.ndarray, statistics: np.ndarray
) -> None:
    for i in range(len(mean)):
        mean[i] = 0.0
        for j in range(len(mean)):
            covariance[i, j] = 1.0 if i == j else 0.0
    for i in range(len(space.modes)):
        for j in range(len(space.modes)):
            covariance[space.modes[i], space.modes[j]] += space.belief[i, j]
    for output in range(len(statistics)):
        for i in range(STATISTICS):
            statistics[output, i] = space.first_scales[output] if i <= BAND else 0.0
        statistics[output, LEVEL_NOISE] = rules.least_level_noise


@inner
def time_update(
    space: StateSpace, steps: float, mean: np.ndarray, covariance: np.ndarray, kept: np.ndarray
) -> None:
    decay(space, steps, kept)
    for i in range(len(mean)):
        mean[i] *= kept[i]
        for j in range(len(mean)):
            covariance[i, j] *= kept[i] * kept[j]
        covariance[i, i] += 1 - kept[i] ** 2
    _turn(space, steps, mean)
    for i in range(len(mean) - 1):
        if space.turns[i] != 0:
            cosine = np.cos(space.turns[i] * steps)
            sine = np.sin(space.turns[i] * steps)
            for j in range(len(mean)):
                one = covariance[i, j]
                covariance[i, j] = cosine * one + sine * covariance[i + 1, j]
                covariance[i + 1, j] = cosine * covariance[i + 1, j] - sine * one
            for j in range(len(mean)):
                one = covariance[j, i]
                covariance[j, i] = cosine * one + sine * covariance[j, i + 1]
                covariance[j, i + 1] = cosine * covariance[j, i + 1] - sine * one


@inner
def decay(space: StateSpace, steps: float, kept: np.ndarray) -> None:
    """Fills `kept` with the share of each state that is left after so many steps."""
    for i in range(len(kept)):
        is_same = i > 0 and space.rates[i] == space.rates[i - 1]
        kept[i] = kept[i - 1] if is_same else np.exp(-min(space.rates[i] * steps, 50.0))


@inner
def _turn(space: StateSpace, steps: float, vector: np.ndarray) -> None:
    for i in range(len(vector) - 1):
        if space.turns[i] != 0:
            cosine = np.cos(space.turns[i] * steps)
            sine = np.sin(space.turns[i] * steps)
            one = vector[i]
            vector[i] = cosine * one + sine * vector[i + 1]
            vector[i + 1] = cosine * vector[i + 1] - sine * one


@inner
def forecast(
    space: StateSpace, output: int, signals: np.ndarray, steps: float, mean: np.ndarray, work: np.ndarray
) -> float:
    """A reading so many steps after the estimate. `work[1]` has their `decay`; `work[0]` gets the loads."""
    total = space.trust[output] * signals[1]
    for i in range(len(mean)):
        work[0, i] = space.loadings[output, i] * signals[space.signals[i]] * work[1, i]
    if steps != 0:
        _turn(space, -steps, work[0])
    for i in range(len(mean)):
        total += work[0, i] * mean[i]
    return total


@inner
def forecast_variance(
    space: StateSpace, output: int, signals: np.ndarray, covariance: np.ndarray, work: np.ndarray
) -> float:
    """Of the last `forecast`. `work[2]` gets its covariance with each state."""
    variance = space.white[output]
    for i in range(len(covariance)):
        total = 0.0
        for j in range(len(covariance)):
            total += covariance[i, j] * work[0, j]
        work[2, i] = total
        stationary = (space.loadings[output, i] * signals[space.signals[i]]) ** 2
        variance += work[0, i] * total + stationary * (1 - work[1, i] ** 2)
    return variance


@inner
def measurement_update(
    space: StateSpace,
    rules: Rules,
    output: int,
    reading: float,
    signals: np.ndarray,
    mean: np.ndarray,
    covariance: np.ndarray,
    statistics: np.ndarray,
    work: np.ndarray,
) -> float:
    """Gives a weight, which times `work[2]` is the Kalman gain."""
    for i in range(len(mean)):
        work[1, i] = 1.0
    innovation = reading - forecast(space, output, signals, 0.0, mean, work)
    variance = forecast_variance(space, output, signals, covariance, work)
    is_repeat = reading == statistics[LAST]
    statistics[LAST] = reading
    size = innovation / np.sqrt(variance)
    is_impossible = not abs(innovation) <= rules.impossible
    if is_impossible and (is_repeat or not size * statistics[OUTLIER] > 0):
        statistics[OUTLIER] = 1.0 if innovation > 0 else -1.0
        statistics[VERDICT] = WILD
        return 0.0
    score = _scored(rules, size, is_repeat, statistics)
    excess = (score / rules.outlier) ** 2
    is_jump = excess > 1 and score * statistics[OUTLIER] > 0
    statistics[OUTLIER] = score if excess > 1 else 0.0
    statistics[VERDICT] = BELIEVED if abs(score) <= rules.wild else JUMP if is_jump else WILD
    level = space.levels[output]
    level_noise = np.exp(statistics[LEVEL_NOISE])
    if is_jump:  # the level takes up what no linear correction should
        rest = innovation / np.sqrt(excess)
        mean[level] += (innovation - rest) / space.loadings[output, level]
        innovation = rest
        level_noise = min(excess, rules.x_jump)
        statistics[OUTLIER] = 1.0 if score > 0 else -1.0
    added = _add_noise(space, output, level, level_noise * variance, covariance, work)
    if space.gains[output] >= 0:
        added += _add_noise(space, output, space.gains[output], rules.gain_noise * variance, covariance, work)
    weight = 1 / (variance + added)
    if excess > 1 and not is_jump:
        weight /= excess**2
    if rules.x_excess > 0:
        lagging = max(statistics[LEVEL_NOISE] - rules.least_level_noise - 2.0, 0.0)
        weight /= max((statistics[SCALE] / MEAN_SIZE / 1.5) ** 2 * np.exp(-lagging), 1.0)
    for i in range(len(mean)):
        gain = work[2, i] * weight
        mean[i] += gain * innovation
        for j in range(len(mean)):
            covariance[i, j] -= gain * work[2, j]
    return weight


@inner
def _scored(rules: Rules, size: float, is_repeat: bool, statistics: np.ndarray) -> float:
    """An innovation in robust standard deviations. The running statistics take it in."""
    score = size * MEAN_SIZE / statistics[SCALE]
    if rules.x_noisier > 0 and abs(score) > rules.outlier and score * statistics[OUTLIER] < 0:
        # Outliers to either side in turn show that the readings have become noisier.
        statistics[SCALE] *= max(min(abs(score), abs(statistics[OUTLIER])) / 2, 1.0)
        score = size * MEAN_SIZE / statistics[SCALE]
    if not (is_repeat and rules.x_repeat > 0):
        statistics[SCALE] = running_mean(statistics[SCALE], abs(size), rules.scale_memory)
    # Innovations that keep their sign show a filter that lags. Those that alternate show one that overshoots.
    bounded = min(max(score, -2.0), 2.0)
    agreement = bounded * statistics[BIAS] * np.sqrt(2.0 * _BIAS_MEMORY - 1)
    level_noise = statistics[LEVEL_NOISE] + rules.level_noise_rate * (agreement - 0.2)
    statistics[LEVEL_NOISE] = min(max(level_noise, rules.least_level_noise), 0.0)
    statistics[BIAS] += (bounded - statistics[BIAS]) / _BIAS_MEMORY
    return score


@inner
def _add_noise(
    space: StateSpace, output: int, state: int, variance: float, covariance: np.ndarray, work: np.ndarray
) -> float:
    """Process noise on one state, as a variance of the output. Gives what it adds to the innovation's."""
    noise = variance / space.loadings[output, state] ** 2
    covariance[state, state] += noise
    work[2, state] += noise * work[0, state]
    return noise * work[0, state] ** 2


@inner
def running_mean(mean: float, size: float, memory: float) -> float:
    return max(mean + (min(size, _LARGEST_SIZE * mean) - mean) / memory, 1e-3)
