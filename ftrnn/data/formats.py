"""Cutting the wanted columns out of delimited text, workbooks and Parquet files, cells still unparsed."""

import csv
import gzip
import io
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ftrnn.data.columns import LINE
from ftrnn.data.header import HEADER_LINES, Wanted, width_of
from ftrnn.data.numerals import TEXT, is_missing
from ftrnn.errors import DataWarning, InputError

MAX_TEXT_BYTES = 2 * 2**30
MAX_WORKBOOK_BYTES = 2**30
MAX_PARQUET_CELLS = 1_000_000_000
MAX_COLUMNS = 20_000
_MAX_LINE_CHARACTERS = 2**20
_CELLS_AT_ONCE = 2_000_000
_SEPARATORS = ",;\t|"
_DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, csv.Error, pa.ArrowException)


@dataclass(frozen=True)
class Cells:
    """The wanted columns below the header, without empty rows. The index counts lines, or Parquet rows."""

    table: pd.DataFrame
    units_on_top: bool = False  # whether the first row reads like a row of units
    empty_lines: Sequence[int] = ()  # those between rows of data
    separator: str | None = None


def parquet_cells(path: Path, wanted: Wanted) -> Cells:
    with _reading(wanted.source, "Parquet", OSError, ValueError), pq.ParquetFile(path) as file:
        labels = file.schema_arrow.names
        positions = wanted.positions(labels)
        if file.metadata.num_rows * len(positions) > MAX_PARQUET_CELLS:
            raise InputError(f"{wanted.source} is over the limit of {MAX_PARQUET_CELLS:,} cells. Split it.")
        table = file.read([labels[position] for position in positions.values()])
        columns = {name: table[labels[position]] for name, position in positions.items()}
        return Cells(pa.table(columns).to_pandas(integer_object_nulls=True))


def workbook_cells(path: Path, wanted: Wanted, sheet: str | None) -> Cells:
    with _reading(wanted.source, "xlsx", LookupError, ValueError, TypeError, SyntaxError, OSError):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"{wanted.source} unpacks to over {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV."
                )
        with warnings.catch_warnings(action="ignore"), pd.ExcelFile(path, engine="openpyxl") as book:
            sheet = _choose_sheet(book, wanted, sheet)
            grid = book.parse(sheet, header=None, dtype=object, na_filter=False)
    if grid.empty:
        raise InputError(f'{wanted.source}: sheet "{sheet}" is empty.')
    grid.index += 1
    header = wanted.best_header(grid.head(HEADER_LINES).to_numpy().tolist())
    return _cut([grid.iloc[header + 1 :]], wanted.positions(grid.iloc[header].tolist()))


def _choose_sheet(book: pd.ExcelFile, wanted: Wanted, sheet: str | None) -> str:
    if sheet is not None:
        if sheet not in book.sheet_names:
            raise InputError(
                f'{wanted.source} has no sheet "{sheet}". It has: {", ".join(book.sheet_names)}.'
            )
        return sheet
    tops = book.parse(None, header=None, dtype=object, na_filter=False, nrows=HEADER_LINES)
    matches = {name: max(map(wanted.matches, top.to_numpy()), default=-1) for name, top in tops.items()}
    fitting = [name for name, count in matches.items() if count >= max(1, len(wanted.needed))]
    if len(fitting) > 1:
        raise InputError(
            f"{wanted.source} has the columns on sheets {', '.join(fitting)}. Give --sheet NAME."
        )
    return max(matches, key=lambda name: matches[name])


def delimited_cells(path: Path, wanted: Wanted, encoding: str) -> Cells:
    source = wanted.source
    with _reading(source, "delimited text", pd.errors.ParserError, pd.errors.ParserWarning):
        content = _utf8_content(path, source, encoding)
        lines = iter(partial(_text_stream(content).readline, _MAX_LINE_CHARACTERS), "")
        top = list(islice(lines, HEADER_LINES + 1))
        if not "".join(top).strip():
            raise InputError(f"{source} is empty.")
        if max(map(len, top)) == _MAX_LINE_CHARACTERS:
            raise InputError(f"{source} has a line of over {_MAX_LINE_CHARACTERS:,} characters.")
        lines_above, separator, labels, lines_of_header = _find_header(top, wanted)
        positions = wanted.positions(labels)
        first_line = lines_above + lines_of_header + 1
        body = content[len("".join(top[: first_line - 1]).encode()) :]
        del content, lines
        widest = _check_rows(body, separator, labels, first_line, source)

        if not body.endswith((b"\n", b"\r")) and body and len(labels) - 1 in positions.values():
            message = f"{source} ends without a line break. If it was cut off, its last value is wrong."
            warnings.warn(message, DataWarning, stacklevel=3)
        # A first row as wide as any tells pandas how many columns there are.
        chunks = pd.read_csv(
            io.BytesIO((separator * widest + "\n").encode() + body),
            sep=separator,
            index_col=False,
            dtype=TEXT,
            na_filter=False,
            skip_blank_lines=False,
            chunksize=max(1, _CELLS_AT_ONCE // widest),
        )
        del body
        with chunks:
            numbered = (chunk.set_axis(chunk.index + first_line) for chunk in chunks)
            return _cut(numbered, positions, separator)


def _utf8_content(path: Path, source: str, encoding: str) -> bytes:
    too_large = InputError(
        f"{source} is over the limit of {MAX_TEXT_BYTES:,} bytes. Split it or use Parquet."
    )
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise too_large
    content = io.BytesIO()
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while content.write(file.read(2**24)):
            if content.tell() > MAX_TEXT_BYTES:
                raise too_large
    try:
        text = str(content.getbuffer(), encoding)
    except LookupError:
        raise InputError(f'"{encoding}" is not a text encoding. Try utf-8, cp1252 or utf-16.') from None
    except UnicodeError as error:
        raise InputError(
            f"{source} is not {encoding} text ({error}). Give its --encoding, such as cp1252 or utf-16."
        ) from None
    del content
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{source}, line {line}: a zero byte. The file is damaged, or needs --encoding.")
    return text.removeprefix("\ufeff").encode()


def _text_stream(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def _find_header(top: list[str], wanted: Wanted) -> tuple[int, str, list[str], int]:
    """The lines above the header, its separator, its labels and the lines that it spans."""
    candidates = []
    for above in range(min(len(top), HEADER_LINES)):
        # Only a lone column has no separator to show. Read at tabs, its decimal commas stay whole.
        for separator in sorted(_SEPARATORS, key=lambda mark: mark not in top[above] and mark != "\t"):
            reader = csv.reader(top[above:], delimiter=separator)
            labels = next(reader)
            if len(labels) > MAX_COLUMNS:
                raise InputError(f"{wanted.source} is over the limit of {MAX_COLUMNS:,} columns.")
            candidates.append((above, separator, labels, reader.line_num))
        # Numbers are never names, but text may be, so the search ends at the first full header.
        if any(wanted.is_header(labels) and width_of(labels) > 1 for _, _, labels, _ in candidates[-4:]):
            break
    return candidates[wanted.best_header([labels for _, _, labels, _ in candidates])]


def _check_rows(body: bytes, separator: str, labels: list[str], first_line: int, source: str) -> int:
    """Refuse rows that do not line up with the header, which pandas would pad. Return the widest's cells."""
    named, widest = width_of(labels), len(labels)
    reader = csv.reader(_text_stream(body), delimiter=separator)
    for cells in reader:
        if len(cells) == len(labels):
            continue
        widest = max(widest, len(cells))
        filled = width_of(cells)
        if filled > len(labels) or widest > MAX_COLUMNS or (filled and len(cells) < named):
            cause = (
                "It may have been cut off" if len(cells) < named else "A cell may hold an unquoted separator"
            )
            raise InputError(
                f"{source}, line {first_line + reader.line_num - 1} has {len(cells):,} cells, "
                f"but the header has {named:,}. {cause}: correct or remove the line."
            )
    return widest


def _cut(chunks: Iterable[pd.DataFrame], positions: dict[str, int], separator: str | None = None) -> Cells:
    parts, empty_lines = [], []
    units_on_top = None
    for chunk in chunks:
        empty = chunk
        for position in range(chunk.shape[1]):
            empty = empty[(empty.iloc[:, position].astype(TEXT).str.strip() == "").fillna(False)]
        empty_lines.append(empty.index.to_numpy())
        chunk = chunk.drop(empty.index) if len(empty) else chunk
        if units_on_top is None and len(chunk):
            units_on_top = _reads_like_units(chunk.iloc[0], positions)
        parts.append(chunk.iloc[:, list(positions.values())].set_axis(list(positions), axis=1))
    table = pd.concat(parts).rename_axis(LINE)
    lines = np.concatenate(empty_lines)
    inner = lines[(lines > table.index.min()) & (lines < table.index.max())]
    return Cells(table, bool(units_on_top), inner.tolist(), separator)


def _reads_like_units(row: pd.Series, positions: dict[str, int]) -> bool:
    """No cell starts like a number or a date, though a unit may be 1/min or 1/s."""
    text = row.astype(TEXT).fillna("").str.strip()
    valued = text.str.contains(r"(?i)^\W?\W?[0-9]|^(?:true|false|[+-]?inf(?:inity)?)$")
    valued &= ~text.str.contains(r"^\W?1/[^0-9]")
    return not valued.any() and not is_missing(text.iloc[list(positions.values())]).all()


@contextmanager
def _reading(source: str, kind: str, *faults: type[Exception]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (*_DAMAGE, *faults) as error:
        raise InputError(f"{source} is damaged or is not {kind} ({str(error).strip()}).") from error
