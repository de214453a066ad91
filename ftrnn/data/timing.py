"""Placing a log's rows on a regular grid of steps, by their time stamps."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ftrnn.data.columns import counted, find_columns, require_columns
from ftrnn.data.numerals import numbers_of
from ftrnn.data.stamps import dates_of, holds_numbers
from ftrnn.errors import DataWarning, InputError

LONGEST_BRIDGE = 10  # steps
RATE_TOLERANCE = 0.1
MAX_STEPS = 100_000_000


@dataclass(frozen=True)
class Grid:
    """Row `rows[i]` of the table falls on step `steps[i]`. Steps start at 0 and never go back.

    A hole of more than `longest_bridge` empty steps is shortened to one step more than that.
    """

    rows: np.ndarray
    steps: np.ndarray
    longest_bridge: int = LONGEST_BRIDGE

    @property
    def length(self) -> int:
        return int(self.steps[-1]) + 1


def parse_period(period: str | float) -> float:
    """A period such as "1s" or "10min" in seconds. A plain number stays as it is."""
    try:
        value = float(period)
    except ValueError:
        text = str(period).strip()
        try:
            with warnings.catch_warnings(action="ignore"):  # pandas frowns on 1d and 1H
                value = pd.Timedelta(f"1{text}" if text.isalpha() else text) / pd.Timedelta(seconds=1)
        except (ValueError, OverflowError):
            value = math.nan
        value = math.nan if "," in text or text.endswith("M") else value  # pandas reads 0,5s as 5 s
    if not 0 < value < math.inf:
        raise InputError(f'"{period}" is not a period. Give a positive number, or the likes of 1s or 10min.')
    return value


def sampling_period(table: pd.DataFrame, time_column: str, name: str = "the log") -> float:
    """The median time between stamps: in seconds for dates, in the column's own unit for numbers."""
    source = table.attrs.get("source", name)
    period = _median_interval(np.diff(np.sort(_times(table, time_column, source))))
    if period is None:
        raise InputError(f'{source}: column "{time_column}" needs two different time stamps to give a rate.')
    return period


def grid_of(table: pd.DataFrame, time_column: str, period: float | None, resample: bool, source: str) -> Grid:
    """One step per `period` (by default the log's own). Whatever is irregular is reported."""
    times = _times(table, time_column, source)
    rows = np.flatnonzero(~np.isnan(times))
    if not len(rows):
        raise InputError(f'{source}: column "{time_column}" is empty.')
    notes = []
    if len(rows) < len(times):
        notes.append(f"left out {counted(len(times) - len(rows), 'row')} with no stamp")
    times = times[rows]
    if (times[1:] < times[:-1]).any():
        notes.append("sorted the rows, which were out of order")
        order = np.argsort(times, kind="stable")
        rows, times = rows[order], times[order]

    own_period = _median_interval(np.diff(times)) or period or 1.0
    period = period or own_period
    too_many = f"{source} would have over {MAX_STEPS:,} steps of {period:g}. Give a longer period."
    if resample:
        if own_period / period > MAX_STEPS:
            raise InputError(too_many)
        # The slack keeps a stamp such as 0.3 out of the bin that ends there.
        advances = np.diff(np.floor((times + 4 * np.spacing(np.abs(times).max())) / period + 1e-9))
        # Bins finer than the log's own period are empty by design, not holes.
        usual_advance = math.ceil(own_period / period)
    else:
        advances = _advances(times, own_period, period, source)
        usual_advance = 1
        if repeats := int((advances == 0).sum()):
            notes.append(f"averaged the rows at {counted(repeats, 'repeated stamp')}")

    longest_bridge = LONGEST_BRIDGE * usual_advance
    long = advances > longest_bridge + 1
    if short := int(((advances > usual_advance) & ~long).sum()):
        notes.append(f"held the inputs across {counted(short, 'short hole')}")
    if long.any():
        first = table.index[rows[np.argmax(long) + 1]]
        notes.append(
            f"started a new episode after {counted(long.sum(), 'long hole')} (first: before row {first})"
        )
    advances = np.minimum(advances, longest_bridge + 2.0)
    if not advances.sum() < MAX_STEPS:
        raise InputError(too_many)
    if notes:
        warnings.warn(f'{source}, column "{time_column}": {"; ".join(notes)}.', DataWarning, stacklevel=3)
    return Grid(rows, np.concatenate([[0], np.cumsum(advances, dtype=np.int64)]), longest_bridge)


def _advances(times: np.ndarray, own_period: float, period: float, source: str) -> np.ndarray:
    """Steps from each row to the next. Rounding intervals, not stamps, keeps jitter from adding up."""
    offer = f"Give --resample {period:g} to average it into steps of that length."
    if abs(own_period / period - 1) > RATE_TOLERANCE:
        raise InputError(f"{source} is sampled every {own_period:g}, but the model every {period:g}. {offer}")
    advances = np.floor(np.diff(times) / period + 0.5)
    if not advances.all():
        last = np.append(np.flatnonzero(advances), len(times) - 1)
        first = np.append(0, last[:-1] + 1)
        if (times[last] - times[first] >= period).any():
            raise InputError(f"{source} is in places sampled much faster than every {period:g}. {offer}")
    return advances


def _median_interval(intervals: np.ndarray) -> float | None:
    positive = intervals[intervals > 0]
    # Six digits drop the rounding noise of large stamps.
    return float(f"{np.quantile(positive, 0.5, method='lower'):.6g}") if len(positive) else None


def _times(table: pd.DataFrame, time_column: str, source: str) -> np.ndarray:
    found = find_columns(table.columns, [time_column], source)
    if not found and find_columns([table.index.name], [time_column], source):
        column = pd.Series(table.index, name=time_column)
    else:
        require_columns(found, table.columns, [time_column], source)
        column = table.iloc[:, found[time_column]]
    if holds_numbers(column):
        return numbers_of([column], source)[0]
    stamps = dates_of(column, source)
    if stamps.dtype.kind == "M" and stamps.notna().any():
        # Counting from midnight keeps nanoseconds exact, and puts bins on round clock times.
        stamps = stamps - stamps.min().normalize()
    elif stamps.dtype.kind == "M":
        return np.full(len(stamps), np.nan)
    return (stamps / pd.Timedelta(seconds=1)).to_numpy(np.float64, na_value=np.nan)
