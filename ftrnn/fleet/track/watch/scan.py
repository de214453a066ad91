"""Willsky and Jones's (1976) likelihood-ratio test for a step, on a Kalman filter's innovations.

A *channel* is a series with a value for each block. In a sound system that is a lasting level, plus a slow
wander, plus noise. A change adds its size times the block's *reach*. Each *candidate* for a change's first
block carries how much of such a step the filter would have absorbed by now, and sums the score test of the
rest. All variances are multiples of one scale, which is learned from the innovations.
"""

from typing import NamedTuple

import numpy as np

from ftrnn.fleet.track.jit import entry, inner

LASTING, WANDER, CHANGE = range(3)  # the filter's states
# A channel's running statistics: its blocks, their prior scales' mean, their squared innovations' sum,
# and the scale that follows.
COUNT, PRIOR, SQUARES, SCALE = range(4)
# A candidate: its first block, or -1; its score, that without the siblings, and its information; the
# channel's count and squares before it; and what the filter has absorbed.
ONSET, SCORE, OWN_SCORE, INFORMATION, EARLIER_COUNT, EARLIER_SQUARES, ABSORBED = range(7)
OFF, RISES, BOTH_WAYS = range(3)  # what a channel may raise an alarm for


class Filters(NamedTuple):
    """Arrays start with (views, channels). The second view has the siblings' share taken off."""

    mean: np.ndarray  # (..., 3)
    covariance: np.ndarray  # (..., 3, 3)
    statistics: np.ndarray  # (..., 4)
    candidates: np.ndarray  # (..., candidates, ABSORBED + 3)


class Series(NamedTuple):
    values: np.ndarray  # (blocks, views, channels); NaN where there is none
    reach: np.ndarray  # (blocks, channels)
    noise: np.ndarray  # (blocks,): its variance
    priors: np.ndarray  # (blocks, views, channels): the scale to expect
    kept: np.ndarray  # (blocks,): the share of the wander that lasts from the block before
    thresholds: np.ndarray  # (blocks,): for a Gaussian score
    wander: np.ndarray  # (channels,): its variance
    first: int  # the number of the first block


class Rules(NamedTuple):
    """As `defaults` has them. Numba's cache would not notice if they changed there."""

    outlier: float
    prior_blocks: float
    least_scales: tuple[float, float]


@entry
def scan(
    filters: Filters,
    series: Series,
    rules: Rules,
    watched: np.ndarray,
    start: int,
    evidence: np.ndarray,
    work: np.ndarray,
) -> tuple[int, int, int]:
    """From block `start` to the first alarm: its block, channel and onset; or else the end."""
    for block in range(start, len(series.values)):
        most, found = 0.0, (block, 0, 0)
        for channel in range(series.values.shape[2]):
            own = 0.0
            for view in range(len(filters.mean)):
                mean, covariance = filters.mean[view, channel], filters.covariance[view, channel]
                candidates, statistics = filters.candidates[view, channel], filters.statistics[view, channel]
                _wander(series.kept[block], series.wander[channel], mean, covariance, candidates)
                value = series.values[block, view, channel]
                if np.isnan(value):
                    continue
                _replace_weakest(candidates, series.first + block, statistics)
                reach, noise = series.reach[block, channel], series.noise[block]
                variance = _gain(covariance, reach, noise, work)
                innovation = value - mean[LASTING] - mean[WANDER] - reach * mean[CHANGE]
                prior = series.priors[block, view, channel]
                innovation = _moderated(innovation, variance, prior, statistics, rules, view)
                own = own if view else innovation
                for state in range(3):
                    mean[state] += work[state] * innovation
                for candidate in candidates:
                    _score(candidate, reach, innovation, own, variance, work)
                    share = (
                        _evidence(candidate, statistics, watched[channel], rules) / series.thresholds[block]
                    )
                    if share > most:
                        most, found = share, (block, channel, int(candidate[ONSET]))
        evidence[block] = max(evidence[block], most)
        if most > 1:
            return found
    return len(series.values), 0, 0


@inner
def _wander(
    kept: float, variance: float, mean: np.ndarray, covariance: np.ndarray, candidates: np.ndarray
) -> None:
    mean[WANDER] *= kept
    for state in range(3):
        covariance[WANDER, state] *= kept
        covariance[state, WANDER] *= kept
    covariance[WANDER, WANDER] += (1 - kept**2) * variance
    for candidate in candidates:
        candidate[ABSORBED + WANDER] *= kept


@inner
def _gain(covariance: np.ndarray, reach: float, noise: float, gain: np.ndarray) -> float:
    """Conditions the covariance on one value, and gives the innovation's variance."""
    for state in range(3):
        gain[state] = (
            covariance[state, LASTING] + covariance[state, WANDER] + reach * covariance[state, CHANGE]
        )
    variance = gain[LASTING] + gain[WANDER] + reach * gain[CHANGE] + noise
    for state in range(3):
        for other in range(3):
            covariance[state, other] -= gain[state] * gain[other] / variance
    for state in range(3):
        gain[state] /= variance
    return variance


@inner
def _moderated(
    innovation: float, variance: float, prior: float, statistics: np.ndarray, rules: Rules, view: int
) -> float:
    """Real errors have heavy tails, so a large innovation counts for less. It also moves the scale on."""
    limit = rules.outlier * np.sqrt(
        variance * (statistics[SCALE] if statistics[COUNT] else max(prior, rules.least_scales[view]))
    )
    statistics[COUNT] += 1
    statistics[PRIOR] += (prior - statistics[PRIOR]) / statistics[COUNT]
    statistics[SQUARES] += min(abs(innovation), limit) ** 2 / variance
    squares = rules.prior_blocks * statistics[PRIOR] + statistics[SQUARES]
    statistics[SCALE] = max(squares / (rules.prior_blocks + statistics[COUNT]), rules.least_scales[view])
    return innovation if abs(innovation) <= limit else limit * np.cbrt(innovation / limit)


@inner
def _replace_weakest(candidates: np.ndarray, block: int, statistics: np.ndarray) -> None:
    """The youngest half have not had their chance yet."""
    weakest, least = 0, np.inf
    for at in range(len(candidates)):
        candidate = candidates[at]
        strength = candidate[SCORE] ** 2 / (candidate[INFORMATION] + 1e-300)
        if candidate[ONSET] < 0:
            weakest, least = at, -1.0
        elif 2 * (block - candidate[ONSET]) > len(candidates) and strength < least:
            weakest, least = at, strength
    for at in range(candidates.shape[1]):
        candidates[weakest, at] = 0.0
    candidates[weakest, ONSET] = block
    candidates[weakest, EARLIER_SQUARES] = statistics[SQUARES]
    candidates[weakest, EARLIER_COUNT] = statistics[COUNT]


@inner
def _score(
    candidate: np.ndarray, reach: float, innovation: float, own: float, variance: float, gain: np.ndarray
) -> None:
    absorbed = candidate[ABSORBED + LASTING] + candidate[ABSORBED + WANDER]
    signature = reach - absorbed - reach * candidate[ABSORBED + CHANGE]
    candidate[SCORE] += signature * innovation / variance
    candidate[OWN_SCORE] += signature * own / variance
    candidate[INFORMATION] += signature**2 / variance
    for state in range(3):
        candidate[ABSORBED + state] += gain[state] * signature


@inner
def _evidence(candidate: np.ndarray, statistics: np.ndarray, watched: int, rules: Rules) -> float:
    """As a Gaussian score. A system that stays put while its siblings move has none."""
    score, freedom = candidate[SCORE], rules.prior_blocks + candidate[EARLIER_COUNT]
    if candidate[ONSET] < 0 or watched == OFF or (watched == RISES and score < 0):
        return 0.0
    if 2 * score * candidate[OWN_SCORE] <= score**2:
        return 0.0
    # A step must stand out from the blocks since it, too: a rough spell is no change of the level.
    earlier = (rules.prior_blocks * statistics[PRIOR] + candidate[EARLIER_SQUARES]) / freedom
    student = score**2 / (candidate[INFORMATION] * max(earlier, statistics[SCALE]))
    # Wallace's approximation to the Gaussian score that is as rare as this one of Student's.
    return np.sqrt(freedom * np.log1p(student / freedom))
