from dataclasses import replace

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.compile.mode import Mode

from ftrnn.errors import DataWarning, InputError
from ftrnn.oom import SequentialSystem, graphs, stages
from ftrnn.oom.learn import solvers
from ftrnn.optimize import HessianFree, Problem, Settings
from tests.oom.sources import HMM, TIGER, draw, random_system, values, words

INPUTS = [pt.dvector("sigma"), pt.dtensor3("tau"), pt.dvector("omega"), pt.lvector("codes")]


@pytest.fixture(autouse=True)
def _no_c_compiler():
    """PyTensor would build a module for each constant that it folds."""
    with pytensor.config.change_flags(cxx=""):
        yield


def evaluator(graph):
    value = graph(*INPUTS)
    function = pytensor.function(INPUTS, [value, *pt.grad(value, INPUTS[:3])], mode=Mode("py", None))
    return lambda system, word: function(system.sigma, system.tau, system.omega, system.encode(word))


def test_the_word_function_matches_the_system():
    evaluate, system = evaluator(graphs.word_function), random_system(0)
    for word in ("", "b", "abbab"):
        assert evaluate(system, word)[0] == pytest.approx(system(word))


def test_the_log_likelihood_survives_a_long_word_and_its_gradient_matches_finite_differences():
    evaluate, system = evaluator(graphs.log_likelihood), HMM.system()
    long = HMM.sample(1200, 0).symbols
    assert system(long) == 0
    assert evaluate(system, long)[0] == pytest.approx(HMM.log_likelihood(long))
    for name, gradient in zip(("sigma", "tau", "omega"), evaluate(system, "abcca")[1:], strict=True):
        step = 1e-7 * np.random.default_rng(0).standard_normal(gradient.shape)
        up, down = (replace(system, **{name: getattr(system, name) + way * step})("abcca") for way in (1, -1))
        assert np.sum(gradient * step) == pytest.approx(np.log(up / down) / 2, rel=1e-6)


def test_a_matrix_of_padded_words_gives_each_words_value():
    system, padded = HMM.system(), np.array([[0, 1, 2, 2], [1, 0, -1, -1], [-1, -1, -1, -1]])
    given, expected = (system.sigma, system.tau, system.omega), [system(x) for x in ("abcc", "ba", "")]
    assert_allclose(graphs.word_function(*given, padded).eval(mode=Mode("py", None)), expected)
    logs = graphs.log_likelihood(*given, padded).eval(mode=Mode("py", None))
    assert_allclose(logs, np.log(expected), atol=1e-12)
    with pytest.raises(InputError, match="a word a row, not 3 axes"):
        graphs.log_likelihood(*given, padded[None])


def coin_likelihood(codes, logit):
    heads = pt.sigmoid(logit)
    return graphs.log_likelihood(np.ones(1), pt.stack([heads, 1 - heads])[:, None, None], np.ones(1), codes)


def test_the_optimiser_maximises_the_likelihood_of_a_matrix_of_words():
    codes, logit, tosses = pt.lmatrix(), pytensor.shared(0.0), np.array([[0, 0, 1], [0, 0, -1]])
    problem = Problem([codes], coin_likelihood(codes, logit), lambda likelihood: -likelihood)
    HessianFree(problem, [logit], Settings(max_updates=30)).fit([tosses])
    assert logit.get_value() == pytest.approx(np.log(4 / 1), abs=1e-2)


@pytest.mark.filterwarnings("error::ftrnn.errors.DataWarning")
@pytest.mark.parametrize(
    "mapped",
    [
        lambda one, codes: pytensor.map(one, [codes], return_updates=False),
        lambda one, codes: pt.vectorize(one, signature="(n)->()")(codes),
    ],
    ids=["map", "vectorize"],
)
def test_mapping_the_likelihood_over_words_draws_advice_before_any_work(mapped):
    codes, logit = pt.lmatrix(), pytensor.shared(0.0)
    problem = Problem([codes], mapped(lambda word: coin_likelihood(word, logit), codes), lambda x: -x)
    with pytest.raises(DataWarning, match="log_likelihood a matrix with a word a row"):
        HessianFree(problem, [logit]).fit([np.zeros((2, 3), int)])


@pytest.fixture(scope="module")
def hankel():
    """Rank-deficient and not square, as real ones are: the empty word's row is the sum of the letters'."""

    class Words:
        def select(self, corpus):
            return words(range(3), 2)[:11], words(range(3), 2)

    return stages.estimate_hankel(stages.Corpus.of(draw("stationary", 3000, 0)), Words())


def numpy_learner(hankel, rows, columns, block_weights=None, lambda_=1.0):
    """Dimension 3. TLS follows the slides to the letter: tau_z = lambda / w_z U_z U^-1."""
    c = np.linalg.svd(rows[:, None] * hankel.block * columns)[0][:, :3].T * rows
    a, shifted = c @ hankel.block, [c @ hankel.shifted(code).toarray() for code in range(3)]
    if block_weights is None:
        solved = np.linalg.lstsq((a * columns).T, (np.vstack([*shifted, hankel.past_values]) * columns).T)[
            0
        ].T
        tau = solved[:-1].reshape(3, 3, 3)
    else:
        stack = np.vstack([lambda_ * a, *(block_weights[:, None, None] * shifted), hankel.past_values])
        left = np.linalg.svd(stack * columns)[0][:, :3]
        solved = lambda_ * left[3:] @ np.linalg.inv(left[:3])
        tau = solved[:-1].reshape(3, 3, 3) / block_weights[:, None, None]
    return SequentialSystem("abc", solved[-1], tau, c @ hankel.start_values)


def evaluated(system):
    return SequentialSystem("abc", *pytensor.function([], list(system), mode=Mode("py", None))())


def test_each_learners_graph_matches_numpy(hankel):
    blocks, w = graphs.HankelBlocks.of(hankel), stages.Weights.inverse_deviations(hankel)
    weighted, tls = (w.rows, w.columns), (np.array([0.2, 0.7, 1.5]), 0.6)
    for graph, expected in (
        (graphs.spectral(blocks, 3), numpy_learner(hankel, np.ones(13), np.ones(11))),
        (graphs.weighted_least_squares(blocks, 3, *weighted), numpy_learner(hankel, *weighted)),
        (
            graphs.weighted_total_least_squares(blocks, 3, *weighted, *tls),
            numpy_learner(hankel, *weighted, *tls),
        ),
    ):
        assert_allclose(values(evaluated(graph)), values(expected), rtol=1e-8)


def test_the_gradient_through_tls_by_every_weight_and_the_data_matches_finite_differences(hankel):
    w, rng = stages.Weights.inverse_deviations(hankel), np.random.default_rng(0)
    point = [hankel.block, w.rows, w.columns, hankel.letter_values, np.array(0.6)]
    block, *weights = variables = [pt.tensor(dtype="float64", shape=(None,) * x.ndim) for x in point]
    blocks = graphs.HankelBlocks.of(hankel)._replace(block=block)
    sigma, tau, omega = graphs.weighted_total_least_squares(blocks, 3, *weights)
    slopes = pt.grad(pt.log(sigma @ tau[2] @ tau[0] @ tau[1] @ omega), variables)

    def value(number, step):
        block, *weights = (x + step if at == number else x for at, x in enumerate(point))
        return np.log(numpy_learner(replace(hankel, block=block), *weights)("bac"))

    for number, slope in enumerate(pytensor.function(variables, slopes, mode=Mode("py", None))(*point)):
        step = 1e-5 * point[number] * rng.standard_normal(slope.shape)
        assert np.sum(slope * step) == pytest.approx(
            (value(number, step) - value(number, -step)) / 2, rel=1e-4
        )


def test_a_stage_that_is_given_a_variable_returns_its_graph(hankel):
    w, subspace = stages.Weights.inverse_deviations(hankel), stages.Spectral().subspace(hankel)
    c, symbolic = subspace.characteriser(3), stages.Weights(w.rows, pt.as_tensor(w.columns))
    for stage, arrays, variables in (
        (stages.learning_equations, (c, subspace.right[:, :3]), (pt.as_tensor(c), subspace.right[:, :3])),
        (stages.least_squares, (c, w), (c, symbolic)),
        (stages.total_least_squares, (c, w, None, 2.0), (c, w, None, pt.as_tensor(2.0))),
    ):
        assert_allclose(
            values(evaluated(stage(hankel, *variables))), values(stage(hankel, *arrays)), rtol=1e-9
        )
    with pytest.raises(InputError, match=r"use ftrnn\.oom\.graphs"):
        stages.Subspace.of(hankel, symbolic)


@pytest.mark.parametrize("solver", ["ls", "tls"])
def test_a_large_problem_solved_in_parts_gives_the_graphs_system(hankel, solver, monkeypatch):
    w = stages.Weights.inverse_deviations(hankel)
    expected = numpy_learner(hankel, w.rows, w.columns, hankel.letter_values if solver == "tls" else None)
    for most in (solvers.MOST_IN_ONE_GRAPH, 0):
        monkeypatch.setattr(solvers, "MOST_IN_ONE_GRAPH", most)
        assert_allclose(values(stages.Spectral(solver=solver).learn(hankel, 3)), values(expected), rtol=1e-8)


@pytest.mark.parametrize(("system", "actions"), [(HMM.system(), 1), (TIGER.system(), 2)])
def test_the_recurrences_loss_is_minus_the_log_likelihood(system, actions):
    codes = np.random.default_rng(0).integers(len(system.alphabet), size=(3, 6))
    mask = np.arange(6) < np.array([[6], [2], [0]])
    run = graphs.recurrence(system.sigma, system.tau, system.omega, codes, floor=1e-9)
    losses = graphs.cross_entropy(codes, mask, actions)(run.outputs).eval(mode=Mode("py", None))
    expected = [
        system([system.alphabet[code] for code in row[kept]]) for row, kept in zip(codes, mask, strict=True)
    ]
    assert_allclose(np.exp(-losses), expected, rtol=1e-6)


def test_any_operators_become_a_process_and_a_process_stays():
    wild, tiger = random_system(0, 3, "abcd"), TIGER.system()
    tau = graphs.as_process(wild.sigma, wild.tau, actions=2).eval(mode=Mode("py", None))
    assert_allclose(wild.sigma @ tau.reshape(2, 2, 3, 3).sum(axis=1), [wild.sigma] * 2)
    assert_allclose(
        graphs.as_process(tiger.sigma, tiger.tau, 2).eval(mode=Mode("py", None)), tiger.tau, atol=1e-15
    )
