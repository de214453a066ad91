"""Which words index the Hankel matrix: its columns are pasts, and its rows futures."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ftrnn.checks import check_count
from ftrnn.errors import InputError
from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.limits import MAX_WORD_LENGTH, MAX_WORDS, TooLargeError, require_room

# A word as letter codes. A past that begins with the corpus's marker is the whole past of its sequence.
Codes = tuple[int, ...]


@dataclass(frozen=True)
class WordsOfLength:
    """Every word of one length that occurs, as in Thon and Jaeger's slides.

    Parameters
    ----------
    length : int
        From 1 to 64.
    """

    length: int

    def __post_init__(self) -> None:
        check_count("the word length", self.length, 1, MAX_WORD_LENGTH)

    def __str__(self) -> str:
        return f"all of length {self.length}"

    def select(self, corpus: Corpus) -> tuple[list[Codes], list[Codes]]:
        """The pasts and the futures, as tuples of letter codes.

        Parameters
        ----------
        corpus : stages.Corpus
            The data in which words are counted.
        """
        if corpus.alphabet.kind != "language" and corpus.lengths.max() <= 2 * self.length:
            raise InputError(
                f"words of length {self.length} need a sequence of {2 * self.length + 1} symbols. "
                "Lower the word length (--word-length)."
            )
        pasts, futures = _most_frequent_both_ways(corpus, None, self.length)
        # Words cut short by the start of a sequence or the end of a string cover the remaining positions.
        return (
            [word for word in pasts if len(word) == self.length or corpus.marker in word],
            [word for word in futures if len(word) == self.length or _end_code(corpus) in word],
        )


@dataclass(frozen=True)
class FrequentWords:
    """The most frequent words of any length, the empty word included.

    Parameters
    ----------
    count : int
        How many pasts, and how many futures.
    max_length : int
        The longest word.
    from_start : bool
        Take the most frequent beginnings of sequences as the pasts. That uses less of the data, but is
        unbiased for short runs of a process that is far from stationary.
    """

    count: int
    max_length: int = 16
    from_start: bool = False

    def __post_init__(self) -> None:
        check_count("the number of words (--words)", self.count, 1, MAX_WORDS)
        check_count("the longest word", self.max_length, 1, MAX_WORD_LENGTH)

    def __str__(self) -> str:
        return f"{self.count:,} most frequent" + (", from the start" if self.from_start else "")

    def select(self, corpus: Corpus) -> tuple[list[Codes], list[Codes]]:
        """The pasts and the futures, as tuples of letter codes.

        Parameters
        ----------
        corpus : stages.Corpus
            The data in which words are counted.
        """
        kind, longest = corpus.alphabet.kind, self.max_length
        if self.from_start and kind == "stationary":
            raise InputError("a stationary process has no start. Leave from_start off, or use kind 'runs'.")
        if kind != "language":
            # A past, a letter and a future must fit into the sequence that holds a typical letter.
            lengths = np.sort(corpus.lengths)
            typical = lengths[np.searchsorted(lengths.cumsum(), corpus.size / 2)]
            longest = min(longest, max(int(typical - 1) // 2, 1))
        if not self.from_start:
            return _most_frequent_both_ways(corpus, self.count, longest)
        return (
            _most_frequent(corpus, corpus.bounds[:-1], self.count + 1, longest + 1, _end_code(corpus))[1:],
            _most_frequent(corpus, corpus.positions, self.count, longest),
        )


Words = WordsOfLength | FrequentWords


def _end_code(corpus: Corpus) -> int:
    return corpus.marker - 1 if corpus.alphabet.kind == "language" else -1


def _most_frequent_both_ways(
    corpus: Corpus, count: int | None, longest: int
) -> tuple[list[Codes], list[Codes]]:
    futures = _most_frequent(corpus, corpus.positions, count, longest)
    if corpus.alphabet.kind == "stationary":
        return futures, futures
    everywhere = np.arange(len(corpus.codes) - 1)
    return _most_frequent(corpus, everywhere, count, longest, _end_code(corpus)), futures


def _most_frequent(
    corpus: Corpus, starts: np.ndarray, count: int | None, longest: int, barred: int = -1
) -> list[Codes]:
    """The top words among those that begin at `starts`, or all of them; frequent and short ones first.

    No word is more frequent than its beginning, so only the current top words are ever extended.
    """
    width = corpus.marker + 1
    found: Counter[Codes] = Counter({(): len(starts)})
    level: list[Codes] = [()]
    word_at = np.zeros(len(starts), dtype=np.int32)
    for length in range(longest):
        require_room(
            4 * len(level) * width, "counting the words", "Use fewer words (--words, --word-length)."
        )
        keys = word_at * np.int32(width) + corpus.codes[starts + length]
        table = np.bincount(keys, minlength=len(level) * width).reshape(len(level), width)
        if length:
            table[:, corpus.marker] = 0
        if barred >= 0:
            table[:, barred] = 0
        counts = table.ravel()
        kept = np.flatnonzero(counts)
        if count is None and len(kept) > MAX_WORDS:
            raise TooLargeError(
                f"{len(kept):,} words of length {length + 1} occur, and the limit is {MAX_WORDS:,}. "
                "Lower the word length (--word-length), or take the most frequent words (--words)."
            )
        kept = kept[np.argsort(-counts[kept], kind="stable")[:count]]
        longer = [(*level[key // width], key % width) for key in kept.tolist()]
        found.update(dict(zip(longer, counts[kept].tolist(), strict=True)))
        found = Counter(dict(found.most_common(count)))
        level = [word for word in longer if word in found]
        if not level:
            break
        numbers = np.full(len(counts), -1, dtype=np.int32)
        numbers[kept[: len(level)]] = np.arange(len(level))
        word_at = numbers[keys]
        starts, word_at = starts[word_at >= 0], word_at[word_at >= 0]
    return list(found)


def frequent_pasts(corpus: Corpus, count: int | None, longest: int) -> list[Codes]:
    """The most frequent words that a letter could follow. Unless stationary, some begin with the marker."""
    if corpus.alphabet.kind == "stationary":
        return _most_frequent(corpus, corpus.positions, count, longest)
    return _most_frequent(corpus, np.arange(len(corpus.codes) - 1), count, longest, _end_code(corpus))
