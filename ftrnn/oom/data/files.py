"""From files of any format to sequences."""

import os
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from ftrnn.checks import check_choice
from ftrnn.data.systems import tidy_name
from ftrnn.errors import DataWarning, InputError
from ftrnn.oom.alphabet import KINDS, Alphabet, Kind, Symbol
from ftrnn.oom.data.events import LIFECYCLE, USUAL_COLUMNS, read_event_log
from ftrnn.oom.data.formats import USUAL_KINDS, format_by_name
from ftrnn.oom.data.lines import read_fasta, read_tokens
from ftrnn.oom.data.pautomac import read_pautomac
from ftrnn.oom.data.symbol_files import FileLayout, SymbolFiles
from ftrnn.oom.data.text import read_lines, read_text
from ftrnn.storage import StrPath

Paths = StrPath | Iterable[StrPath]


def read_events(
    paths: Paths,
    *,
    event_column: str | None = None,
    case_column: str | None = None,
    action_column: str | None = None,
    time_column: str | None = None,
    time_format: str | None = None,
    time_unit: str | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    lifecycle_column: str | None = None,
    system_column: str | None = None,
) -> SymbolFiles:
    """Read an event log: a table with a row for each event. Each case becomes one sequence.

    Parameters
    ----------
    paths : path or list of paths
        CSV or TSV (gzipped or not), Parquet or xlsx. Cases may be interleaved.
    event_column : str, optional
        The symbols. The default is ``event``, or XES's ``concept:name``.
    case_column : str, optional
        Says which sequence a row is in. The default is ``case``, or XES's ``case:concept:name``.
    action_column : str, optional
        The action that was taken before each event. It makes the data controlled.
    time_column : str, optional
        Orders the events of a case. Two columns are given as ``"DATE,TIME"``. The default is XES's
        ``time:timestamp``. Without it, or with ``""``, events keep the file's order.
    time_format : str, optional
        The ``strftime`` pattern of the stamps.
    time_unit : str, optional
        What numeric stamps count, such as ``"ms"``.
    day_first : bool, optional
        Whether 01/02/2024 is in February, where the dates do not show it.
    decimal : str, optional
        The decimal mark of numeric stamps, where they do not show it.
    sheet : str, optional
        Of an xlsx file that has the columns on several.
    encoding : str
        Of a text file.
    lifecycle_column : str, optional
        Says whether a row starts or completes its activity. Any transition but ``complete`` is joined to
        the event, as in ``"pay+start"``. The default is XES's ``lifecycle:transition``, and ``""`` is none.
    system_column : str, optional
        Says which system, such as a machine, a row is of. A fit then gives each system a model.

    Examples
    --------
    ```python
    cases = read_events("log.csv", time_column="time")
    model = SequenceLearner(kind="runs").fit(cases)
    model.score(model.read("today.csv")).per_position
    ```
    """
    columns = {"event_column": event_column, "case_column": case_column, "action_column": action_column}
    columns |= {"lifecycle_column": lifecycle_column, "system_column": system_column}
    times = {"time_column": time_column, "time_format": time_format, "time_unit": time_unit}
    others = {"day_first": day_first, "decimal": decimal, "sheet": sheet, "encoding": encoding}
    return read_symbols(paths, "csv", None, **columns, **times, **others)


def read_symbols(
    paths: Paths, format: str | None = None, kind: Kind | None = None, **options: Any
) -> SymbolFiles:
    """Read files of any format, as `ftrnn oom fit` does.

    Parameters
    ----------
    paths : path or list of paths
        The files, gzipped or not.
    format : {"text", "tokens", "fasta", "pautomac", "csv"}, optional
        By default the files' names give it. Where they do not, it is text, with a warning.
    kind : str, optional
        The kind of data. The default is the format's usual one. Text is one sequence if it is
        stationary, and otherwise one for each line.
    **options
        The `encoding` and, for event logs, the other arguments of `read_events`.
    """
    files, given = [paths] if isinstance(paths, str | os.PathLike) else list(paths), _given(options)
    if not files:
        raise InputError("name at least one file to read.")
    layout = _changed(FileLayout(format or _common_format(files, given)), given)
    kind = kind or ("controlled" if layout.action_column else USUAL_KINDS[layout.format])
    check_choice("kind", kind, KINDS)
    first = _read(files[0], layout, kind, _not_given(USUAL_COLUMNS, given))
    if layout.format == "text" and not format:
        _warn(
            f"{files[0]} is read as text, one symbol for each character, since its name gives no format. "
            "Confirm it with --format text, or give --format tokens, csv, fasta or pautomac."
        )
    # A file whose events are all complete says nothing of the others' transitions.
    later = replace(first.layout, lifecycle_column=layout.lifecycle_column or first.layout.lifecycle_column)
    optional = _not_given({"lifecycle_column": (LIFECYCLE,)}, given)
    data = _joined([first, *(_read(path, later, kind, optional) for path in files[1:])])
    if data.layout.lifecycle_column and optional:
        _warn(
            f'{data.source}: each transition in "{LIFECYCLE}" but complete is joined to its event, as in '
            f'"EVENT+start". Confirm it with --lifecycle-column {LIFECYCLE}, or give "" to ignore it.'
        )
    if layout.format in ("csv", "tokens"):
        _warn_of_look_alikes(set(chain.from_iterable(data)))
    return data


def read_for_model(
    path: StrPath,
    alphabet: Alphabet,
    remembered: FileLayout | None,
    form: str | None,
    options: Mapping[str, Any],
) -> SymbolFiles:
    """Files hold text, so their symbols are matched to the model's by spelling."""
    given, usual = _given(options), remembered or FileLayout.suiting(alphabet)
    if form is None:
        named = "csv" if _describes_a_table(given) else format_by_name(path)
        form = usual.format if remembered else named or usual.format
    layout = _changed(replace(usual, format=form), given)
    if remembered is None or remembered.format != "csv":
        candidates = USUAL_COLUMNS
    else:
        optional = {"time_column": layout.time_column, "system_column": layout.system_column}
        optional["lifecycle_column"] = layout.lifecycle_column or LIFECYCLE
        candidates = {role: (name,) for role, name in optional.items() if name}
    candidates = _not_given(candidates, given)
    data = _read(path, layout, alphabet.kind, candidates)
    if remembered and data.layout.lifecycle_column and not layout.lifecycle_column:
        _warn(
            f'{path} has other transitions than complete in "{LIFECYCLE}", and the model was fitted without '
            "them, so each row counts as its event. Keep only the complete rows, or fit on such a log."
        )
        data = _read(path, replace(data.layout, lifecycle_column=None), alphabet.kind, {})
    sequences = data.sequences
    if form == "text" and "\n" not in alphabet.symbols:
        # Editors end a file with a line break, which this model has no symbol for.
        sequences = [text.rstrip("\n") for text in sequences]
    action, symbol = (matcher(known, form) for known in (alphabet.actions, alphabet.symbols))

    def matched(letter: Any) -> Any:
        return (action(letter[0]), symbol(letter[1])) if alphabet.actions else symbol(letter)

    letters = {letter: matched(letter) for letter in set(chain.from_iterable(sequences))}
    if any(letter != match for letter, match in letters.items()):
        sequences = [[letters[letter] for letter in sequence] for sequence in sequences]
    return replace(data, sequences=sequences)


def matcher(known: tuple[Symbol, ...], form: str) -> Callable[[Symbol], Symbol]:
    """Programs encode one name's accents and blanks in several ways. An exact spelling comes first."""

    def plain(symbol: Symbol) -> str:
        return (
            unicodedata.normalize("NFC", tidy_name(str(symbol))) if form in ("csv", "tokens") else str(symbol)
        )

    exact, alike = {str(x): x for x in known}, {plain(x): x for x in known}
    return lambda symbol: exact.get(str(symbol), alike.get(plain(symbol), symbol))


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    known = [field.name for field in fields(FileLayout)[1:]]
    for name in options.keys() - known:
        raise InputError(f"{name!r} is not a way to read files. These are: {', '.join(known)}.")
    return {name: value for name, value in options.items() if value is not None}


def _not_given(
    candidates: Mapping[str, tuple[str, ...]], given: Mapping[str, Any]
) -> dict[str, tuple[str, ...]]:
    return {role: names for role, names in candidates.items() if role not in given}


def _describes_a_table(given: Mapping[str, Any]) -> bool:
    return bool(given.keys() - {"encoding"})


def _common_format(files: list[StrPath], given: Mapping[str, Any]) -> str:
    named = {format_by_name(path) or "text" for path in files}
    if _describes_a_table(given):
        return "csv"
    if len(named) > 1:
        raise InputError(f"the files' names suggest {' and '.join(sorted(named))}. Name one with --format.")
    return named.pop()


def _changed(layout: FileLayout, given: Mapping[str, Any]) -> FileLayout:
    if _describes_a_table(given) and layout.format != "csv":
        raise InputError(f"columns and their times belong to the format csv, not {layout.format}.")
    changes: dict[str, Any] = {name: None if value == "" else value for name, value in given.items()}
    return replace(layout, **changes)


def _read(
    path: StrPath, layout: FileLayout, kind: Kind, candidates: Mapping[str, tuple[str, ...]]
) -> SymbolFiles:
    if (kind == "controlled") != (layout.format == "csv" and layout.action_column is not None):
        raise InputError("controlled data, and no other kind, is CSV with --action-column.")
    if layout.format == "csv":
        return read_event_log(path, layout, kind, candidates)
    if layout.format == "pautomac":
        strings = read_pautomac(path, layout.encoding)
        data = SymbolFiles(strings.strings, kind, layout, str(path), strings.symbols)
    elif layout.format == "text" and kind == "stationary":
        data = SymbolFiles([read_text(path, layout.encoding)], kind, layout, str(path))
    else:
        readers: dict[str, Any] = {"text": read_lines, "tokens": read_tokens, "fasta": read_fasta}
        data = SymbolFiles(readers[layout.format](path, layout.encoding), kind, layout, str(path))
        if kind == "language" and data and not data[-1]:
            _warn(f"{path} ends with an empty line, which counts as the empty string.")
    if not any(data) and not (kind == "language" and data):
        raise InputError(f"{path} holds no symbols.")
    return data


def _joined(parts: list[SymbolFiles]) -> SymbolFiles:
    data = replace(
        parts[0],
        sequences=[sequence for part in parts for sequence in part.sequences],
        source=", ".join(part.source for part in parts),
        symbols=max((part.symbols for part in parts), key=len),
    )
    if data.cases is None:
        return data
    cases = [case for part in parts for case in part.cases or ()]
    systems = [system for part in parts for system in part.systems or ()]
    if data.layout.case_column and (shared := len(cases) - len(set(zip_longest(cases, systems)))):
        _warn(f"{shared:,} case names recur in later files, as new cases. If they go on, join the files.")
    layout = next((part.layout for part in parts if part.layout.lifecycle_column), data.layout)
    rows = np.concatenate([part.rows for part in parts])
    return replace(data, layout=layout, cases=cases, rows=rows, systems=systems or None)


def _warn_of_look_alikes(letters: set[Any]) -> None:
    """Symbols are never merged, since case can carry meaning; but two such spellings are usually a slip."""
    for names in zip(*(x if isinstance(x, tuple) else (x,) for x in letters), strict=True):
        first: dict[str, str] = {}
        for name in sorted(set(names)):
            plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
            if (other := first.setdefault(plain or name, name)) != name:
                message = f"{other!r} and {name!r} look alike, and count as different symbols."
                _warn(f"{message} If they are one, spell them the same.")
                break


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)
