from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.oom.clock import probability_clock
from benchmarks.oom.processes import simulated_log
from ftrnn.budget import Budget
from ftrnn.errors import DataWarning, InputError
from ftrnn.oom import FrequentWords, HiddenMarkovModel, SequenceLearner, SequenceModel, Stabiliser, compare
from ftrnn.oom.learn.hessian_free import hessian_free, windows
from ftrnn.oom.search import state
from ftrnn.oom.search.candidates import Candidate, Judgement, simplest
from ftrnn.oom.stages import Corpus
from tests.oom.sources import draw, excess, fitted, truth

CLOCK = probability_clock()


def test_the_default_beats_kneser_ney_on_a_log_with_parallel_work_and_rare_exceptions():
    ranking = compare(simulated_log(12, 400, seed=1), SequenceLearner(kind="runs"), [None])
    assert [row.name for row in ranking] == ["default", "Kneser-Ney n-gram"]


def test_baum_welch_learns_again_from_data_with_a_symbol_that_was_only_held_out():
    data = [*[["a", "b"] * 3] * 39, ["a", "c"]]
    seed = next(seed for seed in range(99) if 2 in Corpus.of(data, "runs").split(seed)[1].codes)
    model = SequenceLearner(kind="runs", method="hmm", seed=seed, stabiliser=Stabiliser(1e-6)).fit(data)
    assert model.report.training_symbols == 236
    assert model.next_distribution("a")["c"] == pytest.approx(1 / 118, rel=0.1)


def test_on_the_probability_clock_hessian_free_beats_em_and_the_dimension_is_3():
    model, test = (
        SequenceLearner().fit(CLOCK.sample(6000, seed=13), validation=CLOCK.sample(12_000, 1)),
        CLOCK.sample(40_000, 2),
    )
    assert (model.dimension, model.report.method.split(", ")[-1]) == (3, "refined by Hessian-free")
    assert any("refined by EM" in trial.method for trial in model.report.trials)
    assert model.score(test).bits_per_symbol - CLOCK.score(test).bits_per_symbol < 0.002


@pytest.mark.parametrize("kind", ["stationary", "runs", "language", "controlled"])
def test_hessian_free_mends_a_poor_estimate_that_predicts_negative_numbers(kind):
    start = SequenceLearner(kind=kind, dimension=truth(kind).dimension).fit(draw(kind, 150, 1))
    corpus = Corpus.over(start.alphabet, draw(kind, 8000, 0))
    model = hessian_free(start, corpus, 15, lambda: None)
    assert excess(model, kind) < min(excess(start, kind) / 3, 0.01)
    process = model.process
    totals = process.tau.reshape(-1, model.alphabet.outcomes, *process.tau.shape[1:]).sum(axis=1)
    assert_allclose(process.sigma @ totals, [process.sigma] * len(totals), atol=1e-9)


@given(st.lists(st.integers(0, 300), min_size=1, max_size=5).filter(any))
def test_the_windows_count_every_letter_once_after_its_own_past(lengths):
    numbers = iter(range(sum(lengths)))
    codes, mask, _ = windows(
        Corpus.of([[next(numbers) for _ in range(length)] for length in lengths], "runs")
    )
    assert_array_equal(codes[mask > 0], np.arange(sum(lengths)))
    assert (np.diff(codes)[mask[:, 1:] > 0] == 1).all()


def candidate(dimension, surprisals):
    model = SequenceModel.from_system(HiddenMarkovModel.random(dimension, "ab", 0).system())
    return Candidate(model, "any", Judgement(surprisals.mean(), 0, surprisals), lambda corpus: model)


@pytest.mark.parametrize(
    ("errors_behind", "threshold", "learnt_from", "chosen"),
    [(0.9, 9, 100, 3), (1.5, 9, 100, 6), (1.5, 3, 100, 3), (2.5, 3, 100, 6), (0.9, 3, 10**6, 6)],
)
def test_the_smaller_system_wins_only_where_the_evidence_is_level(
    errors_behind, threshold, learnt_from, chosen
):
    large, noise = candidate(6, np.ones(10_000)), np.resize([0.1, -0.1], 10_000)  # a standard error of 0.001
    small = candidate(3, 1 + noise + 0.001 * errors_behind)
    assert simplest([small, large], large, None, learnt_from, threshold).dimension == chosen


def test_a_refined_model_gives_way_only_to_a_smaller_refined_one():
    large = replace(candidate(6, np.ones(10_000)), refined=True)
    small = candidate(3, 1.0005 + np.resize([0.1, -0.1], 10_000))
    chosen = [
        simplest([x, large], large, None, 100, 3).dimension for x in (small, replace(small, refined=True))
    ]
    assert chosen == [6, 3]


@pytest.mark.parametrize(("gain", "chosen"), [(0.03, 9), (0.3, 3)])
def test_a_mixture_gives_way_only_to_a_clear_gain(gain, chosen):
    mixture, single = candidate(9, np.ones(100)), candidate(3, 1 - gain + np.resize([0.1, -0.1], 100))
    assert simplest([replace(single, refined=True)], single, mixture, 600, 1).dimension == chosen
    assert simplest([single], single, mixture, 600, 1) is mixture  # never to a spectral estimate


def test_a_costly_model_is_judged_on_a_part_but_reported_on_all(monkeypatch):
    monkeypatch.setattr(state, "_PRODUCTS_TO_JUDGE", 20_000)
    monkeypatch.setattr(state, "_LEAST_JUDGED", 500)
    held_out = draw("stationary", 3000, 1)
    model = SequenceLearner(method="weighted").fit(draw("stationary", 8000, 0), validation=held_out)
    assert model.report.held_out_bits == pytest.approx(model.score(held_out).bits_per_symbol)
    assert excess(model, "stationary") < 0.012


def test_single_precision_judges_as_double_does(monkeypatch):
    model = replace(fitted("stationary", "weighted"), stabiliser=Stabiliser())
    corpus = Corpus.of(draw("stationary", 2000, 1))
    monkeypatch.setattr(state, "LARGE", 1)
    judged = state.Search(SequenceLearner(), corpus, corpus, Budget()).judge(model)
    assert_allclose(judged.surprisals, model.score(corpus).surprisals, atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"dimension": 4096},
        {"words": FrequentWords(8192), "dimension": "threshold"},
        {"dimension": 4096, "method": "hmm"},
    ],
)
def test_a_first_step_that_cannot_fit_in_the_budget_is_refused_before_it_starts(settings, monkeypatch):
    monkeypatch.setattr(state, "_operations_a_second", lambda: 5e10)
    with pytest.raises(InputError, match=r"would take about .* --max-seconds|\(--max-seconds\)"):
        SequenceLearner(max_seconds=5, **settings).fit(np.random.default_rng(0).integers(3, size=30_000))


def test_a_later_step_that_cannot_fit_in_the_budget_ends_the_search(monkeypatch):
    monkeypatch.setattr(state, "_operations_a_second", lambda: 5e3)
    with pytest.warns(DataWarning, match="cut short"):
        model = SequenceLearner(max_seconds=600).fit(draw("stationary", 3000, 0))
    assert max(trial.dimension for trial in model.report.trials) == 5
    assert (model.dimension, model.report.interrupted) == (3, False)
