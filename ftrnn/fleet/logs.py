"""From what a user passes as logs to each system's tables and episodes."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from ftrnn.data.columns import find_columns
from ftrnn.data.episodes import Episode, episodes_of, wide, with_period
from ftrnn.data.joining import recordings
from ftrnn.data.layout import Layout
from ftrnn.data.lost_labels import LostLabels
from ftrnn.data.mapped import MappedRows
from ftrnn.data.record import Record
from ftrnn.data.screening import is_dead, span_of_moving
from ftrnn.data.systems import Unread, for_each_system, part_of, rows_by_name, system_by_system, tidy_names
from ftrnn.data.thinning import steps_for_each, thinned
from ftrnn.errors import DataWarning, InputError
from ftrnn.fleet.model.bookmarks import Ending, name_digest
from ftrnn.fleet.model.kinds import Kind
from ftrnn.fleet.model.limits import MAX_SYSTEMS, MAX_VALUE
from ftrnn.storage import StrPath

Log: TypeAlias = pd.DataFrame | Sequence[pd.DataFrame]
Logs: TypeAlias = Log | Mapping[str, Log] | StrPath  # a path is of a folder of Parquet files
Named = Mapping[str, list[pd.DataFrame]]


def named(logs: Log | Mapping[str, Log], layout: Layout, default: Callable[[], str] | None = None) -> Named:
    """Each system's tables. A mapping names them; otherwise the system column does, or else `default`."""
    systems: dict[str, list[pd.DataFrame]] = {}
    if isinstance(logs, Mapping):
        check_system_count(len(logs))
        systems = {str(name): tables_of(log, layout, str(name)) for name, log in logs.items()}
        for name, tables in systems.items():
            for table in tables:
                warn_if_mixed(table, layout, name)
        if len(systems) < len(logs):
            raise InputError("two systems have the same name once it is written as text.")
    else:
        for table in tables_of(logs, layout, "the log"):
            if not (parts := by_system(table, layout.system_column)) and default is None:
                raise InputError('name the systems: give {"name": table}.')
            for name, part in (parts or {default(): table}).items():  # type: ignore[misc]
                systems.setdefault(name, []).append(part)
    if not systems or not all(systems.values()):
        raise InputError("give at least one log for each system.")
    return systems


def joined(systems: Named, layout: Layout) -> Named:
    """With each system's tables in the order of their stamps, and as one where those continue."""
    return {name: [x.table for x in recordings(tables, layout, name)] for name, tables in systems.items()}


def by_system(table: pd.DataFrame, column: str | None) -> dict[str, pd.DataFrame]:
    """Empty if the table has no such column."""
    rows = rows_by_name(table, column, "system", table.attrs.get("source", "the log"))
    check_system_count(len(rows))
    return {name: part_of(table, positions, name) for name, positions in rows.items()}


def warn_if_mixed(table: pd.DataFrame, layout: Layout, name: str) -> None:
    source, column = table.attrs.get("source", "the log"), layout.system_column
    if column is None or not (found := find_columns(table.columns, [column], source)):
        return
    if (count := tidy_names(table.iloc[:, found[column]]).nunique()) > 1:
        message = f'{source}: column "{column}" names {count:,} systems, but every row is taken for {name}.'
        warnings.warn(message, DataWarning, stacklevel=2)


def labelled_episodes(
    tables: list[pd.DataFrame],
    layout: Layout,
    kind: Kind,
    name: str,
    seen: np.ndarray | None = None,
    lost: LostLabels | None = None,
) -> list[Episode]:
    """One system's, with something to learn from."""
    by_table = [episodes_of(table, layout, name, seen=seen) for table in tables]
    if lost is not None:
        for table, found in zip(tables, by_table, strict=True):
            lost.count(table, found)
    episodes = [episode for found in by_table for episode in found]
    record, columns = Record.of([episodes]), [*layout.inputs, *layout.outputs]
    if (beyond := (np.abs(extent_of(record, layout)) > MAX_VALUE).any(0)).any():
        raise InputError(f'column "{columns[beyond.argmax()]}" has values beyond {MAX_VALUE:g}.')
    if not kind.usable_labels(record).any():
        raise InputError(f"{name} has no {kind.label_word}.")
    return episodes


def fleet_record(
    systems: Named, layout: Layout, kind: Kind, skip_unusable: bool = False, mapped: MappedRows | None = None
) -> tuple[Record, dict[str, Ending], Layout]:
    """Also where each system ends, and the layout with the longest log's period, which all must have.

    Systems that are still `Unread` may be beyond memory, so a long one keeps only a sample of
    stretches. Its others are added to `mapped`.
    """
    largest, most = systems, None
    if isinstance(systems, Unread):
        name = max(systems, key=systems.rows.__getitem__)
        largest = {name: systems[name]}
        most = steps_for_each(len(systems), len(layout.inputs) + len(layout.outputs))
    name, table = max(
        ((name, x) for name, tables in largest.items() for x in tables), key=lambda x: len(x[1])
    )
    layout, lost = with_period(layout, table, name), LostLabels(layout)
    found = {}
    for name, read in system_by_system(systems, partial(_Read.of, layout, kind, most), skip_unusable):
        if mapped is not None and read.others:
            mapped.add(name, Record.of([read.others]))
        found[name] = replace(read, others=[])
        lost.add(read.lost)
    lost.refuse_if_most()
    extents = {name: x.extent for name, x in found.items()}
    usual = span_of_moving(np.array(list(extents.values())))
    alive = for_each_system(extents, partial(check_alive, layout, usual), skip_unusable)
    _warn_of_idle_inputs(np.array([extents[x] for x in alive]), layout)
    return Record.of([found[x].episodes for x in alive]), {x: found[x].ending for x in alive}, layout


@dataclass(frozen=True)
class _Read:
    episodes: list[Episode]
    ending: Ending
    extent: np.ndarray
    lost: LostLabels
    others: list[Episode]  # that the sample leaves out

    @classmethod
    def of(
        cls, layout: Layout, kind: Kind, most: int | None, name: str, tables: list[pd.DataFrame]
    ) -> "_Read":
        lost = LostLabels(layout)
        episodes = labelled_episodes(tables, layout, kind, name, lost=lost)
        ending, extent = Ending.of(episodes), extent_of(Record.of([episodes]), layout)
        if most is None:
            return cls(episodes, ending, extent, lost, [])
        cut = thinned(episodes, most, ending.last, seed=name_digest(name))
        return cls(cut.sample, replace(ending, last=cut.last), extent, lost, cut.others)


def _warn_of_idle_inputs(extents: np.ndarray, layout: Layout) -> None:
    """From each system's `extent_of`."""
    for name, least, most in zip(layout.inputs, extents[:, 0].min(0), extents[:, 1].max(0), strict=False):
        if least == most:
            message = f'input "{name}" never moves from {least:.10g}, so its effect cannot be learned.'
            warnings.warn(message, DataWarning, stacklevel=4)


def extent_of(record: Record, layout: Layout) -> np.ndarray:
    """(2, columns): the least and the greatest value of the inputs, then of the outputs as logged."""
    inputs, outputs = (
        np.array([np.fmin.reduce(x), np.fmax.reduce(x)]) for x in (record.inputs, record.outputs)
    )
    return np.hstack([inputs, layout.output_map.undone(outputs)])


def check_alive(layout: Layout, usual: np.ndarray, name: str, extent: np.ndarray) -> None:
    """A column of nothing but a code for a gap has no rest to stand out from, except in the other systems."""
    if not layout.keep_wild and (dead := is_dead(*extent, *usual)).any():
        at = int(dead.argmax())
        column, (low, high) = (*layout.inputs, *layout.outputs)[at], usual[:, at]
        raise InputError(
            f'column "{column}" of {name} holds only {extent[0, at]:.10g}, far outside the other '
            f"systems' {low:.5g} to {high:.5g}. If that is its value, give --keep-wild."
        )


def tables_of(log: Log, layout: Layout, name: str = "the log") -> list[pd.DataFrame]:
    return [wide(table, layout, name) for table in (log if isinstance(log, list | tuple) else [log])]


def check_system_count(systems: int) -> None:
    if systems > MAX_SYSTEMS:
        raise InputError(f"there are {systems:,} systems; the limit is {MAX_SYSTEMS:,}.")
