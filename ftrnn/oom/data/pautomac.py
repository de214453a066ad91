"""The data and model files of the PAutomaC competition (Verwer, Eyraud and de la Higuera, 2012)."""

import re
from dataclasses import dataclass

import numpy as np

from ftrnn.errors import InputError
from ftrnn.oom.automata import pfa_system
from ftrnn.oom.data.text import malformed, read_lines
from ftrnn.oom.limits import MAX_LETTERS, require_room
from ftrnn.oom.system import SequentialSystem
from ftrnn.storage import StrPath

_WHOLE_NUMBERS = re.compile(r"\s*[0-9]{1,18}(\s+[0-9]{1,18})*\s*")
_SECTION = re.compile(r"([IFST])\s*:.*")
_ENTRY = re.compile(r"\(\s*([0-9]{1,9}(?:\s*,\s*[0-9]{1,9})*)\s*\)\s*([0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?)")
_INDICES = {"I": 1, "F": 1, "S": 2, "T": 3}


@dataclass(frozen=True)
class Strings:
    strings: list[list[int]]
    symbols: tuple[int, ...]


def read_pautomac(path: StrPath, encoding: str = "utf-8") -> Strings:
    """A first line of two counts, strings and symbols; then each string as its length and its symbols.

    Parameters
    ----------
    path : path
        The file, gzipped or not.
    encoding : str
        Its text encoding.

    Returns
    -------
    Strings
        A record of the `strings`, and the `symbols` that the file declares.
    """
    rows = []
    for number, line in _lines(path, encoding):
        if not _WHOLE_NUMBERS.fullmatch(line):
            raise malformed(path, number, f"expected whole numbers, not {line[:40]!r}.")
        rows.append((number, [int(field) for field in line.split()]))
    top, header = rows[0] if rows else (1, [])
    if len(header) != 2 or header[1] >= MAX_LETTERS:
        raise malformed(path, top, f"expected the number of strings and of symbols (under {MAX_LETTERS:,}).")
    count, symbols = header
    for number, (length, *string) in rows[1:]:
        if length != len(string):
            raise malformed(
                path, number, f"the length is given as {length}, but {len(string)} symbols follow."
            )
        if string and max(string) >= symbols:
            raise malformed(path, number, f"the symbol {max(string)} is not among the {symbols} declared.")
    if count != len(rows) - 1:
        raise malformed(path, top, f"{count:,} strings are declared, but the file holds {len(rows) - 1:,}.")
    return Strings([row[1:] for _, row in rows[1:]], tuple(range(symbols)))


def read_pautomac_model(path: StrPath, encoding: str = "utf-8") -> SequentialSystem:
    """The sparse sections I, F, S and T of a probabilistic automaton, as its language's system.

    Parameters
    ----------
    path : path
        The file, gzipped or not.
    encoding : str
        Its text encoding.
    """
    entries: dict[str, dict[tuple[int, ...], float]] = {name: {} for name in _INDICES}
    section = None
    for number, line in _lines(path, encoding):
        if heading := _SECTION.fullmatch(line):
            section = heading[1]
            continue
        entry = _ENTRY.fullmatch(line)
        if section is None or entry is None:
            raise malformed(
                path, number, f'expected "I:", "F:", "S:", "T:" or "(indices) value", not {line[:40]!r}.'
            )
        indices, value = tuple(map(int, entry[1].split(","))), float(entry[2])
        if len(indices) != _INDICES[section] or value > 1 + 1e-6 or indices in entries[section]:
            raise malformed(
                path, number, f"{section} takes one probability for each {_INDICES[section]} indices."
            )
        entries[section][indices] = value
    keys = [key for values in entries.values() for key in values]
    states = 1 + max((index for key in keys for index in key[::2]), default=0)
    symbols = 1 + max((key[1] for key in keys if len(key) > 1), default=0)
    require_room(4 * states**2 * symbols, f"{path}, with {states:,} states,", "Check its indices.")
    tables = [np.zeros((states, symbols, states)[:rank]) for rank in _INDICES.values()]
    for table, values in zip(tables, entries.values(), strict=True):
        for indices, value in values.items():
            table[indices] = value
    start, stop, emission, transition = tables
    try:
        return pfa_system(start, stop, (1 - stop)[:, None, None] * emission[:, :, None] * transition)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _lines(path: StrPath, encoding: str) -> list[tuple[int, str]]:
    lines = enumerate(map(str.strip, read_lines(path, encoding)), 1)
    return [(number, line) for number, line in lines if line]
