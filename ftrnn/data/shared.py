"""Inputs that all systems share, such as the weather, matched to a log's rows by time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ftrnn.data.columns import find_columns, listed
from ftrnn.data.layout import Layout
from ftrnn.data.numerals import numbers_of
from ftrnn.data.stamps import clock_kind, seconds_of, stamps_of
from ftrnn.data.systems import rows_by_name
from ftrnn.data.timing import LONGEST_BRIDGE, RATE_TOLERANCE, median_interval
from ftrnn.errors import InputError


@dataclass(frozen=True, eq=False)
class Shared:
    """One table of --join, in time order."""

    source: str
    stamps: pd.Series
    columns: dict[str, np.ndarray]

    @classmethod
    def of(cls, table: pd.DataFrame, layout: Layout) -> "Shared":
        source, cells = table.attrs.get("source", "the joined table"), layout.cells
        if not (found := find_columns(table.columns, layout.logged, source)):
            raise InputError(f"{source} has none of the inputs ({listed(layout.logged)}) to join.")
        stamps = stamps_of(table, str(layout.time_column), source, cells).reset_index(drop=True)
        stamps = stamps.dropna().sort_values(kind="stable")
        if 2 * stamps.nunique() <= len(stamps) and found.keys() - set(layout.sum):
            raise InputError(f"{source} needs one row for each time stamp, since all systems share it.")
        values = numbers_of(
            [table.iloc[:, at] for at in found.values()], source, cells.decimal, cells.missing
        )
        return cls(source, stamps, {name: x[stamps.index] for name, x in zip(found, values, strict=True)})

    def added_to(self, table: pd.DataFrame, layout: Layout, name: str) -> pd.DataFrame:
        """`table` is of one system."""
        source = table.attrs.get("source", name)
        if both := find_columns(table.columns, list(self.columns), source):
            raise InputError(f'{source} and {self.source} both have "{min(both)}". Keep it in one of them.')
        stamps = stamps_of(table, str(layout.time_column), source, layout.cells)
        if clock_kind(stamps) != clock_kind(self.stamps):
            raise InputError(
                f"the stamps of {source} are {clock_kind(stamps)}, but those of {self.source} are "
                f"{clock_kind(self.stamps)}, so they cannot be matched."
            )
        times, own = seconds_of(stamps), seconds_of(self.stamps)
        added = {column: np.full(len(table), np.nan) for column in self.columns}
        recordings = rows_by_name(table, layout.episode_column, "episode", source).values()
        for every in recordings or [np.arange(len(table))]:
            rows = every[~np.isnan(times[every])]
            distinct, first, place = np.unique(times[rows], return_index=True, return_inverse=True)
            step = median_interval(np.diff(distinct)) or layout.period or 1.0
            for column, values in self.columns.items():
                known = ~np.isnan(values)
                if column in layout.sum:  # once, however many rows have that stamp
                    totals, _ = _totals(own[known], values[known], distinct, step, LONGEST_BRIDGE + 1)
                    added[column][rows[first]] = totals
                else:
                    held = column in layout.hold
                    added[column][rows] = _levels(own[known], values[known], distinct, step, held)[place]
        for column in (column for column, x in added.items() if np.isnan(x).all()):
            raise InputError(
                f'{self.source} ({self.stamps.min()} to {self.stamps.max()}) has no "{column}" for any '
                f"row of {source} ({stamps.min()} to {stamps.max()})."
            )
        joined = table.copy(deep=False)
        for column, values in added.items():
            joined[column] = values
        return joined


def _totals(
    own: np.ndarray, values: np.ndarray, times: np.ndarray, step: float, most_steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """The sum and the number of the values from each time up to the next."""
    ends = np.minimum(np.append(times[1:], times[-1:] + step), times + most_steps * step)
    owner = np.searchsorted(times, own, "right") - 1
    used = (owner >= 0) & (own < np.append(ends, 0)[owner])
    return np.bincount(owner[used], values[used], len(times)), np.bincount(owner[used], None, len(times))


def _levels(own: np.ndarray, values: np.ndarray, times: np.ndarray, step: float, held: bool) -> np.ndarray:
    """The latest value, while it is current; or the mean until the next time, of values that come faster."""
    period = median_interval(np.diff(own)) or step
    if not held and period < (1 - RATE_TOLERANCE) * step:
        totals, counts = _totals(own, values, times, step, 1)
        return np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)
    now = times + RATE_TOLERANCE * min(step, period)  # two loggers' stamps differ by their jitter
    last = np.searchsorted(own, now, "right")
    is_current = held | (now - np.append(-np.inf, own)[last] < period)
    return np.where(is_current, np.append(np.nan, values)[last], np.nan)
