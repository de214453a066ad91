"""`saved/release-0.1.pickle` was made by release 0.1, and holds one object of each public class."""

import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from ftrnn.oom import FrequentWords, SequenceLearner, SequenceModel, Stabiliser, WordsOfLength, stages
from tests.oom.sources import HMM, KINDS, LANGUAGE, TIGER, truth
from tests.oom.test_model_file import EXPECTED, SAVED


@pytest.fixture(scope="module")
def old():
    return pickle.loads(Path(SAVED, "release-0.1.pickle").read_bytes())


@pytest.mark.parametrize("kind", KINDS)
def test_an_old_model_predicts_as_before_and_keeps_its_report_and_layout(old, kind):
    model, saved = old[kind], SequenceModel.load(SAVED / f"{kind}.model")
    assert_allclose(model.predict(EXPECTED[kind]["sequences"]), EXPECTED[kind]["predictions"], rtol=1e-8)
    assert (model.report, model.layout) == (saved.report, saved.layout)
    assert pickle.loads(pickle.dumps(model)).describe() == saved.describe()


def test_old_settings_equal_new_ones(old):
    assert old["learner"] == SequenceLearner(
        kind="runs", dimension=2, words=FrequentWords(9), stabiliser=Stabiliser(1e-3), symbols=["a", "b", "c"]
    )
    assert old["words"] == WordsOfLength(2)
    assert old["stages"] == [
        stages.Spectral(solver="tls"),
        stages.ElementWeighted(),
        stages.SuffixPasts(max_length=3),
    ]


def test_old_systems_give_the_same_values(old):
    assert old["system"].equivalent(LANGUAGE)
    assert old["pomdp"].system().equivalent(TIGER.system())
    assert old["hmm"].log_likelihood("abc") == pytest.approx(HMM.log_likelihood("abc"))


def test_old_results_and_streams_go_on_working(old):
    assert_allclose(old["score"].log2_probabilities, truth("runs").score(["ab", "c"]).log2_probabilities)
    assert old["stream"].observe("c") == pytest.approx(truth("runs").next_distribution("ab")["c"])
    assert old["path"].states.tolist() == HMM.viterbi("abc").states.tolist()
    assert old["strings"].strings == [[0, 1], []]
    assert {each.name for each in old["ranking"]} == {"weighted", "Kneser-Ney n-gram"}


def test_old_stages_lead_to_the_same_system(old):
    learnt = stages.least_squares(old["hankel"], old["subspace"].characteriser(3), old["subspace"].weights)
    assert learnt.equivalent(
        stages.Spectral().learn(stages.estimate_hankel(old["corpus"], WordsOfLength(1)), 3)
    )


def test_a_new_pickle_holds_the_model_file_and_names_no_class(tmp_path):
    model = SequenceModel.load(SAVED / "runs.model")
    model.save(tmp_path / "model")
    rest = pickle.dumps(model).replace((tmp_path / "model").read_bytes(), b"")
    assert len(rest) < 100
