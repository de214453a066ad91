from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import least_squares as minimise_residuals

from ftrnn.errors import InputError
from ftrnn.oom import FrequentWords, HiddenMarkovModel, SequenceLearner, SequenceModel, WordsOfLength
from ftrnn.oom.learn import solvers, spectral
from ftrnn.oom.learn.element_weighted import weighted_low_rank
from ftrnn.oom.learn.equations import stacked_svd, truncated_svd
from ftrnn.oom.stages import (
    Corpus,
    ElementWeighted,
    Hankel,
    Spectral,
    SuffixPasts,
    Weights,
    error_controlling,
    estimate_hankel,
    learning_equations,
    sharpen,
    sharpen_by_suffixes,
    total_least_squares,
)
from tests.oom.sources import HMM, LANGUAGE, TIGER, draw, excess, values, words

LEARNERS = [
    *(
        Spectral(w, solver, stacked)
        for w in (True, False)
        for solver in ("ls", "tls")
        for stacked in (True, False)
    ),
    ElementWeighted("ls"),
    ElementWeighted("tls"),
]
SOURCES = {
    "hmm": HiddenMarkovModel.random(4, "abc", seed=1, concentration=0.5).system(),
    "language": LANGUAGE,
    "pomdp": TIGER.system(),
}


def exact(system):
    return Hankel.exact(system, words(system.alphabet, 2), words(system.alphabet, 2))


@pytest.fixture(scope="module")
def noisy():
    return estimate_hankel(Corpus.of(draw("stationary", 5000, 0)), WordsOfLength(2))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_every_learner_recovers_a_model_from_its_exact_word_function(learner, source):
    system = SOURCES[source]
    learnt = learner.learn(exact(system), system.dimension + 2)
    assert learnt.dimension == system.dimension
    assert_allclose(values(learnt, 5), values(system, 5), atol=1e-10)


@pytest.mark.parametrize("source", SOURCES)
def test_any_c_and_q_and_any_start_recover_the_model(source):
    system, rng = SOURCES[source], np.random.default_rng(0)
    hankel = exact(system)
    c, q = rng.random((2, system.dimension, len(hankel.block)))
    start = HiddenMarkovModel.random(system.dimension, range(len(system.alphabet)), rng).system()
    start = type(start)(system.alphabet, start.sigma, start.tau, start.omega)
    for learnt in (learning_equations(hankel, c, q.T), error_controlling(hankel, c), sharpen(hankel, start)):
        assert_allclose(values(learnt), values(system), atol=1e-7)


@pytest.mark.parametrize("weighted", [False, True])
def test_spectral_learning_matches_dense_algebra(noisy, weighted):
    rows, columns = ((f + 1 / 5000) ** (-0.5 * weighted) for f in (noisy.future_values, noisy.past_values))
    left, _, right = np.linalg.svd(rows[:, None] * noisy.block * columns)
    c, q = left[:, :3].T * rows, columns[:, None] * right[:3].T
    g = q @ np.linalg.inv(c @ noisy.block @ q)
    a, b = (c @ noisy.shifted(code).toarray() @ g for code in (0, 1))
    learner = Spectral(weighted)
    cornered = next(learner.systems(noisy, learner.subspace(noisy), [3, 7]))
    for learnt in (learner.learn(noisy, 3), cornered):
        assert learnt("aab") == pytest.approx(noisy.past_values @ g @ b @ a @ a @ c @ noisy.future_values)


def test_the_error_controlling_iteration_is_spectral_learning(noisy):
    iterated = error_controlling(noisy, np.random.default_rng(0).random((3, 9)))
    assert_allclose(values(iterated), values(Spectral(weighted=False).learn(noisy, 3)), atol=1e-9)


def test_total_least_squares_matches_the_slides_formula(noisy):
    weights = Weights.inverse_deviations(noisy)
    c = Spectral().subspace(noisy).characteriser(3)
    blocks = [w * c @ noisy.shifted(code).toarray() for code, w in enumerate(noisy.letter_values)]
    left = np.linalg.svd(np.vstack([c @ noisy.block, *blocks, noisy.past_values]) * weights.columns)[0][:, :3]
    solved = left[3:] @ np.linalg.inv(left[:3])
    learnt = total_least_squares(noisy, c, weights)
    assert_allclose(learnt.tau, solved[:-1].reshape(3, 3, 3) / noisy.letter_values[:, None, None], atol=1e-9)
    assert_allclose(learnt.sigma, solved[-1], atol=1e-9)


def test_the_folded_svd_matches_that_of_the_whole_stack():
    blocks = np.random.default_rng(0).random((30, 3, 4))
    assert_allclose(stacked_svd(blocks)[0], np.linalg.svd(np.vstack(blocks))[1])


def test_the_truncated_svd_matches_the_whole_one_and_stops_at_the_rank():
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((300, 200)) * 0.9 ** np.arange(200) @ rng.standard_normal((200, 250))
    left, spectrum, right = np.linalg.svd(matrix)
    found_left, found, found_right = truncated_svd(matrix, 20)
    assert_allclose(found, spectrum[:20], rtol=1e-5)
    assert_allclose(found_left * found @ found_right, left[:, :20] * spectrum[:20] @ right[:20], atol=1e-3)
    assert len(truncated_svd(matrix[:, :5] @ matrix[:5], 20)[1]) == 5


def test_a_truncated_subspace_gives_the_same_system_and_threshold(monkeypatch):
    hankel = estimate_hankel(Corpus.of(draw("stationary", 30_000, 0)), FrequentWords(160))
    whole, expected = Spectral().subspace(hankel), Spectral().learn(hankel, 3)
    monkeypatch.setattr(spectral, "_ALWAYS_WHOLE", 0)
    monkeypatch.setattr(solvers, "MOST_IN_ONE_GRAPH", 0)
    part = Spectral().subspace(hankel, most=10)
    assert (part.rank, part.threshold_dimension()) == (10, whole.threshold_dimension())
    assert_allclose(values(Spectral().learn(hankel, 3)), values(expected), atol=2e-4)


def test_the_weighted_low_rank_cost_falls_to_what_a_general_optimiser_finds():
    rng = np.random.default_rng(0)
    matrix = rng.random((6, 2)) @ rng.random((2, 5)) + 0.02 * rng.standard_normal((6, 5))
    weights = np.exp(rng.standard_normal((6, 5)))
    fit = weighted_low_rank(matrix, weights, np.linalg.svd(matrix)[0][:, :2], 1000, 1e-12)

    def residuals(x):
        return (weights**0.5 * (x[:12].reshape(6, 2) @ x[12:].reshape(2, 5) - matrix)).ravel()

    assert all(later <= earlier * (1 + 1e-9) for earlier, later in pairwise(fit.costs))
    assert fit.costs[-1] == pytest.approx(2 * minimise_residuals(residuals, rng.random(22)).cost, rel=1e-4)


def test_the_threshold_finds_the_true_dimension():
    hankel = estimate_hankel(Corpus.of(draw("stationary", 100_000, 0)), WordsOfLength(2))
    assert Spectral().subspace(hankel).threshold_dimension() == 3


def test_wrong_shapes_of_c_and_q_are_refused(noisy):
    with pytest.raises(InputError, match=r"shapes \(d, 9\) and \(9, d\)"):
        learning_equations(noisy, np.ones((2, 9)), np.ones((2, 9)))


@given(
    st.lists(st.text("ab", min_size=1, max_size=40), min_size=1, max_size=3),
    st.integers(0, 2),
    st.integers(1, 4),
)
def test_each_position_goes_to_its_longest_frequent_past(texts, shortest, least):
    corpus, longest = Corpus.of([list(text) for text in texts]), 3
    histories = ["^" + text[:at] for text in texts for at in range(len(text))]
    endings = [[h[len(h) - k :] for k in range(min(longest, len(h)) + 1)] for h in histories]
    counts = Counter(past for pasts in endings for past in pasts)
    expected = [
        max((x for x in pasts if len(x) >= shortest and (not x or counts[x] >= least)), key=len, default=None)
        for pasts in endings
    ]
    ids = SuffixPasts(shortest, longest, least).assign(corpus)[corpus.positions].tolist()
    assert len(set(ids)) == len(set(expected)) == len(set(zip(ids, expected, strict=True)))
    assert [number < 0 for number in ids] == [past is None for past in expected]


def test_suffix_sharpening_matches_brute_force_sums():
    text = "".join(draw("stationary", 400, 0)[0])
    model, corpus = SequenceModel.from_system(HMM.system()), Corpus.of(text)
    system, typical = model.system, model.typical_state
    backward = [system.sigma]
    for code in system.encode(text[::-1]):
        row = backward[0] @ system.tau[code]
        backward.insert(0, row / (row @ typical))
    block, shifted = defaultdict(float), defaultdict(lambda: np.zeros(3))
    for at in range(2, len(text)):
        block[text[at - 2 : at]] += backward[at]
        shifted[text[at - 2 : at + 1]] += backward[at + 1]
    counts = Counter(text[at - 2 : at] for at in range(2, len(text)))
    inverse = np.linalg.pinv(np.transpose([block[x] / counts[x] ** 0.5 for x in counts]))
    expected = [np.transpose([shifted[x + z] / counts[x] ** 0.5 for x in counts]) @ inverse for z in "abc"]
    pasts = SuffixPasts(2, 2, 1).assign(corpus)
    pasts[2] = -1  # the second letter's past includes the start of the text
    pasts[pasts >= 0] = np.unique(pasts[pasts >= 0], return_inverse=True)[1]
    assert_allclose(sharpen_by_suffixes(model, corpus, pasts).system.tau, expected, atol=1e-4)


def test_finite_sharpening_approaches_suffix_sharpening_as_its_futures_lengthen():
    corpus = Corpus.of(draw("stationary", 100_000, 0))
    start = SequenceLearner(dimension=3, words=WordsOfLength(1)).fit(corpus)
    limit = sharpen_by_suffixes(start, corpus, SuffixPasts(2, 2, 5).assign(corpus)).system

    class Words:
        def __init__(self, length):
            self.select = lambda corpus: (words(range(3), 2)[4:], words(range(3), length)[-(3**length) :])

    gaps = [
        abs(values(sharpen(estimate_hankel(corpus, Words(length)), start.system)) - values(limit)).max()
        for length in (1, 4)
    ]
    assert gaps[1] < min(gaps[0] / 2, 5e-4)


def test_suffix_sharpening_improves_a_poor_start():
    corpus = Corpus.of(draw("stationary", 50_000, 0))
    start = SequenceLearner(dimension=3, words=FrequentWords(8)).fit(draw("stationary", 300, 1))
    sharpened = sharpen_by_suffixes(start, corpus, SuffixPasts().assign(corpus))
    assert excess(sharpened, "stationary") < excess(start, "stationary") / 4
