"""Cassandra's .POMDP format. Rewards and the discount are checked and left out: they are not dynamics."""

import math
import re
from collections import deque
from dataclasses import dataclass

import numpy as np

from ftrnn.errors import InputError
from ftrnn.oom.alphabet import Symbol
from ftrnn.oom.automata import ROUNDING, Pomdp
from ftrnn.oom.data.text import malformed, read_lines
from ftrnn.oom.limits import MAX_LETTERS, require_room
from ftrnn.storage import StrPath

_SETS = ("states", "actions", "observations")
_AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}
_KEYWORDS = ("discount", "values", "start", *_SETS, *_AXES)
_INDEX = re.compile("[0-9]{1,9}")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


def read_pomdp(path: StrPath, encoding: str = "utf-8") -> Pomdp:
    """Read a file in Cassandra's format. Rewards and the discount are left out.

    Parameters
    ----------
    path : path
        The file, gzipped or not.
    encoding : str
        Its text encoding.
    """
    lines = enumerate(read_lines(path, encoding), 1)
    tokens = [
        _Token(text, n) for n, line in lines for text in re.findall(r":|[^\s:]+", line.partition("#")[0])
    ]
    return _Parser(path, deque(tokens)).parse()


@dataclass(frozen=True, slots=True)
class _Token:
    text: str
    line: int


class _Parser:
    def __init__(self, path: StrPath, tokens: deque[_Token]) -> None:
        self.path, self.tokens, self.line = path, tokens, 1
        self.names: dict[str, dict[Symbol, int]] = {}
        self.tables: dict[str, np.ndarray] = {}
        self.set_at: dict[str, np.ndarray] = {}  # the line that last touched each row of a table
        self.start: np.ndarray | None = None

    def parse(self) -> Pomdp:
        while self.tokens:
            keyword = self._take()
            if keyword not in _KEYWORDS:
                raise self._error(f"expected one of {', '.join(_KEYWORDS)}, not {keyword[:40]!r}.")
            qualifier = (
                self._take() if keyword == "start" and self._next() in ("include", "exclude") else None
            )
            if self._take() != ":":
                raise self._error(f"expected a colon after {keyword}.")
            if keyword in _SETS:
                self._declare(keyword)
            elif keyword in _AXES:
                self._entry(keyword)
            elif keyword == "start":
                self._start(qualifier)
            elif keyword == "discount":
                self._numbers(())
            elif self._take() not in ("reward", "cost"):
                raise self._error("values is reward or cost.")
        states, actions, observations = (tuple(self._declared(name)) for name in _SETS)
        for name in ("T", "O"):
            totals = self._table(name).sum(axis=2)
            for action, state in np.argwhere(abs(totals - 1) > ROUNDING)[:1]:
                self.line = self.set_at[name][action, state] or self.line
                raise self._error(
                    f"{name}: {actions[action]} : {states[state]} sums to {totals[action, state]:.6g}, not 1."
                )
        start = np.full(len(states), 1 / len(states)) if self.start is None else self.start
        return Pomdp(states, actions, observations, start, self.tables["T"], self.tables["O"])

    def _declare(self, name: str) -> None:
        if name in self.names:
            raise self._error(f"{name} is declared twice.")
        words = self._list()
        counted = len(words) == 1 and _INDEX.fullmatch(words[0])
        size = int(words[0]) if counted else len(words)
        if not 0 < size <= MAX_LETTERS or len(set(words)) < len(words):
            raise self._error(f"{name} needs a count from 1 to {MAX_LETTERS:,}, or distinct names.")
        self.names[name] = {index if counted else words[index]: index for index in range(size)}

    def _start(self, qualifier: str | None) -> None:
        states, words = len(self._declared("states")), self._list()
        # Whole numbers that do not sum to 1 cannot be probabilities, so they are a list of states.
        indices = all(map(_INDEX.fullmatch, words)) and (
            sum(map(int, words)) != 1 or len(words) == 1 < states
        )
        if qualifier is None and words == ["uniform"]:
            start = np.full(states, 1 / states)
        elif qualifier is None and all(map(_NUMBER.fullmatch, words)) and not (words and indices):
            if len(words) != states:
                raise self._error(
                    f"start needs {states} probabilities. For a list of states, use start include."
                )
            start = np.array(words, dtype=float)
        elif qualifier is None and len(set(words)) < len(words):
            raise self._error("start must be probabilities that sum to 1, or distinct states.")
        else:
            start = np.zeros(states)
            for word in words:
                start[self._index("states", word)] = 1
            start = 1 - start if qualifier == "exclude" else start
            start /= max(start.sum(), 1)
        if not abs(start.sum() - 1) <= ROUNDING or start.min() < 0:
            raise self._error("start must be probabilities that sum to 1.")
        self.start = start

    def _entry(self, name: str) -> None:
        """Some indices, then one value, a row or a matrix for the axes that remain."""
        axes = _AXES[name]
        where = [self._index(axes[0], self._take())]
        while self._next() == ":" and len(where) < len(axes):
            self._take()
            where.append(self._index(axes[len(where)], self._take()))
        if self._next() == ":":  # some programs write one before the value, too
            self._take()
        shape = tuple(len(self._declared(axis)) for axis in axes[len(where) :])
        if name == "R":
            self._numbers(shape)
            return
        table, line = self._table(name), self.line
        if shape and self._next() in ("uniform", "identity", "reset"):
            values = self._shorthand(self._take(), shape)
        else:
            values = self._numbers(shape)
        if not ((values >= 0) & (values <= 1 + ROUNDING)).all():
            raise self._error("probabilities lie between 0 and 1.")
        table[tuple(where)], self.set_at[name][tuple(where[:2])] = values, line

    def _shorthand(self, word: str, shape: tuple[int, ...]) -> np.ndarray:
        if word == "uniform" or (word == "reset" and self.start is None):
            return np.full(shape[-1], 1 / shape[-1])
        if word == "reset" and self.start is not None and self.start.shape == shape:
            return self.start
        if word == "identity" and shape == (shape[0],) * 2:
            return np.eye(shape[0])
        raise self._error(f"{word} does not fit here.")

    def _table(self, name: str) -> np.ndarray:
        if name not in self.tables:
            shape = tuple(len(self._declared(axis)) for axis in _AXES[name])
            require_room(4 * math.prod(shape), f"{self.path}: its {name} table", "Use a smaller model.")
            self.tables[name], self.set_at[name] = np.zeros(shape), np.zeros(shape[:2], dtype=int)
        return self.tables[name]

    def _declared(self, name: str) -> dict[Symbol, int]:
        if name not in self.names:
            raise self._error(f"{name} must be declared by now.")
        return self.names[name]

    def _index(self, axis: str, word: str) -> int | slice:
        names = self._declared(axis)
        if word == "*":
            return slice(None)
        if word in names:
            return names[word]
        if _INDEX.fullmatch(word) and int(word) < len(names):
            return int(word)
        raise self._error(f"{word[:40]!r} is not one of the {len(names)} {axis}.")

    def _numbers(self, shape: tuple[int, ...]) -> np.ndarray:
        values: list[float] = []
        while len(values) < math.prod(shape):
            if not _NUMBER.fullmatch(word := self._take()):
                raise self._error(
                    f"expected {math.prod(shape)} numbers, but {word[:40]!r} follows {len(values)}."
                )
            values.append(float(word))
        return np.reshape(values, shape)

    def _list(self) -> list[str]:
        """The words up to the next statement. A keyword that no colon follows is a name."""
        words = []
        while self.tokens and not (
            self._next() in _KEYWORDS and self._next(1) in (":", "include", "exclude")
        ):
            words.append(self._take())
        if ":" in words:
            raise self._error(f"{words[words.index(':') - 1][:40]!r} is not a keyword of the format.")
        return words

    def _next(self, ahead: int = 0) -> str:
        return self.tokens[ahead].text if ahead < len(self.tokens) else ""

    def _take(self) -> str:
        if not self.tokens:
            raise self._error("the file ends in the middle of a statement.")
        token = self.tokens.popleft()
        self.line = token.line
        return token.text

    def _error(self, problem: str) -> InputError:
        return malformed(self.path, self.line, problem)
