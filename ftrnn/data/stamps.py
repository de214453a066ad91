"""Cells to time stamps: numbers, dates in their usual spellings, or times of day."""

import warnings
from datetime import date, time, timedelta

import numpy as np
import pandas as pd

from ftrnn.data.columns import refuse_cells
from ftrnn.data.numerals import TEXT, is_missing, is_numeral, text_cells

_DAY_AND_MONTH = r"^([0-9]{1,2})[./-] ?([0-9]{1,2})[./-] ?([0-9]{4}|[0-9]{2})\b,?"
_FULL_DATE = r"^[0-9]{4}[./-]|^[0-9]{8}[T ]|[0-9].*[A-Za-z]{3}\D+[0-9]{2}|[A-Za-z]{3}\D+[0-9]+\D+[0-9]{2}"
_CLOCK = r"(?:[0-9]+ days? )?[0-9]+:[0-5][0-9]:[0-5][0-9](?:\.[0-9]+)?"
_ZONE = r":[0-9.]+ ?(?:Z|UTC|GMT|[+-][0-9]{2}(?::?[0-9]{2})?)$"
_SPELLINGS = ("ISO8601", "%Y-%m-%d %I:%M:%S %p", "%Y-%m-%d %I:%M %p", "mixed")  # the last is slow
_ASK = "Give --day-first or --month-first."
_DAY = pd.Timedelta(days=1)


def holds_numbers(column: pd.Series) -> bool:
    """Whether a time column counts in a unit of its own. Its first cells decide."""
    if column.dtype.kind in "biufmM":
        return column.dtype.kind in "biuf"
    cells = column.head(1000).dropna()
    text = text_cells(cells)
    if any(isinstance(cell, date | time | timedelta) for cell in cells):
        return False
    return bool(2 * is_numeral(text).sum() >= (~is_missing(text)).sum())


def dates_of(column: pd.Series, source: str, day_first: bool | None = None) -> pd.Series:
    """The column as dates (in UTC if they name a zone), or as durations if it holds only times of day."""
    if column.dtype.kind in "mM":
        return column
    text = column.astype(TEXT).fillna("").str.strip()
    present = ~is_missing(text)
    text = text.str.replace(r"(:[0-9]{2}),([0-9])", r"\1.\2", regex=True).where(present, "")
    if (text.str.fullmatch(_CLOCK) == present).all():
        return _unwrap_midnight(pd.to_timedelta(text.where(present)))

    text = _year_first(text, source, day_first)
    problem = "is not a number, a date or a time with hours, minutes and seconds."
    refuse_cells(column, present & ~text.str.contains(_FULL_DATE), source, problem)
    zoned = text.str.contains(_ZONE)
    if zoned.any():
        refuse_cells(column, present & ~zoned, source, "names no time zone, while other rows do.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas warns of the spellings that are refused below
        for spelling in _SPELLINGS:
            dates = pd.to_datetime(text, format=spelling, utc=True, errors="coerce")
            if not (invalid := present & dates.isna()).any():
                break
    # pandas would read 2024-13-01 as 13 January.
    invalid |= text.str.match(r"[0-9]{4}[./-](?:1[3-9]|[2-9][0-9])")
    refuse_cells(column, invalid, source, "is not a valid date.")
    return dates if zoned.any() else dates.dt.tz_localize(None)


def _year_first(text: pd.Series, source: str, day_first: bool | None) -> pd.Series:
    """Respell dates such as 31/1/24 as 2024-1-31, with one order of day and month for the whole column."""
    ordered = text.str.match(_DAY_AND_MONTH).to_numpy(bool)
    if not ordered.any():
        return text
    cells = text[ordered]
    first, second = (
        cells.str.replace(f"{_DAY_AND_MONTH}.*", n, regex=True).astype(int) for n in (r"\1", r"\2")
    )
    if day_first is None:
        dashed = cells.str.match(r"[0-9]{2}-[0-9]+-[0-9]{2}\b")
        refuse_cells(cells, dashed, source, f"could start with the year. If it does not: {_ASK.lower()}")
        day_first = bool((first > 12).any())
        if not day_first and not (second > 12).any():
            refuse_cells(cells, first != second, source, f"could have the day or the month first. {_ASK}")
    order = "day" if day_first else "month"
    refuse_cells(cells, (second if day_first else first) > 12, source, f"cannot have the {order} first.")
    cells = cells.str.replace(_DAY_AND_MONTH, r"\3-\2-\1" if day_first else r"\3-\1-\2", regex=True)
    # Two-digit years are 1970 to 2069.
    cells = cells.str.replace(r"^([7-9][0-9]-)", r"19\1", regex=True)
    text = text.copy()
    text[ordered] = cells.str.replace(r"^([0-6][0-9]-)", r"20\1", regex=True).array
    return text


def _unwrap_midnight(clock: pd.Series) -> pd.Series:
    """A clock that falls back by more than half a day has passed midnight."""
    if clock.max() >= _DAY:
        return clock
    return clock + np.cumsum(clock.ffill().diff() < -_DAY / 2) * _DAY
