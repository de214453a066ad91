"""How surprising data is to a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ftrnn.checks import check_count
from ftrnn.oom.alphabet import Alphabet
from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.filtering import Filter
from ftrnn.oom.system import SequentialSystem


@dataclass(frozen=True, eq=False)
class Score:
    """The loss of some sequences. In a language, the end of each string counts as one more symbol.

    Parameters
    ----------
    surprisals : ndarray
        -log2 of each symbol's probability, with all sequences end to end.
    lengths : ndarray
        The number of surprisals of each sequence.
    setback_rate : float
        The share of symbols after which the stabiliser set the state back.
    unknown : tuple of int
        The places in `surprisals` of the symbols that the model does not know.
    """

    surprisals: np.ndarray
    lengths: np.ndarray
    setback_rate: float
    unknown: tuple[int, ...] = ()

    @property
    def bits_per_symbol(self) -> float:
        """The mean surprisal."""
        return float(self.surprisals.sum() / max(len(self.surprisals), 1))

    @property
    def per_position(self) -> list[np.ndarray]:
        """The surprisals, one array for each sequence."""
        return [self.surprisals[first:last] for first, last in pairwise(np.r_[0, self.lengths.cumsum()])]

    @property
    def log2_probabilities(self) -> np.ndarray:
        """One for each sequence."""
        owners = np.repeat(np.arange(len(self.lengths)), self.lengths)
        return 0.0 - np.bincount(owners, self.surprisals, len(self.lengths))

    def most_surprising_sequences(self, count: int = 10) -> list[int]:
        """The indices of the sequences with the most bits per symbol, the worst first.

        Parameters
        ----------
        count : int
            How many, at most.
        """
        return _highest(-self.log2_probabilities / np.maximum(self.lengths, 1), count).tolist()

    def most_surprising_symbols(self, count: int = 10) -> list[tuple[int, int]]:
        """The (sequence, position) of the symbols with the most bits, the worst first. Both count from 0.

        Parameters
        ----------
        count : int
            How many, at most.
        """
        places, ends = _highest(self.surprisals, count), self.lengths.cumsum()
        owners = np.searchsorted(ends, places, side="right")
        return list(zip(owners.tolist(), (places - (ends - self.lengths)[owners]).tolist(), strict=True))


def score_corpus(filter_: Filter, corpus: Corpus) -> Score:
    seen = filter_.run(corpus.codes)
    return _score(corpus, seen.probabilities, seen.setbacks)


def score_with_unknowns(
    filter_: Filter, process: SequentialSystem, alphabet: Alphabet, sequences: Sequence[Sequence[Any]]
) -> Score:
    """An unknown letter gets the floor. It took the place of some known one or was slipped in, as likely."""
    stand_in, ending = alphabet.letters[0], [False] * (alphabet.kind == "language")
    corpus = Corpus.encode(
        [[x if x in alphabet.codes else stand_in for x in xs] for xs in sequences], alphabet
    )
    unknown = np.flatnonzero(
        [flag for xs in sequences for flag in (*(x not in alphabet.codes for x in xs), *ending)]
    )
    codes, gaps = corpus.codes.copy(), corpus.positions[unknown]
    codes[gaps] = corpus.marker  # no replay reaches back past it
    some_letter = process.tau[: len(alphabet.codes)].sum(axis=0) / max(len(alphabet.actions), 1)
    probabilities, setbacks = np.full(len(codes), filter_.floor), np.zeros(len(codes), dtype=bool)
    state = filter_.start.copy()
    for gap, following in pairwise([-1, *gaps.tolist(), len(codes)]):
        if gap >= 0:
            state = state + some_letter @ state
            total = process.sigma @ state
            state = state / total if total > 1e-8 else filter_.typical.copy()
        seen = filter_.run(codes, state, range(gap + 1, following))
        probabilities[gap + 1 : following], setbacks[gap + 1 : following] = seen.probabilities, seen.setbacks
    return _score(corpus, probabilities, setbacks, tuple(unknown.tolist()))


def joined_scores(scores: Sequence[Score], order: np.ndarray | None) -> Score:
    """Their sequences end to end or, with `order`, those of them in that order."""
    surprisals = np.concatenate([x.surprisals for x in scores])
    lengths = np.concatenate([x.lengths for x in scores])
    unknown = np.concatenate([np.isin(np.arange(len(x.surprisals)), x.unknown) for x in scores])
    rate = sum(x.setback_rate * len(x.surprisals) for x in scores) / max(len(surprisals), 1)
    if order is not None:
        places = reordered(lengths, order)
        surprisals, unknown, lengths = surprisals[places], unknown[places], lengths[order]
    return Score(surprisals, lengths, rate, tuple(np.flatnonzero(unknown).tolist()))


def reordered(lengths: Sequence[int] | np.ndarray, order: np.ndarray) -> np.ndarray:
    """The places of the symbols of sequences that lie end to end, when those are taken in this order."""
    return np.argsort(np.repeat(np.argsort(order), lengths), kind="stable")


def _score(
    corpus: Corpus, probabilities: np.ndarray, setbacks: np.ndarray, unknown: tuple[int, ...] = ()
) -> Score:
    letters = corpus.codes != corpus.marker
    with np.errstate(divide="ignore"):
        surprisals = 0.0 - np.log2(probabilities[letters])
    # A setback after the last symbol of a sequence touches no prediction.
    rate = float(np.sum(setbacks[:-1] & letters[1:]) / max(corpus.size, 1))
    return Score(surprisals, corpus.lengths, rate, unknown)


def _highest(values: np.ndarray, count: int) -> np.ndarray:
    check_count("count", count, 0, 2**62)
    return np.argsort(-values, kind="stable")[:count]
