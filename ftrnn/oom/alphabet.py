"""Symbols, and the letters that a kind of data makes of them."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, get_args

from ftrnn.checks import check_choice
from ftrnn.errors import InputError
from ftrnn.oom.limits import MAX_LETTERS, TooLargeError

Symbol = str | int
Kind = Literal["stationary", "runs", "language", "controlled"]
KINDS: tuple[str, ...] = get_args(Kind)
END = None  # the letter that closes each string of a language


@dataclass(frozen=True)
class Alphabet:
    """One letter per operator: a symbol, the end of a string, or an (action, observation) pair.

    Letters are numbered action by action, so those that compete for probability are adjacent.
    """

    kind: Kind
    symbols: tuple[Symbol, ...]
    actions: tuple[Symbol, ...] = ()

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, KINDS)
        for name in ("symbols", "actions"):
            values = tuple(map(as_symbol, getattr(self, name)))
            if len(set(values)) < len(values):
                raise InputError(f"the {name} must be distinct.")
            object.__setattr__(self, name, values)
        if bool(self.actions) != (self.kind == "controlled"):
            raise InputError("controlled data has actions, and no other kind does.")
        if not self.outcomes:
            raise InputError("the data holds no symbols.")
        if self.size > MAX_LETTERS:
            raise TooLargeError(
                f"the alphabet has {self.size:,} letters, and the limit is {MAX_LETTERS:,}. "
                "Merge rare symbols, or check the format (--format) and the column (--event-column)."
            )

    @property
    def outcomes(self) -> int:
        """How many letters share one distribution."""
        return len(self.symbols) + (self.kind == "language")

    @property
    def size(self) -> int:
        return self.outcomes * max(len(self.actions), 1)

    @cached_property
    def letters(self) -> tuple[Hashable, ...]:
        if self.actions:
            return tuple((action, symbol) for action in self.actions for symbol in self.symbols)
        return (*self.symbols, END) if self.kind == "language" else self.symbols

    @cached_property
    def codes(self) -> dict[Hashable, int]:
        """The number of each letter that data may hold."""
        return {letter: code for code, letter in enumerate(self.letters) if letter is not END}

    def first_code(self, action: Symbol | None) -> int:
        """The number of the first letter with this action."""
        if not self.actions and action is None:
            return 0
        if action not in self.actions:
            raise InputError(f"{action!r} is not one of the model's actions ({listed(self.actions)}).")
        return self.actions.index(action) * self.outcomes


def as_symbol(value: Any) -> Symbol:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Integral):
        return int(value)
    raise InputError(f"symbols are strings or integers, not {value!r}. Bin or label such values first.")


def in_order(values: Iterable[Any]) -> tuple[Symbol, ...]:
    return tuple(sorted(map(as_symbol, values), key=lambda symbol: (isinstance(symbol, str), symbol)))


def listed(symbols: tuple[Symbol, ...], most: int = 30) -> str:
    shown = ", ".join(map(repr, symbols[:most])) or "none"
    return shown if len(symbols) <= most else f"{shown} and {len(symbols) - most:,} more"
