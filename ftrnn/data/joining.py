"""Logs of one system whose time stamps continue, such as daily files, as one recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from ftrnn.data.columns import find_columns
from ftrnn.data.layout import Layout
from ftrnn.data.stamps import seconds_of, stamps_of
from ftrnn.data.systems import tidy_names
from ftrnn.data.timing import LONGEST_BRIDGE, RATE_TOLERANCE, median_interval
from ftrnn.errors import InputError


@dataclass(frozen=True)
class Recording:
    table: pd.DataFrame
    rows: np.ndarray  # where each of its rows lies in the given tables, end to end


@dataclass(frozen=True)
class _Part:
    """A given table, with its columns under the model's names."""

    given: Recording
    cells: pd.DataFrame
    stamps: pd.Series
    times: np.ndarray

    @property
    def span(self) -> tuple[float, float]:
        return np.fmin.reduce(self.times), np.fmax.reduce(self.times)

    @property
    def period(self) -> float | None:
        return median_interval(np.diff(np.sort(self.times)))


def recordings(tables: Sequence[pd.DataFrame], layout: Layout, name: str) -> list[Recording]:
    """In the order of their stamps. Logs whose clocks start again stay apart, in the given order."""
    ends = np.cumsum([len(table) for table in tables])
    given = [Recording(x, np.arange(end - len(x), end)) for x, end in zip(tables, ends, strict=True)]
    if layout.time_column is None or len(tables) < 2 or not all(map(len, tables)):
        return given
    try:
        parts = [_part(x, layout, name) for x in given]
    except InputError:  # it is raised again when that table is read, where a system can be skipped
        return given
    if len({(x.stamps.dtype.kind, getattr(x.stamps.dtype, "tz", None) is None) for x in parts}) > 1:
        return given
    ordered = sorted(parts, key=lambda x: x.span)
    is_time_of_day = parts[0].stamps.dtype.kind == "m" and layout.cells.time_unit is None
    if not is_time_of_day and all(_follows(*pair) for pair in pairwise(ordered)):
        parts = ordered
    groups = [parts[:1]]
    for part in parts[1:]:
        if _continues(groups[-1], part, layout):
            groups[-1].append(part)
        else:
            groups.append([part])
    return [_joined(group, layout, name) for group in groups]


def _part(given: Recording, layout: Layout, name: str) -> _Part:
    table, source = given.table, given.table.attrs.get("source", name)
    stamps = stamps_of(table, str(layout.time_column), source, layout.cells)
    if stamps.isna().all():
        raise InputError(f"{source} has no stamps.")
    names = [*layout.logged, *layout.outputs, *filter(None, [layout.episode_column])]
    found = find_columns(table.columns, names, source)
    cells = pd.DataFrame({name: table.iloc[:, found[name]].array for name in names if name in found})
    return _Part(given, cells, stamps, seconds_of(stamps))


def _follows(earlier: _Part, later: _Part) -> bool:
    """It starts after the other's end, or repeats the other's rows where the two overlap."""
    if later.span[0] > earlier.span[1]:
        return True
    end = min(earlier.span[1], later.span[1])
    one, other = (x.cells[(later.span[0] <= x.times) & (x.times <= end)] for x in (earlier, later))
    return len(one) > 0 and one.reset_index(drop=True).equals(other.reset_index(drop=True))


def _continues(group: list[_Part], part: _Part, layout: Layout) -> bool:
    last = max(group, key=lambda x: x.span[1])
    periods = [x for x in (last.period, part.period) if x]
    same_rate = layout.resample or not periods or max(periods) <= (1 + RATE_TOLERANCE) * min(periods)
    longest_gap = (LONGEST_BRIDGE + 1.5) * max([*periods, layout.period or 0])
    return (
        same_rate
        and set(part.cells) >= set(last.cells) - set(layout.outputs)
        and part.span[0] >= last.span[0]
        and part.span[0] - last.span[1] < longest_gap
        and _follows(last, part)
        and _same_episode(group, part, layout.episode_column)
    )


def _same_episode(group: list[_Part], part: _Part, column: str | None) -> bool:
    """Where episodes are named, the last one must go on, and no other name may come again."""
    if not all(column in x.cells for x in (*group, part)):
        return not any(column in x.cells for x in (*group, part))
    before, after = tidy_names(pd.concat([x.cells[column] for x in group])), tidy_names(part.cells[column])
    return set(before) & set(after) == {before.iloc[-1]} == {after.iloc[0]}


def _joined(group: list[_Part], layout: Layout, name: str) -> Recording:
    if len(group) == 1:
        return group[0].given
    zone = getattr(group[0].stamps.dtype, "tz", None)
    stamps = [x.stamps if zone is None else x.stamps.dt.tz_convert(zone) for x in group]
    table = pd.concat([x.cells for x in group], ignore_index=True)
    table[layout.time_column] = pd.concat(stamps, ignore_index=True)
    # Rows that two logs repeat are averaged later, but events would add up.
    ends = np.maximum.accumulate([-np.inf, *(x.span[1] for x in group)])
    repeated = np.concatenate([x.times <= end for x, end in zip(group, ends, strict=False)])
    for column in table.columns.intersection(layout.sum):
        table[column] = table[column].mask(repeated)
    order = np.argsort(np.concatenate([x.times for x in group]), kind="stable")
    table = table.iloc[order].reset_index(drop=True)
    first, last = (x.given.table.attrs.get("source") for x in (group[0], group[-1]))
    table.attrs = {"source": f"{first} to {last}" if first and last else f"{name} ({len(group)} logs as one)"}
    return Recording(table, np.concatenate([x.given.rows for x in group])[order])
