"""A file's wanted columns, cells still unparsed, and the rows around them that are not data."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ftrnn.data.columns import LINE
from ftrnn.data.numerals import TEXT, is_missing
from ftrnn.errors import InputError

_SUMMARY = r"(?i)(?:(?:grand )?totals?|sum|average|mean):?"


@dataclass(frozen=True)
class Cells:
    """The wanted columns below the header, without empty rows. The index counts lines, or Parquet rows."""

    table: pd.DataFrame
    units_on_top: bool = False  # whether the first row reads like a row of units
    empty_lines: Sequence[int] = ()  # those between rows of data
    separator: str | None = None


def cut_out(chunks: Iterable[pd.DataFrame], positions: dict[str, int], source: str) -> Cells:
    """Take the columns at `positions` from consecutive chunks of the rows below a header."""
    parts, empty_lines, first_rows, last_rows = [], [], [], []
    for chunk in chunks:
        empty = chunk
        for position in range(chunk.shape[1]):
            empty = empty[(empty.iloc[:, position].astype(TEXT).str.strip() == "").fillna(False)]
            if not len(empty):
                break
        empty_lines.append(empty.index.to_numpy())
        filled = chunk.drop(empty.index)
        if len(filled):
            first_rows.append(_text_of(filled.iloc[0]))
            last_rows += [_text_of(row) for _, row in filled.tail(2).iterrows()]
        parts.append(filled.iloc[:, list(positions.values())].set_axis(list(positions), axis=1))
    table = pd.concat(parts).rename_axis(LINE)
    if len(last_rows) > 1 and _reads_like_a_summary(last_rows[-1], last_rows[-2], positions):
        raise InputError(f"{source}, line {table.index[-1]} sums up the rows above it. Remove the line.")
    lines = np.concatenate(empty_lines)
    inner = lines[(lines > table.index.min()) & (lines < table.index.max())]
    return Cells(table, bool(first_rows) and _reads_like_units(first_rows[0], positions), inner.tolist())


@contextmanager
def reading(source: str, kind: str, *faults: type[Exception]) -> Iterator[None]:
    """Report a parser's `faults` as damage to the file."""
    try:
        yield
    except (InputError, PermissionError):
        raise
    except faults as error:
        raise InputError(f"{source} is damaged or is not {kind} ({str(error).strip()}).") from error


def _text_of(row: pd.Series) -> pd.Series:
    return row.astype(TEXT).fillna("").str.strip().reset_index(drop=True)


def _reads_like_units(row: pd.Series, positions: dict[str, int]) -> bool:
    """No cell starts like a number or a date, though a unit may be 1/min or 1/s."""
    valued = row.str.contains(r"(?i)^\W?\W?[0-9]|^(?:true|false|[+-]?inf(?:inity)?)$")
    valued &= ~row.str.contains(r"^\W?1/[^0-9]")
    return not valued.any() and not is_missing(row.iloc[list(positions.values())]).all()


def _reads_like_a_summary(row: pd.Series, above: pd.Series, positions: dict[str, int]) -> bool:
    """A word such as "Total" opens the row, in a column that is not read and so would not be checked."""
    first = int(np.argmax(row != ""))
    is_summary = pd.Series([row[first], above[first]]).str.fullmatch(_SUMMARY)
    return first not in positions.values() and is_summary[0] and not is_summary[1]
