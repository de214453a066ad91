"""What users pass as data: one sequence, several, or files that were read."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from ftrnn.errors import DataWarning, InputError
from ftrnn.oom.alphabet import Alphabet, Kind, Symbol, listed
from ftrnn.oom.data.symbol_files import SymbolFiles

_READERS = "To use a file's contents, pass read_events(path) or read_symbols(path)."
_LONGEST_PATH = 4096


def as_sequences(data: Any, kind: Kind, symbols: tuple[Symbol, ...] | None = None) -> Sequence[Sequence[Any]]:
    """Tell one sequence from a list of them, and refuse what could be either."""
    if isinstance(data, SymbolFiles):
        if (data.kind == "controlled") != (kind == "controlled"):
            raise InputError(f"{data.source} was read as {data.kind} data, which cannot be used as {kind}.")
        return data
    if getattr(data, "ndim", 1) > 1:
        raise InputError(
            f"an array of shape {data.shape} is ambiguous: its rows could be sequences or time steps. "
            "Pass a list of sequences, such as list(array), or one flat sequence."
        )
    items = as_sequence(data)
    _warn_of_a_path(items if isinstance(items, str) or not items else items[0])
    if isinstance(items, str) or not items:
        sequences = [items] if isinstance(items, str) or kind != "language" else []
    elif kind == "controlled":
        sequences = [items] if _is_step(items[0]) else [as_sequence(item) for item in items]
    elif all(isinstance(item, str) for item in items):
        one = _strings_are_symbols(items, kind, symbols, is_column=hasattr(data, "ndim"))
        sequences = [items] if one else list(items)
    else:
        sequences = [items] if np.isscalar(items[0]) else [as_sequence(item) for item in items]
    return [as_steps(sequence) for sequence in sequences] if kind == "controlled" else sequences


def _warn_of_a_path(text: Any) -> None:
    if isinstance(text, str) and 1 < len(text) <= _LONGEST_PATH and os.path.isfile(text):
        message = f'"{text}" is taken as symbols, though a file of that name exists. {_READERS}'
        warnings.warn(message, DataWarning, stacklevel=6)


def _strings_are_symbols(
    strings: Sequence[str], kind: Kind, symbols: tuple[Symbol, ...] | None, is_column: bool
) -> bool:
    distinct = set(strings)
    if symbols is not None and any(len(str(symbol)) != 1 for symbol in symbols):
        return True
    if kind == "language" or "" in distinct:
        return False
    if all(len(string) == 1 for string in distinct):
        return True
    if symbols is not None or kind == "runs" or 2 * len(distinct) > len(strings):
        return False
    if is_column:
        return True
    raise InputError(
        "a list of repeating strings is ambiguous. Pass [tokens] for one sequence of tokens, "
        "or [list(text) for text in texts] for sequences of characters."
    )


def as_sequence(data: Any) -> Sequence[Any]:
    if isinstance(data, os.PathLike):
        raise InputError(f"{data} is a path, not a sequence. {_READERS}")
    if isinstance(data, Mapping | Set) or not isinstance(data, Iterable):
        raise InputError(f"expected a sequence of symbols, not {type(data).__name__}.")
    if isinstance(data, str | list):
        return data
    return data.tolist() if hasattr(data, "tolist") else list(data)


def _is_step(item: Any) -> bool:
    return isinstance(item, tuple | list | np.ndarray) and len(item) == 2 and np.isscalar(item[0])


def as_steps(sequence: Sequence[Any]) -> list[tuple[Any, Any]]:
    try:
        if not (sequence and isinstance(sequence[0], str)):
            return [(action, observation) for action, observation in sequence]
    except (TypeError, ValueError):
        pass
    raise InputError("a controlled sequence is a list of (action, observation) pairs.")


def unknown_letter(sequences: Sequence[Sequence[Any]], alphabet: Alphabet) -> InputError:
    """The error for the first letter that is not in the alphabet."""
    number, position, letter = next(
        (number, position, letter)
        for number, sequence in enumerate(sequences)
        for position, letter in enumerate(sequence)
        if letter.__hash__ is None or letter not in alphabet.codes
    )
    role, known, setting = "symbol", alphabet.symbols, "symbols (--symbol)"
    if alphabet.actions and letter[0] not in alphabet.actions:
        role, known, setting, letter = "action", alphabet.actions, "actions (--action)", letter[0]
    elif alphabet.actions:
        letter = letter[1]
    where = ""
    if isinstance(sequences, SymbolFiles):
        where = f"{sequences.source}: "
        if sequences.rows is not None:
            row = sequences.rows[sum(map(len, sequences[:number])) + position]
            where = f"{sequences.source}, row {row:,} (counting from 0): "
    return InputError(
        f"{where}the {role} {letter!r} at position {position + 1:,} of sequence {number + 1:,} "
        f"(counting from 1) is not in the alphabet ({listed(known)}). Declare it in {setting} when fitting. "
        "A score can also count it as unknown, with allow_unknown (--allow-unknown)."
    )
