"""From a system's blocks to the stretches in which an output has changed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ftrnn.fleet.model.defaults import OUTLIER
from ftrnn.fleet.model.system import System
from ftrnn.fleet.track.watch import defaults, scan
from ftrnn.fleet.track.watch.blocks import (
    CLOCK,
    LABELS,
    LOGGED,
    MAGNITUDES,
    MEASURED,
    SCORES,
    Blocks,
    along,
    block_steps,
)
from ftrnn.fleet.track.watch.residuals import FIRST_INPUT, GAIN, first_mode
from ftrnn.fleet.track.watch.scan import CHANGE, LASTING, ONSET, WANDER, Filters, Series

SIZE = -1  # the channel of the errors' size, after those of the directions
MEDIAN, SPREAD = range(2)  # of the siblings
_DIFFUSE, _CERTAIN = 1e6, 1e3


def channels(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(..., channels): the mean score along each direction, then their log size; and the reach of each."""
    (scores, whole, overlaps), labels = along(sums), sums[..., LABELS, None]
    with np.errstate(all="ignore"):
        # An input's direction loses its share of the offset, which wanders far more than the rest does.
        shares = overlaps / whole[..., :1] * (np.arange(whole.shape[-1]) >= FIRST_INPUT)
        scores, squares = scores - shares * scores[..., :1], whole - shares * overlaps
        squares = np.where(squares > 1e-6 * whole, squares, np.nan)
        size = np.log(np.maximum(sums[..., SCORES, None] / labels, defaults.LEAST_MISFIT)) / 2
        values = np.concatenate([scores / np.sqrt(squares * labels), size], -1)
        reach = np.concatenate([np.sqrt(squares / labels), np.ones_like(size)], -1)
    known = np.isfinite(values + reach)
    return np.where(known, values, np.nan), np.where(known, reach, 0)


def mean_variance(blocks: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """That of a sound channel's mean over so many blocks and labels, at a scale of 1."""
    spans = blocks / defaults.WANDER_BLOCKS
    wander = defaults.WANDER * 2 * (spans + np.expm1(-spans)) / spans**2
    return defaults.LABEL_NOISE / labels + defaults.BLOCK_NOISE / blocks + wander


def step_error(labels: float, before: int) -> float:
    """The standard error of a step, from the blocks `before` it and `PROMPT_BLOCKS` after it."""
    moments = np.arange(-min(before, 3 * defaults.WANDER_BLOCKS), defaults.PROMPT_BLOCKS)
    lags, step = np.abs(moments[:, None] - moments), (moments >= 0).astype(float)
    slow = defaults.WANDER * np.exp(-lags / defaults.WANDER_BLOCKS) + defaults.LASTING
    return float(step @ np.linalg.solve(slow + _noise(labels) * (lags == 0), step)) ** -0.5


def _noise(labels: np.ndarray | float) -> np.ndarray:
    return defaults.LABEL_NOISE / np.maximum(labels, 1) + defaults.BLOCK_NOISE


def new_filters(count: int) -> Filters:
    """For so many channels."""
    shapes = (3,), (3, 3), (4,), (defaults.CANDIDATES, scan.ABSORBED + 3)
    filters = Filters(*(np.zeros((2, count, *x)) for x in shapes))
    _restart(filters, 0)
    return filters


def _restart(filters: Filters, change: np.ndarray | float) -> None:
    """Forget all but the scales. `change` is the variance of each channel's change."""
    filters.mean[...], filters.covariance[...], filters.candidates[..., ONSET] = 0, 0, -1
    for state, variance in ((LASTING, defaults.LASTING), (WANDER, defaults.WANDER), (CHANGE, change)):
        filters.covariance[..., state, state] = variance


def thresholds(numbers: np.ndarray, tests: int, false_alarms: float) -> np.ndarray:
    """For the blocks with these numbers. A log's length is not known, so the rate is spent as it grows."""
    half = defaults.HALF_SPENT
    spent = half / (numbers + half) / (numbers + half + 1.0)
    return -ndtri(false_alarms * spent / (defaults.TRIES * tests))


def series_of(
    system: System, blocks: Blocks, shared: np.ndarray, output: int, first: int, limits: np.ndarray
) -> Series:
    """`shared` (blocks, channels, 2) is the siblings' median and spread; NaN where they are too few."""
    sums, steps = blocks.sums[:, output], block_steps(system.layout)
    (values, reach), noise, is_lone = channels(sums), _noise(sums[:, LABELS]), sums[:, LABELS] == 1
    # A lone label has no other to be cut back to, so it cannot count for more than an outlier of the filter.
    values[is_lone] = values[is_lone].clip(-OUTLIER, OUTLIER)
    values[blocks.excess.any(1) & (values[:, SIZE] < 0), SIZE] = np.nan  # out there, small errors say nothing
    # An output that reads nothing has a gain of exactly -1, however wide its bands are.
    is_dead = sums[:, MAGNITUDES] < defaults.DEAD * np.abs(sums[:, MEASURED] - sums[:, LOGGED])
    is_dead &= (values[:, GAIN] < -1) & (2 * sums[:, LABELS] > steps)
    values[is_dead, GAIN], reach[is_dead, GAIN] = -_CERTAIN, _CERTAIN
    gaps = np.diff(blocks.places[:, CLOCK] // steps, prepend=blocks.places[:1, CLOCK] // steps - 1)
    among = shared[..., SPREAD] ** 2 / (noise + defaults.WANDER + defaults.LASTING)[:, None]
    priors = np.stack([np.ones_like(values), np.fmin(defaults.SIBLING_TAILS * among, 1)], 1)
    # Weather and use move a level about. They hardly move a simulator's modes, or the errors' size.
    wander = defaults.WANDER * (np.arange(values.shape[1]) < first_mode(system))
    views = np.stack([values, values - shared[..., MEDIAN]], 1)
    views[:, 1, SIZE] = np.nan  # most sizes rest at their floor, so they have no spread
    return Series(views, reach, noise, priors, np.exp(-gaps / defaults.WANDER_BLOCKS), limits, wander, first)


@dataclass(frozen=True)
class Step:
    """Blocks are counted from the first of the series."""

    onset: int
    found: int
    channel: int | None  # that in which an output leaves the model; None where its last change ends


def steps_in(
    series: Series, filters: Filters, changed: int | None, start: int, evidence: np.ndarray
) -> Iterator[Step]:
    """From block `start` on. While a channel is `changed`, it alone is watched, for that change's end.

    After each step, the blocks since its onset are gone through again. So an output that has not come back
    to the model has its next change found from that very block.
    """
    rules = scan.Rules(defaults.BLOCK_OUTLIER, defaults.PRIOR_BLOCKS, defaults.LEAST_SCALES)
    count, judged, work, unused = series.reach.shape[1], start, np.zeros(3), np.zeros(len(evidence))
    while True:
        watched, shown = np.append(np.full(count - 1, scan.BOTH_WAYS), scan.RISES), evidence
        if changed is not None:
            watched, shown = np.where(np.arange(count) == changed, scan.BOTH_WAYS, scan.OFF), unused
        found, channel, onset = scan.scan(filters, series, rules, watched, start, shown, work)
        if changed is not None:  # it stays as it was when the change was found
            evidence[judged : found + 1] = evidence[judged - 1]
        if found == len(evidence):
            return
        judged = max(judged, found + 1)
        onset = max(onset - series.first, judged + 1 - defaults.KEPT_BLOCKS)
        changed = channel if changed is None else None
        yield Step(onset, judged - 1, changed)
        if changed is None:
            _restart(filters, 0)
            start = onset
        else:  # its first block may straddle the change
            _restart(filters, _DIFFUSE / (np.square(series.reach[onset:judged]).max(0) + 1e-100))
            start = onset + 1
