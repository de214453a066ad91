"""From a table to episodes: unbroken stretches of equally spaced steps, with every input known."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ftrnn.data.columns import counted, find_columns, require_columns
from ftrnn.data.layout import Layout
from ftrnn.data.numerals import numbers_of
from ftrnn.data.per_step import held_per_step, mean_per_step, time_per_step
from ftrnn.data.screening import warn_if_backwards, warn_if_stuck, warn_if_wrapping, warn_of_wild, wild_cells
from ftrnn.data.stamps import seconds_of, stamps_of
from ftrnn.data.systems import rows_by_name
from ftrnn.data.tags import widened
from ftrnn.data.timing import Grid, grid_of, sampling_period
from ftrnn.errors import DataWarning, InputError

_UNIX_FROM = 1e8  # seconds; that was in 1973
GAP_ADVICE = (
    "For an input that is logged only when it changes, give --hold COLUMN; "
    "for one of events, such as doses, give --sum COLUMN."
)


@dataclass(frozen=True)
class Past:
    """What came before an episode that continues an earlier log."""

    inputs: np.ndarray  # (steps, inputs): the last ones
    linear_states: np.ndarray  # a model's, before those steps
    start_age: int  # the steps of the recording before those

    @property
    def age(self) -> int:
        return self.start_age + len(self.inputs)


@dataclass(frozen=True)
class Episode:
    """`out[episode.rows] = predicted[episode.steps]` gives each of the table's rows its prediction."""

    inputs: np.ndarray  # (steps, inputs), all finite
    outputs: np.ndarray  # (steps, outputs), on the model's scale; NaN where there is no label
    rows: np.ndarray  # positions in the table, in time order
    steps: np.ndarray  # the step of each of those rows
    measured: np.ndarray  # (rows, outputs): their labels as logged, before a step's are averaged
    wild: np.ndarray  # flags the rows that had a label left out
    times: np.ndarray  # of each row, as `seconds_of` gives them; NaN without stamps
    is_dated: bool  # other clocks may start again with each log
    recording: str | None  # its name in the episode column
    past: Past | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def age(self) -> int:
        """The steps that a model has run through before the first."""
        return 0 if self.past is None else self.past.age

    def part(self, start: int, end: int) -> "Episode":
        """Those steps alone."""
        rows = slice(*np.searchsorted(self.steps, [start, end]))
        by_row: dict[str, Any] = {
            name: getattr(self, name)[rows] for name in ("rows", "measured", "wild", "times")
        }
        inputs, outputs = self.inputs[start:end], self.outputs[start:end]
        return replace(self, inputs=inputs, outputs=outputs, steps=self.steps[rows] - start, **by_row)


def wide(table: pd.DataFrame, layout: Layout, name: str) -> pd.DataFrame:
    """The table, or if it has a reading in each row, one with a column for each signal."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"{name} must be a pandas DataFrame, not a {type(table).__name__}.")
    source, tag = table.attrs.get("source", name), layout.cells.tag_column
    if tag is None or not find_columns(table.columns, [tag], source):
        return table
    keys = find_columns(
        table.columns, [x for x in (layout.system_column, layout.episode_column) if x], source
    )
    cells, labels = replace(layout.cells, time_unit=None), [table.columns[at] for at in keys.values()]
    needed, optional = layout.without(layout.sum).logged, [*layout.sum, *layout.outputs]
    return with_event_tags(
        widened(table, needed, optional, labels, layout.time_column, source, cells), layout
    )


def with_event_tags(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """A widened table has no column for a tag without a reading, which for events is no fault."""
    for column in (column for column in layout.sum if column not in table):
        message = f'{table.attrs.get("source", "the log")} has no tag "{column}", so it is 0 throughout.'
        warnings.warn(message, DataWarning, stacklevel=3)
        table[column] = 0.0
    return table


def with_period(layout: Layout, table: pd.DataFrame, name: str) -> Layout:
    """With the period of the table's longest recording, unless it has one or there are no stamps."""
    if layout.time_column is None or layout.period is not None:
        return layout
    source = table.attrs.get("source", name)
    stamps = stamps_of(table, layout.time_column, source, layout.cells)
    rows = max(_recordings(table, layout, source).values(), key=len)
    return replace(
        layout, period=sampling_period(stamps.iloc[rows], source), in_seconds=stamps.dtype.kind != "f"
    )


def episodes_of(
    table: pd.DataFrame,
    layout: Layout,
    name: str,
    *,
    need_outputs: bool = True,
    reads_outputs: bool = False,
    only_scored: bool = False,
    seen: np.ndarray | None = None,
) -> list[Episode]:
    """Cut a log at its long gaps. Across a short one, each input holds its last value.

    Rows inside a long gap, or before every input has had a value, belong to no episode.
    Without `need_outputs`, an output column may be absent or empty, and is screened only for a caller that
    `reads_outputs`. Labels that are `only_scored` need not be ones that the transform can take.
    `seen` (2, inputs and outputs) is the range of each column that a model knows, in the log's units.
    """
    source = table.attrs.get("source", name)
    needed = [*layout.logged, *layout.outputs * need_outputs]
    found = find_columns(table.columns, [*layout.logged, *layout.outputs], source)
    require_columns(found, list(table.columns), needed, source)
    if not len(table):
        raise InputError(f"{source} has no rows.")
    if layout.time_column is None:
        warn_if_backwards(_unread(table, list(found.values())), source)
    stamps = (
        None if layout.time_column is None else stamps_of(table, layout.time_column, source, layout.cells)
    )
    parts = _recordings(table, layout, source)
    grid, spans = _end_to_end([_grid(rows, stamps, layout, name, source) for name, rows in parts.items()])
    labels, wild = table.index[grid.rows], np.zeros(len(grid.rows), bool)
    recordings = np.searchsorted([span.stop for span in spans], grid.steps, "right")
    columns = [*layout.inputs, *layout.outputs]
    ranges = dict(zip(columns, np.full((len(columns), 2), np.nan) if seen is None else seen.T, strict=True))

    def screened(column: str) -> np.ndarray:
        """For each of the grid's rows."""
        if column not in found:
            return np.full(len(grid.rows), np.nan)
        cells, is_output = table.iloc[:, found[column]], column in layout.outputs
        values = numbers_of([cells], source, layout.cells.decimal, layout.cells.missing)[0][grid.rows]
        if column in layout.sum:
            values = np.where(np.isnan(values), 0, values)
        far = np.zeros(len(values), bool) if layout.keep_wild else wild_cells(values, ranges[column])
        kept = np.where(far, np.nan, values)
        if column not in needed and not (reads_outputs and np.isfinite(kept).any()):  # it is only drawn
            return kept
        if np.isnan(values).all():
            raise InputError(f'{source}: column "{column}" is empty.')
        if far.any():
            warn_of_wild(values, far, column, labels, source)
            wild[far] |= is_output
        if column in layout.sum:
            return np.where(far, 0, values)
        warn_if_wrapping(kept, column, is_output, labels, source)
        if column in layout.changes_only:
            return _changes(kept, recordings)
        if column not in layout.hold:
            warn_if_stuck(kept, column, is_output, labels, source)
        return kept

    measured = np.column_stack([screened(column) for column in layout.outputs])
    if (need_outputs or reads_outputs) and not only_scored:
        layout.output_map.check(measured, source, labels)
    outputs = layout.output_map.inward(
        np.column_stack([mean_per_step(values, grid) for values in measured.T])
    )
    logged = np.zeros(grid.length, bool)
    logged[grid.steps] = True
    usable = ~_long_gaps(~logged, grid.longest_bridge)
    inputs, gaps = np.empty((grid.length, len(layout.inputs))), {}
    for at, column in enumerate(layout.logged):  # one at a time, so that a long log is held only once more
        values = screened(column)
        if column in layout.sum:
            values = np.bincount(grid.steps, values, grid.length)
        elif column in layout.hold:
            values = held_per_step(values, grid, spans)
        else:
            values = mean_per_step(values, grid)
        if (missing := np.isnan(values)).any():
            for span in spans:
                usable[span] &= ~_long_gaps(missing[span], grid.longest_bridge)
            values = pd.Series(values).ffill().to_numpy()
            if (missing & logged).any():
                gaps[column] = missing & logged
        inputs[:, at] = values

    times = np.broadcast_to(np.nan, len(grid.rows)) if stamps is None else seconds_of(stamps)[grid.rows]
    # Dates without a year are read into 1900.
    is_dated = stamps is not None and stamps.dtype.kind == "M" and stamps.min().year > 1904
    if layout.clock:
        _check_clock(layout, times, is_dated, source)
        inputs[:, len(layout.logged) :] = layout.clock_at(time_per_step(times, grid, layout.period or 0))
    names = list(parts)
    episodes = [
        Episode(
            inputs[span],
            outputs[span],
            grid.rows[rows],
            grid.steps[rows] - span.start,
            measured[rows],
            wild[rows],
            times[rows],
            is_dated,
            names[recordings[rows.start]],
        )
        for rows, span in _stretches(grid, usable)
    ]
    if not episodes:
        raise InputError(
            f"{source} has no row in which {', '.join(gaps)} all have a recent value. {GAP_ADVICE}"
        )
    if gaps:
        warnings.warn(_gap_report(gaps, usable, grid, table.index, source), DataWarning, stacklevel=2)
    return episodes


def _recordings(table: pd.DataFrame, layout: Layout, source: str) -> dict[str | None, np.ndarray]:
    named = rows_by_name(table, layout.episode_column, "episode", source)
    return dict(named.items()) if named else {None: np.arange(len(table))}


def _grid(rows: np.ndarray, stamps: pd.Series | None, layout: Layout, name: str | None, source: str) -> Grid:
    """Of one recording."""
    if stamps is None:
        return Grid(rows, np.arange(len(rows)))
    grid = grid_of(stamps.iloc[rows], layout, source if name is None else f"{source}, episode {name}")
    return replace(grid, rows=rows[grid.rows])


def _changes(values: np.ndarray, recordings: np.ndarray) -> np.ndarray:
    before = pd.Series(values).groupby(recordings).ffill().groupby(recordings).shift()
    return np.where(values == before, np.nan, values)


def _unread(table: pd.DataFrame, read: list[int]) -> pd.DataFrame:
    head = table.iloc[:50].take([at for at in range(table.shape[1]) if at not in read], axis=1)
    return (
        head.assign(**{str(table.index.name or "index"): head.index})
        if head.index.dtype.kind in "mM"
        else head
    )


def _end_to_end(grids: list[Grid]) -> tuple[Grid, list[slice]]:
    """One grid, with a hole between recordings that is too long to bridge; and each one's steps."""
    bridge = max(grid.longest_bridge for grid in grids)
    offsets = np.cumsum([0, *(grid.length + bridge + 1 for grid in grids)])
    steps = [grid.steps + offset for grid, offset in zip(grids, offsets, strict=False)]
    spans = [slice(part[0], part[-1] + 1) for part in steps]
    phases = None if grids[0].phases is None else np.concatenate([np.asarray(x.phases) for x in grids])
    return Grid(np.concatenate([grid.rows for grid in grids]), np.concatenate(steps), bridge, phases), spans


def _check_clock(layout: Layout, times: np.ndarray, is_dated: bool, source: str) -> None:
    # A spreadsheet's days count from 1899, and a stopwatch from anywhere.
    is_unix = layout.in_seconds and layout.cells.time_unit != "d" and times.min() > _UNIX_FROM
    if not (is_dated or is_unix or (layout.in_seconds and layout.clock == ("day",))):
        raise InputError(
            f"{source}: --clock {','.join(layout.clock)} needs dates in the time column, "
            "or Unix times with their --time-unit."
        )


def _runs(flags: np.ndarray) -> np.ndarray:
    """The (start, stop) of each run of true values."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def _long_gaps(missing: np.ndarray, longest_bridge: int) -> np.ndarray:
    """Flag the missing steps that are not bridged: long runs, and a first run with nothing to hold."""
    starts, stops = _runs(missing).T
    long = np.zeros_like(missing)
    long[missing] = np.repeat((stops - starts > longest_bridge) | (starts == 0), stops - starts)
    return long


def _stretches(grid: Grid, usable: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """Each episode's part of the grid's rows, and its steps."""
    for first, end in np.searchsorted(grid.steps, _runs(usable)):
        if first < end:
            yield slice(first, end), slice(grid.steps[first], grid.steps[end - 1] + 1)


def _gap_report(
    gaps: dict[str, np.ndarray], usable: np.ndarray, grid: Grid, labels: pd.Index, source: str
) -> str:
    def rows_in(steps: np.ndarray) -> str:
        rows = grid.rows[steps[grid.steps]]
        return f"{counted(len(rows), 'row')} (first: row {labels[rows[0]]})"

    missing = np.logical_or.reduce(list(gaps.values()))
    notes, advice = [], f" {GAP_ADVICE}" * bool((missing & ~usable).any())
    if (missing & usable).any():
        notes.append(f"the last value is held in {rows_in(missing & usable)}")
    if (missing & ~usable).any():
        notes.append(
            f"left out are {rows_in(missing & ~usable)} at the start or in a gap of over "
            f"{grid.longest_bridge} steps, after which a new episode starts"
        )
    return f"{source} lacks values of {', '.join(map(str, gaps))}: {'; '.join(notes)}.{advice}"
