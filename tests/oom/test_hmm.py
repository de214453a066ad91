import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM
from numpy.testing import assert_allclose

from ftrnn.errors import InputError
from ftrnn.oom import HiddenMarkovModel, SequenceModel
from tests.oom.sources import HMM

MODEL = HiddenMarkovModel.random(4, range(3), seed=0, concentration=0.7)
SEEN = MODEL.sample(300, seed=1).symbols


def peer(hmm, **settings):
    twin = CategoricalHMM(len(hmm.start), n_features=len(hmm.symbols), init_params="", **settings)
    twin.startprob_, twin.transmat_, twin.emissionprob_ = map(
        np.array, (hmm.start, hmm.transitions, hmm.emissions)
    )
    return twin


def column(symbols):
    return np.array(symbols)[:, None]


def test_likelihood_and_smoothing_match_hmmlearn():
    likelihood, posteriors = peer(MODEL).score_samples(column(SEEN))
    assert MODEL.log_likelihood(SEEN) == pytest.approx(likelihood)
    assert_allclose(MODEL.smooth(SEEN), posteriors, atol=1e-10)


def test_filtering_is_hmmlearns_smoothing_of_each_beginning():
    expected = [peer(MODEL).predict_proba(column(SEEN[:end]))[-1] for end in range(1, 21)]
    assert_allclose(MODEL.filter(SEEN[:20]), expected, atol=1e-10)


def test_prediction_matches_ratios_of_hmmlearns_likelihoods():
    def chance(*more):
        return np.exp(peer(MODEL).score(column([*SEEN, *more])) - peer(MODEL).score(column(SEEN)))

    expected = [sum(chance(between, last) for between in range(3)) for last in range(3)]
    assert_allclose(MODEL.predict(SEEN, steps=2) @ MODEL.emissions, expected)
    assert_allclose(MODEL.predict([]), MODEL.start)


def test_viterbi_matches_hmmlearn():
    best, _ = peer(MODEL).decode(column(SEEN))
    path = MODEL.viterbi(SEEN)
    assert path.log_probability == pytest.approx(best)
    # Paths can tie, so ours is scored afresh.
    ours = path.states
    moves = np.r_[MODEL.start[ours[0]], MODEL.transitions[ours[:-1], ours[1:]]]
    assert np.log(moves * MODEL.emissions[ours, SEEN]).sum() == pytest.approx(best)


def test_baum_welch_matches_hmmlearn_on_ragged_and_repeated_sequences():
    data, start = [SEEN, SEEN[:7], SEEN[:7], SEEN[50:51]], HiddenMarkovModel.random(3, range(3), seed=5)
    twin = peer(start, n_iter=6, tol=-np.inf).fit(column(np.concatenate(data)), [*map(len, data)])
    fitted = start.baum_welch([*data, []], iterations=6, tolerance=-np.inf)
    assert_allclose(fitted.start, twin.startprob_, atol=1e-9)
    assert_allclose(fitted.transitions, twin.transmat_, atol=1e-9)
    assert_allclose(fitted.emissions, twin.emissionprob_, atol=1e-9)


def test_baum_welch_in_pieces_stays_close_to_hmmlearn_on_a_long_sequence():
    data = MODEL.sample(10_000, seed=2).symbols
    twin = peer(MODEL, n_iter=3, tol=-np.inf).fit(column(data))
    assert_allclose(MODEL.baum_welch(data, 3, -np.inf).transitions, twin.transmat_, atol=2e-3)


def test_samples_follow_the_transitions_and_emissions():
    path = MODEL.sample(200_000, seed=3)
    for table, pairs in (
        (MODEL.transitions, (path.states[:-1], path.states[1:])),
        (MODEL.emissions, (path.states, path.symbols)),
    ):
        counts = np.zeros(table.shape)
        np.add.at(counts, pairs, 1)
        assert_allclose(counts / counts.sum(axis=1, keepdims=True), table, atol=0.015)


def test_as_an_oom_it_gives_hmmlearns_likelihood():
    score = SequenceModel.from_system(MODEL.system()).score(SEEN)
    assert score.log2_probabilities[0] * np.log(2) == pytest.approx(peer(MODEL).score(column(SEEN)))


def test_an_impossible_sequence_has_no_likelihood_and_no_states():
    stuck = HiddenMarkovModel([1, 0], np.eye(2), np.eye(2))
    assert stuck.log_likelihood([0, 1, 0]) == -np.inf
    for infer in (stuck.filter, stuck.smooth, stuck.viterbi):
        with pytest.raises(InputError, match="rules out the symbol at position 2"):
            infer([0, 1, 0])
    with pytest.raises(InputError, match="rules out the data"):
        stuck.baum_welch([0, 1, 0])


def test_an_empty_sequence_has_no_states():
    assert HMM.log_likelihood("") == 0
    assert HMM.smooth("").shape == (0, 3)
    assert len(HMM.viterbi("").states) == len(HMM.sample(0).symbols) == 0


def test_a_row_that_is_no_distribution_is_named():
    with pytest.raises(InputError, match=r"transitions\[1\] must be probabilities"):
        HiddenMarkovModel([1, 0], [[1, 0], [0.5, 0.6]], np.eye(2))
