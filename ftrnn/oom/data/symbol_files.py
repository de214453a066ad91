"""Sequences that were read from files, and how they were read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import Any

import numpy as np

from ftrnn.checks import check_choice
from ftrnn.errors import InputError
from ftrnn.oom.alphabet import Alphabet, Kind, Symbol, in_order

FORMATS = ("text", "tokens", "fasta", "pautomac", "csv")


@dataclass(frozen=True)
class FileLayout:
    """How symbols are laid out in a file. A model keeps it as its `layout`.

    Parameters
    ----------
    format : {"text", "tokens", "fasta", "pautomac", "csv"}
        The kind of file.
    event_column, case_column, action_column, time_column : str or None
        The columns of an event log that were read.
    time_format, time_unit, day_first, decimal, sheet, encoding
        As for `read_events`.
    lifecycle_column : str or None
        The column whose transitions were joined to the events.
    system_column : str or None
        The column that named each row's system.
    """

    format: str
    event_column: str = "event"
    case_column: str | None = None
    action_column: str | None = None
    time_column: str | None = None
    time_format: str | None = None
    time_unit: str | None = None
    day_first: bool | None = None
    decimal: str | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    lifecycle_column: str | None = None
    system_column: str | None = None

    def __post_init__(self) -> None:
        check_choice("format", self.format, FORMATS)
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not field.default and not isinstance(
                value, bool if field.name == "day_first" else str
            ):
                raise InputError(f"{field.name} cannot be {value!r}.")

    @classmethod
    def suiting(cls, alphabet: Alphabet) -> "FileLayout":
        """The layout that is assumed for a model that was not fitted on files.

        Parameters
        ----------
        alphabet : Alphabet
            The model's.
        """
        if alphabet.actions:
            return cls("csv", action_column="action")
        characters = all(isinstance(symbol, str) and len(symbol) == 1 for symbol in alphabet.symbols)
        return cls("text" if characters else "tokens")


@dataclass(frozen=True, eq=False)
class SymbolFiles(Sequence):
    """Sequences from `read_events`, `read_symbols` or `SequenceModel.read`. It acts as a list of them.

    Parameters
    ----------
    sequences : list
        Each is a string or a list of symbols. A controlled one is a list of (action, observation) pairs.
    kind : str
        The kind of data that they were read as, for `SequenceLearner(kind=...)`.
    layout : FileLayout
        How they were read. A model that is fitted on them remembers it.
    source : str
        The files' names, for messages.
    symbols : tuple
        Symbols that belong to the alphabet whether they occur or not.
    actions : tuple
        The same, for actions.
    cases : list of str or None
        Of an event log: the name of each sequence.
    rows : ndarray or None
        Of an event log: the row of each symbol, counting from 0, with all sequences end to end.
    systems : list of str or None
        Of an event log with a system column: the system of each sequence.
    """

    sequences: list[Any]
    kind: Kind
    layout: FileLayout
    source: str
    symbols: tuple[Symbol, ...] = ()
    actions: tuple[Symbol, ...] = ()
    cases: list[str] | None = None
    rows: np.ndarray | None = None
    systems: list[str] | None = None

    def __len__(self) -> int:
        return len(self.sequences)

    def __getitem__(self, index: Any) -> Any:
        return self.sequences[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.sequences)

    def __repr__(self) -> str:
        return f"<{len(self):,} sequences of {self.source}, read as {self.layout.format}>"

    def declaring(self, symbols: Iterable[str] = (), actions: Iterable[str] = ()) -> "SymbolFiles":
        """The same data, with an alphabet that also holds symbols which the files lack.

        Parameters
        ----------
        symbols : iterable of str
            Symbols to allow.
        actions : iterable of str
            Actions to allow, if the data is controlled.
        """
        added, form = tuple(symbols), self.layout.format
        if form in ("text", "fasta") and any(len(symbol) != 1 for symbol in added):
            raise InputError(f"a symbol of {form} is one character. Repeat --symbol for several.")
        if added and form == "pautomac":
            raise InputError("a PAutomaC file declares its own symbols, so --symbol does not apply.")
        seen, taken = set(chain.from_iterable(self.sequences)), set()
        if self.kind == "controlled":
            taken, seen = {action for action, _ in seen}, {symbol for _, symbol in seen}
        return replace(
            self,
            symbols=in_order({*seen, *self.symbols, *added}),
            actions=in_order({*taken, *self.actions, *actions}),
        )
