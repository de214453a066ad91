"""A fleet's logs, ready to learn from: one record with its folds, scalings and weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd

from ftrnn.data.episodes import Layout, episodes_of
from ftrnn.data.record import Record
from ftrnn.data.scaling import Scaling
from ftrnn.data.splits import block_folds
from ftrnn.data.timing import sampling_period
from ftrnn.data.windows import Framing, Windows
from ftrnn.errors import InputError
from ftrnn.fleet.limits import MAX_SYSTEMS, MAX_VALUE, MIN_LABELS

Log: TypeAlias = pd.DataFrame | Sequence[pd.DataFrame]
Logs: TypeAlias = Log | Mapping[str, Log]
Named = dict[str, list[pd.DataFrame]]

_MIN_BLOCK = 200  # labelled rows
# A target has under this share of the labels of the fleet's upper quartile, and at most this many.
_TARGET_SHARE, _TARGET_LABELS = 0.25, 2500
_MAX_UPSAMPLING = 30


def named(logs: Logs, default: str | None = "system") -> Named:
    """Each system's tables, from a table, a list of episodes or a mapping from names to either."""
    if not isinstance(logs, Mapping):
        if default is None:
            raise InputError('name the systems: give {"name": table}.')
        logs = {default: logs}
    systems = {str(name): list(log) if isinstance(log, list | tuple) else [log] for name, log in logs.items()}
    if len(systems) < len(logs):
        raise InputError("two systems have the same name once it is written as text.")
    if not systems or not all(systems.values()):
        raise InputError("give at least one log for each system.")
    if len(systems) > MAX_SYSTEMS:
        raise InputError(f"there are {len(systems):,} systems; the limit is {MAX_SYSTEMS:,}.")
    for name, tables in systems.items():
        if strays := [table for table in tables if not isinstance(table, pd.DataFrame)]:
            raise InputError(f"{name} must be a pandas DataFrame, not a {type(strays[0]).__name__}.")
    return systems


def with_period(layout: Layout, systems: Named) -> Layout:
    """Without resampling, the longest log sets the period that all must have."""
    if layout.time_column is None or layout.period is not None:
        return layout
    name, table = max(((n, t) for n, tables in systems.items() for t in tables), key=lambda x: len(x[1]))
    return replace(layout, period=sampling_period(table, layout.time_column, name))


def record_of(systems: Named, layout: Layout, simulator: bool) -> Record:
    record = Record.of(
        [
            [episode for table in tables for episode in episodes_of(table, layout, name)]
            for name, tables in systems.items()
        ]
    )
    for names, values in ((layout.inputs, record.inputs), (layout.targets, record.targets)):
        largest = np.fmax(np.fmax.reduce(values), -np.fmin.reduce(values))
        if (largest > MAX_VALUE).any():
            raise InputError(f'column "{names[np.nanargmax(largest)]}" has values beyond {MAX_VALUE:g}.')
    usable = record.labelled.copy()
    if simulator:  # a label counts where a whole state precedes it
        usable[1:] &= ~np.isnan(record.targets[:-1]).any(1)
        usable[record.bounds[:-1]] = False
    if not (counts := record.per_system(usable)).all():
        lacks = "row with a whole state and a state after it" if simulator else "row with inputs and a label"
        raise InputError(f"{list(systems)[counts.argmin()]} has no {lacks}.")
    return record


@dataclass(frozen=True)
class Dataset:
    record: Record
    simulator: bool
    scalings: tuple[Scaling, Scaling]  # of the inputs and of the targets
    folds: np.ndarray  # of each row
    weights: np.ndarray  # of each system, with a mean of 1 over the labels

    @classmethod
    def of(cls, record: Record, simulator: bool, weights: np.ndarray) -> "Dataset":
        counted = (weights > 0)[record.systems]
        if (labels := int((counted & record.labelled).sum())) < MIN_LABELS:
            raise InputError(f"too few rows: {labels} have a label, and a fit needs {MIN_LABELS}.")
        folds = block_folds(record, _MIN_BLOCK)
        # Settings are chosen on fold 0, so it has no say in the scaling.
        training = counted & (folds != 0)
        scalings = Scaling.of(record.inputs, training), Scaling.of(record.targets, training)
        data = cls(record, simulator, scalings, folds, weights)
        # As in the thesis, a target is upsampled to the sources' mean size.
        upsampling = data.labels[~data.is_target].mean() / np.maximum(data.labels, 1)
        weights = weights / weights.max() * np.where(data.is_target, upsampling.clip(1, _MAX_UPSAMPLING), 1)
        return replace(data, weights=weights / np.average(weights, weights=data.labels))

    @cached_property
    def labels(self) -> np.ndarray:
        """How many labelled rows each system has, of those that count."""
        return self.record.per_system(self.record.labelled) * (self.weights > 0)

    @cached_property
    def is_target(self) -> np.ndarray:
        usual = np.quantile(self.labels[self.labels > 0], 0.75, method="higher")
        return self.labels < min(_TARGET_SHARE * usual, _TARGET_LABELS)

    def rows(self, fold: int, held_out: bool) -> np.ndarray:
        return ((self.folds == fold) == held_out) & (self.weights > 0)[self.record.systems]

    def windows(self, rows: np.ndarray, length: int, warmup: int, tiled: bool = False) -> Windows:
        return Windows(self.record, rows, Framing(length, warmup, self.simulator), self.scalings, tiled)
