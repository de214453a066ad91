from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.oom.scoring import numpy_loop
from ftrnn.errors import InputError
from ftrnn.oom import HiddenMarkovModel, SequenceLearner, SequenceModel, Stabiliser, pfa_system
from tests.oom.sources import HMM, KINDS, LANGUAGE, TIGER, draw, random_system, reactive, truth, words


@pytest.fixture(scope="module")
def overfitted():
    """It predicts negative numbers, and is often set back."""
    return SequenceLearner(dimension=12).fit(draw("stationary", 400, 0))


@pytest.mark.parametrize("kind", KINDS)
def test_scores_and_predictions_of_an_exact_model_are_its_word_function(kind):
    model = truth(kind)
    some = [list(word) for word in words(model.system.alphabet, 3)[::-1]]
    score = model.score(some)
    assert_allclose(2**score.log2_probabilities, [model.system(word) for word in some])
    assert score.setback_rate == 0
    assert model.probability(some[1]) == pytest.approx(model.system(some[1]))
    assert [len(bits) for bits in score.per_position] == [len(word) + (kind == "language") for word in some]


def test_a_prediction_row_uses_only_the_symbols_before_it():
    system = HMM.system()
    expected = [[system(past + z) / system(past) for z in "abc"] for past in ("", "a", "ab", "", "c")]
    assert_allclose(truth("runs").predict(["abb", "", "ca"]), expected)


@given(st.integers(0, 10**6), st.text("abc", max_size=30), st.sampled_from([1.0, 1e-200, 1e200]))
def test_any_system_gives_proper_distributions(seed, text, scale):
    system = random_system(seed, 4, "abc")
    wild = replace(system, tau=scale * system.tau)
    model = SequenceModel(truth("stationary").alphabet, wild, system.omega, Stabiliser(floor=1e-3))
    rows = model.predict(text)
    assert_allclose(rows.sum(axis=1), 1)
    assert (rows >= 1e-3).all()


def test_a_stabilised_model_is_a_process(overfitted):
    strings = ["".join(word) for word in words("abc", 7) if len(word) == 7]
    score = overfitted.score(strings)
    assert score.setback_rate > 0.01
    assert np.sum(2**score.log2_probabilities) == pytest.approx(1)


@pytest.mark.parametrize("stabiliser", [Stabiliser(), Stabiliser(1e-2, 0.003, 2), Stabiliser(replay=0)])
def test_setbacks_match_a_plain_numpy_loop(overfitted, stabiliser):
    model, text = replace(overfitted, stabiliser=stabiliser), "".join(draw("stationary", 1000, 1)[0])
    assert model.score(text).bits_per_symbol == pytest.approx(numpy_loop(model, text))


def test_a_stream_matches_the_batch_and_leaves_the_model_alone(overfitted):
    (symbols,) = draw("stationary", 200, 1)
    expected, stream = overfitted.predict(symbols), overfitted.stream(symbols[:50])
    for row, symbol in zip(expected[50:], symbols[50:], strict=True):
        assert_allclose(list(stream.distribution().values()), row)
        assert stream.observe(symbol) == pytest.approx(row["abc".index(symbol)])
    assert stream.setbacks > 0
    assert_array_equal(overfitted.predict(symbols), expected)
    assert_allclose(list(overfitted.next_distribution(symbols[:99]).values()), expected[99])


def test_what_an_exact_model_rules_out_has_probability_zero_and_no_nan():
    model = SequenceModel.from_system(HiddenMarkovModel([1, 0], [[0, 1], [1, 0]], np.eye(2), "ab").system())
    score = model.score(["abab", "abba"])
    assert score.log2_probabilities.tolist() == [0, -np.inf]
    assert not np.isnan(score.surprisals).any()


def test_the_anomaly_in_a_log_is_its_most_surprising_event():
    normal = [["open", "read", "read", "close"], ["open", "write", "close"]] * 50
    model = SequenceLearner(kind="runs").fit(normal)
    score = model.score([normal[0], ["open", "read", "open", "read"], normal[1]])
    assert np.argmin(score.log2_probabilities) == 1
    assert np.argmax(score.per_position[1]) == 2


def test_the_most_surprising_sequences_and_symbols_come_first():
    sequences = ["aaab", "", "ac", "abbcc"]
    score, system = truth("runs").score(sequences), HMM.system()
    chances = {
        (n, t): system(x[: t + 1]) / system(x[:t]) for n, x in enumerate(sequences) for t in range(len(x))
    }
    assert score.most_surprising_symbols(3) == sorted(chances, key=chances.get)[:3]
    per_symbol = [system(x) ** (1 / max(len(x), 1)) for x in sequences]
    assert score.most_surprising_sequences() == np.argsort(per_symbol).tolist()


@pytest.mark.parametrize("kind", ["runs", "language", "controlled"])
def test_an_unknown_symbol_gets_the_floor_and_stands_for_any_symbol_or_none(kind):
    model = replace(truth(kind), stabiliser=Stabiliser(floor=1e-9, tolerance=1))
    process, letters = model.process, list(model.alphabet.codes)
    first, last, odd = letters[0], letters[1], ("listen", "roar") if kind == "controlled" else "z"
    score = model.score([[last], [first, odd, last]], allow_unknown=True)
    share = 1 / max(len(model.alphabet.actions), 1)
    between = [((), 1), *(((letter,), share) for letter in letters)]
    before, after = (sum(w * process((first, *x, *end)) for x, w in between) for end in ((), (last,)))
    assert_allclose(2 ** -score.per_position[1][:3], [process([first]), 1e-9, after / before], rtol=1e-6)
    assert score.unknown == (2 + (kind == "language"),)
    known = [[first, last, last], [last]]
    assert_array_equal(model.score(known, allow_unknown=True).surprisals, model.score(known).surprisals)


def test_forecasts_sum_over_what_comes_between():
    expected = [HMM.predict("ab", steps) @ HMM.emissions for steps in (1, 2, 3)]
    assert_allclose(truth("stationary").forecast(3, "ab"), expected)
    planned = truth("controlled").forecast(["listen", "listen", "open", "listen"], [("listen", "hear-left")])
    assert_allclose(planned[:, 0], [0.745, 0.745, 0.5, 0.5])


def test_a_controlled_stream_holds_the_belief():
    stream = truth("controlled").stream()
    assert stream.observe("hear-left", "listen") == pytest.approx(0.5)
    assert_allclose(stream.state, [0.85, 0.15])
    assert stream.distribution("listen")["hear-left"] == pytest.approx(0.745)


def test_prefix_probabilities_and_the_end_of_a_string():
    model, prefixes = truth("language"), LANGUAGE.prefixes()
    assert model.prefix_probability("ab") == pytest.approx(prefixes("ab"))
    assert model.next_distribution("ab")[None] == pytest.approx(LANGUAGE("ab") / prefixes("ab"))
    assert model.probability("") == pytest.approx(0.1)


def test_samples_of_a_process_have_its_word_frequencies():
    symbols = "".join(truth("stationary").sample(100_000, 0))
    stationary, counts = replace(HMM.system(), omega=HMM.system().stationary_state()), Counter()
    counts.update(symbols[at : at + 2] for at in range(len(symbols) - 1))
    assert_allclose([times / 1e5 for times in counts.values()], list(map(stationary, counts)), atol=0.01)


@pytest.mark.parametrize("stabiliser", [None, Stabiliser(floor=0.2, tolerance=0.1)])
def test_sampled_strings_have_their_probabilities_even_with_setbacks(stabiliser):
    model = replace(truth("language"), stabiliser=stabiliser)
    counts = Counter(map(tuple, model.sample_strings(40_000, 0)))
    assert counts.total() == 40_000
    some = words("ab", 3)
    assert_allclose([counts[word] / 40_000 for word in some], list(map(model.probability, some)), atol=0.006)


def test_simulation_follows_the_plan_or_the_policy():
    model = truth("controlled")
    assert [action for action, _ in model.simulate(["open", "listen"], 0)] == ["open", "listen"]
    steps = model.simulate(5000, 0, reactive)
    after_left = [now[0] for before, now in pairwise(steps) if before[1] == "hear-left"]
    assert after_left.count("listen") / len(after_left) == pytest.approx(0.9, abs=0.02)
    heard = Counter(observation for _, observation in model.simulate(["listen"] * 3000, 0))
    assert max(heard.values()) / 3000 == pytest.approx(0.85, abs=0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_one_seed_gives_one_sample(kind):
    assert draw(kind, 200, 0) == draw(kind, 200, 0) != draw(kind, 200, 1)


def test_a_pomdp_observes_the_state_after_the_move():
    flip = replace(TIGER, start=[1, 0], transitions=[[[0, 1], [1, 0]]] * 2)
    assert flip.system()([("listen", "hear-right")]) == pytest.approx(0.85)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: truth("language").sample(3), "use sample_strings"),
        (lambda: truth("controlled").sample(3), "use simulate"),
        (lambda: truth("runs").sample(-1), "length must be"),
        (lambda: truth("runs").forecast(["a"]), "number of steps"),
        (lambda: truth("runs").forecast(-1), "number of steps must be"),
        (lambda: truth("runs").stream().observe("z"), "'z' is not in the alphabet"),
        (lambda: truth("controlled").next_distribution(), "not one of the model's actions"),
        (lambda: truth("controlled").score([("jump", "hear-left")]), "the action 'jump' at position 1"),
        (lambda: truth("controlled").stream("ab"), r"\(action, observation\) pairs"),
        (lambda: truth("controlled").probability([1]), r"\(action, observation\) pairs"),
        (lambda: truth("controlled").simulate(3, 0, lambda _: {"open": 0.5}), "sum to 1"),
        (lambda: replace(truth("runs"), stabiliser=Stabiliser(floor=0.4)), "under 1/3"),
        (lambda: SequenceModel.from_system(HMM.system(), "controlled"), "pairs"),
        (lambda: SequenceModel.from_system(LANGUAGE), "not a process"),
        (lambda: pfa_system([1], [0.5], [[[0.6]]]), "sum to 1"),
    ],
)
def test_misuse_names_its_cause(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()
