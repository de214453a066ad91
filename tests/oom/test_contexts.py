from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ftrnn.oom.learn.contexts import ContextTree, Smoothing
from ftrnn.oom.learn.em import loosened
from ftrnn.oom.stages import Corpus
from tests.oom.sources import KINDS, draw


def pruned(corpus, states):
    tree = ContextTree.frequent(corpus, 200)
    return ContextTree(corpus.alphabet, tree.ranked(tree.count(corpus))[:states])


def test_the_automaton_is_an_interpolated_kneser_ney_bigram():
    text, discount = "abracadabra" * 3 + "dada", 0.7
    corpus = Corpus.of(text)
    tree = ContextTree(corpus.alphabet, [(code,) for code in range(5)])
    model = tree.automaton(corpus, Smoothing(discount, 0, 0, 1e-12)).model(corpus.alphabet, None)
    pairs = Counter(pairwise(text))
    kinds = Counter([text[0], *(z for _, z in pairs)])  # the first letter has no context

    def smoothed(counts, z, lower):
        return (max(counts[z] - discount, 0) + discount * len(counts) * lower) / counts.total()

    for x in "abcdr":
        after = Counter({z: count for (first, z), count in pairs.items() if first == x})
        expected = [smoothed(after, z, smoothed(kinds, z, 1 / 5)) for z in "abcdr"]
        assert_allclose(list(model.next_distribution("ca" + x).values()), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_the_automaton_is_always_in_the_longest_context_that_it_kept(kind):
    corpus = Corpus.of(draw(kind, 1500, 0), kind)
    test, tree = Corpus.over(corpus.alphabet, draw(kind, 500, 1)), pruned(corpus, 20)
    assert len(tree) == 20
    automaton, chances = tree.automaton(corpus, Smoothing()), tree.chances(tree.count(corpus), Smoothing())
    if kind == "stationary":  # which would start from all states at once
        automaton = type(automaton)(automaton.start, automaton.moves, automaton.start)
    bits = automaton.model(corpus.alphabet, None).score(test).surprisals.sum()
    assert bits == pytest.approx(-np.sum(tree.count(test) * np.log2(chances)))


def test_pruning_keeps_the_long_context_that_matters():
    rng = np.random.default_rng(0)
    corpus = Corpus.of([["axyzb", "cxyzd"][side] for side in rng.integers(2, size=60)], "runs")
    model = pruned(corpus, 40).automaton(corpus, Smoothing()).model(corpus.alphabet, None)
    assert model.next_distribution("axyz")["b"] > 0.9
    assert model.next_distribution("cxyz")["d"] > 0.9


def test_cross_validation_smooths_noise_more_than_rules():
    rng = np.random.default_rng(0)
    losses = []
    for text in ("".join(rng.choice(list("abcd"), 3000)), "abcdbadc" * 375):
        training, test = Corpus.of(text).split()
        tree = ContextTree.frequent(training, 200)
        for smoothing in (Smoothing(), tree.cross_validated(training)):
            losses.append(-np.sum(tree.count(test) * np.log2(tree.chances(tree.count(training), smoothing))))
    assert losses[1] < losses[0]
    assert losses[3] < losses[2]


def test_a_loosened_automaton_rules_no_move_out_and_keeps_each_states_predictions():
    corpus = Corpus.of(draw("runs", 1500, 0), "runs")
    strict = pruned(corpus, 10).automaton(corpus, Smoothing())
    loose = loosened(strict, np.random.default_rng(0))
    assert (loose.moves > 0).all()
    assert_allclose(loose.moves.sum(axis=2), strict.moves.sum(axis=2))
