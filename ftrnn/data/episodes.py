"""From a table to episodes: unbroken stretches of equally spaced steps, with every input known."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ftrnn.data.columns import counted, find_columns, require_columns
from ftrnn.data.numerals import numbers_of
from ftrnn.data.timing import Grid, grid_of
from ftrnn.errors import DataWarning, InputError


@dataclass(frozen=True)
class Layout:
    """Which columns a model reads, and how rows become steps.

    Without a time column each row is a step. `period` is in seconds for dates, and in the time column's
    own unit for numbers. A log must match it, unless `resample` averages the log into bins of that length.
    """

    inputs: tuple[str, ...]
    targets: tuple[str, ...]
    time_column: str | None = None
    period: float | None = None
    resample: bool = False

    def __post_init__(self) -> None:
        names = [*self.inputs, *self.targets]
        if not self.targets:
            raise InputError("name at least one column to predict.")
        for name in names:
            if names.count(name) > 1:
                raise InputError(f'column "{name}" is named twice. Each column is an input or is predicted.')
        if self.period is not None and not 0 < self.period < math.inf:
            raise InputError(f"the sampling period must be positive, not {self.period}.")
        if self.resample and (self.time_column is None or self.period is None):
            raise InputError("resampling needs a time column (--time-column) and a period.")


@dataclass(frozen=True)
class Episode:
    """`out[episode.rows] = predicted[episode.steps]` gives each of the table's rows its prediction."""

    inputs: np.ndarray  # (steps, inputs), all finite
    targets: np.ndarray  # (steps, targets), NaN where there is no label
    rows: np.ndarray  # positions in the table, in time order
    steps: np.ndarray  # the step of each of those rows

    def __len__(self) -> int:
        return len(self.inputs)


def episodes_of(
    table: pd.DataFrame, layout: Layout, name: str, *, need_targets: bool = True
) -> list[Episode]:
    """Cut a log at its long gaps. Across a short one, each input holds its last value.

    Rows inside a long gap, or before every input has had a value, belong to no episode.
    Without `need_targets`, a target column may be absent or empty.
    """
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"{name} must be a pandas DataFrame, not a {type(table).__name__}.")
    source = table.attrs.get("source", name)
    needed = [*layout.inputs, *layout.targets] if need_targets else list(layout.inputs)
    found = find_columns(table.columns, [*layout.inputs, *layout.targets], source)
    require_columns(found, table.columns, needed, source)
    if not len(table):
        raise InputError(f"{source} has no rows.")
    if layout.time_column is None:
        every_row = np.arange(len(table))
        grid = Grid(every_row, every_row)
    else:
        grid = grid_of(table, layout.time_column, layout.period, layout.resample, source)

    def on_grid(column: str) -> np.ndarray:
        if column not in found:
            return np.full(grid.length, np.nan)
        [values] = numbers_of([table.iloc[:, found[column]]], source)
        if layout.time_column is not None:
            values = _mean_per_step(values, grid)
        if column in needed and np.isnan(values).all():
            raise InputError(f'{source}: column "{column}" is empty.')
        return values

    # One column at a time, so that a long log is held only once more.
    targets = np.empty((grid.length, len(layout.targets)))
    for at, column in enumerate(layout.targets):
        targets[:, at] = on_grid(column)
    logged = np.zeros(grid.length, bool)
    logged[grid.steps] = True
    usable = ~_long_gaps(~logged, grid.longest_bridge)
    inputs = np.empty((grid.length, len(layout.inputs)))
    gaps = {}
    for at, column in enumerate(layout.inputs):
        values = on_grid(column)
        if (missing := np.isnan(values)).any():
            usable &= ~_long_gaps(missing, grid.longest_bridge)
            values = pd.Series(values).ffill().to_numpy()
            if (missing & logged).any():
                gaps[column] = missing & logged
        inputs[:, at] = values

    episodes = list(_cut(inputs, targets, grid, usable))
    if not episodes:
        raise InputError(f"{source} has no row in which {', '.join(gaps)} all have a recent value.")
    if gaps:
        warnings.warn(_gap_report(gaps, usable, grid, table.index, source), DataWarning, stacklevel=2)
    return episodes


def _mean_per_step(values: np.ndarray, grid: Grid) -> np.ndarray:
    values = values[grid.rows]
    known = ~np.isnan(values)
    steps = grid.steps[known]
    with np.errstate(invalid="ignore"):
        return np.bincount(steps, values[known], grid.length) / np.bincount(steps, minlength=grid.length)


def _runs(flags: np.ndarray) -> np.ndarray:
    """The (start, stop) of each run of true values."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def _long_gaps(missing: np.ndarray, longest_bridge: int) -> np.ndarray:
    """Flag the missing steps that are not bridged: long runs, and a first run with nothing to hold."""
    starts, stops = _runs(missing).T
    long = np.zeros_like(missing)
    long[missing] = np.repeat((stops - starts > longest_bridge) | (starts == 0), stops - starts)
    return long


def _cut(inputs: np.ndarray, targets: np.ndarray, grid: Grid, usable: np.ndarray) -> Iterator[Episode]:
    for first, end in np.searchsorted(grid.steps, _runs(usable)):
        if first < end:
            steps = grid.steps[first:end]
            span = slice(steps[0], steps[-1] + 1)
            yield Episode(inputs[span], targets[span], grid.rows[first:end], steps - steps[0])


def _gap_report(
    gaps: dict[str, np.ndarray], usable: np.ndarray, grid: Grid, labels: pd.Index, source: str
) -> str:
    def rows_in(steps: np.ndarray) -> str:
        rows = grid.rows[steps[grid.steps]]
        return f"{counted(len(rows), 'row')} (first: row {labels[rows[0]]})"

    missing = np.logical_or.reduce(list(gaps.values()))
    notes = []
    if (missing & usable).any():
        notes.append(f"the last value is held in {rows_in(missing & usable)}")
    if (missing & ~usable).any():
        notes.append(
            f"left out are {rows_in(missing & ~usable)} at the start or in a gap of over "
            f"{grid.longest_bridge} steps, after which a new episode starts"
        )
    return f"{source} lacks values of {', '.join(map(str, gaps))}: {'; '.join(notes)}."
