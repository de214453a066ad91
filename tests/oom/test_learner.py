import pickle
import warnings
from collections import Counter
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from ftrnn.errors import DataWarning, InputError
from ftrnn.oom import FrequentWords, SequenceLearner, SequenceModel, WordsOfLength, compare
from ftrnn.oom.learn.em import Automaton, expectation_maximisation, mixture, spectral_start, stepwise
from ftrnn.oom.learn.ngram import ngram_losses
from ftrnn.oom.search.settings import METHODS
from ftrnn.oom.stages import Corpus
from tests.oom.sources import KINDS, draw, excess, few_restarts, fitted, reactive, truth, words

PAIRINGS = [
    (kind, method)
    for kind in KINDS
    for method in (None, *METHODS)
    if kind != "controlled" or method not in ("suffix-es", "hmm")
]


@pytest.fixture(autouse=True)
def _few_restarts():
    with few_restarts():
        yield


quiet = pytest.mark.filterwarnings("ignore::ftrnn.errors.DataWarning")


@pytest.mark.parametrize(("kind", "method"), PAIRINGS)
def test_every_method_learns_every_kind(kind, method):
    # A model with no state is 0.03 (controlled) to 0.3 bits off.
    assert excess(fitted(kind, method), kind) < (0.005 if kind == "controlled" else 0.012)


@pytest.mark.parametrize("kind", KINDS)
def test_the_error_falls_as_data_grows(kind):
    learner = SequenceLearner(kind=kind, dimension=truth(kind).dimension)
    few, many = (excess(learner.fit(draw(kind, size, 0)), kind) for size in (1000, 100_000))
    assert many < min(few / 3, 0.002)


@pytest.mark.parametrize("policy", [None, reactive])
def test_data_from_a_reactive_policy_predicts_random_actions(policy):
    data = truth("controlled").simulate(20_000, 0, reactive)
    model = SequenceLearner(kind="controlled", dimension=2).fit(data, policy=policy)
    assert excess(model, "controlled") < 0.003


def test_em_never_lowers_the_likelihood_and_passes_its_spectral_start():
    corpus = Corpus.of(draw("stationary", 3000, 0))
    spectral = SequenceLearner(dimension=3).fit(corpus)
    start = spectral_start(spectral, tuple(words("abc", 2)), corpus, 3, np.random.default_rng(0))
    steps = islice(expectation_maximisation(start, corpus), 30)
    losses = [step.model(corpus.alphabet, None).score(corpus).bits_per_symbol for step in steps]
    assert all(later < earlier + 1e-4 for earlier, later in pairwise(losses))
    assert losses[-1] < spectral.score(corpus).bits_per_symbol


def test_stepwise_em_gets_further_than_as_many_whole_passes():
    corpus, rng = Corpus.of(draw("stationary", 40_000, 0)), np.random.default_rng(0)
    moves = rng.dirichlet(np.full(18, 20), 6).reshape(6, 3, 6).transpose(1, 0, 2)
    start = Automaton(np.full(6, 1 / 6), moves, np.full(6, 1 / 6))
    *_, stepped = stepwise(start, corpus, 8, rng)
    *_, whole = islice(expectation_maximisation(start, corpus), 8)
    fast, slow = (excess(each.model(corpus.alphabet, None), "stationary") for each in (stepped, whole))
    assert fast < 0.01 < slow


def test_a_mixture_averages_its_parts_probabilities():
    rng, alphabet = np.random.default_rng(0), truth("language").alphabet
    parts = [
        Automaton(start, rng.dirichlet(np.ones(3 * d), d).reshape(d, 3, d).transpose(1, 0, 2), start)
        for d, start in ((1, np.ones(1)), (2, np.array([0.3, 0.7])))
    ]
    mixed, *each = (
        part.model(alphabet, None).probability("abb") for part in (mixture(parts, [0.25, 0.75]), *parts)
    )
    assert mixed == pytest.approx(np.average(each, weights=[1, 3]))


def test_batches_hold_every_symbol_once():
    corpus = Corpus.of([*draw("runs", 2000, 0), *draw("stationary", 3000, 0)], "runs")
    batches = corpus.batches(4, np.random.default_rng(0))
    counts = sum(np.bincount(batch.codes[batch.positions]) for batch in batches)
    assert_array_equal(counts, np.bincount(corpus.codes[corpus.positions]))
    assert max(batch.lengths.max() for batch in batches) == 500


@pytest.mark.parametrize("settings", [{"refine": True}, {"method": "es"}, {"method": "suffix-es"}])
def test_a_later_stage_is_kept_only_if_held_out_data_improves(settings):
    held_out = draw("stationary", 2000, 1)
    model = SequenceLearner(dimension=3, **settings).fit(draw("stationary", 2000, 0), validation=held_out)
    tried = [trial.bits for trial in model.report.trials]
    assert len(tried) > 1
    assert model.score(held_out).bits_per_symbol == model.report.held_out_bits <= tried[0]
    assert max(tried) > model.report.held_out_bits


def test_one_seed_gives_one_model_and_the_data_is_unchanged():
    data = draw("runs", 8000, 0)
    assert_array_equal(SequenceLearner(kind="runs").fit(data).process.tau, fitted("runs", None).process.tau)
    assert data == draw("runs", 8000, 0)


def test_the_clock_and_ctrl_c_keep_the_best_model_so_far():
    def interrupt(fraction, note):
        if "dimension 3" in note:
            raise KeyboardInterrupt

    data = draw("stationary", 5000, 0)
    with pytest.warns(DataWarning, match="cut short"):
        hurried = SequenceLearner(max_seconds=1e-9).fit(data)
    with pytest.warns(DataWarning, match="cut short"):
        interrupted = SequenceLearner().fit(data, progress=interrupt)
    assert [(m.dimension, m.report.cut_short) for m in (hurried, interrupted)] == [(1, True), (3, True)]
    assert [m.report.interrupted for m in (hurried, interrupted)] == [False, True]


def test_settings_change_as_in_scikit_learn_and_a_bad_one_changes_nothing():
    learner = SequenceLearner(kind="runs")
    assert learner.set_params(dimension=3, solver="tls") is learner
    for bad, message in (
        ({"seed": 1, "dimension": 0}, "dimension must be"),
        ({"rank": 1}, "no parameter 'rank'"),
    ):
        with pytest.raises(InputError, match=message):
            learner.set_params(**bad)
    assert learner.get_params() == SequenceLearner(kind="runs", dimension=3, solver="tls").get_params()


def test_a_file_name_is_not_learnt_in_silence(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text("case,event\n1,a\n")
    for name in ("log.csv", ["log.csv"]):
        with pytest.warns(DataWarning, match='"log.csv" is taken as symbols.*read_events'):
            SequenceLearner(dimension=1).fit(name)
    with pytest.raises(InputError, match=r"is a path.*read_events"):
        SequenceLearner().fit(tmp_path / "log.csv")
    with warnings.catch_warnings(action="error"):
        SequenceLearner(dimension=1).fit("not.csv")


def test_a_learner_clones_and_pickles():
    learner = SequenceLearner(kind="runs", words=FrequentWords(9), symbols=["a", "b"])
    assert clone(learner) == pickle.loads(pickle.dumps(learner)) == learner


@pytest.mark.parametrize("method", [None, *METHODS])
def test_a_declared_but_unseen_symbol_has_a_finite_score(method):
    model = SequenceLearner(method=method, symbols="abcd", dimension=2).fit(draw("stationary", 500, 0))
    bits = model.score("abdab").surprisals
    assert np.isfinite(bits).all()
    assert np.argmax(bits) == 2


def test_a_declared_but_untried_action_has_a_proper_prediction():
    learner = SequenceLearner(kind="controlled", actions=["listen", "open", "wait"])
    model = learner.fit(draw("controlled", 1000, 0))
    assert_allclose(model.predict([("wait", "hear-left")]), [[0.5, 0.5]])


def test_an_undeclared_symbol_is_named_with_its_position():
    with pytest.raises(InputError, match="the symbol 'z' at position 3 of sequence 2"):
        truth("runs").score(["ab", "abz"])


@pytest.mark.parametrize(
    ("data", "lengths"),
    [
        ("abba", [4]),
        ([3, 1, 3], [3]),
        (np.array([3, 1, 3]), [3]),
        (pd.Series(["up", "down", "up", "up"]), [4]),
        (iter("abba"), [4]),
        (["ab", "", "abb"], [2, 0, 3]),
        ([[], ["up", "down"], ("up",)], [0, 2, 1]),
        ([np.array([1, 2]), np.array([], dtype=int)], [2, 0]),
    ],
)
def test_one_sequence_is_told_from_a_ragged_list(data, lengths):
    assert Corpus.of(data).lengths.tolist() == lengths


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((5, 4), dtype=int), "ambiguous"),
        (pd.DataFrame({"event": [1, 2]}), "ambiguous"),
        (["up", "down"] * 5, "ambiguous"),
        ([0.5, 1.5], "strings or integers"),
        ([1, None, 2], "strings or integers"),
        ([1, [2]], "strings or integers"),
        ({"a": 1}, "system 'a': .* not int"),
        (None, "not NoneType"),
        ([], "no symbols"),
        ([[], []], "no symbols"),
    ],
)
def test_unusable_data_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        SequenceLearner().fit(data)


@quiet
@pytest.mark.parametrize("method", [None, *METHODS])
def test_one_repeated_symbol_gives_a_certain_model(method):
    model = SequenceLearner(method=method).fit("a" * 200)
    assert model.score("aaa").bits_per_symbol == pytest.approx(0, abs=1e-9)


def test_a_dimension_above_the_rank_is_lowered_with_a_note():
    with pytest.warns(DataWarning, match="lowered from 50 to 2"):
        model = SequenceLearner(dimension=50, words=WordsOfLength(2)).fit("ab" * 100)
    assert model.next_distribution("aba")["b"] > 0.99


@quiet
@given(
    st.lists(st.text("abc", max_size=40), min_size=1, max_size=4),
    st.sampled_from(PAIRINGS),
    st.sampled_from([None, 2, 40, "threshold"]),
    st.sampled_from(["ls", "tls"]),
)
def test_tiny_data_gives_a_proper_model_or_an_error_at_fit(texts, pairing, dimension, solver):
    kind, method = pairing
    data = [list(pairwise(text) if kind == "controlled" else text) for text in texts]
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            model = SequenceLearner(kind=kind, method=method, dimension=dimension, solver=solver).fit(data)
    except InputError as error:
        assert "NaN" not in str(error)  # noqa: PT017
        return
    assert_allclose(model.predict(data).sum(axis=1), 1)
    assert np.isfinite(model.score(data).bits_per_symbol)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "markov"}, "kind must be one of"),
        ({"method": "best"}, "method must be one of"),
        ({"dimension": 0}, "dimension must be"),
        ({"dimension": 2.5}, "dimension must be"),
        ({"words": 3}, "FrequentWords"),
        ({"stabiliser": 1e-3}, "Stabiliser"),
        ({"max_seconds": 0}, "positive"),
        ({"kind": "controlled", "method": "hmm"}, "no actions"),
    ],
)
def test_bad_settings_are_refused_at_once(settings, message):
    with pytest.raises(InputError, match=message):
        SequenceLearner(**settings)


def test_the_split_holds_every_symbol_once():
    for kind in KINDS:
        corpus = Corpus.of(draw(kind, 2000, 0), kind)
        training, held_out = corpus.split()
        assert held_out.size == pytest.approx(0.15 * corpus.size, rel=0.1)
        both = np.r_[training.codes[training.positions], held_out.codes[held_out.positions]]
        assert Counter(both.tolist()) == Counter(corpus.codes[corpus.positions].tolist())


def test_the_ngram_is_a_distribution_and_learns_a_markov_chain():
    training = Corpus.of(draw("runs", 300, 0), "runs")
    strings = [Corpus.encode([word], training.alphabet) for word in words("abc", 3)[13:]]
    totals = np.sum([2 ** (-3 * np.array(ngram_losses(training, one, 3))) for one in strings], axis=0)
    assert_allclose(totals, 1)
    flips = np.cumsum(np.random.default_rng(0).random(40_000) < 0.11) % 2
    losses = ngram_losses(*Corpus.of(flips).split(), 1)
    assert_allclose(losses, [1, -0.11 * np.log2(0.11) - 0.89 * np.log2(0.89)], atol=0.03)


def test_compare_ranks_the_learners_beside_an_ngram_that_may_win():
    phrase = "".join(np.random.default_rng(0).choice(list("abcd"), 60))
    ranking = compare(phrase * 30, SequenceLearner(dimension=2), ["spectral", "weighted"])
    assert ranking[0].name == "Kneser-Ney n-gram"
    assert {contender.name for contender in ranking[1:]} == {"spectral", "weighted"}
    assert ranking[0].test_bits < 0.5 < ranking[1].test_bits <= ranking[2].test_bits


def test_a_learnt_language_sums_to_one():
    model = fitted("language", None)
    assert model.system.prefixes()("") == pytest.approx(1, abs=0.01)
    assert model.probability("") == pytest.approx(0.1, abs=0.03)
    exact = SequenceModel.from_system(model.system, "language", model.stabiliser)
    assert exact.probability("ab") == pytest.approx(replace(model, report=None).probability("ab"), rel=0.02)
