"""Cells to time stamps: numbers, dates in their usual spellings, or times of day."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, time, timedelta

import numpy as np
import pandas as pd

from ftrnn.data.columns import LINE, find_columns, loosely, refuse_cells, require_columns, time_parts
from ftrnn.data.numerals import TEXT, is_missing, is_numeral, is_numeric, numbers_of, text_cells
from ftrnn.data.options import TIME_UNITS, ReadOptions
from ftrnn.errors import InputError

_DAY_AND_MONTH = r"^([0-9]{1,2})[./-] ?([0-9]{1,2})[./-] ?([0-9]{4}|[0-9]{2})\b,?"
_FULL_DATE = r"^[0-9]{4}[./-]|^[0-9]{8}[T ]|[0-9].*[A-Za-z]{3}\D+[0-9]{2}|[A-Za-z]{3}\D+[0-9]+\D+[0-9]{2}"
_PLAIN = r"[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9:.]+"
_CLOCK = r"(?:[0-9]+ days? )?[0-9]+:[0-5][0-9]:[0-5][0-9](?:\.[0-9]+)?"
_ZONE = r":[0-9.]+ ?(?i:[AP]M ?)?(?i:Z|UTC|GMT|[+-][0-9]{1,2}(?::?[0-9]{2})?)(?: [0-9]{4})?$"
_SPELLINGS = ("ISO8601", "%Y-%m-%d %I:%M:%S %p", "%Y-%m-%d %I:%M %p", "mixed")  # the last is slow
_ASK = "Give --day-first or --month-first."
# Stamps that are not read, each with its cause.
_REFUSED = {
    r"[0-9]:[0-9.:]+ *\(?[A-Z]{2,5}(?:\)|$| [0-9]{4}$)": (
        "names its zone by an abbreviation, and those are ambiguous. Write offsets such as +02:00."
    ),
    r"^[0-9]+ ?d ": 'counts days beside a clock. Write it as "3 days 04:00:00", or as one number.',
    r"^[0-9]{1,2}:[0-9.]+$": (
        "could be hours and minutes, or minutes and seconds. Give its --time-format, such as %H:%M or "
        "%M:%S.%f; or, with a column of dates, --time-column DATE,TIME."
    ),
}
_END_OF_DAY = r"[0-9],?(?: +|T)24:00(?::00(?:[.,]0+)?)?(?:$|[^:.,0-9])"
_DAY = pd.Timedelta(days=1)


def stamps_of(table: pd.DataFrame, time: str, source: str, options: ReadOptions) -> pd.Series:
    """From a column, a pair "DATE,TIME" or the index: dates, durations, or numbers in a unit of their own."""
    if table.index.name != LINE and loosely(table.index.name) == loosely(time) not in map(loosely, table):
        table = pd.DataFrame({time: table.index}, table.index)
    parts = time_parts(table.columns, time)
    found = find_columns(table.columns, parts, source)
    require_columns(found, list(table.columns), parts, source)
    column, *clock = (table.iloc[:, found[part]] for part in parts)
    if clock:
        day, *texts = (_text_of(part) for part in (column, *clock))
        day = day.str.replace(r"[ T]00:00(?::00)?$", "", regex=True)  # spreadsheets add midnight to a date
        column = day.str.cat(texts, " ").mask(is_missing(day) | is_missing(texts[0]), "").rename(time)
    if options.time_format or not holds_numbers(column):
        return dates_of(column, source, options.day_first, options.time_format, options.missing)
    [values] = numbers_of([column], source, options.decimal, options.missing)
    numbers = pd.Series(values, column.index, name=column.name)
    if options.time_unit is None:
        return numbers
    # A spreadsheet's days have too few decimals to fall on whole seconds.
    seconds = numbers * TIME_UNITS[options.time_unit]
    refuse_cells(column, seconds.abs() > 9e9, source, f"is too large for --time-unit {options.time_unit}.")
    coarse = TIME_UNITS[options.time_unit] > 60 and seconds.diff().abs().median() >= 5
    unit = options.time_unit.replace("d", "D")
    return pd.to_timedelta(seconds.round(), "s") if coarse else pd.to_timedelta(numbers, unit)


def seconds_of(stamps: pd.Series) -> np.ndarray:
    """Dates as seconds since 1970, durations as seconds, and numbers as they are."""
    if stamps.dtype.kind == "M":
        stamps = stamps - pd.Timestamp(0, tz=stamps.dt.tz and "UTC")
    return (stamps if stamps.dtype.kind == "f" else stamps.dt.total_seconds()).to_numpy(
        float, na_value=np.nan
    )


def clock_kind(stamps: pd.Series) -> str:
    """In words. Only stamps of one kind can be compared."""
    if stamps.dtype.kind == "M":
        return "dates" if stamps.dt.tz is None else "dates with a zone"
    return "numbers" if stamps.dtype.kind == "f" else "durations"


def dates_of(
    column: pd.Series,
    source: str,
    day_first: bool | None = None,
    pattern: str | None = None,
    missing: Sequence[object] = (),
) -> pd.Series:
    """The column as dates (in UTC if they name a zone), or as durations if it holds only times of day."""
    if column.dtype.kind in "mM":
        return column
    text = _text_of(column)
    present = ~is_missing(text, missing)
    text = text.where(present, "")
    by_pattern = pattern is not None and not _is_typed(column)
    if not by_pattern and text.str.fullmatch(_PLAIN).all():  # the usual spelling needs no other pass
        with suppress(ValueError):
            return pd.to_datetime(text, format="ISO8601")
    # 24:00 is the next day's midnight.
    next_day = pd.to_timedelta(text.str.contains(_END_OF_DAY).astype(int), "D")
    if next_day.any():
        text = text.mask(next_day > pd.Timedelta(0), text.str.replace("24:00", "00:00", n=1))
    if by_pattern:
        return _by_pattern(text, str(pattern), source, next_day)
    return _by_spelling(column, text, source, day_first) + next_day


def _by_spelling(column: pd.Series, text: pd.Series, source: str, day_first: bool | None) -> pd.Series:
    present = text != ""
    text = text.str.replace(r"(:[0-9]{2}),([0-9])", r"\1.\2", regex=True)
    if (text.str.fullmatch(_CLOCK) == present).all():
        return _unwrapped(pd.to_timedelta(text.where(present)), _DAY)
    # pandas would read UTC+02:00 as POSIX does, two hours behind.
    text = text.str.replace(r"(?i) ?\(?(?:UTC|GMT) ?([+-][0-9:]+)\)?(?: \(.*\))?", r"\1", regex=True)
    known = text.str.replace(r"UTC|GMT|[AP]M\b", "", regex=True)
    for form, cause in _REFUSED.items():
        refuse_cells(column, known.str.contains(form), source, cause)
    text = _year_first(text, source, day_first)
    problem = "is not a number, a date or a time with hours, minutes and seconds. Give its --time-format."
    refuse_cells(column, present & ~text.str.contains(_FULL_DATE), source, problem)
    zoned = text.str.contains(_ZONE)
    if zoned.any():
        refuse_cells(column, present & ~zoned, source, "names no time zone, while other rows do.")
    with warnings.catch_warnings(action="ignore"):  # pandas warns of the spellings that are refused below
        for spelling in _SPELLINGS:
            dates = pd.to_datetime(text, format=spelling, utc=True, errors="coerce")
            if not (invalid := present & dates.isna()).any():
                break
    # pandas would read 2024-13-01 as 13 January.
    invalid |= text.str.match(r"[0-9]{4}[./-](?:1[3-9]|[2-9][0-9])")
    refuse_cells(column, invalid, source, "is not a valid date. If it is one, give its --time-format.")
    return dates if zoned.any() else dates.dt.tz_localize(None)


def _text_of(column: pd.Series) -> pd.Series:
    whole = column.dtype.kind == "f" and (column.dropna() % 1 == 0).all()
    return (column.astype("Int64") if whole else column).astype(TEXT).fillna("").str.strip()


def _is_typed(column: pd.Series) -> bool:
    return any(isinstance(cell, date | time | timedelta) for cell in column.head(1000).dropna())


def holds_numbers(column: pd.Series) -> bool:
    """The first cells decide."""
    if is_numeric(column):
        return True
    text = text_cells(column.head(1000))
    return not _is_typed(column) and bool(2 * is_numeral(text).sum() >= (~is_missing(text)).sum())


def _by_pattern(text: pd.Series, pattern: str, source: str, next_day: pd.Series) -> pd.Series:
    def parsed(year: str, code: str) -> pd.Series:
        try:
            return pd.to_datetime(year + text, format=code + pattern, utc=True, errors="coerce") + next_day
        except (ValueError, re.error) as error:
            raise InputError(f'--time-format "{pattern}" is not a strftime pattern ({error}).') from None

    if "%d" in pattern and not re.search("%[YyGcx]", pattern):
        # Without a year it is 1900, or a leap year if the log has 29 February.
        dates = min(parsed("1900 ", "%Y "), parsed("1904 ", "%Y "), key=lambda x: x.isna().sum())
        new_years = (dates.ffill().diff() < -300 * _DAY).cumsum()
        for count in range(1, new_years.max() + 1):
            dates[new_years == count] += pd.DateOffset(years=count)
    else:
        dates = parsed("", "")
    refuse_cells(text, (text != "") & dates.isna(), source, f'does not fit --time-format "{pattern}".')
    if re.fullmatch(r"(?:%[HIMSfp]|[^%])*", pattern) and "%" in pattern:  # a clock with no date
        cycle = _DAY if re.search("%[HI]", pattern) else _DAY / 24
        return _unwrapped(dates - dates.dt.normalize(), cycle)
    return dates if "%z" in pattern.lower() else dates.dt.tz_localize(None)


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


def _unwrapped(clock: pd.Series, cycle: pd.Timedelta) -> pd.Series:
    """A clock that jumps by over half its cycle, against its usual direction, has gone round."""
    if clock.max() >= cycle:
        return clock
    moves = clock.ffill().diff()
    direction = -1 if (moves < pd.Timedelta(0)).sum() > 2 * (moves > pd.Timedelta(0)).sum() + 1 else 1
    return clock + direction * np.cumsum(direction * moves < -cycle / 2) * cycle
