"""From the files named on the command line to sequences."""

import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np

from ftrnn.checks import check_choice
from ftrnn.errors import DataWarning, InputError
from ftrnn.oom import SequenceModel, read_fasta, read_pautomac, read_tokens
from ftrnn.oom.alphabet import KINDS, Alphabet, Kind, Symbol, in_order
from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.data.text import read_lines, read_text
from ftrnn.oom.report import FileLayout

Columns = tuple[str | None, str | None, str | None]  # event, case and action, where the user named them

_SUFFIXES = {
    **dict.fromkeys((".fa", ".fasta", ".fna", ".faa", ".fas"), "fasta"),
    **dict.fromkeys((".csv", ".tsv", ".xlsx", ".parquet"), "csv"),
    ".tokens": "tokens",
}
_USUAL_KINDS = {
    "text": "stationary",
    "fasta": "stationary",
    "tokens": "runs",
    "csv": "runs",
    "pautomac": "language",
}


@dataclass(frozen=True)
class SymbolFiles:
    layout: FileLayout
    kind: Kind
    sequences: list[Any]
    symbols: tuple[Symbol, ...] = ()  # the alphabet, where more is known of it than what occurs
    actions: tuple[Symbol, ...] = ()
    cases: list[str] | None = None  # of an event log, one for each sequence
    rows: np.ndarray | None = None  # of an event log: the row of each symbol, all sequences end to end

    def corpus(self) -> Corpus:
        alphabet = self if self.symbols else self.declaring([], [])
        return Corpus.encode(self.sequences, Alphabet(self.kind, alphabet.symbols, alphabet.actions))

    def declaring(self, symbols: Sequence[str], actions: Sequence[str]) -> "SymbolFiles":
        """With the alphabet spelt out: what occurs, and these besides."""
        if self.layout.format in ("text", "fasta") and any(len(symbol) != 1 for symbol in symbols):
            raise InputError(
                f"a symbol of {self.layout.format} is one character. Repeat --symbol for several."
            )
        if symbols and self.layout.format == "pautomac":
            raise InputError("a PAutomaC file declares its own symbols, so --symbol does not apply.")
        seen, taken = set(chain.from_iterable(self.sequences)), set()
        if self.kind == "controlled":
            taken, seen = {action for action, _ in seen}, {symbol for _, symbol in seen}
        return replace(
            self, symbols=in_order({*seen, *self.symbols, *symbols}), actions=in_order({*taken, *actions})
        )


def read_training_files(
    paths: Sequence[Path], file_format: str | None, kind: str | None, columns: Columns, encoding: str
) -> SymbolFiles:
    formats = {file_format or ("csv" if any(columns) else _format_by_name(path)) for path in paths}
    if len(formats) > 1:
        raise InputError(
            f"the files' names suggest {' and '.join(sorted(formats))}. Name one format with --format."
        )
    layout = _with_columns(FileLayout(formats.pop()), columns)
    kind = kind or ("controlled" if layout.action_column else _USUAL_KINDS[layout.format])
    check_choice("kind", kind, KINDS)
    if layout.format == "csv" and layout.case_column is None:
        layout = _with_usual_case_column(paths[0], layout, encoding)
    parts = [_read(path, layout, cast(Kind, kind), encoding) for path in paths]
    sequences = [sequence for part in parts for sequence in part.sequences]
    if layout.format in ("csv", "tokens"):
        _warn_of_look_alikes(set(chain.from_iterable(sequences)))
    return SymbolFiles(layout, parts[0].kind, sequences, max((part.symbols for part in parts), key=len))


def read_for_model(
    model: SequenceModel, path: Path, file_format: str | None, columns: Columns, encoding: str
) -> SymbolFiles:
    """Files hold text, so their symbols are matched to the model's by spelling."""
    alphabet, layout = model.alphabet, usual_layout(model)
    layout = _with_columns(replace(layout, format=file_format or layout.format), columns)
    if layout.format == "csv" and layout.case_column is None and layout != model.layout:
        layout = _with_usual_case_column(path, layout, encoding)
    data = _read(path, layout, alphabet.kind, encoding)
    if layout.format == "text" and "\n" not in alphabet.symbols:
        # Editors end a file with a line break, which this model has no symbol for.
        data = replace(data, sequences=[text.rstrip("\n") for text in data.sequences])
    actions, symbols = ({str(x): x for x in known} for known in (alphabet.actions, alphabet.symbols))

    def matched(letter: Any) -> Any:
        if not actions:
            return symbols.get(str(letter), letter)
        return actions.get(letter[0], letter[0]), symbols.get(letter[1], letter[1])

    letters = {letter: matched(letter) for letter in set(chain.from_iterable(data.sequences))}
    if any(letter != match for letter, match in letters.items()):
        data = replace(
            data, sequences=[[letters[letter] for letter in sequence] for sequence in data.sequences]
        )
    data = replace(data, symbols=alphabet.symbols, actions=alphabet.actions)
    if not all(letter in alphabet.codes for letter in letters.values()):
        raise _unknown_letter(path, data, alphabet)
    return data


def usual_layout(model: SequenceModel) -> FileLayout:
    """The one it was fitted on or, for a model made in Python, the one that suits its symbols."""
    if model.layout:
        return model.layout
    if model.alphabet.actions:
        return FileLayout("csv", action_column="action")
    characters = all(isinstance(symbol, str) and len(symbol) == 1 for symbol in model.alphabet.symbols)
    return FileLayout("text" if characters else "tokens")


def _warn_of_look_alikes(letters: set[Any]) -> None:
    """Symbols are never merged, since case can carry meaning; but two such spellings are usually a slip."""
    for names in zip(*(x if isinstance(x, tuple) else (x,) for x in letters), strict=True):
        first: dict[str, str] = {}
        for name in sorted(set(names)):
            other = first.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip(".") or name, name)
            if other != name:
                message = f"{other!r} and {name!r} look alike, and count as different symbols."
                warnings.warn(f"{message} If they are one, spell them the same.", DataWarning, stacklevel=2)
                break


def _format_by_name(path: Path) -> str:
    name = path.name.lower().removesuffix(".gz")
    return "pautomac" if ".pautomac" in name else _SUFFIXES.get(Path(name).suffix, "text")


def _with_columns(layout: FileLayout, columns: Columns) -> FileLayout:
    if any(columns) and layout.format != "csv":
        raise InputError(f"columns belong to the format csv, not {layout.format}.")
    event, case, action = columns
    return FileLayout(
        layout.format,
        event or layout.event_column,
        case or layout.case_column,
        action or layout.action_column,
    )


def _with_usual_case_column(path: Path, layout: FileLayout, encoding: str) -> FileLayout:
    from ftrnn.data.tables import ReadOptions, read_table

    try:
        with warnings.catch_warnings(action="ignore"):
            read_table(path, text=["case"], options=ReadOptions(encoding=encoding))
    except InputError:  # any other fault of the file is reported when it is read
        return layout
    return replace(layout, case_column="case")


def _read(path: Path, layout: FileLayout, kind: Kind, encoding: str) -> SymbolFiles:
    if (kind == "controlled") != (layout.format == "csv" and layout.action_column is not None):
        raise InputError("controlled data, and no other kind, is CSV with --action-column.")
    if layout.format == "csv":
        data = _read_event_log(path, layout, kind, encoding)
    elif layout.format == "pautomac":
        strings = read_pautomac(path, encoding)
        data = SymbolFiles(layout, kind, strings.strings, strings.symbols)
    elif layout.format == "text" and kind == "stationary":
        data = SymbolFiles(layout, kind, [read_text(path, encoding)])
    else:
        readers: dict[str, Any] = {"text": read_lines, "tokens": read_tokens, "fasta": read_fasta}
        data = SymbolFiles(layout, kind, readers[layout.format](path, encoding))
        if kind == "language" and data.sequences and not data.sequences[-1]:
            message = f"{path} ends with an empty line, which counts as the empty string."
            warnings.warn(message, DataWarning, stacklevel=2)
    if not any(data.sequences) and not (kind == "language" and data.sequences):
        raise InputError(f"{path} holds no symbols.")
    return data


def _read_event_log(path: Path, layout: FileLayout, kind: Kind, encoding: str) -> SymbolFiles:
    """The rows of a case, in the file's order, are one sequence. Cases may be interleaved."""
    from ftrnn.data.tables import ReadOptions, read_table

    names = [name for name in (layout.case_column, layout.action_column, layout.event_column) if name]
    if len(set(names)) < len(names):
        raise InputError("the case, action and event columns must be different columns.")
    table = read_table(path, text=names, options=ReadOptions(encoding=encoding))
    cells = {name: table[name].str.strip() for name in names}
    for name, column in cells.items():
        if (column == "").any():
            raise InputError(
                f'{path}: "{name}" is empty in row {np.argmax(column == ""):,} (counting from 0).'
            )
    if layout.case_column:
        owners, cases = cells[layout.case_column].factorize()
    else:
        warnings.warn(
            f"{path} is read as one sequence. To split it, give --case-column.", DataWarning, stacklevel=2
        )
        owners, cases = np.zeros(len(table), dtype=int), [""]
    rows = np.argsort(owners, kind="stable")
    letters = cells[layout.event_column].iloc[rows].tolist()
    if layout.action_column:
        letters = list(zip(cells[layout.action_column].iloc[rows].tolist(), letters, strict=True))
    ends = np.bincount(owners).cumsum().tolist()
    sequences = [letters[first:last] for first, last in zip([0, *ends], ends, strict=False)]
    return SymbolFiles(layout, kind, sequences, cases=list(cases), rows=rows)


def _unknown_letter(path: Path, data: SymbolFiles, alphabet: Alphabet) -> InputError:
    try:
        data.corpus()
    except InputError as error:
        problem = str(error)
    if data.rows is None:
        return InputError(f"{path}: {problem}")
    index = next(
        i for i, letter in enumerate(chain.from_iterable(data.sequences)) if letter not in alphabet.codes
    )
    return InputError(f"{path}, row {data.rows[index]:,} (counting from 0): {problem}")
