"""The wanted cells of a file, by its kind: delimited text, xlsx or Parquet."""

import csv
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ftrnn.data.body import Body, Row, body_of
from ftrnn.data.header import HEADER_LINES, Cells, Wanted, is_value
from ftrnn.errors import DataWarning, InputError
from ftrnn.text import check_file, read_text

MAX_TEXT_BYTES = 2 * 2**30
MAX_COLUMNS = 20_000
MAX_PARQUET_CELLS = 1_000_000_000
MAX_WORKBOOK_BYTES = 2**30
MAX_SHEET_CELLS = 200_000_000
PARQUET, WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm")
UNSUPPORTED = (".xls", ".xlsb", ".ods", ".mat", ".json", ".zip", ".bz2", ".xz", ".zst", ".tar")

_MAX_LINE_CHARACTERS = 2**20
_SEPARATORS = ",;\t| "
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_DAMAGE = (csv.Error, pa.ArrowException, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_BAD_CONTENTS = (SyntaxError, LookupError, ValueError, TypeError)


def file_body(path: Path, wanted: Wanted) -> Body:
    check_file(path)
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED:
        raise InputError(f"cannot read {path}: save it as CSV (gzipped or not), Parquet or xlsx.")
    with _parsing(wanted.source):
        return (_parquet if suffix in PARQUET else _workbook if suffix in WORKBOOKS else _text)(path, wanted)


@contextmanager
def _parsing(source: str) -> Iterator[None]:
    try:
        yield
    except (InputError, PermissionError):
        raise
    except (*_DAMAGE, *_BAD_CONTENTS) as error:
        raise InputError(f"{source} is damaged or is not what its name says ({error}).") from error


def _text(path: Path, wanted: Wanted) -> Body:
    text = read_text(path, wanted.options.encoding, MAX_TEXT_BYTES, newline="")
    lines = map(re.Match.group, _LINE.finditer(text))
    top = list(islice(lines, HEADER_LINES))
    if not "".join(top).strip():
        raise InputError(f"{wanted.source} is empty.")
    if max(map(len, top)) >= _MAX_LINE_CHARACTERS:
        raise InputError(f"{wanted.source} has a line of over {_MAX_LINE_CHARACTERS:,} characters.")
    labels, separator, above = _text_header(top, wanted)
    # A blank after every separator of the header is layout, so it is no part of the cells below.
    spaced = separator == " " or (len(labels) > 1 and all(str(x).startswith(" ") for x in labels[1:]))
    reader = csv.reader(chain(top[above:], lines, "\n"), delimiter=separator, skipinitialspace=spaced)

    last_line = 0

    def rows() -> Iterator[Row]:
        nonlocal last_line
        for last_line, cells in enumerate(reader, above + 1):
            yield last_line, cells
        if cells:  # the line break that was added has ended up in a cell
            raise csv.Error(f"a quote in line {last_line} is never closed")

    body = body_of(labels, rows(), wanted, separator)
    ends_with_data = (
        body.table.index[-1] == last_line - 1 and len(labels) - 1 in (wanted.positions(labels) or {}).values()
    )
    if text[-1] not in "\r\n" and ends_with_data:
        message = f"{wanted.source} ends without a line break. If it was cut off, its last value is wrong."
        warnings.warn(message, DataWarning, stacklevel=4)
    return body


def _text_header(top: list[str], wanted: Wanted) -> tuple[Cells, str, int]:
    """The labels, the separator that reveals them, and the number of lines above the data."""
    names, lone, tried = wanted.options.names, None, []
    for above, line in enumerate(top):
        # The first lines are split in any case, to say what the file has in place of the needed names.
        if not (names or above < 30 or wanted.may_be_in(line)):
            continue
        # A lone column shows no separator. Split at tabs, its decimal commas stay whole.
        for separator in (mark for mark in _SEPARATORS if mark in line or mark == "\t" or '"' in line):
            starts = line.lstrip("# ") if separator == " " else line
            reader = csv.reader(
                [starts, *top[above + 1 :]], delimiter=separator, skipinitialspace=separator == " "
            )
            cells = next(reader, [])
            if len(cells) > MAX_COLUMNS:
                raise InputError(f"{wanted.source} is over the limit of {MAX_COLUMNS:,} columns.")
            # Any title has blanks, so they separate names only above a row of as many values.
            if separator == " " and not _above_values(cells, top[above + (not names) :]):
                continue
            if wanted.positions(cells):
                lone = lone or (cells, separator, above + reader.line_num)
                if sum(map(bool, cells)) > 1:  # a lone name may be a title, with the header still to come
                    return cells, separator, above + reader.line_num
            elif names and len(names) in (len(cells), len(cells) - (cells[-1:] == [""])):
                if not lone and any(map(is_value, cells)):
                    return names, separator, above
            elif cells and (len(cells) > 1 or not any(mark in line for mark in _SEPARATORS[:-1])):
                tried.append(cells)
    if names and not lone:
        raise InputError(f"{wanted.source} has no row of {len(names)} values, one for each of --names.")
    return lone or wanted.refuse(tried or [top[:1]])


def _above_values(labels: list[str], lines: list[str]) -> bool:
    rows = (line.split() for line in lines[:5])
    return any(
        len(row) == sum(map(bool, labels)) > 1 and any(map(is_value, row)) for row in rows
    ) and not any(mark in label for label in labels for mark in ";\t|")


def _workbook(path: Path, wanted: Wanted) -> Body:
    from openpyxl import load_workbook

    source, chosen, names = wanted.source, wanted.options.sheet, wanted.options.names
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(f"{source} unpacks to over {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV.")
    with warnings.catch_warnings(), closing(load_workbook(path, read_only=True, data_only=True)) as book:
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions, which are not read
        if chosen is not None and chosen not in book.sheetnames:
            raise InputError(f'{source} has no sheet "{chosen}". It has: {", ".join(book.sheetnames)}.')
        fitting, tops = {}, []
        for sheet in (sheet for sheet in book.worksheets if chosen in (None, sheet.title)):
            extent = (sheet.max_row or 0) * (sheet.max_column or 0)
            sheet.reset_dimensions()  # some programs write wrong ones
            cells = (
                ["" if x.value is None or x.data_type == "e" else x.value for x in row] for row in sheet.rows
            )
            rows = enumerate(cells, 1)
            for line, row in islice(rows, HEADER_LINES):
                tops.append(row)
                if (is_header := wanted.positions(row)) or (names and any(map(is_value, row))):
                    if extent > MAX_SHEET_CELLS:
                        raise InputError(f'{source}: "{sheet.title}" spans over {MAX_SHEET_CELLS:,} cells.')
                    fitting[sheet.title] = (row, rows) if is_header else (names, chain([(line, row)], rows))
                    break
        if len(fitting) > 1:
            raise InputError(f"{source} has the columns on sheets {', '.join(fitting)}. Give --sheet NAME.")
        labels, below = fitting.popitem()[1] if fitting else wanted.refuse([*filter(None, tops)] or [[]])
        width = len(labels)
        return body_of(labels, ((line, (row + [""] * width)[:width]) for line, row in below), wanted)


def _parquet(path: Path, wanted: Wanted) -> Body:
    with pq.ParquetFile(path) as file:
        labels, top = file.schema_arrow.names, next(file.iter_batches(50), None)
        head = (top or file.schema_arrow.empty_table()).to_pandas(ignore_metadata=True)
        positions = wanted.positions(labels) or wanted.refuse([labels, *head.to_numpy().tolist()])
        if file.metadata.num_rows * len(positions) > MAX_PARQUET_CELLS:
            raise InputError(f"{wanted.source} is over the limit of {MAX_PARQUET_CELLS:,} cells. Split it.")
        table = file.read([labels[position] for position in positions.values()])
        columns = {name: table[labels[position]] for name, position in positions.items()}
        return Body(
            pa.table(columns).to_pandas(integer_object_nulls=True), head.drop(columns=table.column_names)
        )
