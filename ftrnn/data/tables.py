"""Reading the named columns of a table file, and writing tables."""

import csv
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from ftrnn.data.cells import Cells
from ftrnn.data.containers import parquet_cells, workbook_cells
from ftrnn.data.delimited import delimited_cells
from ftrnn.data.header import Wanted
from ftrnn.data.numerals import TEXT, numbers_of
from ftrnn.data.stamps import dates_of, holds_numbers
from ftrnn.data.timing import LONGEST_BRIDGE
from ftrnn.errors import DataWarning, InputError
from ftrnn.storage import StrPath, check_writable, replacing

_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm")
_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".mat", ".json", ".zip", ".bz2", ".xz", ".zst", ".tar")
_FORMULA = re.compile(r"\s*(?![+-][0-9]+\.?[0-9]*\Z)[=+\-@].", re.DOTALL)


@dataclass(frozen=True)
class ReadOptions:
    """What a file may leave open. `rename` maps its names to the ones asked for."""

    encoding: str = "utf-8"
    decimal: str | None = None
    day_first: bool | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    sheet: str | None = None
    time_format: str | None = None
    time_unit: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'the decimal mark must be "." or ",", not "{self.decimal}".')


def read_table(
    path: StrPath,
    *,
    numbers: Sequence[str] = (),
    text: Sequence[str] = (),
    optional: Sequence[str] = (),
    time: str | None = None,
    options: ReadOptions = ReadOptions(),
) -> pd.DataFrame:
    """Read columns by name from CSV or TSV (gzipped or not), Parquet or xlsx.

    `numbers` come back as floats, with NaN for missing values, and so do the `optional` columns that exist.
    `text` comes back verbatim, and `time` as floats, dates or durations. Rows count from 0.
    """
    path = Path(path)
    source = str(path)
    times = [] if time is None else [time]
    for name in text:
        if name in (*numbers, *optional, *times):
            raise InputError(f'column "{name}" cannot be read both as text and as numbers or times.')
    needed = list(dict.fromkeys([*times, *text, *numbers]))
    if not needed and not optional:
        raise InputError(f"name the columns to read from {source}.")
    wanted = Wanted(source, needed, [name for name in optional if name not in needed], options.rename)
    cells = _cells(path, wanted, options)

    table = cells.table
    if cells.units_on_top and len(table.columns) > len(text):
        warnings.warn(f"{source}: line {table.index[0]} is taken for units.", DataWarning, stacklevel=2)
        table = table.iloc[1:]
    if not len(table):
        raise InputError(f"{source} has a header but no rows.")
    if cells.empty_lines and time is None:
        table = _without_spacing(table, np.array(cells.empty_lines), source, keep_outages=not text)

    columns = {name: table[name].astype(TEXT).fillna("").astype(str).array for name in text}
    if time is not None and time not in numbers and not holds_numbers(table[time]):
        columns[time] = dates_of(table[time], source, options.day_first).array
    numeric = [table[name] for name in table if name not in columns]
    values = numbers_of(numeric, source, options.decimal, point_is_usual=cells.separator != ";")
    columns |= {column.name: parsed for column, parsed in zip(numeric, values, strict=True)}
    result = pd.DataFrame({name: columns[name] for name in [*needed, *optional] if name in columns})
    result.attrs["source"] = source
    return result


def _without_spacing(table: pd.DataFrame, empty: np.ndarray, source: str, keep_outages: bool) -> pd.DataFrame:
    """With no stamps to tell, a few empty rows are spacing, and many are samples that were not logged."""
    empty = empty[empty > table.index[0]]
    run = np.cumsum(np.diff(empty, prepend=-1) > 1)
    outage = (np.bincount(run)[run] > LONGEST_BRIDGE) & keep_outages
    if len(skipped := empty[~outage]):
        message = f"{source}: empty rows are skipped ({len(skipped):,}, from line {skipped[0]})."
        warnings.warn(f"{message} Write NA for a missing sample.", DataWarning, stacklevel=3)
    return table.reindex(table.index.union(empty[outage]).rename(table.index.name))


def _cells(path: Path, wanted: Wanted, options: ReadOptions) -> Cells:
    if path.is_dir() or not path.exists():
        raise InputError(
            f"{path} is a folder. Name the files in it." if path.is_dir() else f"there is no file {path}."
        )
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        raise InputError(f"cannot read {path}: save it as CSV (gzipped or not), Parquet or xlsx.")
    if suffix in _PARQUET:
        return parquet_cells(path, wanted)
    if suffix in _WORKBOOKS:
        return workbook_cells(path, wanted, options.sheet)
    return delimited_cells(path, wanted, options.encoding)


def check_table_path(path: StrPath) -> None:
    """Refuse a path that `write_table` would refuse, before the work that would fill it."""
    if Path(path).suffix.lower() in (*_WORKBOOKS, *_UNSUPPORTED):
        raise InputError(f"cannot write {path}: end its name in .csv, .tsv, .csv.gz or .parquet.")
    check_writable(path)


def write_table(table: pd.DataFrame, path: StrPath) -> None:
    """Write the columns, without the index, as Parquet, TSV or CSV by suffix; all of them or nothing.

    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    check_table_path(path)
    name = Path(path).name.lower()
    with replacing(path) as scratch:
        if name.endswith(_PARQUET):
            table.to_parquet(scratch, index=False)
            return
        table = table.rename(columns=_inert)
        texts = set(map(str, table.columns))
        for position, dtype in enumerate(table.dtypes):
            if dtype.kind not in "biufmM":
                table.isetitem(position, table.iloc[:, position].astype(object).map(_inert))
                texts.update(map(str, table.iloc[:, position].unique()))
        # Left unquoted, these would start a new cell in some spreadsheets.
        splits = any(re.search(r"[;\t\r]", text) for text in texts)
        table.to_csv(
            scratch,
            sep="\t" if name.endswith((".tsv", ".tsv.gz")) else ",",
            index=False,
            quoting=csv.QUOTE_NONNUMERIC if splits else csv.QUOTE_MINIMAL,
            compression="gzip" if name.endswith(".gz") else None,
        )


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
