import pickle
from dataclasses import replace
from functools import cache
from itertools import count, pairwise, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import log_softmax

import ftrnn
from ftrnn import DataWarning, InputError, storage
from ftrnn.errors import ModelFileError
from ftrnn.oom import HiddenMarkovModel, SequenceFleet, SequenceLearner, SequenceModel
from ftrnn.oom.search.candidates import Judgement
from ftrnn.oom.sharing import training
from ftrnn.oom.sharing.choice import choose
from ftrnn.oom.sharing.members import FleetReport, Member
from ftrnn.oom.sharing.operators import FACTORS, SharedOperators, gain_shape
from ftrnn.oom.sharing.sources import encoded
from tests.oom.sources import HMM, KINDS, draw, few_restarts, truth, words

BASE = HiddenMarkovModel(
    [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [[0.5, 0.3, 0.15, 0.05], [0.05, 0.15, 0.3, 0.5]], tuple("abcd")
)
QUICK = SequenceLearner(dimension=2)


@pytest.fixture(autouse=True)
def _few_restarts():
    with few_restarts():
        yield


def source(number):
    """`BASE`, with its own gain on each symbol."""
    emissions = BASE.emissions * np.random.default_rng(number).lognormal(0, 0.7, 4)
    return replace(BASE, emissions=emissions / emissions.sum(axis=1, keepdims=True))


def log_of(number, size=400):
    return source(number).sample(size, seed=number).symbols


def excess(model, number):
    """Bits a symbol over the true HMM's, on fresh data."""
    test = source(number).sample(5000, seed=99).symbols
    return model.score(test).bits_per_symbol + source(number).log_likelihood(test) / np.log(2) / len(test)


LOGS = {str(number): log_of(number) for number in range(6)}


@cache
def related():
    return SequenceLearner().fit(LOGS)


def test_gains_give_the_probabilities_of_their_formula_summed_over_paths():
    base, rng = truth("runs"), np.random.default_rng(0)
    symbols, emissions, transitions = rng.normal(size=3), rng.normal(size=(3, 3)), rng.normal(size=(3, 3))
    gains = {
        "symbols": symbols[:, None, None],
        "emissions": emissions[:, None],
        "transitions": transitions[None],
    }
    model = SharedOperators(base, {}, trained=True).model(gains)

    def weight(z, i, j):
        return (
            HMM.emissions[i, z]
            * HMM.transitions[i, j]
            * np.exp(symbols[z] + emissions[z, i] + transitions[j, i])
        )

    totals = [sum(weight(z, i, j) for z in range(3) for j in range(3)) for i in range(3)]
    for word in words(range(3), 3):
        paths = (
            HMM.start[path[0]]
            * np.prod([weight(z, i, j) / totals[i] for z, (i, j) in zip(word, pairwise(path), strict=True)])
            for path in product(range(3), repeat=len(word) + 1)
        )
        assert model.probability(["abc"[z] for z in word]) == pytest.approx(sum(paths))


@pytest.mark.parametrize("kind", ["runs", "controlled"])
def test_trained_gains_are_the_posterior_mode_that_scipy_finds(kind, monkeypatch):
    monkeypatch.setattr(training, "_LEAST_GAIN", 1e-9)
    base, spreads = truth(kind), {"symbols": 0.5, "transitions": 0.8}
    operators = SharedOperators(base, spreads, trained=True)
    rng = np.random.default_rng(0)
    logs = {}
    for name in "xy":
        model = operators.model({x: rng.normal(size=gain_shape(x, base)) for x in spreads})
        logs[name] = [(model.simulate if kind == "controlled" else model.sample)(12, rng) for _ in range(10)]
    corpora = encoded(base.alphabet, logs)
    trained = training.train_gains(operators, corpora, lambda: None)
    letters, d, _ = base.process.tau.shape

    def cost(flat, name):
        symbols, transitions = flat[:letters, None, None], flat[letters:].reshape(1, d, d)
        model = operators.model({"symbols": 0.5 * symbols, "transitions": 0.8 * transitions})
        return model.score(corpora[name]).surprisals.sum() * np.log(2) + flat @ flat / 2

    for name in logs:
        found = np.concatenate([trained.gains[name][x].ravel() / spread for x, spread in spreads.items()])
        assert_allclose(found, minimize(cost, np.zeros(len(found)), (name,)).x, atol=0.01)


def test_gains_on_a_pooled_model_are_the_posterior_mode_of_a_multinomial(monkeypatch):
    monkeypatch.setattr(training, "_LEAST_GAIN", 1e-9)
    pooled = SequenceModel.from_system(HiddenMarkovModel([1], [[1]], [[0.5, 0.3, 0.2]], "abc").system())
    logs = {"x": "a" * 3 + "b" * 20, "y": "c" * 9 + "a"}
    operators = SharedOperators(pooled, {"symbols": 0.6}, trained=False)
    trained = training.train_gains(operators, encoded(pooled.alphabet, logs), lambda: None)

    def cost(gains, counts):
        return gains @ gains / 2 / 0.6**2 - counts @ log_softmax(np.log([0.5, 0.3, 0.2]) + gains)

    for name, log in logs.items():
        mode = minimize(cost, np.zeros(3), (np.array([log.count(x) for x in "abc"]),)).x
        assert_allclose(trained.gains[name]["symbols"].ravel(), mode, atol=0.005)


def test_related_sources_have_under_half_the_excess_loss_of_pooled_and_of_alone():
    fleet, numbers = related(), range(len(LOGS))
    shared = np.mean([excess(fleet[str(n)], n) for n in numbers])
    assert shared < np.mean([excess(fleet.pooled, n) for n in numbers]) / 2
    assert shared < np.mean([excess(QUICK.fit(LOGS[str(n)]), n) for n in numbers]) / 2


def test_a_new_source_is_learnt_from_its_own_data_and_changes_no_other():
    fleet, new = related(), log_of(7, 200)
    adapted = fleet.adapt(new, system="new")
    assert excess(adapted["new"], 7) < min(excess(fleet.pooled, 7), excess(QUICK.fit(new), 7)) / 2
    in_company = fleet.adapt({"other": log_of(8, 20), "new": new})
    assert_array_equal(in_company["new"].process.tau, adapted["new"].process.tau)
    assert_array_equal(adapted.predict(LOGS), fleet.predict(LOGS))
    assert "new" not in fleet


def test_a_source_that_is_unlike_the_fleet_gets_its_own_model():
    adapted = related().adapt({"odd": "aabcd" * 100, "tiny": "ab"})
    assert adapted.members["odd"].choice == "own"
    assert adapted["odd"].score("aabcd" * 100).bits_per_symbol < 0.1  # two states need 0.9
    assert adapted.members["tiny"].choice == "shared"


def test_differences_that_do_not_last_are_not_kept():
    logs, swapped = {"x": log_of(0), "y": log_of(3)}, {"x": log_of(3, 1000), "y": log_of(0, 1000)}
    fleet = QUICK.fit(logs, validation=swapped)
    misled = related().score({"0": swapped["x"], "3": swapped["y"]}).bits_per_symbol
    pooled = fleet.pooled.score(list(swapped.values())).bits_per_symbol
    assert fleet.score(swapped).bits_per_symbol <= pooled < misled - 0.1


def test_where_sharing_did_not_help_a_new_source_takes_the_pooled_model():
    fleet = replace(related(), report=FleetReport({"pooled": 1.8, "shared": 1.9}))
    assert fleet.adapt({"tiny": "ab"})["tiny"] is fleet.pooled


def test_one_source_departs_from_the_usual_choice_only_on_clear_evidence():
    noise = np.tile([-1.0, 1.0], 200)

    def chosen(gain):
        losses = {"shared": 2 + 0 * noise, "pooled": 2 - gain + noise}
        judged = {choice: {"x": Judgement(x.mean(), 0.0, x)} for choice, x in losses.items()}
        return choose("x", "shared", judged, {"x": 1000})

    assert (chosen(0.05), chosen(0.5)) == ("shared", "pooled")  # the standard error is 0.05


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_fitted_scored_and_saved(kind, tmp_path):
    logs = {name: draw(kind, 400, seed) for seed, name in enumerate("xy")}
    fleet = SequenceLearner(kind=kind, dimension=2).fit(logs)
    base, rng = fleet.shared.base, np.random.default_rng(0)
    gains = {factor: rng.normal(size=gain_shape(factor, base)) for factor in fleet.shared.spreads}
    members = {"x": Member(1, gains), "y": Member(2, own=truth(kind)), "z": Member(3)}
    fleet, logs = replace(fleet, members=members), {**logs, "z": logs["x"]}
    assert_allclose(replace(fleet["x"], stabiliser=None).predict(logs["x"]).sum(axis=1), 1)
    expected = np.concatenate([fleet[name].score(log).surprisals for name, log in logs.items()])
    fleet.save(tmp_path / "model")
    for copy in (
        ftrnn.load(tmp_path / "model"),
        SequenceFleet.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(fleet)),
    ):
        assert_array_equal(copy.score(logs).surprisals, expected)
        assert copy.describe() == fleet.describe()


@pytest.mark.parametrize("note", ["", "sharing: choosing", "1 alone"])
def test_ctrl_c_keeps_a_model_for_every_source(note):
    calls = count(3 if note else 0)

    def interrupt(done, text):
        if text.startswith(note) and next(calls) > 2:  # by then there is a pooled model
            raise KeyboardInterrupt

    logs = {name: LOGS[name] for name in "01"}
    with pytest.warns(DataWarning, match="cut short"):
        fleet = SequenceLearner(refine=False).fit(logs, progress=interrupt)
    assert fleet.report.interrupted
    assert fleet.score(logs).bits_per_symbol < 2


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda fleet: fleet["9"], "no system '9'. It has: '0', .* adapt"),
        (lambda fleet: fleet.score({"9": "ab"}), "no system '9'"),
        (lambda fleet: fleet.predict("ab"), "names no system"),
        (lambda fleet: fleet.score({"0": "ab"}, system="0"), "not both"),
        (lambda fleet: fleet.adapt({"new": "abz"}), "system 'new': the symbol 'z'"),
        (lambda fleet: fleet.adapt({"new": ""}), "system 'new': .* no symbols"),
        (lambda _: QUICK.fit({}), "no systems"),
        (lambda _: QUICK.fit({1: "ab" * 100}), "name is a string"),
        (lambda _: QUICK.fit({"x": "abab", "y": "ba"}), "too few symbols"),
        (lambda _: QUICK.fit(LOGS, validation={"9": "ab"}), "has the system '9'"),
        (lambda _: QUICK.fit(LOGS["0"], validation=LOGS), "the training data is not"),
    ],
)
def test_a_mistake_is_named(use, message):
    with pytest.raises(InputError, match=message):
        use(related())


def test_a_file_of_the_other_kind_or_with_bad_gains_is_refused(tmp_path):
    path = tmp_path / "model"
    related().pooled.save(path)
    with pytest.raises(ModelFileError, match="not a fleet"):
        SequenceFleet.load(path)
    related().save(path)
    with pytest.raises(ModelFileError, match="Use SequenceFleet"):
        SequenceModel.load(path)
    stored = storage.read(path)
    name = next(x for x in stored.arrays if x.removeprefix("gains/0/") in FACTORS)
    for bad in (stored.arrays[name].ravel(), stored.arrays[name] + 1000):
        storage.write(path, replace(stored, arrays={**stored.arrays, name: bad}))
        with pytest.raises(ModelFileError, match="do not fit"):
            ftrnn.load(path)
