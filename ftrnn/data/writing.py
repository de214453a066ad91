"""Writing a table."""

import csv
import gzip
import re
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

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
    check_table_path(path)
    name = Path(path).name.lower()
    with replacing(path) as scratch:
        if name.endswith(PARQUET):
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
        with scratch.open("wb") as file, ExitStack() as stack:
            # The archive's header names the file that it unpacks to.
            stream = (
                stack.enter_context(gzip.GzipFile(Path(path).stem, "wb", fileobj=file))
                if name.endswith(".gz")
                else file
            )
            table.to_csv(
                stream,
                sep="\t" if name.endswith((".tsv", ".tsv.gz")) else ",",
                index=False,
                quoting=csv.QUOTE_NONNUMERIC if splits else csv.QUOTE_MINIMAL,
            )


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
