"""The rows below a header, in one pass: the data, and the units, notes and empty rows around it."""

import re
import warnings
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from ftrnn.data.columns import LINE, counted
from ftrnn.data.header import Cells, Wanted, is_reading, is_value
from ftrnn.data.numerals import TEXT, gap_words
from ftrnn.data.row_kinds import SUMMARY, other_kinds
from ftrnn.errors import DataWarning, InputError

Row = tuple[int, list[Any]]  # a line's number and its cells

_ROWS_AT_ONCE = 50_000  # as Python objects
_UNITS, _EMPTY = "is taken for units", "is empty"


@dataclass(frozen=True)
class Body:
    table: pd.DataFrame  # the wanted columns, unparsed; the index counts lines, or Parquet rows
    unread: pd.DataFrame  # the first rows of the other columns
    empty_lines: Sequence[int] = ()
    separator: str | None = None
    unit_rows: Sequence[Row] = ()  # those below the header that were taken for units


def body_of(labels: Cells, rows: Iterator[Row], wanted: Wanted, separator: str | None = None) -> Body:
    positions = wanted.positions(labels) or wanted.refuse([labels])
    skipped, unit_rows = defaultdict[str, list[int]](list), list[Row]()
    data = _data(list(labels), rows, [*positions.values()], wanted, separator, skipped, unit_rows)
    first_named = next((at for at, label in enumerate(labels) if str(label).strip()), 0)
    picked = [*positions.values(), *range(first_named + 1)]
    head, parts, pick = list(islice(data, 50)), [], itemgetter(*picked)
    data, tail = chain(head, data), deque[Row](maxlen=2)
    while True:
        lines, flat = [], list[Any]()  # rows that stayed lists would keep the garbage collector busy
        for row in islice(data, _ROWS_AT_ONCE):
            tail.append(row)
            lines.append(row[0])
            flat += pick(row[1])
        if not lines:
            break
        columns = {at: flat[at :: len(picked)] for at in range(len(picked))}
        parts.append(pd.DataFrame(columns, np.array(lines), dtype=TEXT if separator else object))
    if not parts:
        raise InputError(f"{wanted.source} has a header but no rows.")
    # In a table of text, such as an event log, the word may be data.
    first = next((at for at, cell in enumerate(tail[-1][1]) if str(cell).strip()), 0)
    summed = [SUMMARY.fullmatch(str(row[first]).strip()) for _, row in tail]
    if (wanted.has_values or first not in positions.values()) and summed[-1] and not summed[0]:
        raise InputError(f"{wanted.source}, line {tail[-1][0]} sums up the rows above it. Remove the line.")
    cells = pd.concat(parts).rename_axis(LINE)
    table = cells.iloc[:, : len(positions)].set_axis(list(positions), axis=1)
    # A word in a column of readings is reported when that is parsed, since it may stand for a gap.
    is_read = first_named in (at for name, at in positions.items() if name != wanted.time)
    if wanted.has_values and not is_read and (foreign := other_kinds(cells.iloc[:, len(positions) :])).any():
        skipped["is a row of another kind, such as a summary, and is skipped"] = [*table.index[foreign]]
        table = table[~foreign]
    empty = skipped.pop(_EMPTY, [])
    for report, (line, *others) in skipped.items():
        more = f" (and {counted(len(others), 'other')})" * bool(others)
        warnings.warn(f"{wanted.source}: line {line}{more} {report}.", DataWarning, stacklevel=5)
    top = pd.DataFrame([row[: len(labels)] for _, row in head], columns=list(labels))
    unread = top.iloc[:, [at for at in range(len(labels)) if at not in positions.values()]]
    return Body(table, unread, empty, separator, unit_rows)


def _data(
    labels: list,
    rows: Iterator[Row],
    read: list[int],
    wanted: Wanted,
    separator: str | None,
    skipped: dict,
    unit_rows: list[Row],
) -> Iterator[Row]:
    """A stray row is a note if no data follows it. If some does, it must line up with the header."""
    full, named, absent = len(labels), _width(labels), gap_words(wanted.options.missing)
    least = named - (separator != " " and named - 1 not in read)  # instruments omit an empty last column
    count, strays, short = 0, list[Row](), list[Row]()

    def mismatch(line: int, cells: Cells) -> InputError:
        cause = "It may have been cut off" if len(cells) < named else "A cell may hold an unquoted separator"
        sizes = f"{len(cells):,} against {named:,} cells"
        return InputError(f"{wanted.source}, line {line} does not match the header: {sizes}. {cause}.")

    def lines_up(cells: Cells) -> bool:
        return least <= len(cells) and (len(cells) <= full or _width(cells) <= named)

    for line, cells in rows:
        if (
            count
            and not strays
            and len(cells) == full > 1
            and str(cells[1]).strip()
            and cells[1] != labels[1]
        ):
            count += 1
            yield line, cells
            continue
        texts, filled = [str(cell).strip().lower() for cell in cells], _width(cells)
        is_words = wanted.has_values and not any(map(is_reading, cells))
        said = {texts[at] for at in read if at < len(texts)}
        is_note = wanted.has_values and filled == 1 < named and not (texts[0] in absent or _is_cell(texts[0]))
        if not filled and not (separator and full == 1 and cells == [""]):  # a lone "" is a sample
            skipped[_EMPTY].append(line)
        elif texts == [str(label).strip().lower() for label in labels] and (full > 1 or wanted.has_values):
            skipped["repeats the header, and is skipped"].append(line)
        elif is_words and not count and len(unit_rows) < 3 and said - absent:
            skipped[_UNITS].append(line)
            unit_rows.append((line, cells))
        elif not lines_up(cells) or (count and is_note):
            strays.append((line, cells))
        else:
            for row in [*strays, (line, cells)]:
                if not lines_up(row[1]):
                    raise mismatch(*row)
                count += 1
                short += [row] * (len(row[1]) < named)
                yield row[0], row[1] + [""] * (full - len(row[1]))
            strays = []
    if short and 2 * len(short) <= count:
        raise mismatch(*short[0])
    if strays and not (count and wanted.has_values and not _is_cell(str(strays[0][1][0]).strip())):
        raise mismatch(*strays[0])
    reports = {"has no cell for the last column": short, "is taken for a note below the table": strays}
    skipped |= {report: [line for line, _ in found] for report, found in reports.items() if found}


def _is_cell(text: str) -> bool:
    """A number, a stamp or a total, unlike "200 rows selected"."""
    return bool(SUMMARY.fullmatch(text)) or (is_value(text) and not re.search(r"[^\W\d]{4}", text))


def _width(cells: Cells) -> int:
    """The number of cells, not counting empty ones at the end."""
    return next((at for at in range(len(cells), 0, -1) if str(cells[at - 1]).strip()), 0)
