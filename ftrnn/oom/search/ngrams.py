"""Candidates from a pruned n-gram, which suits event logs: they follow rules, with rare exceptions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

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


def leading_ngram(search: Search) -> PrunedNgram | None:
    """The contexts and their smoothing, if an n-gram beats the leader."""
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

    if least_bits(Smoothing()) > _PROMISING * search.leader.loss.bits:
        return None
    search.tick("smoothing the n-gram")
    # Contexts that were chosen for what follows them would flatter too little smoothing.
    smoothing = ContextTree.frequent(training, _contexts(letters, *_VALIDATED)).cross_validated(training)
    return (
        PrunedNgram(contexts[:most], smoothing) if least_bits(smoothing) < search.leader.loss.bits else None
    )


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
