"""Cells of CSV and TSV files. Nothing is sniffed: the separator is the one that reveals the needed names."""

import csv
import gzip
import io
import warnings
import zlib
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from ftrnn.data.cells import Cells, cut_out, reading
from ftrnn.data.header import HEADER_LINES, Wanted
from ftrnn.data.numerals import TEXT
from ftrnn.errors import DataWarning, InputError

MAX_TEXT_BYTES = 2 * 2**30
MAX_COLUMNS = 20_000
_MAX_LINE_CHARACTERS = 2**20
_CELLS_AT_ONCE = 2_000_000
_SEPARATORS = ",;\t|"
_FAULTS = (gzip.BadGzipFile, zlib.error, EOFError, csv.Error, pd.errors.ParserError)


@dataclass(frozen=True)
class _Header:
    labels: list[str]
    separator: str
    last_line: int

    @property
    def dialect(self) -> dict[str, Any]:
        # A blank after every separator of the header is layout, so it is no part of the cells below.
        spaced = len(self.labels) > 1 and all(label.startswith(" ") for label in self.labels[1:])
        return {"delimiter": self.separator, "skipinitialspace": spaced}


def delimited_cells(path: Path, wanted: Wanted, encoding: str) -> Cells:
    source = wanted.source
    with reading(source, "delimited text", *_FAULTS):
        content = _utf8_content(path, source, encoding)
        top = _top_lines(content, source)
        header = _find_header(top, wanted)
        positions = wanted.positions(header.labels)
        content = content[len("".join(top[: header.last_line]).encode()) :]
        widest, lone_empty_cells = _check_rows(content, header, source)
        if content[-1:] not in b"\r\n" and len(header.labels) - 1 in positions.values():
            message = f"{source} ends without a line break. If it was cut off, its last value is wrong."
            warnings.warn(message, DataWarning, stacklevel=4)

        # Given a header as wide as any row, pandas neither drops cells nor takes them for an index.
        content = (header.separator * widest + "\n").encode() + content
        with pd.read_csv(
            io.BytesIO(content),
            **header.dialect,
            index_col=False,
            dtype=TEXT,
            na_filter=False,
            skip_blank_lines=False,
            chunksize=_CELLS_AT_ONCE // widest,
        ) as chunks:
            numbered = (chunk.set_axis(chunk.index + header.last_line + 1) for chunk in chunks)
            cells = cut_out(numbered, positions, source)
    if lone_empty_cells:
        table = cells.table.reindex(cells.table.index.union(lone_empty_cells).rename(cells.table.index.name))
        cells = replace(cells, table=table, empty_lines=sorted({*cells.empty_lines} - {*lone_empty_cells}))
    return replace(cells, separator=header.separator)


def _utf8_content(path: Path, source: str, encoding: str) -> bytes:
    too_large = f"{source} is over the limit of {MAX_TEXT_BYTES:,} bytes. Split it or use Parquet."
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(too_large)
    content = bytearray()
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while block := file.read(2**24):
            content += block
            if len(content) > MAX_TEXT_BYTES:
                raise InputError(too_large)
    try:
        text = content.decode(encoding)
    except LookupError:
        raise InputError(f'"{encoding}" is not a text encoding. Try utf-8, cp1252 or utf-16.') from None
    except UnicodeError as error:
        advice = "Give its --encoding, such as cp1252 or utf-16."
        raise InputError(f"{source} is not {encoding} text ({error}). {advice}") from None
    del content
    if "\0" in text:  # pandas would end the cell there
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{source}, line {line}: a zero byte. The file is damaged, or needs --encoding.")
    return text.removeprefix("\ufeff").encode()


def _text_stream(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def _top_lines(content: bytes, source: str) -> list[str]:
    lines = iter(partial(_text_stream(content).readline, _MAX_LINE_CHARACTERS), "")
    top = list(islice(lines, HEADER_LINES))
    if not "".join(top).strip():
        raise InputError(f"{source} is empty.")
    if max(map(len, top)) == _MAX_LINE_CHARACTERS:
        raise InputError(f"{source} has a line of over {_MAX_LINE_CHARACTERS:,} characters.")
    return top


def _find_header(top: list[str], wanted: Wanted) -> _Header:
    candidates: list[_Header] = []
    for above, line in enumerate(top):
        # A lone column shows no separator. Split at tabs, its decimal commas stay whole.
        for separator in [mark for mark in _SEPARATORS if mark in line or mark == "\t"]:
            reader = csv.reader(top[above:], delimiter=separator)
            header = _Header(next(reader), separator, above + reader.line_num)
            if len(header.labels) > MAX_COLUMNS:
                raise InputError(f"{wanted.source} is over the limit of {MAX_COLUMNS:,} columns.")
            # A lone name may be a title, with the header still to come.
            if wanted.is_header(header.labels) and _width(header.labels) > 1:
                return header
            candidates.append(header)
    return candidates[wanted.best_header([header.labels for header in candidates])]


def _check_rows(body: bytes, header: _Header, source: str) -> tuple[int, list[int]]:
    """Refuse rows that do not line up with the header, which pandas would pad in silence.

    Return the most cells in a row, and the lines of a one-column file that hold "": rows, not blank lines.
    """
    named, full = _width(header.labels), len(header.labels)
    widest, lone_empty_cells = full, []
    for line, cells in enumerate(csv.reader(_text_stream(body), **header.dialect), header.last_line + 1):
        if len(cells) == full:
            if full == 1 and not cells[0]:
                lone_empty_cells.append(line)
            continue
        widest = max(widest, len(cells))
        filled = _width(cells)
        too_short = filled and len(cells) < named
        if too_short or (len(cells) > full and filled > named) or widest > MAX_COLUMNS:
            cause = "It may have been cut off" if too_short else "A cell may hold an unquoted separator"
            raise InputError(
                f"{source}, line {line} does not match the header: {len(cells):,} against {named:,} cells. "
                f"{cause}: correct or remove the line."
            )
    return widest, lone_empty_cells


def _width(cells: list[str]) -> int:
    """The number of cells, not counting empty ones at the end."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width
