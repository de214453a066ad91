"""A pruned n-gram as an automaton. Each state is a context: the last few letters of the past."""

from dataclasses import astuple, dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import rel_entr

from ftrnn.oom.alphabet import Alphabet
from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.data.words import Codes, frequent_pasts
from ftrnn.oom.learn.em import Automaton
from ftrnn.oom.learn.trie import Trie

_LONGEST_CONTEXT = 24
# In nats over all the data. A context that gains less is a state spent on chance.
_LEAST_GAIN = 2.0
# Cross-validation deals out whole sequences, and stretches of this length from long ones.
_FOLDS, _STRETCH = 5, 500


@dataclass(frozen=True)
class Smoothing:
    """How much a context leans on the next shorter one. The default is near Kneser and Ney's.

    A count c gives up `discount` * c ** `growth`, and the shorter context learns from those amounts alone.
    The discount nears 1 in longer contexts, at the rate `deepening`. `strength` is a Dirichlet prior's.
    """

    discount: float = 0.5
    growth: float = 0.1
    deepening: float = 0.3
    strength: float = 0.5


_SMOOTHING_BOUNDS = ((0.01, 0.99), (0, 0.9), (0, 2), (1e-3, 100))


class ContextTree:
    """Contexts, with every beginning and ending of each. A position belongs to its longest one."""

    def __init__(self, alphabet: Alphabet, contexts: list[Codes]) -> None:
        self._alphabet = alphabet
        # The words are mirrored, so that a node's parent is its context without the oldest letter.
        self._trie = trie = Trie([context[::-1] for context in contexts], alphabet.size + 1)
        self._before = trie.find([node[1:] for node in trie.nodes])  # without the newest letter
        bounds = np.searchsorted(trie.depths, np.arange(trie.depths[-1] + 2))
        self._levels = list(map(slice, bounds, bounds[1:]))

    @classmethod
    def frequent(cls, corpus: Corpus, count: int) -> "ContextTree":
        return cls(corpus.alphabet, frequent_pasts(corpus, count, _LONGEST_CONTEXT))

    def __len__(self) -> int:
        return len(self._trie.nodes)

    def count(self, corpus: Corpus) -> np.ndarray:
        """(contexts, letters): how often each letter follows each context."""
        return self._count(corpus, np.zeros(corpus.size, dtype=np.int64), 1)[:, 0]

    def chances(self, counts: np.ndarray, smoothing: Smoothing) -> np.ndarray:
        """Of each letter after each context, given its action. Axes between those two are kept apart."""
        outcomes, parents = self._alphabet.outcomes, self._trie.parents
        held = counts.reshape(len(self), -1, outcomes).copy()
        passed = np.zeros_like(held)
        for level in self._levels[::-1]:
            np.power(held[level], smoothing.growth, out=passed[level], where=held[level] > 0)
            if level.start:
                # Nodes are sorted, so the children of one parent are adjacent.
                shorter, firsts = np.unique(parents[level], return_index=True)
                held[shorter] += np.add.reduceat(passed[level], firsts)
        chances = np.full_like(held, 1 / outcomes)
        for depth, level in enumerate(self._levels):
            discount = 1 - (1 - smoothing.discount) * (1 + depth) ** -smoothing.deepening
            kept = held[level] - discount * passed[level]
            totals = held[level].sum(axis=2, keepdims=True) + smoothing.strength
            spare = totals - kept.sum(axis=2, keepdims=True)
            chances[level] = (kept + spare * chances[parents[level]]) / totals
        return chances.reshape(counts.shape)

    def cross_validated(self, corpus: Corpus) -> Smoothing:
        """The smoothing with which four fifths of the data best predict the other."""
        sequences = np.repeat(np.arange(len(corpus.lengths)), corpus.lengths)
        folds = (sequences + (corpus.positions - corpus.bounds[sequences]) // _STRETCH) % _FOLDS
        left_out = self._count(corpus, folds, _FOLDS)
        others, cells = left_out.sum(axis=1, keepdims=True) - left_out, np.nonzero(left_out)

        def loss(values: np.ndarray) -> float:
            return -left_out[cells] @ np.log(self.chances(others, Smoothing(*values))[cells]) / corpus.size

        options = {"maxfun": 60, "ftol": 1e-5}
        return Smoothing(*minimize(loss, astuple(Smoothing()), bounds=_SMOOTHING_BOUNDS, options=options).x)

    def ranked(self, counts: np.ndarray) -> list[Codes]:
        """The contexts that tell more than their endings do, the most telling first.

        None comes before its beginning or its ending, so any number of the first make a tree.
        """
        parents = self._trie.parents
        totals = (self._trie.ancestry() @ counts).reshape(len(self), -1, self._alphabet.outcomes)
        visits = totals.sum(axis=2, keepdims=True)
        gains = rel_entr(totals, visits * (totals / np.maximum(visits, 1))[parents]).sum(axis=(1, 2))
        for level in self._levels[:0:-1]:
            np.maximum.at(gains, parents[level], gains[level])
            np.maximum.at(gains, self._before[level], gains[level])
        gains[0] = np.inf
        order = np.argsort(-gains, kind="stable")
        return [self._trie.nodes[node][::-1] for node in order[gains[order] > _LEAST_GAIN]]

    def automaton(self, corpus: Corpus, smoothing: Smoothing) -> Automaton:
        counts, letters, states = self.count(corpus), self._alphabet.size, len(self)
        # A letter leads to the context that it extends or, failing that, to where it leads from the ending.
        following = np.zeros((states, letters + 1), dtype=np.int64)
        following[self._before[1:], [node[0] for node in self._trie.nodes[1:]]] = np.arange(1, states)
        for level in self._levels[1:]:
            own = following[level]
            following[level] = np.where(own > 0, own, following[self._trie.parents[level]])
        moves = np.zeros((letters, states, states))
        moves[np.arange(letters), np.arange(states)[:, None], following[:, :-1]] = self.chances(
            counts, smoothing
        )
        visits = counts.sum(axis=1) + 1e-3
        return Automaton(np.eye(1, states, following[0, -1])[0], moves, visits / visits.sum())

    def _count(self, corpus: Corpus, groups: np.ndarray, count: int) -> np.ndarray:
        at, shape = corpus.positions, (len(self), count, corpus.marker)
        contexts = self._trie.longest(corpus.codes[::-1].copy())[::-1][at - 1]
        cells = np.ravel_multi_index((contexts, groups, corpus.codes[at]), shape)
        return np.bincount(cells, minlength=np.prod(shape)).reshape(shape).astype(float)
