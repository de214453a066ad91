"""What the systems' errors share at each moment, such as weather that is not logged."""

from collections.abc import Sequence

import numpy as np

from ftrnn.fleet.track.watch import defaults
from ftrnn.fleet.track.watch.blocks import CLOCK, SHARED, Blocks, part
from ftrnn.fleet.track.watch.detector import channels
from ftrnn.fleet.track.watch.residuals import OFFSET

_MEDIAN_DEVIATION = 0.6745  # of a Gaussian, in standard deviations


def shared_values(fleet: Sequence[Blocks], known: Sequence[int], steps: int) -> list[np.ndarray]:
    """For each system's blocks but its `known` first ones, (blocks, outputs, channels, 2).

    Those are the others' median, and their spread about their own medians.
    Gains are compared as shares, and offsets and spreads in each system's expected errors.
    """
    moments = [x.places[:, CLOCK] // steps for x in fleet]
    earliest = min((x[at] for x, at in zip(moments, known, strict=True) if at < len(x)), default=np.inf)
    recent = [part(x, when >= earliest) for x, when in zip(fleet, moments, strict=True)]
    places = np.concatenate([x.places for x in recent])
    values, reach = channels(np.concatenate([x.sums for x in recent]))
    reach[..., OFFSET] = 1
    with np.errstate(invalid="ignore"):
        values = np.where(places[:, SHARED, None, None] > 0, values / reach, np.nan)
    found, when = np.full((*values.shape, 2), np.nan), places[:, CLOCK] // steps
    order = np.argsort(when, kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(when[order])) + 1):
        if len(group) > defaults.LEAST_SIBLINGS:
            medians = _median_of_others(values[group])
            spreads = _median_of_others(np.abs(values[group] - medians) * reach[group]) / _MEDIAN_DEVIATION
            found[group] = np.stack([medians * reach[group], spreads], -1)
    ends = np.cumsum([len(x.places) for x in recent])
    return [found[end - len(x) + at : end] for end, x, at in zip(ends, moments, known, strict=True)]


def _median_of_others(values: np.ndarray) -> np.ndarray:
    """Along the first axis, passing over NaN."""
    ordered, known = np.sort(values, 0), ~np.isnan(values)
    others, ranks = known.sum(0) - known, values.argsort(0).argsort(0)
    middles = [x + (known & (ranks <= x)) for x in ((others - 1) // 2, others // 2)]
    found = np.mean([np.take_along_axis(ordered, x.clip(0, len(values) - 1), 0) for x in middles], 0)
    return np.where(others >= defaults.LEAST_SIBLINGS, found, np.nan)
