"""Filtering one symbol at a time."""

import numpy as np

from ftrnn.errors import InputError
from ftrnn.oom.alphabet import Alphabet, Symbol, listed
from ftrnn.oom.filtering import MAX_REPLAY, Filter


class SymbolStream:
    """The running state of one sequence. Streams of one model are independent of each other."""

    def __init__(self, alphabet: Alphabet, filter_: Filter, history: np.ndarray) -> None:
        self._alphabet, self._filter = alphabet, filter_
        self._state = filter_.start.copy()
        self._recent = np.pad(history, (MAX_REPLAY + 1, 0), constant_values=alphabet.size)[-MAX_REPLAY - 1 :]
        self.setbacks = int(filter_.run(history, self._state).setbacks.sum())

    @property
    def state(self) -> np.ndarray:
        return self._state.copy()

    def distribution(self, action: Symbol | None = None) -> dict[Symbol | None, float]:
        """Of the next symbol. For a language, the key `None` is the end of the string."""
        first, outcomes = self._alphabet.first_code(action), self._alphabet.outcomes
        chances = self._filter.distribution(self._state)[first : first + outcomes]
        return dict(zip((*self._alphabet.symbols, None), chances.tolist(), strict=False))

    def observe(self, symbol: Symbol, action: Symbol | None = None) -> float:
        """Move on by one symbol, and return the probability that it had."""
        self._alphabet.first_code(action)
        code = self._alphabet.codes.get((action, symbol) if self._alphabet.actions else symbol)
        if code is None:
            raise InputError(
                f"the symbol {symbol!r} is not in the alphabet ({listed(self._alphabet.symbols)})."
            )
        return self._step(code)

    def draw(self, rng: np.random.Generator, action: Symbol | None = None) -> Symbol | None:
        """Sample the next symbol, and move on by it."""
        self._step(self._alphabet.first_code(action), rng.random(1))
        return (*self._alphabet.symbols, None)[self._recent[-1] % self._alphabet.outcomes]

    def _step(self, code: int, draws: np.ndarray | None = None) -> float:
        self._recent[:-1], self._recent[-1] = self._recent[1:], code
        trace = self._filter.run(self._recent, self._state, range(MAX_REPLAY, MAX_REPLAY + 1), draws=draws)
        self.setbacks += int(trace.setbacks[0])
        return float(trace.probabilities[0])
