"""A table with a row for each system: its name, and numbers that describe it."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from ftrnn.data.columns import find_columns, listed, loosely, quoted, refuse_cells, require_columns
from ftrnn.data.files import file_body
from ftrnn.data.header import Cells, Wanted, is_value, starts_note
from ftrnn.data.numerals import TEXT, is_missing, is_numeral, numbers_of
from ftrnn.data.options import ReadOptions
from ftrnn.data.screening import wild_cells
from ftrnn.data.systems import rows_by_name, tidy_name, tidy_names
from ftrnn.errors import DataWarning, InputError
from ftrnn.storage import StrPath

MAX_DESCRIPTORS = 50


@dataclass(frozen=True)
class Expected:
    """What the logs and the model say of the table."""

    system_column: str | None = None
    systems: Collection[str] = ()
    columns: Sequence[str] = ()  # the descriptors; if there are none, every column of numbers is one


class _EveryColumn(Wanted):
    """The header is the first row of two or more words that is no note, and has the needed names."""

    def positions(self, labels: Cells) -> dict[str, int] | None:
        names = [name.strip() for name in self.renamed(labels)]
        named = {name: at for at, name in enumerate(names) if name or not at}
        if len(named) < 2 or any(is_value(name) or starts_note(name) for name in names):
            return None
        if self.needed and not super().positions(labels):
            return None
        if len(named) < 1 + sum(map(bool, names[1:])):
            raise InputError(f"{self.source} has two columns of one name.")
        return named

    def may_be_in(self, line: str) -> bool:
        return True

    def refuse(self, rows: Sequence[Cells]) -> NoReturn:
        raise _NoHeaderError(f"{self.source} needs a header, with a column of systems and their descriptors.")


class _NoHeaderError(InputError):
    pass


def descriptor_table(
    given: pd.DataFrame | StrPath, options: ReadOptions, expected: Expected = Expected()
) -> pd.DataFrame:
    """Finite numbers, indexed by the systems' names. A file is read with the logs' options where they fit."""
    if isinstance(given, pd.DataFrame):
        table = given if isinstance(given.index, pd.RangeIndex) else given.reset_index(allow_duplicates=True)
        return _descriptors(table, "the descriptors", options, expected, point_is_usual=True)
    if not isinstance(given, str | Path):
        raise InputError(f"descriptors must be a table or a file's path, not a {type(given).__name__}.")
    faults = []
    for attempt in _from_the_logs_to_plain(options):
        try:
            return _of_file(Path(given), attempt, expected)
        except InputError as error:
            faults.append(error)
    raise faults[1 if options.sheet is not None and "has no sheet" in str(faults[0]) else 0]


def _from_the_logs_to_plain(options: ReadOptions) -> Iterator[ReadOptions]:
    options = replace(options, names=())
    yield options
    if options.sheet is not None:
        yield replace(options, sheet=None)
    for plain in (ReadOptions(encoding=options.encoding), ReadOptions()):
        if (plain := replace(plain, missing=options.missing)) != options:
            yield plain


def _of_file(path: Path, options: ReadOptions, expected: Expected) -> pd.DataFrame:
    source, needed = str(path), expected.columns or [*filter(None, [expected.system_column])]
    try:
        body = file_body(path, _EveryColumn(source, None, needed, (), options, True))
    except _NoHeaderError:  # the systems' column may have another name, and a lacking one is named below
        body = file_body(path, _EveryColumn(source, None, (), (), options, True))
    if not expected.columns and (body.unread.astype(TEXT).fillna("").map(str.strip) != "").any(axis=None):
        raise InputError(
            f"{source} has values in a column without a name. Name every column, in a header of one row."
        )
    table = _descriptors(body.table, source, options, expected, point_is_usual=body.separator != ";")
    key = table.attrs["system_column"]
    at = list(body.table).index(key)
    for line, cells in () if loosely(key) == loosely(expected.system_column) else body.unit_rows:
        if str(cells[at]).strip()[:1].isalpha():
            raise InputError(
                f'{source}: line {line} could be the header, units or the system "{cells[at]}". '
                "Keep one row of names, and below it only numbers for the descriptors."
            )
    return table


def _descriptors(
    table: pd.DataFrame, source: str, options: ReadOptions, expected: Expected, point_is_usual: bool
) -> pd.DataFrame:
    if table.shape[1] < 2 or not len(table) or not table.columns.is_unique:
        raise InputError(f"{source} must name systems, and give 1 to {MAX_DESCRIPTORS} different columns.")
    key = _system_column(table, source, expected)
    names = rows_by_name(table, key, "system", source)
    if repeated := [name for name, rows in names.items() if len(rows) > 1]:
        raise InputError(f'{source} has several rows for "{repeated[0]}".')
    others = table.drop(columns=key)
    if expected.columns:
        found = find_columns(others.columns, expected.columns, source)
        require_columns(found, list(others.columns), expected.columns, source)
        columns = [others.iloc[:, found[name]].rename(name) for name in expected.columns]
    else:
        columns = _of_numbers(others, source, options)
    values = numbers_of(columns, source, options.decimal, options.missing, point_is_usual=point_is_usual)
    for column, numbers in zip(columns, values, strict=True):
        refuse_cells(column, ~np.isfinite(numbers), source, "is no number. Give one, or remove the row.")
        if (wild := wild_cells(numbers)).any():
            message = (
                f'{source}: "{column.name}" of {listed(np.compress(wild, list(names)))} is far from the rest.'
            )
            warnings.warn(
                f"{message} Check its unit, and that it is no code for a gap.", DataWarning, stacklevel=2
            )
    result = pd.DataFrame(np.transpose(values), list(names), [str(column.name) for column in columns])
    result.attrs = {"source": source, "system_column": key}
    return result


def _system_column(table: pd.DataFrame, source: str, expected: Expected) -> str:
    """That of the logs; or the one that holds most of the systems' names; or the first with a name."""
    if found := find_columns(table.columns, [*filter(None, [expected.system_column])], source):
        return table.columns[found.popitem()[1]]
    taken = find_columns(table.columns, expected.columns, source).values()
    free = [name for at, name in enumerate(table.columns) if at not in taken]
    if not free:
        raise InputError(f"{source} has no column that names the systems.")
    known = set(map(tidy_name, expected.systems))
    return max(
        free, key=lambda name: (len(known & set(tidy_names(table[name]))), not _is_row_number(table[name]))
    )


def _is_row_number(column: pd.Series) -> bool:
    """As programs add in front of a table: whole numbers with no name."""
    is_unnamed = str(column.name) in ("", "index", "Unnamed: 0", "__index_level_0__")
    return is_unnamed and bool(column.astype(TEXT).str.fullmatch(r"\d+").all())


def _of_numbers(table: pd.DataFrame, source: str, options: ReadOptions) -> list[pd.Series]:
    """A column that is mostly text, such as remarks, is no descriptor."""
    columns, texts = [], []
    for name in table:
        cells = table[name].astype(TEXT).fillna("")
        filled = cells[~is_missing(cells, options.missing)]
        if not len(filled) or 2 * is_numeral(filled).sum() < len(filled):
            texts.append(quoted(name))
        elif not _is_row_number(table[name]):
            columns.append(table[name])
    advice = "To use one, write it as plain numbers, with a column of 0 and 1 for each kind."
    if not 0 < len(columns) <= MAX_DESCRIPTORS:
        cause = f" These hold text: {listed(texts)}. {advice}" * bool(texts)
        raise InputError(f"{source} must give 1 to {MAX_DESCRIPTORS} columns of numbers.{cause}")
    if texts:
        message = f"{source}: passed over the columns of text {listed(texts)}. {advice}"
        warnings.warn(message, DataWarning, stacklevel=2)
    return columns
