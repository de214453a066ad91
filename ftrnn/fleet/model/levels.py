"""Systems whose outputs differ in level or size far more than each one moves.

One scaling for such a fleet hides its dynamics. So each unlike system gets *units* of its own: a `Scaling`
that maps its outputs onto those of a typical source. The networks only ever see the mapped values.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ftrnn.data.record import Record
from ftrnn.data.scaling import Scaling
from ftrnn.fleet.model import defaults

_SAMPLE = 100_000  # rows of one system; more would hardly change its slopes


@dataclass(frozen=True)
class Levels:
    """The sources' outputs, by medians, which one odd system hardly moves. Each array is (outputs,)."""

    centre: np.ndarray
    spread: np.ndarray  # within one system
    all_unlike: np.ndarray  # flags the outputs in which every system gets its own units

    @classmethod
    def of(cls, record: Record, sources: np.ndarray) -> "Levels | None":
        """None if an output has no source that moves."""
        parts = [record.of_system(source) for source in sources]
        means, spreads = np.swapaxes([moments(part.outputs) for part in parts], 0, 1)
        spreads[spreads == 0] = np.nan
        if np.isnan(spreads).all(0).any():
            return None
        spread = np.nanmedian(spreads, 0)
        # Systems that only work at different inputs are alike, so those are allowed for.
        slopes = np.nanmedian([_slopes(part) for part in parts], 0)
        allowed_for = means - np.array([part.inputs.mean(0) for part in parts]) @ slopes
        unlike = np.minimum(_deviation(means), _deviation(allowed_for)) > defaults.UNLIKE_FLEET * spread
        return cls(np.nanmedian(means, 0), spread, unlike)

    def units(self, outputs: np.ndarray, is_source: bool) -> Scaling | None:
        """Those that give unlike outputs a typical mean and spread. None if all are alike."""
        (mean, spread), far = moments(outputs), defaults.UNLIKE_SYSTEM
        # A short log may be calm, so only a source can be too small.
        small = is_source & (spread > 0) & (spread < self.spread / far)
        odd = (np.abs(mean - self.centre) > far * self.spread) | (spread > far * self.spread) | small
        if not (unlike := (self.all_unlike | odd) & ~np.isnan(mean)).any():
            return None
        factor = np.where(unlike & (spread > 0), spread / self.spread, 1)
        return Scaling(np.where(unlike, mean - factor * self.centre, 0), factor)


def fleet_units(record: Record, levels: Levels | None, sources: np.ndarray) -> dict[int, Scaling]:
    """Of each unlike system, from its labels alone."""
    if levels is None:
        return {}
    is_source = np.isin(np.arange(record.episode_systems[-1] + 1), sources)
    found = {at: levels.units(record.of_system(at).outputs, x) for at, x in enumerate(is_source)}
    return {at: units for at, units in found.items() if units is not None}


def in_fleet_units(record: Record, units: dict[int, Scaling]) -> Record:
    if not units:
        return record
    outputs = record.outputs.copy()
    for system, scaling in units.items():
        rows = slice(*np.searchsorted(record.systems, [system, system + 1]))
        outputs[rows] = scaling.apply(outputs[rows])
    return replace(record, outputs=outputs)


def moments(outputs: np.ndarray) -> np.ndarray:
    """(2, outputs): the mean and the standard deviation, which are NaN without a label."""
    table = pd.DataFrame(outputs)
    return np.array([table.mean(), table.std(ddof=0)])


def _deviation(values: np.ndarray) -> np.ndarray:
    return np.nanmedian(np.abs(values - np.nanmedian(values, 0)), 0)


def _slopes(record: Record) -> np.ndarray:
    """(inputs, outputs): of a ridge regression within one system."""
    rows = np.flatnonzero(record.labelled)
    rows = rows[:: 1 + len(rows) // _SAMPLE]
    scaling = Scaling.of(record.inputs[rows], np.ones(len(rows), bool))
    inputs = scaling.apply(record.inputs[rows])
    outputs = np.nan_to_num(record.outputs[rows] - moments(record.outputs[rows])[0])
    gram = inputs.T @ inputs + 0.01 * len(inputs) * np.eye(inputs.shape[1])
    return np.linalg.solve(gram, inputs.T @ outputs) / scaling.spread[:, None]
