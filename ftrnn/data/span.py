"""The stretch of time that --start and --end choose."""

from dataclasses import dataclass
from datetime import date
from typing import TypeAlias

import numpy as np
import pandas as pd

from ftrnn.data.columns import find_columns
from ftrnn.data.layout import Layout
from ftrnn.data.options import ReadOptions
from ftrnn.data.stamps import clock_kind, seconds_of, stamps_of
from ftrnn.errors import InputError

Stamp: TypeAlias = str | float | date | np.datetime64 | pd.Timedelta


@dataclass(frozen=True)
class Span:
    """From `start` up to, but without, `end`. None leaves that side open."""

    start: Stamp | None = None
    end: Stamp | None = None

    def __bool__(self) -> bool:
        return self.start is not None or self.end is not None

    def __str__(self) -> str:
        ends = {"from": self.start, "before": self.end}
        return " and ".join(f"{word} {x}" for word, x in ends.items() if x is not None)

    def holds(self, table: pd.DataFrame, layout: Layout) -> np.ndarray:
        """Flags the rows within it. A row without a stamp is within no span that has an end or a start."""
        within = np.ones(len(table), bool)
        if not self:
            return within
        source = table.attrs.get("source", "the log")
        if layout.time_column is None:
            raise InputError("--start and --end need time stamps. Give --time-column.")
        stamps = stamps_of(table, layout.time_column, source, layout.cells)
        if self.start is not None:
            within &= (stamps >= _like(stamps, "--start", self.start, layout.cells)).to_numpy()
        if self.end is not None:
            within &= (stamps < _like(stamps, "--end", self.end, layout.cells)).to_numpy()
        return within

    def rows(self, table: pd.DataFrame, layout: Layout, warm: bool) -> np.ndarray:
        """The positions of those rows, with the earlier ones if they `warm` a state for any."""
        within = self.holds(table, layout)
        return np.flatnonzero(Span(None, self.end).holds(table, layout) if warm and within.any() else within)

    def without_other_labels(self, table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
        if not self:
            return table
        within, changed = self.holds(table, layout), table.copy(deep=False)
        source = table.attrs.get("source", "the log")
        for name, at in find_columns(table.columns, layout.outputs, source).items():
            labels = table.iloc[:, at].where(within)
            if labels.isna().all():
                raise InputError(f'{source} has no value of "{name}" {self}.')
            changed.isetitem(at, labels)
        return changed


def _like(stamps: pd.Series, flag: str, stamp: Stamp, options: ReadOptions) -> pd.Timestamp | float:
    """The stamp, spelt as the log's are or in the ISO form, as a value that compares with them."""
    cell = pd.DataFrame({"stamp": [stamp]})
    is_iso = isinstance(stamp, str) and pd.notna(pd.to_datetime(stamp, format="ISO8601", errors="coerce"))
    spelling = ReadOptions() if is_iso and "-" in str(stamp)[1:] else options
    found = stamps_of(cell, "stamp", flag, spelling)
    if clock_kind(found) == "dates" and clock_kind(stamps) == "dates with a zone":
        found = found.dt.tz_localize(stamps.dt.tz, ambiguous=np.array([True]), nonexistent="shift_forward")
    if found.dtype.kind == "M" and options.time_unit not in (None, "d") and stamps.dtype.kind == "m":
        found = pd.Series(pd.to_timedelta(seconds_of(found), "s"))  # the log has Unix times
    if clock_kind(found) != clock_kind(stamps) or found.isna().any():
        example = f", such as {stamps.dropna().iloc[0]}" if stamps.notna().any() else ""
        raise InputError(f'{flag} "{stamp}" is not like the log\'s stamps: {clock_kind(stamps)}{example}.')
    return found.iloc[0]
