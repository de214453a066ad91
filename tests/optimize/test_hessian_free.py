import time

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy.optimize import least_squares
from scipy.signal import lfilter
from sklearn.linear_model import LogisticRegression

from ftrnn import InputError, nn
from ftrnn.optimize import HessianFree, Problem, Settings, Stop, preconditioners
from ftrnn.optimize.curvature import Linearisation
from tests.cells import Gated

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((200, 4)), RNG.standard_normal((200, 2))


def ridge(model=lambda x, w: x @ w):
    x, y, w = pt.matrix("x"), pt.matrix("y"), pytensor.shared(np.zeros((4, 2)), "w")
    return Problem([x, y], model(x, w), nn.squared_error(y), penalty=0.05 * nn.l2([w])), w


@pytest.mark.parametrize(
    "settings",
    [
        Settings(precision="float64"),
        Settings.thesis(max_updates=40),
        Settings(curvature="hessian", preconditioner="none", cg_steps=10, precision="float64"),
    ],
)
def test_ridge_regression_reaches_its_closed_form(settings):
    problem, w = ridge()
    HessianFree(problem, [w], settings).fit([X, Y])
    np.testing.assert_allclose(w.get_value(), np.linalg.solve(X.T @ X + 20 * np.eye(4), X.T @ Y), atol=1e-6)


def test_a_softmax_classifier_matches_scikit_learn():
    labels = (X[:, :3] + RNG.standard_normal((200, 3))).argmax(1)
    x, y, net = pt.matrix(), pt.matrix(), nn.MLP([4, 3])
    problem = Problem(
        [x, y],
        net(x),
        lambda logits: -(y * pt.special.log_softmax(logits, axis=1)).sum(1),
        penalty=nn.l2(net.parameters[:1]) / 400,
    )
    HessianFree(problem, net.parameters, Settings(precision="float64")).fit([X, np.eye(3)[labels]])
    peer = LogisticRegression(tol=1e-10).fit(X, labels)
    np.testing.assert_allclose(net.parameters[0].get_value(), peer.coef_.T, atol=1e-4)


def test_an_mlp_learns_what_no_linear_model_can():
    x, y, net = pt.matrix(), pt.matrix(), nn.MLP([2, 8, 1])
    problem = Problem([x, y], net(x), nn.log_cosh(y))
    result = HessianFree(problem, net.parameters, Settings(max_updates=100)).fit(
        [X[:, :2], X[:, :1] * X[:, 1:2]]
    )
    assert result.validation < 1e-3


@pytest.mark.parametrize(
    ("settings", "dense_limit"),
    [
        (Settings(max_updates=40), 2500),
        (Settings(max_updates=60), 0),
        (Settings.thesis(max_updates=40), 0),
    ],
    ids=["default", "kronecker", "thesis"],
)
def test_a_users_gated_cell_learns_two_filters(settings, dense_limit, monkeypatch):
    monkeypatch.setattr(preconditioners, "DENSE_LIMIT", dense_limit or 20)
    rng, (x, y), system = np.random.default_rng(0), pt.tensor3s(2), pt.lvector()
    inputs, systems = rng.standard_normal((300, 8, 1)), np.arange(300) % 2
    targets = lfilter([0.4], [1, -0.6], inputs, axis=1) * (1 + systems[:, None, None])
    cell = Gated(1, 1, 4, 2, rng)
    problem = Problem(
        [x, y, system], nn.Recurrence(cell.step, cell.start, x, system=system), nn.squared_error(y)
    )
    data = [inputs, targets, systems]
    result = HessianFree(problem, cell.parameters, settings).fit(
        [a[:200] for a in data], [a[200:] for a in data]
    )
    assert result.validation < 0.02 * 0.5 * (targets**2).sum(1).mean()


def test_early_stopping_leaves_the_parameters_at_the_best_update():
    (problem, w), seen = ridge(), []
    optimizer = HessianFree(problem, [w], Settings(patience=3, damping=10, precision="float64"))
    result = optimizer.fit([X, Y], [X, 0.3 * Y], callback=lambda update: seen.append(w.get_value()))
    assert (result.stop, len(result.history)) == (Stop.NO_IMPROVEMENT, result.best_update + 3)
    np.testing.assert_array_equal(w.get_value(), seen[result.best_update - 1])
    assert result.validation == pytest.approx(0.5 * ((X @ w.get_value() - 0.3 * Y) ** 2).sum(1).mean())


def test_ctrl_c_the_callback_and_the_clock_keep_the_best_parameters():
    def interrupt(update):
        raise KeyboardInterrupt

    ways = {
        Stop.INTERRUPTED: {"callback": interrupt},
        Stop.CALLBACK: {"callback": lambda update: True},
        Stop.TIME_LIMIT: {"max_seconds": 0},
    }
    for stop, way in ways.items():
        problem, w = ridge()
        result = HessianFree(problem, [w]).fit([X, Y], **way)
        assert (result.stop, result.best_update) == (stop, 1)
        assert w.get_value().any()


@pytest.mark.parametrize(
    ("model", "stop"),
    [
        (lambda x, w: x @ pt.sqrt(w), Stop.NOT_FINITE),
        (lambda x, w: x @ w + 1e3 * pt.neq(w, 0).sum(), Stop.DAMPING_OVERFLOW),
    ],
)
def test_nan_and_endless_damping_stop_with_a_reason_and_the_best_parameters(model, stop):
    problem, w = ridge(model)
    assert HessianFree(problem, [w], Settings(patience=100)).fit([X, Y]).stop is stop
    assert not w.get_value().any()


def test_only_the_given_parameters_move():
    x, y, net = pt.matrix(), pt.matrix(), nn.MLP([4, 3, 2])
    before = [parameter.get_value() for parameter in net.parameters]
    HessianFree(
        Problem([x, y], net(x), nn.squared_error(y)), net.parameters[2:], Settings(max_updates=3)
    ).fit([X, Y])
    moved = [(p.get_value() != value).any() for p, value in zip(net.parameters, before, strict=True)]
    assert moved == [False, False, True, True]


@pytest.mark.parametrize(("data", "cause"), [([X], "2 inputs"), ([X, Y[:5]], "same"), ([X, Y[:, 0]], "axes")])
def test_data_that_does_not_fit_the_problem_is_named(data, cause):
    problem, w = ridge()
    with pytest.raises(InputError, match=cause):
        HessianFree(problem, [w]).fit(data)


def test_single_precision_goes_on_in_double_before_it_reports_convergence():
    x, y, b = pt.dvector(), pt.dvector(), nn.parameter(np.array([1.0, 10.0, 500.0]), "b")
    places = np.linspace(400, 500, 35)

    def peak(b, x, exp):
        return b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2)

    heights = peak([1.5, 4, 451], places, np.exp) + 0.005 * np.random.default_rng(0).standard_normal(35)
    result = HessianFree(Problem([x, y], peak(b, x, pt.exp), nn.squared_error(y)), [b]).fit([places, heights])
    peer = least_squares(lambda b: peak(b, places, np.exp) - heights, [1.5, 4, 451], xtol=1e-14, ftol=1e-14)
    assert result.stop is Stop.CONVERGED
    np.testing.assert_allclose(np.abs(b.get_value()), peer.x, rtol=1e-6)


def test_the_time_limit_ends_an_update_that_is_under_way(monkeypatch):
    problem, w = ridge(lambda x, w: pt.tanh(x @ w))
    now, products, product = [0.0], [], Linearisation.gauss_newton

    def slow(*arguments):
        products.append(product(*arguments))
        now[0] += 1
        return products[-1]

    monkeypatch.setattr(Linearisation, "gauss_newton", slow)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    result = HessianFree(problem, [w], Settings(preconditioner="none", cg_steps=8)).fit(
        [X, Y], max_seconds=4.5
    )
    assert (result.stop, len(products), result.history) == (Stop.TIME_LIMIT, 5, ())
    assert not w.get_value().any()


@pytest.mark.parametrize("numbered", [True, False])
def test_the_last_output_of_a_recurrence_learns_a_class_by_cross_entropy(numbered):
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (300, 4, 1))
    classes = (signs[:, 0, 0] > 0) + (signs[:, 2, 0] > 0).astype(int)
    x, y, net = pt.tensor3(), pt.lvector() if numbered else pt.matrix(), nn.LSTM(1, 3, 4)
    problem = Problem([x, y], net(x).outputs[:, -1], nn.cross_entropy(y))
    data = [signs, classes if numbered else np.eye(3)[classes]]
    assert HessianFree(problem, net.parameters, Settings(max_updates=40)).fit(data).validation < 0.01


@pytest.mark.parametrize("one_hot", [False, True])
def test_a_normalised_operator_model_learns_a_markov_chain_by_likelihood(one_hot):
    rng, moves = np.random.default_rng(0), np.array([[0.9, 0.1], [0.4, 0.6]])
    symbols = np.zeros((203, 20), int)
    for at in range(1, 20):
        symbols[:, at] = rng.random(203) < moves[symbols[:, at - 1], 1]
    logs, inputs = (
        nn.parameter(0.3 * rng.standard_normal((2, 2, 2)), "logs"),
        (pt.dtensor3 if one_hot else pt.ltensor3)(),
    )

    def step(state, row, system):
        operators = pt.exp(logs) / pt.exp(logs).sum((0, 1), keepdims=True)
        chosen = pt.tensordot(row, operators, 1) if one_hot else operators[row[:, 0]]
        moved = (chosen @ state[:, :, None])[:, :, 0]
        probability = moved.sum(1, keepdims=True)
        return moved / probability, probability

    run = nn.Recurrence(step, lambda first, _: pt.full((first.shape[0], 2), 0.5), inputs)
    problem = Problem([inputs], run, lambda probabilities: -pt.log(probabilities[:, 1:]).mean((1, 2)))
    result = HessianFree(problem, [logs], Settings(max_updates=40)).fit(
        [np.eye(2)[symbols] if one_hot else symbols[..., None]]
    )
    assert result.stop is not Stop.NOT_FINITE
    assert result.validation == pytest.approx(
        -np.log(moves[symbols[:, :-1], symbols[:, 1:]]).mean(), abs=0.005
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_random_model_is_refused():
    problem, w = ridge(lambda x, w: x @ w + pt.random.normal(rng=pytensor.shared(np.random.default_rng(0))))
    with pytest.raises(InputError, match="draws random numbers"):
        HessianFree(problem, [w]).fit([X, Y])
