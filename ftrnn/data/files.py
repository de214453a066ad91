"""The wanted cells of a file, by its kind: delimited text, xlsx or Parquet."""

import csv
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from itertools import chain, count, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ftrnn.data.body import Body, body_of
from ftrnn.data.folders import PARQUET, Partition
from ftrnn.data.header import HEADER_LINES, Cells, Wanted, is_value, starts_note
from ftrnn.errors import DataWarning, InputError
from ftrnn.storage import StrPath
from ftrnn.text import check_file, read_text

MAX_TEXT_BYTES = 2 * 2**30
MAX_COLUMNS = 20_000
MAX_PARQUET_CELLS = 1_000_000_000
MAX_WORKBOOK_BYTES = 2**30
MAX_SHEET_CELLS = 200_000_000
WORKBOOKS = (".xlsx", ".xlsm")
UNSUPPORTED = (".xls", ".xlsb", ".ods", ".mat", ".json", ".zip", ".bz2", ".xz", ".zst", ".tar")

_MAX_LINE_CHARACTERS = 2**20
_SEPARATORS = ",;\t|"
_BLOCK = re.compile(r"(?s).{1,1000000}[^\n]*\n?")  # whole lines; a StringIO takes four bytes a character
_DAMAGE = (csv.Error, pa.ArrowException, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_BAD_CONTENTS = (SyntaxError, LookupError, ValueError, TypeError)


def file_body(given: StrPath, wanted: Wanted) -> Body:
    path = Path(given)
    check_file(path)
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED:
        raise InputError(f"cannot read {path}: save it as CSV (gzipped or not), Parquet or xlsx.")
    try:
        if isinstance(given, Partition) or suffix in PARQUET:
            return _parquet(given if isinstance(given, Partition) else Partition(path), wanted)
        return (_workbook if suffix in WORKBOOKS else _text)(path, wanted)
    except (InputError, PermissionError):
        raise
    except (*_DAMAGE, *_BAD_CONTENTS) as error:
        raise InputError(f"{path} is damaged or is not what its name says ({error}).") from error


def _text(path: Path, wanted: Wanted) -> Body:
    text = read_text(path, wanted.options.encoding, MAX_TEXT_BYTES, newline="")
    lines = chain.from_iterable(io.StringIO(block[0], newline="") for block in _BLOCK.finditer(text))
    top = list(islice(lines, HEADER_LINES))
    if not "".join(top).strip():
        raise InputError(f"{wanted.source} is empty.")
    if max(map(len, top)) >= _MAX_LINE_CHARACTERS:
        raise InputError(f"{wanted.source} has a line of over {_MAX_LINE_CHARACTERS:,} characters.")
    labels, separator, above = _text_header(top, wanted)
    # A blank after every separator of the header is layout, so it is no part of the cells below.
    spaced = separator == " " or (len(labels) > 1 and all(str(x).startswith(" ") for x in labels[1:]))
    reader = csv.reader(chain(top[above:], lines, "\n"), delimiter=separator, skipinitialspace=spaced)
    numbers = count(above + 1)
    body = body_of(labels, zip(numbers, reader, strict=False), wanted, separator)
    if (last_line := next(numbers) - 2) not in body.empty_lines[-1:]:  # the added line ended up in a cell
        raise csv.Error(f"a quote in line {last_line} is never closed")
    last_is_read = len(labels) - 1 in (wanted.positions(labels) or {}).values()
    if text[-1] not in "\r\n" and last_is_read and body.table.index[-1] == last_line - 1:
        message = f"{wanted.source} ends without a line break. If it was cut off, its last value is wrong."
        warnings.warn(message, DataWarning, stacklevel=4)
    return body


def _text_header(top: list[str], wanted: Wanted) -> tuple[Cells, str, int]:
    """The labels, the separator that reveals them, and the number of lines above the data."""
    names, lone, tried = wanted.options.names, None, []
    for above, line in enumerate(top):
        # The first lines are split in any case, to say what the file has in place of the needed names.
        for cells, separator, lines in (
            _splits(top, above) if names or above < 30 or wanted.may_be_in(line) else ()
        ):
            if len(cells) > MAX_COLUMNS:
                raise InputError(f"{wanted.source} is over the limit of {MAX_COLUMNS:,} columns.")
            if wanted.positions(cells):
                if sum(map(bool, cells)) > 1:
                    return cells, separator, above + lines
                lone = lone or (cells, separator, above + lines)  # it may be a title, with the header to come
            elif names and len(names) in (len(cells), sum(map(bool, cells))) and any(map(is_value, cells)):
                return lone or (names, separator, above)
            elif len(cells) > 1 or (cells and not any(mark in line for mark in _SEPARATORS)):
                tried.append(cells)
    if names and not lone:
        raise InputError(f"{wanted.source} has no row of {len(names)} values, one for each of --names.")
    return lone or wanted.refuse(tried or [top[:1]])


def _splits(top: list[str], at: int) -> Iterator[tuple[list[str], str, int]]:
    """Each way to split a line: its cells, the separator, and the lines that it spans."""
    # A lone column shows no separator. Split at tabs, its decimal commas stay whole.
    for separator in (mark for mark in _SEPARATORS if mark in top[at] or mark == "\t" or '"' in top[at]):
        reader = csv.reader(top[at : at + 20], delimiter=separator)
        yield next(reader), separator, reader.line_num
    # Any title has blanks, so they separate cells only above a row of as many values, which is no note.
    cells = next(csv.reader([top[at].strip().lstrip("# ")], delimiter=" ", skipinitialspace=True))
    below = (line.split() for line in top[at + 1 : at + 5] if not re.search(r"[;\t|]", line))
    rows = (row for row in below if not any(map(starts_note, row)))
    if any(len(row) == len(cells) > 1 and any(map(is_value, row)) for row in rows):
        yield cells, " ", 1


def _workbook(path: Path, wanted: Wanted) -> Body:
    from openpyxl import load_workbook

    source, chosen, names = wanted.source, wanted.options.sheet, wanted.options.names
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(f"{source} unpacks to over {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV.")
    with warnings.catch_warnings(), path.open("rb") as file:
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions, which are not read
        book = load_workbook(file, read_only=True, data_only=True)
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


def _parquet(partition: Partition, wanted: Wanted) -> Body:
    with pq.ParquetFile(partition.path) as file:
        keys, top = partition.keys, next(file.iter_batches(50), None)
        labels = [*(x for x in file.schema_arrow.names if x not in keys), *keys]
        head = (top or file.schema_arrow.empty_table()).to_pandas(ignore_metadata=True)
        positions = wanted.positions(labels) or wanted.refuse([labels, *head.to_numpy().tolist()])
        if file.metadata.num_rows * len(positions) > MAX_PARQUET_CELLS:
            raise InputError(f"{wanted.source} is over the limit of {MAX_PARQUET_CELLS:,} cells. Split it.")
        table = file.read([labels[at] for at in positions.values() if labels[at] not in keys])
        if partition.only is not None:
            column, values = partition.only
            table = table.filter(pc.field(column).isin(values))
        columns = {
            name: pa.repeat(keys[labels[at]], len(table)) if labels[at] in keys else table[labels[at]]
            for name, at in positions.items()
        }
        unread = head.drop(columns=table.column_names)
        return Body(pa.table(columns).to_pandas(integer_object_nulls=True), unread)
