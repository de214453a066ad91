import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from ftrnn.errors import InputError
from ftrnn.oom import HiddenMarkovModel, SequentialSystem
from tests.oom.sources import HMM, LANGUAGE, TIGER, random_system, values, words

seeds = st.integers(0, 10**6)
systems = st.builds(random_system, seeds, st.integers(1, 5), st.sampled_from([("a", "b"), (7, "long", 0)]))


def padded(system, seed):
    """The same function, mixed with one part that no word reaches and one that sigma never sees."""
    extra = random_system(seed, 2, system.alphabet)
    large = SequentialSystem(
        system.alphabet,
        np.r_[system.sigma, extra.sigma, 0, 0],
        [block_diag(own, other, other) for own, other in zip(system.tau, extra.tau, strict=True)],
        np.r_[system.omega, 0, 0, extra.omega],
    )
    return large.change_basis(np.linalg.qr(np.random.default_rng(seed).random((large.dimension,) * 2))[0])


def test_operators_multiply_in_reverse_order():
    system = random_system(0)
    a, b = system.tau
    assert system("aab") == pytest.approx(system.sigma @ b @ a @ a @ system.omega)


@given(systems)
def test_tests_times_states_is_the_hankel_matrix(system):
    some = words(system.alphabet, 2)
    expected = [[system(past + future) for past in some] for future in some]
    assert_allclose(system.tests(some) @ system.states(some).T, expected, atol=1e-10)


@given(systems, seeds)
def test_a_change_of_basis_moves_the_states_and_keeps_the_function(system, seed):
    rho = np.random.default_rng(seed).random((system.dimension,) * 2) + 3 * np.eye(system.dimension)
    changed = system.change_basis(rho)
    assert_allclose(values(changed), values(system), atol=1e-9)
    assert_allclose(changed.state(system.alphabet), rho @ system.state(system.alphabet), atol=1e-9)
    assert changed.equivalent(system)


@given(systems)
def test_the_reversed_system_reads_words_backwards(system):
    mirrored = [system.reversed()(word[::-1]) for word in words(system.alphabet, 4)]
    assert_allclose(mirrored, values(system), atol=1e-10)


@given(systems, seeds)
def test_minimising_drops_all_spare_dimensions_and_keeps_the_function(system, seed):
    large = padded(system, seed + 1)
    assert large.minimised().dimension == system.dimension
    assert_allclose(values(large.minimised()), values(system), atol=1e-8)
    assert large.equivalent(system)


@given(systems)
def test_a_slightly_different_system_is_not_equivalent(system):
    assert not system.equivalent(replace(system, tau=system.tau * 1.0001))


def test_equivalence_sees_a_difference_on_one_long_word_and_ignores_the_order_of_letters():
    chain = SequentialSystem("a", np.ones(9), [np.eye(9, k=-1)], np.eye(9)[0])
    assert not chain.equivalent(replace(chain, sigma=np.r_[np.ones(8), 2]))
    system = random_system(1)
    assert system.equivalent(replace(system, alphabet="ba", tau=system.tau[::-1]))
    assert not system.equivalent(replace(system, alphabet="ac"))


def test_the_zero_function_has_dimension_zero():
    for zeroed in ("sigma", "omega"):
        minimal = replace(random_system(0), **{zeroed: np.zeros(3)}).minimised()
        assert (minimal.dimension, minimal("ab")) == (0, 0)


@given(systems, seeds)
def test_an_interpretable_state_lists_the_values_of_the_core_tests(system, seed):
    large, past = padded(system, seed + 1), system.alphabet
    expected = [system(past + test) for test in large.core_tests()]
    assert_allclose(large.interpretable().state(past), expected, atol=1e-7)


def test_a_pomdp_becomes_a_psr_on_chosen_tests():
    tests = [(), (("listen", "hear-left"),)]
    psr = TIGER.system().interpretable(tests)
    state = psr.state([("listen", "hear-left")])
    assert_allclose(state / state[0], [1, 0.85**2 + 0.15**2])
    with pytest.raises(InputError, match="2 linearly independent tests"):
        TIGER.system().interpretable([(), (("open", "hear-left"),)])


@given(seeds)
def test_the_stationary_state_is_where_the_markov_chain_settles(seed):
    hmm = HiddenMarkovModel.random(4, "ab", seed)
    assert_allclose(hmm.system().stationary_state(), np.linalg.matrix_power(hmm.transitions, 5000)[0])


def test_each_kind_obeys_its_normalisation():
    assert sum(HMM.system()(word) for word in words("abc", 3) if len(word) == 3) == pytest.approx(1)
    tiger = TIGER.system()
    for plan in words(TIGER.actions, 2)[3:]:
        outcomes = words(TIGER.observations, 2)[3:]
        assert sum(tiger(zip(plan, seen, strict=True)) for seen in outcomes) == pytest.approx(1)
    prefixes = LANGUAGE.prefixes()
    assert prefixes("") == pytest.approx(1)
    assert prefixes("ab") == pytest.approx(LANGUAGE("ab") + prefixes("aba") + prefixes("abb"))
    with pytest.raises(InputError, match="not a language"):
        HMM.system().prefixes()


def test_a_system_is_immutable_even_after_pickling():
    tau = np.ones((1, 1, 1))
    system = SequentialSystem("a", [1], tau, [1])
    tau[:] = 5
    for each in (system, pickle.loads(pickle.dumps(system))):
        assert each("a") == 1
        with pytest.raises(ValueError, match="read-only"):
            each.tau[0] = 0
        with pytest.raises(FrozenInstanceError):
            each.sigma = None


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda s: replace(s, omega=[1, 2]), "need shapes"),
        (lambda s: replace(s, sigma=[1, np.nan, 0]), "NaN"),
        (lambda s: replace(s, alphabet="aa"), "distinct"),
        (lambda s: s("az"), "'z' is not in"),
        (lambda s: s.change_basis(np.ones((3, 3))), "invertible"),
    ],
)
def test_misuse_names_its_cause(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt(random_system(0))
