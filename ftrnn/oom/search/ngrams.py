"""Candidates from a pruned n-gram, which suits event logs: they follow rules, with rare exceptions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.data.words import Codes
from ftrnn.oom.learn.contexts import ContextTree, Smoothing
from ftrnn.oom.learn.em import loosened
from ftrnn.oom.search.em import EM_BUDGET, Refined, afford_a_pass, as_model, climb, most_states, pass_cost
from ftrnn.oom.search.settings import MOST_OPERATOR_CELLS
from ftrnn.oom.search.state import Search

# The tree that is pruned, and the one on which the smoothing is chosen: at most so many contexts for each
# letter, and so many contexts times letters.
_COUNTED, _VALIDATED = (512, 2**21), (32, 2**16)
# An untuned n-gram whose loss is more than this many times the leader's is not pursued.
_PROMISING = 1.03
# A spectral model is ruined by exceptions that a little held-out data may lack, so where the data has
# any, its lead must exceed this many bits over the root of the held-out size: about three standard errors.
_DOUBT = 1.5
_START_SHARES = (0.4, 0.7, 1.0)  # of the most states that EM may have
_PASSES = 40


@dataclass(frozen=True)
class PrunedNgram:
    contexts: list[Codes]  # the most telling first
    smoothing: Smoothing

    def first(self, search: Search, states: int) -> Refined:
        """The automaton of the first so many contexts."""
        tree, smoothing = ContextTree(search.training.alphabet, self.contexts[:states]), self.smoothing
        automaton = tree.automaton(search.training, smoothing)
        loss = search.judge(as_model(search, automaton))
        return Refined(automaton, "pruned n-gram", loss, lambda corpus, _: tree.automaton(corpus, smoothing))


def rival_ngram(search: Search) -> PrunedNgram | None:
    """The contexts and their smoothing, if an n-gram may well be better than the leader."""
    training, letters = search.training, search.training.marker
    most = math.isqrt(MOST_OPERATOR_CELLS // letters)
    # A context needs a state of its own, so it cannot beat a dense system of nearly the largest size.
    if search.settings.dimension is not None or search.leader.dimension > max(0.75 * most, letters):
        return None
    search.tick("counting contexts")
    counted = ContextTree.frequent(training, _contexts(letters, *_COUNTED))
    contexts = counted.ranked(counted.count(training))
    trees = [
        ContextTree(training.alphabet, contexts[:size]) for size in ngram_sizes(min(len(contexts), most))
    ]
    counts = [(tree, tree.count(training), tree.count(search.judged)) for tree in trees]

    def least_bits(smoothing: Smoothing) -> float:
        totals = (-np.sum(held * np.log2(tree.chances(seen, smoothing))) for tree, seen, held in counts)
        return float(min(totals)) / search.judged.size

    to_beat = search.leader.loss.bits + _has_exceptions(training) * _DOUBT / math.sqrt(search.judged.size)
    if least_bits(Smoothing()) > _PROMISING * to_beat:
        return None
    search.tick("smoothing the n-gram")
    # Contexts that were chosen for what follows them would flatter too little smoothing.
    smoothing = ContextTree.frequent(training, _contexts(letters, *_VALIDATED)).cross_validated(training)
    return PrunedNgram(contexts[:most], smoothing) if least_bits(smoothing) < to_beat else None


def ngram_sizes(largest: int) -> list[int]:
    return [*(size for size in (4, 16, 64, 256) if 1.5 * size < largest), largest]


def from_ngram(search: Search, ngram: PrunedNgram) -> Iterator[Refined]:
    """EM lets a state stand for more than the last few letters, such as which parallel tasks are done."""
    budget = EM_BUDGET / 2
    for share in _START_SHARES:
        states = min(math.ceil(share * most_states(search)), len(ngram.contexts))
        budget -= _PASSES * pass_cost(search.training, states)
        if budget < 0:
            return
        search.tick(f"refining the n-gram with {states} states")
        afford_a_pass(search, states)
        start = loosened(ngram.first(search, states).automaton, search.rng)
        yield climb(search, "pruned n-gram, refined by EM", start, _PASSES, back_off=True)


def _contexts(letters: int, per_letter: int, cells: int) -> int:
    return max(min(per_letter * letters, cells // letters), 64)


def _has_exceptions(corpus: Corpus) -> bool:
    """Whether some letter follows another just once, so that new data will hold pairs never seen."""
    at = corpus.positions
    pairs = corpus.codes[at - 1].astype(np.int64) * corpus.marker + corpus.codes[at]
    return corpus.alphabet.kind in ("language", "runs") and np.unique(pairs, return_counts=True)[1].min() == 1
