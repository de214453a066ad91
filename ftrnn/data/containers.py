"""Cells of the files that keep types: Parquet and xlsx."""

import warnings
import zipfile
import zlib
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ftrnn.data.cells import Cells, cut_out, reading
from ftrnn.data.header import HEADER_LINES, Wanted
from ftrnn.errors import InputError

MAX_PARQUET_CELLS = 1_000_000_000
MAX_WORKBOOK_BYTES = 2**30
MAX_SHEET_CELLS = 200_000_000
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_XML_FAULTS = (SyntaxError, LookupError, ValueError, TypeError)


def parquet_cells(path: Path, wanted: Wanted) -> Cells:
    faults = (pa.ArrowException, OSError, ValueError, LookupError)
    with reading(wanted.source, "Parquet", *faults), pq.ParquetFile(path) as file:
        labels = file.schema_arrow.names
        positions = wanted.positions(labels)
        if file.metadata.num_rows * len(positions) > MAX_PARQUET_CELLS:
            raise InputError(f"{wanted.source} is over the limit of {MAX_PARQUET_CELLS:,} cells. Split it.")
        table = file.read([labels[position] for position in positions.values()])
        columns = {name: table[labels[position]] for name, position in positions.items()}
        return Cells(pa.table(columns).to_pandas(integer_object_nulls=True))


def workbook_cells(path: Path, wanted: Wanted, sheet: str | None) -> Cells:
    source = wanted.source
    with reading(source, "xlsx", *_ZIP_FAULTS, *_XML_FAULTS):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise InputError(f"{source} unpacks to over {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV.")
        # openpyxl warns about styles and extensions, which are not read.
        with warnings.catch_warnings(action="ignore"), pd.ExcelFile(path, engine="openpyxl") as book:
            extents = {tab.title: (tab.max_row or 0) * (tab.max_column or 0) for tab in book.book.worksheets}
            sheet = _choose_sheet(book, wanted, sheet)
            if extents[sheet] > MAX_SHEET_CELLS:
                raise InputError(f'{source}: sheet "{sheet}" spans over {MAX_SHEET_CELLS:,} cells. Use CSV.')
            grid = book.parse(sheet, header=None, dtype=object, na_filter=False)
    if grid.empty:
        raise InputError(f'{source}: sheet "{sheet}" is empty.')
    grid.index += 1
    header = wanted.best_header(grid.head(HEADER_LINES).to_numpy().tolist())
    return cut_out([grid.iloc[header + 1 :]], wanted.positions(grid.iloc[header].tolist()), source)


def _choose_sheet(book: pd.ExcelFile, wanted: Wanted, sheet: str | None) -> str:
    source = wanted.source
    if sheet is not None:
        if sheet not in book.sheet_names:
            raise InputError(f'{source} has no sheet "{sheet}". It has: {", ".join(book.sheet_names)}.')
        return sheet
    tops = book.parse(None, header=None, dtype=object, na_filter=False, nrows=HEADER_LINES)
    fitting = [name for name, top in tops.items() if any(map(wanted.is_header, top.to_numpy()))]
    if len(fitting) > 1:
        raise InputError(f"{source} has the columns on sheets {', '.join(fitting)}. Give --sheet NAME.")
    return max(tops, key=lambda name: max(map(wanted.matches, tops[name].to_numpy()), default=-1))
