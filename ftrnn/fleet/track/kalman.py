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
NOISE = 3  # the factor on the variance of a reading
LAST = 4  # the last reading
VERDICT = 5  # on that reading
STATISTICS = 6
BELIEVED, REPEAT, WILD, JUMP = 0, 1, 2, 3

MEAN_SIZE = (2 / np.pi) ** 0.5  # of a standard Gaussian
_LARGEST_SIZE = 4.0  # that counts toward a mean, as a multiple of it
_MOST_JUMP_NOISE = 1e4  # in variances of an innovation; more would drown the covariance in rounding


class Rules(NamedTuple):
    """As `defaults` explains them. They are passed in, so that a test can turn each one off."""

    outlier: float = defaults.OUTLIER
    wild: float = defaults.WILD
    impossible: float = defaults.IMPOSSIBLE
    memory: float = defaults.RUNNING_MEMORY
    drift: float = defaults.READING_DRIFT


class StateSpace(NamedTuple):
    """The filter's N states: the errors of a simulator's states, and then the noise model's coefficients.

    A reading is `trust` times the networks' prediction, plus the sum of loading * signal * state, plus white
    noise. Each state decays toward zero with a stationary variance of 1, unless its rate is zero.
    """

    rates: np.ndarray  # (N,), as `Latent` has these seven
    turns: np.ndarray
    signals: np.ndarray
    loadings: np.ndarray
    levels: np.ndarray
    gains: np.ndarray
    groups: np.ndarray  # the functions below get the mean and the covariance of one group
    trust: np.ndarray  # (outputs,), as are the next two
    white: np.ndarray
    first_scales: np.ndarray
    profile: np.ndarray  # (outputs, 2, knots), as `Calibration` has it; only the bands follow it
    modes: np.ndarray  # (K,): the states that are changes of the own parameters
    belief: np.ndarray  # (K, K): their covariance under the system's belief


@inner
def reset(space: StateSpace, mean: np.ndarray, covariance: np.ndarray, statistics: np.ndarray) -> None:
    for i in range(len(mean)):
        mean[i] = 0.0
        for j in range(len(mean)):
            covariance[i, j] = 1.0 if i == j else 0.0
    for i in range(len(space.modes)):
        for j in range(len(space.modes)):
            covariance[space.modes[i], space.modes[j]] = space.belief[i, j]
    for output in range(len(statistics)):
        for i in range(STATISTICS):
            statistics[output, i] = space.first_scales[output] if i <= BAND else 0.0
        statistics[output, NOISE] = 1.0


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
    space: StateSpace,
    output: int,
    signals: np.ndarray,
    noise: float,
    covariance: np.ndarray,
    work: np.ndarray,
) -> float:
    """Of the last `forecast`. `work[2]` gets its covariance with each state."""
    variance = noise * space.white[output]
    for i in range(len(covariance)):
        work[2, i] = 0.0
    for i in range(len(covariance)):
        if work[0, i] != 0:  # a reading sees few of the states
            _add_multiple(work[2], work[0, i], covariance[i])
    for i in range(len(covariance)):
        stationary = (space.loadings[output, i] * signals[space.signals[i]]) ** 2
        variance += work[0, i] * work[2, i] + stationary * (1 - work[1, i] ** 2)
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
    variance = forecast_variance(space, output, signals, statistics[NOISE], covariance, work)
    size = innovation / np.sqrt(variance)
    is_repeat = reading == statistics[LAST]
    statistics[LAST] = reading
    # A failed sensor repeats its code. Two different readings that are as far off show a real jump.
    if abs(innovation) > rules.impossible and (is_repeat or size * statistics[OUTLIER] <= 0):
        statistics[OUTLIER] = 1.0 if size > 0 else -1.0
        statistics[VERDICT] = WILD
        return 0.0
    score = size * MEAN_SIZE / statistics[SCALE]
    excess = (score / rules.outlier) ** 2
    is_jump = excess > 1 and score * statistics[OUTLIER] > 0
    # Outliers to either side in turn show that the readings have become noisier.
    noisier = min(abs(score), abs(statistics[OUTLIER])) if excess > 1 and not is_jump else 0.0
    _update_statistics(rules, size, score, is_repeat, statistics)
    if is_jump and excess > _MOST_JUMP_NOISE:  # the slowest level takes it at once
        slowest = space.levels[output, 0]
        mean[slowest] += innovation / space.loadings[output, slowest]
        innovation = 0.0
    added = 0.0
    if is_jump:  # it is shared among the levels, so that later readings tell how long the jump lasts
        noise = min(excess, _MOST_JUMP_NOISE) * variance / len(space.levels[output])
        for i in range(len(space.levels[output])):
            added += _add_process_noise(space, output, space.levels[output, i], noise, covariance, work)
    if space.gains[output] >= 0:  # a sensor's lasting level and gain
        noise = rules.drift * variance
        added += _add_process_noise(space, output, space.levels[output, 0], noise, covariance, work)
        added += _add_process_noise(space, output, space.gains[output], noise, covariance, work)
    variance += added
    weight = 1 / variance if is_jump else 1 / (variance * max(excess, 1.0) ** 2)
    _add_multiple(mean, weight * innovation, work[2])
    for i in range(len(mean)):
        _add_multiple(covariance[i], -weight * work[2, i], work[2])
    if noisier > 1:  # what the latest readings taught is that much less certain
        statistics[NOISE] = noisier**2 * variance / space.white[output]
        for i in range(len(mean)):
            forgotten = max(min(covariance[i, i] * noisier**2, 1.0) - covariance[i, i], 0.0)
            covariance[i, i] += forgotten
            mean[i] *= 1 - forgotten
    return weight


@inner
def _update_statistics(
    rules: Rules, size: float, score: float, is_repeat: bool, statistics: np.ndarray
) -> None:
    """By an innovation's `size` in the filter's standard deviations, and its `score` in robust ones."""
    before = statistics[OUTLIER]
    is_outlier = abs(score) > rules.outlier
    statistics[OUTLIER] = score if is_outlier else 0.0
    statistics[VERDICT] = REPEAT if is_repeat else BELIEVED
    if abs(score) > rules.wild:
        statistics[VERDICT] = JUMP if score * before > 0 else WILD
    if is_outlier and score * before > 0:  # the filter follows, so the way back is no noise
        statistics[OUTLIER] = 1.0 if score > 0 else -1.0
    # A stopped machine or a stuck sensor says nothing of how large errors are.
    if not is_repeat and statistics[NOISE] > 1:
        statistics[NOISE] = max(
            statistics[NOISE] * running_mean(1.0, abs(score) / MEAN_SIZE, rules.memory) ** 2, 1.0
        )
    if not is_repeat and statistics[NOISE] == 1:
        statistics[SCALE] = running_mean(statistics[SCALE], abs(size), rules.memory)


@inner
def _add_process_noise(
    space: StateSpace, output: int, state: int, variance: float, covariance: np.ndarray, work: np.ndarray
) -> float:
    """To one state, as a variance of the output for a signal of 1. Gives its part of the innovation's."""
    noise = variance / space.loadings[output, state] ** 2
    covariance[state, state] += noise
    work[2, state] += noise * work[0, state]
    return noise * work[0, state] ** 2


@inner
def _add_multiple(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@inner
def running_mean(mean: float, size: float, memory: float) -> float:
    return max(mean + (min(size, _LARGEST_SIZE * mean) - mean) / memory, 1e-3)
