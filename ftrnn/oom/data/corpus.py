"""Users' sequences as one array of letter codes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np

from ftrnn.errors import InputError
from ftrnn.oom.alphabet import Alphabet, Kind, Symbol, in_order
from ftrnn.oom.data.sequences import as_sequence, as_sequences, as_steps, unknown_letter
from ftrnn.oom.data.symbol_files import SymbolFiles

HELD_OUT_SHARE = 0.15
MOST_HELD_OUT = 2**15
_PIECE = 500


@dataclass(frozen=True, eq=False)
class Corpus:
    """Sequences laid end to end as letter codes, with a marker before each and one after the last.

    `Corpus.of` makes one. Learners and models take it in place of data, which saves encoding that again.

    Parameters
    ----------
    alphabet : Alphabet
        The kind of data, and its letters.
    codes : ndarray of int32
        Each letter's number, and the markers.
    propensities : ndarray, optional
        Beside each code, the probability that a known policy gave to its action.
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
        """Encode data over the symbols that are declared, or else those that occur.

        Parameters
        ----------
        data : sequence, list of sequences, or SymbolFiles
            Symbols are strings or integers.
        kind : str
            As for `SequenceLearner`.
        symbols : iterable, optional
            The whole alphabet, in order.
        actions : iterable, optional
            All the actions of controlled data.
        """
        if isinstance(data, SymbolFiles):
            symbols = data.symbols or None if symbols is None else symbols
            actions = data.actions or None if actions is None else actions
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
        """Encode data over an alphabet that is already fixed.

        Parameters
        ----------
        alphabet : Alphabet
            That of a model or of another corpus.
        data : sequence, list of sequences, SymbolFiles or Corpus
            One sequence or several.
        """
        if not isinstance(data, Corpus):
            return cls.encode(as_sequences(data, alphabet.kind, alphabet.symbols), alphabet)
        if data.alphabet != alphabet:
            raise InputError("the corpus has another alphabet than the model.")
        return data

    @classmethod
    def single(cls, alphabet: Alphabet, sequence: Iterable[Any]) -> "Corpus":
        """Encode what is known to be one sequence.

        Parameters
        ----------
        alphabet : Alphabet
            That of a model or of another corpus.
        sequence : iterable
            Its symbols, or its (action, observation) pairs.
        """
        letters = as_sequence(sequence)
        return cls.encode([as_steps(letters) if alphabet.actions else letters], alphabet)

    @classmethod
    def encode(cls, sequences: Sequence[Sequence[Any]], alphabet: Alphabet) -> "Corpus":
        """Encode what is known to be a list of sequences.

        Parameters
        ----------
        sequences : list of sequences
            Their letters must be in the alphabet.
        alphabet : Alphabet
            That of a model or of another corpus.
        """
        lengths = np.array([len(sequence) for sequence in sequences], dtype=np.int64)
        try:
            letters = map(alphabet.codes.__getitem__, chain.from_iterable(sequences))
            codes = np.fromiter(letters, np.int32, lengths.sum())
        except (KeyError, TypeError):
            raise unknown_letter(sequences, alphabet) from None
        if alphabet.kind == "language":
            codes, lengths = np.insert(codes, lengths.cumsum(), alphabet.size - 1), lengths + 1
        return cls(alphabet, np.insert(codes, np.r_[0, lengths.cumsum()], alphabet.size))

    @property
    def marker(self) -> int:
        """The code that separates sequences. It is also the number of letters."""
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
        """The number of letters in each sequence."""
        return np.diff(self.bounds) - 1

    @property
    def size(self) -> int:
        """The number of letters in all."""
        return len(self.codes) - len(self.bounds)

    def split(
        self, seed: int = 0, share: float = HELD_OUT_SHARE, most: int = MOST_HELD_OUT
    ) -> tuple["Corpus", "Corpus"]:
        """The rest, and a held-out part: whole sequences if there are many, else the end of each.

        Parameters
        ----------
        seed : int
            Picks the sequences.
        share : float
            About this share of the letters is held out.
        most : int
            But no more letters than this.
        """
        rest, held = split_masks(self, seed, share, most)
        return kept(self, rest), kept(self, held)

    def beginning(self, length: int) -> "Corpus":
        """The first letters.

        Parameters
        ----------
        length : int
            How many, at most.
        """
        if length >= self.size:
            return self
        return Corpus(self.alphabet, np.append(self.codes[: self.positions[length]], np.int32(self.marker)))

    def batches(self, count: int, rng: np.random.Generator) -> list["Corpus"]:
        """Random parts of about equal size. Long sequences are first cut into pieces.

        Parameters
        ----------
        count : int
            How many parts.
        rng : numpy.random.Generator
            Deals out the pieces.
        """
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


def split_masks(
    corpus: Corpus, seed: int, share: float = HELD_OUT_SHARE, most: int = MOST_HELD_OUT
) -> tuple[np.ndarray, np.ndarray]:
    """The codes in each part of `Corpus.split`."""
    wanted, lengths = min(share * corpus.size, most), corpus.lengths
    if corpus.alphabet.kind == "language" or lengths.mean() <= max(wanted / 5, 1 / share):
        order = np.random.default_rng(seed).permutation(len(lengths))
        chosen = order[lengths[order].cumsum() <= wanted]
        held = np.repeat(np.isin(np.arange(len(lengths)), chosen), lengths + 1)
        return np.append(~held, True), np.append(held, True)
    cuts = corpus.bounds[1:] - (lengths * wanted / corpus.size).astype(int)
    held = np.append(np.arange(len(corpus.codes) - 1) >= np.repeat(cuts, lengths + 1), False)
    return ~held, held | (corpus.codes == corpus.marker)


def kept(corpus: Corpus, mask: np.ndarray) -> Corpus:
    propensities = None if corpus.propensities is None else corpus.propensities[mask]
    return Corpus(corpus.alphabet, corpus.codes[mask], propensities)
