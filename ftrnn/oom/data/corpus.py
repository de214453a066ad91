"""Users' sequences as one array of letter codes."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np

from ftrnn.errors import InputError
from ftrnn.oom.alphabet import Alphabet, Kind, Symbol, in_order, listed

HELD_OUT_SHARE = 0.15
MOST_HELD_OUT = 2**15
_PIECE = 500


@dataclass(frozen=True, eq=False)
class Corpus:
    """Sequences laid end to end, with a marker before each and one after the last.

    `propensities` holds, beside each code, the probability that a known policy gave to its action.
    """

    alphabet: Alphabet
    codes: np.ndarray
    propensities: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        data: Any,
        kind: Kind = "stationary",
        symbols: Iterable[Symbol] | None = None,
        actions: Iterable[Symbol] | None = None,
    ) -> "Corpus":
        """Encode one sequence or several, over the symbols declared or else those that occur."""
        symbols = None if symbols is None else tuple(symbols)
        sequences = as_sequences(data, kind, symbols)
        try:
            seen = set(chain.from_iterable(sequences))
        except TypeError as error:
            raise InputError(f"symbols are strings or integers ({error}).") from error
        if kind == "controlled":
            actions = in_order({action for action, _ in seen}) if actions is None else actions
            seen = {observation for _, observation in seen}
        if not any(map(len, sequences)) and not (kind == "language" and sequences):
            raise InputError("the data holds no symbols.")
        symbols = in_order(seen) if symbols is None else symbols
        return cls.encode(sequences, Alphabet(kind, symbols, tuple(() if actions is None else actions)))

    @classmethod
    def over(cls, alphabet: Alphabet, data: Any) -> "Corpus":
        """Encode one sequence or several, over an alphabet that is already fixed."""
        if not isinstance(data, Corpus):
            return cls.encode(as_sequences(data, alphabet.kind, alphabet.symbols), alphabet)
        if data.alphabet != alphabet:
            raise InputError("the corpus has another alphabet than the model.")
        return data

    @classmethod
    def single(cls, alphabet: Alphabet, sequence: Iterable[Any]) -> "Corpus":
        """Encode what is known to be one sequence."""
        letters = _as_sequence(sequence)
        return cls.encode([_as_steps(letters) if alphabet.actions else letters], alphabet)

    @classmethod
    def encode(cls, sequences: Sequence[Sequence[Any]], alphabet: Alphabet) -> "Corpus":
        lengths = np.array([len(sequence) for sequence in sequences], dtype=np.int64)
        try:
            letters = map(alphabet.codes.__getitem__, chain.from_iterable(sequences))
            codes = np.fromiter(letters, np.int32, lengths.sum())
        except (KeyError, TypeError):
            raise _unknown_letter(sequences, alphabet) from None
        if alphabet.kind == "language":
            codes, lengths = np.insert(codes, lengths.cumsum(), alphabet.size - 1), lengths + 1
        return cls(alphabet, np.insert(codes, np.r_[0, lengths.cumsum()], alphabet.size))

    @property
    def marker(self) -> int:
        return self.alphabet.size

    @cached_property
    def bounds(self) -> np.ndarray:
        """Where the markers stand."""
        return np.flatnonzero(self.codes == self.marker)

    @property
    def positions(self) -> np.ndarray:
        """Where the letters stand."""
        return np.flatnonzero(self.codes != self.marker)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.bounds) - 1

    @property
    def size(self) -> int:
        return len(self.codes) - len(self.bounds)

    def split(
        self, seed: int = 0, share: float = HELD_OUT_SHARE, most: int = MOST_HELD_OUT
    ) -> tuple["Corpus", "Corpus"]:
        """Hold out about `share` of the letters: whole sequences if there are many, else the end of each."""
        wanted, lengths = min(share * self.size, most), self.lengths
        if self.alphabet.kind == "language" or lengths.mean() <= max(wanted / 5, 1 / share):
            order = np.random.default_rng(seed).permutation(len(lengths))
            chosen = order[lengths[order].cumsum() <= wanted]
            held = np.repeat(np.isin(np.arange(len(lengths)), chosen), lengths + 1)
            return self._keeping(np.append(~held, True)), self._keeping(np.append(held, True))
        cuts = self.bounds[1:] - (lengths * wanted / self.size).astype(int)
        held = np.append(np.arange(len(self.codes) - 1) >= np.repeat(cuts, lengths + 1), False)
        return self._keeping(~held), self._keeping(held | (self.codes == self.marker))

    def batches(self, count: int, rng: np.random.Generator) -> list["Corpus"]:
        """Random parts of about equal size. Long sequences are first cut into pieces."""
        cuts = [
            cut
            for first, last in pairwise(self.bounds.tolist())
            for cut in range(first + 1 + _PIECE, last, _PIECE)
        ]
        codes = np.insert(self.codes, cuts, self.marker)
        pieces = np.split(codes[:-1], np.flatnonzero(codes == self.marker)[1:-1])
        filled = [piece for piece in pieces if len(piece) > 1]
        return [
            Corpus(self.alphabet, np.concatenate([*(filled[number] for number in part), codes[-1:]]))
            for part in np.array_split(rng.permutation(len(filled)), count)
        ]

    def _keeping(self, mask: np.ndarray) -> "Corpus":
        propensities = None if self.propensities is None else self.propensities[mask]
        return Corpus(self.alphabet, self.codes[mask], propensities)


def as_sequences(data: Any, kind: Kind, symbols: tuple[Symbol, ...] | None = None) -> list[Sequence[Any]]:
    """Tell one sequence from a list of them, and refuse what could be either."""
    if getattr(data, "ndim", 1) > 1:
        raise InputError(
            f"an array of shape {data.shape} is ambiguous: its rows could be sequences or time steps. "
            "Pass a list of sequences, such as list(array), or one flat sequence."
        )
    items = _as_sequence(data)
    if isinstance(items, str) or not items:
        sequences = [items] if isinstance(items, str) or kind != "language" else []
    elif kind == "controlled":
        sequences = [items] if _is_step(items[0]) else [_as_sequence(item) for item in items]
    elif all(isinstance(item, str) for item in items):
        one = _strings_are_symbols(items, kind, symbols, is_column=hasattr(data, "ndim"))
        sequences = [items] if one else list(items)
    else:
        sequences = [items] if np.isscalar(items[0]) else [_as_sequence(item) for item in items]
    return [_as_steps(sequence) for sequence in sequences] if kind == "controlled" else sequences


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


def _as_sequence(data: Any) -> Sequence[Any]:
    if isinstance(data, Mapping | Set) or not isinstance(data, Iterable):
        raise InputError(f"expected a sequence of symbols, not {type(data).__name__}.")
    if isinstance(data, str | list):
        return data
    return data.tolist() if hasattr(data, "tolist") else list(data)


def _is_step(item: Any) -> bool:
    return isinstance(item, tuple | list | np.ndarray) and len(item) == 2 and np.isscalar(item[0])


def _as_steps(sequence: Sequence[Any]) -> list[tuple[Any, Any]]:
    try:
        if not (sequence and isinstance(sequence[0], str)):
            return [(action, observation) for action, observation in sequence]
    except (TypeError, ValueError):
        pass
    raise InputError("a controlled sequence is a list of (action, observation) pairs.")


def _unknown_letter(sequences: Sequence[Sequence[Any]], alphabet: Alphabet) -> InputError:
    number, position, letter = next(
        (number, position, letter)
        for number, sequence in enumerate(sequences, 1)
        for position, letter in enumerate(sequence, 1)
        if letter.__hash__ is None or letter not in alphabet.codes
    )
    role, known, setting = "symbol", alphabet.symbols, "symbols (--symbol)"
    if alphabet.actions and letter[0] not in alphabet.actions:
        role, known, setting, letter = "action", alphabet.actions, "actions (--action)", letter[0]
    elif alphabet.actions:
        letter = letter[1]
    return InputError(
        f"the {role} {letter!r} at position {position:,} of sequence {number:,} (counting from 1) is not in "
        f"the alphabet ({listed(known)}). To allow it, declare it in {setting} when fitting."
    )
