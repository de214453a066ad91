"""Writing a table."""

import csv
import gzip
import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ftrnn.data.files import PARQUET, UNSUPPORTED, WORKBOOKS
from ftrnn.errors import InputError
from ftrnn.storage import StrPath, check_writable, replacing

_FORMULA = re.compile(r"\s*(?![+-][0-9]+\.?[0-9]*\Z)[=+\-@].", re.DOTALL)


def check_table_path(path: StrPath) -> None:
    """Refuse a path that `write_table` would refuse, before the work that would fill it."""
    if Path(path).suffix.lower() in (*WORKBOOKS, *UNSUPPORTED):
        raise InputError(f"cannot write {path}: end its name in .csv, .tsv, .csv.gz or .parquet.")
    check_writable(path)


def write_table(table: pd.DataFrame, path: StrPath) -> None:
    """Write the columns, without the index, as Parquet, TSV or CSV by suffix; all of them or nothing.

    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    write_pieces([table], path)


def write_pieces(pieces: Iterable[pd.DataFrame], path: StrPath) -> int:
    """As `write_table`, for a table that comes in pieces with the same columns. Gives its rows."""
    check_table_path(path)
    name, rows = Path(path).name.lower(), 0
    with replacing(path) as scratch, scratch.open("wb") as file, ExitStack() as stack:
        stream: Any = file
        if name.endswith(".gz"):  # the archive's header names the file that it unpacks to
            stream = stack.enter_context(gzip.GzipFile(Path(path).stem, "wb", fileobj=file))
        for at, piece in enumerate(pieces):
            rows += len(piece)
            if not name.endswith(PARQUET):
                _write_text(piece, stream, "\t" if name.endswith((".tsv", ".tsv.gz")) else ",", not at)
                continue
            table = pa.Table.from_pandas(piece, preserve_index=False)
            if not at:
                stream = stack.enter_context(pq.ParquetWriter(file, table.schema))
            try:
                stream.write_table(table.cast(stream.schema))
            except (pa.ArrowException, ValueError) as error:
                raise InputError(f"cannot write {path}: the logs' columns differ ({error}).") from error
    return rows


def _write_text(table: pd.DataFrame, stream: Any, separator: str, header: bool) -> None:
    table = table.rename(columns=_inert)
    texts = set(map(str, table.columns))
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biufmM":
            table.isetitem(position, table.iloc[:, position].astype(object).map(_inert))
            texts.update(map(str, table.iloc[:, position].unique()))
    # Left unquoted, these would start a new cell in some spreadsheets.
    splits = any(re.search(r"[;\t\r]", text) for text in texts)
    quoting: Any = csv.QUOTE_NONNUMERIC if splits else csv.QUOTE_MINIMAL
    table.to_csv(stream, sep=separator, header=header, index=False, quoting=quoting)


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
