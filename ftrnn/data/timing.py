"""Placing a log's rows on a regular grid of steps, by their time stamps."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ftrnn.data.columns import counted, refuse_cells
from ftrnn.data.layout import Layout
from ftrnn.errors import DataWarning, InputError

LONGEST_BRIDGE = 10  # steps
RATE_TOLERANCE = 0.1
MAX_STEPS = 100_000_000
MAX_STEPS_PER_ROW = 1000

_COMPACT_DATES = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_UNIT_ADVICE = " If the stamps do not count seconds, give --time-unit."
_SPLIT = "give --system-column or --episode-column"


@dataclass(frozen=True)
class Grid:
    """Row `rows[i]` of the table falls on step `steps[i]`. Steps start at 0 and never go back.

    A hole of more than `longest_bridge` empty steps is shortened to one step more than that.
    """

    rows: np.ndarray
    steps: np.ndarray
    longest_bridge: int = LONGEST_BRIDGE
    phases: np.ndarray | None = None  # for bins: the share of its own that has passed at each row

    @property
    def length(self) -> int:
        return int(self.steps[-1]) + 1

    @cached_property
    def is_one_to_one(self) -> bool:
        """Every step has just one row."""
        return np.array_equal(self.steps, np.arange(self.length))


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


def sampling_period(stamps: pd.Series, source: str) -> float:
    """The median time between stamps: in seconds for dates, in the column's own unit for numbers."""
    times = _times(stamps, source)
    _refuse_restarts(times[~np.isnan(times)], stamps.index[~np.isnan(times)], source)
    if (period := median_interval(np.diff(np.sort(times)))) is None:
        raise InputError(f'{source}: column "{stamps.name}" needs two different time stamps to give a rate.')
    return period


def grid_of(stamps: pd.Series, layout: Layout, source: str) -> Grid:
    """One step for each period (by default the log's own). Whatever is irregular is reported."""
    times = _times(stamps, source)
    rows = np.flatnonzero(~np.isnan(times))
    if not len(rows):
        raise InputError(f'{source}: column "{stamps.name}" is empty.')
    notes, advice = [], ""
    if len(rows) < len(times):
        notes.append(f"left out {counted(len(times) - len(rows), 'row')} with no stamp")
    times = times[rows]
    _refuse_restarts(times, stamps.index[rows], source)
    if (times[1:] < times[:-1]).any():
        notes.append("sorted the rows, which were out of order")
        order = np.argsort(times, kind="stable")
        if (times[1:] <= times[:-1]).all():  # newest first, also among rows with one stamp
            order = np.arange(len(times))[::-1]
        rows, times = rows[order], times[order]

    own_period = median_interval(np.diff(times)) or layout.period or 1.0
    period = layout.period or own_period
    unitless = layout.in_seconds and stamps.dtype.kind == "f"
    if unitless:
        notes += _check_unit(times, own_period, period, layout.resample, source)
    most = min(MAX_STEPS, MAX_STEPS_PER_ROW * max(len(times), 1000))
    too_many = f"{source} would have over {most:,} steps of {period:g}. Give a longer period."
    too_many += _UNIT_ADVICE * unitless
    if layout.resample:
        if own_period / period > most:
            raise InputError(too_many)
        # The slack keeps a stamp such as 0.3 out of the bin that ends there.
        bins = np.floor((times + 4 * np.spacing(np.abs(times).max())) / period + 1e-9)
        advances, phases = np.diff(bins), (times / period - bins).clip(0, 1)
        # Bins finer than the log's own period are empty by design, not holes.
        usual_advance = math.ceil(own_period / period)
        repeats = int((np.diff(times) == 0).sum())
        repeats *= 2 * repeats >= len(times)  # averaging was asked for, but not that of several systems
    else:
        advances, usual_advance = _advances(times, own_period, period, unitless, source), 1
        repeats, phases = int((advances == 0).sum()), None
    if repeats:
        notes.append(f"averaged the rows at {counted(repeats, 'repeated stamp')}")
        advice = f" If the rows are of several systems or runs, {_SPLIT}."
        advice += " If the stamps are coarser than the sampling, leave --time-column out."

    longest_bridge = LONGEST_BRIDGE * usual_advance
    long = advances > longest_bridge + 1
    if short := int(((advances > usual_advance) & ~long).sum()):
        notes.append(f"held the inputs across {counted(short, 'short hole')}")
    if long.any():
        first = stamps.index[rows[np.argmax(long) + 1]]
        notes.append(
            f"started a new episode after {counted(long.sum(), 'long hole')} (first: before row {first})"
        )
    advances = np.minimum(advances, longest_bridge + 2.0)
    if not advances.sum() < most:
        raise InputError(too_many)
    if notes:
        message = f'{source}, column "{stamps.name}": {"; ".join(notes)}.{advice}'
        warnings.warn(message, DataWarning, stacklevel=3)
    return Grid(rows, np.concatenate([[0], np.cumsum(advances, dtype=np.int64)]), longest_bridge, phases)


def _refuse_restarts(times: np.ndarray, labels: pd.Index, source: str) -> None:
    """Recordings that overlap in time: sorting would shuffle them into one."""
    moves = np.diff(times)
    moves *= 1 if (moves > 0).sum() >= (moves < 0).sum() else -1
    forward, back = moves[moves > 0], moves < 0
    # A shuffled log steps back as often as forward, and is simply sorted.
    if not back.any() or 3 * back.sum() >= len(forward):
        return
    crowded = np.diff(np.sort(times)) < 0.75 * np.median(forward)
    if 4 * (crowded.sum() - (moves == 0).sum()) > len(forward):
        raise InputError(
            f"{source}: the clock starts again at row {labels[back.argmax() + 1]}, and most stamps repeat or "
            f"overlap. If the rows are of several systems or runs, {_SPLIT}. If the date is in another "
            "column, give --time-column DATE,TIME."
        )


def _check_unit(
    times: np.ndarray, own_period: float, period: float, resample: bool, source: str
) -> list[str]:
    """A period such as 10min takes numeric stamps for seconds, which they may not be."""
    few_steps = times[-1] - times[0] < 20 * period
    is_spreadsheet_days = 2e4 < times[0] < 8e4 and own_period <= 1 and times[-1] - times[0] < period
    if times[-1] > 1e11 or is_spreadsheet_days:
        raise InputError(f"{source}: stamps such as {times[0]:.15g} do not count seconds. Give --time-unit.")
    doubtful = resample and (few_steps or own_period > (1 + RATE_TOLERANCE) * period)
    return ["took the stamps for seconds (give --time-unit if they are not)"] * bool(doubtful)


def _advances(times: np.ndarray, own_period: float, period: float, unitless: bool, source: str) -> np.ndarray:
    """Steps from each row to the next. Rounding intervals, not stamps, keeps jitter from adding up."""
    offer = f"Give --resample {period:g} to average it into steps of that length."
    offer += _UNIT_ADVICE * unitless
    if abs(own_period / period - 1) > RATE_TOLERANCE:
        raise InputError(f"{source} is sampled every {own_period:g}, but the model every {period:g}. {offer}")
    advances = np.floor(np.diff(times) / period + 0.5)
    if not advances.all():
        last = np.append(np.flatnonzero(advances), len(times) - 1)
        first = np.append(0, last[:-1] + 1)
        if (times[last] - times[first] >= period).any():
            raise InputError(f"{source} is in places sampled much faster than every {period:g}. {offer}")
    return advances


def median_interval(intervals: np.ndarray) -> float | None:
    positive = intervals[intervals > 0]
    # Six digits drop the rounding noise of large stamps.
    return float(f"{np.quantile(positive, 0.5, method='lower'):.6g}") if len(positive) else None


def _times(stamps: pd.Series, source: str) -> np.ndarray:
    if stamps.dtype.kind == "f":
        _refuse_compact_dates(stamps.dropna().head(1000), source)
        return stamps.to_numpy()
    if stamps.isna().all():
        return np.full(len(stamps), np.nan)
    if stamps.dtype.kind == "M":
        # Counting from midnight keeps nanoseconds exact, and puts bins on round clock times.
        # It is found on the clock's face, since some zones have days without one.
        face = stamps.min().tz_localize(None)
        stamps = stamps - stamps.min() + (face - face.normalize())
    return (stamps / pd.Timedelta(seconds=1)).to_numpy(np.float64, na_value=np.nan)


def _refuse_compact_dates(stamps: pd.Series, source: str) -> None:
    digits = stamps.map("{:.15g}".format)
    pattern = _COMPACT_DATES.get(len(digits.iloc[0])) if len(digits) else None
    if pattern and digits.str.fullmatch(r"(?:19|20)[0-9]+").all():
        dated = pd.to_datetime(digits, format=pattern, errors="coerce").notna()
        advice = f"Give --time-format {pattern}, or --time-unit if it is a count."
        refuse_cells(digits, dated & dated.all(), source, f"reads like a date. {advice}")
