"""The baseline to beat: an interpolated Kneser-Ney n-gram."""

import numpy as np
import pandas as pd

from ftrnn.oom.data.corpus import Corpus

_LONGEST_CONTEXT = 11


def best_ngram(training: Corpus, test: Corpus, seed: int = 0) -> tuple[int, float]:
    """The baseline to beat: an interpolated Kneser-Ney n-gram, of the order that does best on held-out data.

    Parameters
    ----------
    training : Corpus
        What it learns from. A part of it chooses the order.
    test : Corpus
        What it is scored on, over the same alphabet.
    seed : int
        Chooses that part.

    Returns
    -------
    tuple
        The order, and the bits per symbol on `test`.
    """
    fitted, held_out = training.split(seed)
    length = int(np.argmin(ngram_losses(fitted, held_out, _LONGEST_CONTEXT))) if held_out.size else 0
    return length + 1, ngram_losses(training, test, length)[-1]


def ngram_losses(training: Corpus, test: Corpus, longest: int) -> list[float]:
    """Bits per test symbol for contexts of 0 to `longest` letters, each with the current action if any."""
    codes, marker = np.concatenate([training.codes, test.codes[1:]]), training.marker
    at = np.flatnonzero(codes != marker)
    learnt, tested = slice(training.size), slice(training.size, None)
    context, outcome = np.divmod(codes[at].astype(np.int64), training.alphabet.outcomes)
    gram = _numbered(context, outcome)
    lower = np.full(test.size, 1 / training.alphabet.outcomes)
    from_start, losses = np.zeros(len(at), dtype=bool), []
    for length in range(longest + 1):
        context_of = _mapping(gram, context)
        counts = np.bincount(gram[learnt], minlength=len(context_of))
        losses.append(float(-np.log2(_interpolated(counts, context_of, gram[tested], lower)).mean()))
        if length == longest:
            break
        earlier = np.where(from_start, marker, codes.take(at - length - 1, mode="clip"))
        longer = _numbered(gram, earlier)
        # As a lower order, a gram counts once for each letter that it follows.
        continuations = np.bincount(_mapping(longer[learnt], gram[learnt]), minlength=len(counts))
        continuations[gram[from_start]] = counts[gram[from_start]]
        lower = _interpolated(continuations, context_of, gram[tested], lower)
        context, gram, from_start = _numbered(context, earlier), longer, earlier == marker
    return losses


def _numbered(ids: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """In order of first appearance, so those of the training data come first, with no gaps."""
    return pd.factorize(ids * (int(codes.max()) + 1) + codes)[0]


def _mapping(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    table = np.zeros(keys.max() + 1, dtype=np.int64)
    table[keys] = values
    return table


def _interpolated(
    counts: np.ndarray, context_of: np.ndarray, grams: np.ndarray, lower: np.ndarray
) -> np.ndarray:
    once, twice = np.sum(counts == 1), np.sum(counts == 2)
    discount = (once + 1) / (once + 2 * twice + 2)
    totals, kinds = (np.bincount(context_of, weights)[context_of[grams]] for weights in (counts, counts > 0))
    mass = np.maximum(counts[grams] - discount, 0) + discount * kinds * lower
    return np.divide(mass, totals, out=lower.copy(), where=totals > 0)
