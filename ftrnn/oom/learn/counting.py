"""Estimating f from data. This is the one stage that differs between the kinds of data."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.data.policy import estimated_propensities
from ftrnn.oom.data.words import Codes, Words
from ftrnn.oom.learn.hankel import Hankel
from ftrnn.oom.learn.trie import Trie
from ftrnn.oom.limits import require_room

_FEWER_WORDS = "Use fewer words (--words, --word-length), or merge rare symbols."


def estimate_hankel(corpus: Corpus, words: Words) -> Hankel:
    """Count words in the data, and turn the counts into estimates of f.

    Parameters
    ----------
    corpus : Corpus
        The data. Its kind decides the estimator.
    words : FrequentWords or WordsOfLength
        Which words are the pasts and the futures.
    """
    pasts, futures = words.select(corpus)
    require_room(4 * corpus.marker * len(futures), "the shifted Hankel blocks", _FEWER_WORDS)
    estimator = _frequencies if corpus.alphabet.kind in ("stationary", "language") else _conditionals
    return estimator(corpus, _Pasts.of(corpus, pasts), futures)


@dataclass(frozen=True)
class _Pasts:
    trie: Trie  # of the mirrored words, so that a node's parent is its ending
    columns: np.ndarray  # the nodes that were asked for
    start: int  # the node for the start of a sequence, or the root if starts are too few to count
    longest: np.ndarray  # at each position, the longest node that ends just before it

    @classmethod
    def of(cls, corpus: Corpus, words: list[Codes]) -> "_Pasts":
        mirrored = [word[::-1] for word in words]
        starts = [(corpus.marker,)] if corpus.alphabet.kind == "language" else []
        trie = Trie(mirrored + starts, corpus.marker + 1)
        longest = np.roll(trie.longest(corpus.codes[::-1].copy())[::-1], 1)
        return cls(trie, trie.find(mirrored), trie.numbers.get((corpus.marker,), 0), longest)


def _frequencies(corpus: Corpus, pasts: _Pasts, words: list[Codes]) -> Hankel:
    """f(w) is the share of windows that hold w. A language counts as its strings laid end to end.

    Each position is counted once, under its longest past and future; shorter words follow by summing.
    """
    letters, at, stationary = corpus.marker, corpus.positions, corpus.alphabet.kind == "stationary"
    futures = Trie(words, letters + 1)
    rows, nodes = futures.find(words), len(futures.nodes)
    future = futures.longest(corpus.codes)
    into_futures, into_pasts = futures.ancestry(), pasts.trie.ancestry().T.tocsr()

    def count(row: np.ndarray, column: np.ndarray, height: int) -> sparse.csr_array:
        return sparse.csr_array((np.ones(len(row)), (row, column)), shape=(height, len(pasts.trie.nodes)))

    gaps = slice(1, None) if stationary else at  # a stationary past may also end where its sequence does
    values = (into_futures @ count(future[gaps], pasts.longest[gaps], nodes) @ into_pasts).toarray()
    if not stationary:
        future[corpus.bounds[1:]] = np.roll(future[corpus.bounds[:-1] + 1], -1)  # the next string follows
    shifted = count(corpus.codes[at] * nodes + future[at + 1], pasts.longest[at], letters * nodes)
    shifted = sparse.kron(sparse.eye_array(letters), into_futures[rows], "csr") @ shifted
    shifted = shifted @ into_pasts[:, pasts.columns]

    spans = np.arange(futures.depths[-1] + pasts.trie.depths[-1] + 2)
    lengths, repeats = np.unique(corpus.lengths, return_counts=True)
    windows = np.maximum(lengths - spans[:, None] + 1, 0) @ repeats if stationary else corpus.size + 0 * spans
    share = 1 / np.maximum(windows, 1)
    values *= share[np.arange(futures.depths[-1] + 1)[:, None] + pasts.trie.depths][futures.depths]
    shifted_depths = np.repeat(np.tile(futures.depths[rows] + 1, letters), np.diff(shifted.indptr))
    shifted.data *= share[shifted_depths + pasts.trie.depths[pasts.columns][shifted.indices]]
    return _assemble(corpus, pasts, words, values[rows], values[0], shifted, np.ones(len(words)))


def _conditionals(corpus: Corpus, pasts: _Pasts, words: list[Codes]) -> Hankel:
    """f(xy) is the frequency of x times a product of hits / trials, one for each letter of y.

    A trial is a window that reaches the letter and takes its action, so a run that stops is not held
    against any outcome. Windows are weighted by one over the policy's probability of their actions, which
    removes the bias of a reactive policy even where x is shorter than the policy's memory.
    """
    letters, outcomes, at = corpus.marker, corpus.alphabet.outcomes, corpus.positions
    shifted_rows, shifted_words = _occurring_extensions(corpus, words)
    trie = Trie(words + shifted_words, letters + 1)
    require_room(4 * len(trie.nodes) * len(pasts.trie.nodes), "the shifted Hankel blocks", _FEWER_WORDS)
    # A trial is a node followed by an action; the last "action" is the marker's, and is never tried.
    actions = letters // outcomes + 1
    tried, trial_of = np.unique(trie.parents * actions + trie.last_codes // outcomes, return_inverse=True)
    trial_numbers = np.full(len(trie.nodes) * actions, len(tried))
    trial_numbers[tried] = np.arange(len(tried))

    hits = np.zeros((len(pasts.trie.nodes), len(trie.nodes)))
    trials = np.zeros((len(pasts.trie.nodes), len(tried) + 1))
    occurrences = np.zeros(len(trie.nodes))
    propensities = estimated_propensities(corpus) if corpus.propensities is None else corpus.propensities
    starts, nodes = at, np.zeros(len(at), dtype=np.int32)
    weights: np.ndarray = np.ones(len(at))
    for depth in range(trie.depths[-1]):
        codes, past = corpus.codes[starts + depth], pasts.longest[starts].astype(np.int64)
        weights = weights / propensities[starts + depth]
        trial = trial_numbers[nodes * actions + codes // outcomes]
        np.add.at(trials.ravel(), past * trials.shape[1] + trial, weights)
        nodes = trie.children(nodes, codes)
        starts, nodes, past, weights = (array[nodes > 0] for array in (starts, nodes, past, weights))
        np.add.at(hits.ravel(), past * hits.shape[1] + nodes, weights)
        occurrences += np.bincount(nodes, minlength=len(trie.nodes))

    into_pasts = pasts.trie.ancestry()
    values, trials = into_pasts @ hits, into_pasts @ trials
    for past_node, shorter in enumerate(pasts.trie.parents):
        # What was never tried after this past is taken from the next shorter one.
        attempts, fallback = trials[past_node, trial_of], values[shorter].copy()
        values[past_node] = np.divide(values[past_node], attempts, out=fallback, where=attempts > 0)
    values[:, 0], occurrences[0] = 1, corpus.size
    for depth in range(1, trie.depths[-1] + 1):
        level = np.flatnonzero(trie.depths == depth)
        values[:, level] *= values[:, trie.parents[level]]
    frequencies = into_pasts @ np.bincount(pasts.longest[at], minlength=len(values)) / corpus.size
    values *= frequencies[:, None]

    rows = trie.find(words)
    cells = sparse.coo_array(values[np.ix_(pasts.columns, trie.find(shifted_words))])
    shifted = sparse.csr_array(
        (cells.data, (shifted_rows[cells.col], cells.row)), shape=(letters * len(words), len(pasts.columns))
    )
    inflation = np.maximum(values[0, rows] * corpus.size / np.maximum(occurrences[rows], 1), 1)
    return _assemble(corpus, pasts, words, values[:, rows].T, frequencies, shifted, inflation)


def _occurring_extensions(corpus: Corpus, words: list[Codes]) -> tuple[np.ndarray, list[Codes]]:
    """The words zy that occur, and their rows in the shifted blocks."""
    trie, at = Trie(words, corpus.marker + 1), corpus.positions
    pairs = (corpus.codes[at], trie.longest(corpus.codes)[at + 1])
    seen = sparse.csr_array((np.ones(len(at)), pairs), shape=(corpus.marker, len(trie.nodes)))
    codes, rows = (seen @ trie.ancestry()[trie.find(words)].T).nonzero()
    require_room(16 * len(rows), "the shifted Hankel blocks", _FEWER_WORDS)
    extended = [(code, *words[row]) for code, row in zip(codes.tolist(), rows.tolist(), strict=True)]
    return codes.astype(np.int64) * len(words) + rows, extended


def _assemble(
    corpus: Corpus,
    pasts: _Pasts,
    words: list[Codes],
    values: np.ndarray,
    past_values: np.ndarray,
    shifted: sparse.csr_array,
    inflation: np.ndarray,
) -> Hankel:
    """`values` and `past_values` have a column for every node of the pasts' trie."""
    letters = corpus.alphabet.letters
    start = pasts.start if past_values[pasts.start] > 0 else 0
    counts = np.bincount(corpus.codes, minlength=len(letters))[: len(letters)]
    by_action = counts.reshape(-1, corpus.alphabet.outcomes)
    return Hankel(
        letters=letters,
        futures=tuple(tuple(letters[code] for code in word) for word in words),
        block=values.take(pasts.columns, axis=1),
        shifted_blocks=shifted,
        past_values=past_values[pasts.columns],
        future_values=values[:, 0].copy(),
        start_values=values[:, start] / past_values[start],
        letter_values=(by_action / np.maximum(by_action.sum(axis=1, keepdims=True), 1)).ravel(),
        future_inflation=inflation,
        sample_size=corpus.size,
    )
