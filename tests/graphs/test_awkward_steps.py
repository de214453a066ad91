"""Steps and uses of a recurrence that are easy to get wrong, against values worked out by hand."""

import gc
import warnings

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.gradient import disconnected_grad, jacobian, pushforward

from ftrnn import InputError, SoftSensor, nn
from ftrnn.errors import SpeedWarning
from ftrnn.graphs import compiled
from ftrnn.optimize import HessianFree, Problem, curvature_operator
from tests.fleet.test_export import run_c, run_casadi, run_numpy, run_onnx

X = pt.dtensor3("X")
ONES = np.ones((2, 3, 3))
RAMP = np.arange(1.0, 7.0).reshape(1, 3, 2)


@pytest.fixture(params=["compiled", "interpreted"])
def _either_loop(request, monkeypatch):
    if request.param == "interpreted":
        monkeypatch.setattr(compiled, "MAX_WEIGHTS", -1)
    with warnings.catch_warnings(action="error", category=SpeedWarning):
        yield


def run_of(update, inputs=X):
    """The state starts at zero, and is also the output."""
    return nn.Recurrence(
        lambda h, row, _: (update(h, row),) * 2, lambda first, _: pt.zeros_like(first), inputs
    )


def evaluate(graphs, data, mode="FAST_COMPILE"):
    return pytensor.function([X], graphs, mode)(data)


@pytest.mark.usefixtures("_either_loop")
@pytest.mark.parametrize(
    ("function", "row", "expected"),
    [
        (lambda x: pt.as_tensor([[0, 1], [-np.inf, 2]])[x[:, 0].astype("int64")], [0, 0], [0, 1]),
        (
            lambda x: pt.as_tensor([[0, 1], [-np.inf, np.nan]])[x[:, 0].astype("int64")],
            [1, 0],
            [-np.inf, np.nan],
        ),
        (lambda x: x % 0.1, [1, -1], [1 % 0.1, -1 % 0.1]),
        (lambda x: x // 0.1, [1, -1], [9, -10]),
        (pt.arcsinh, [1e160, -1e160], [369.106762059607, -369.106762059607]),
        (lambda x: pt.floor(pt.log10(x)), [1000, 1e15], [3, 15]),
        (lambda x: pt.log(pt.sigmoid(100 * x)), [-10, 10], [-1000, 0]),
        (lambda x: 1 / (1 - pt.sigmoid(x)), [40, 0], [1 + np.exp(40), 2]),
    ],
)
def test_a_value_at_the_edge(function, row, expected):
    outputs = evaluate(run_of(lambda h, x: function(x)).outputs, [[row]])
    np.testing.assert_allclose(outputs[0, 0], expected, rtol=1e-12)


@pytest.mark.usefixtures("_either_loop")
@pytest.mark.parametrize("shape", [(1,), (1, 1)])
@pytest.mark.parametrize(
    "formed", [lambda a: a, lambda a: a * pytensor.shared(np.ones(3))], ids=["step", "weight"]
)
def test_the_gradient_sums_over_a_parameter_that_is_broadcast(shape, formed):
    """Each of six columns sums to 3 + 2 a + a ** 2."""
    a = nn.parameter(np.full(shape, 0.5), "a")
    weight = formed(a)
    total = run_of(lambda h, row: weight * h + row).outputs.sum()
    gradient, slope = evaluate([pytensor.grad(total, a), pushforward(total, a, pt.ones_like(a))], ONES)
    np.testing.assert_array_equal(gradient, np.full(shape, 18.0), strict=True)
    assert slope == 18


@pytest.mark.usefixtures("_either_loop")
def test_the_gradient_sums_over_a_column_that_is_broadcast():
    found, declared = (
        evaluate(pytensor.grad(run_of(lambda h, row, at=at: row[at] * h + row).outputs.sum(), X), RAMP)
        for at in (np.s_[:, :1], np.s_[:, 0, None])
    )
    np.testing.assert_array_equal(found, declared)
    assert found[0, -1].tolist() == [1 + (3 * 1 + 3) + (3 * 2 + 4), 1]


@pytest.mark.usefixtures("_either_loop")
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: pt.log(pt.sigmoid(x)), [1, 0]),
        (lambda x: pt.log(1 + pt.exp(x)), [0, 1]),
        (lambda x: pt.exp(x) / (1 + pt.exp(x)), [0, 0]),
        (lambda x: pt.log(pt.special.softmax(x, axis=1)), [1, -1]),
        (lambda x: pt.log(1 + pt.exp(disconnected_grad(x))) + x, [1, 1]),
    ],
)
def test_a_gradient_where_exp_overflows(function, expected):
    gradient = pytensor.grad(run_of(lambda h, x: function(x)).outputs.sum(), X)
    np.testing.assert_allclose(evaluate(gradient, [[[-1000, 1000]]])[0, 0], expected)


@pytest.mark.usefixtures("_either_loop")
@pytest.mark.parametrize("shape", [(1,), (1, 1)])
@pytest.mark.parametrize("looped", [True, False])
def test_the_exact_hessian_sums_over_a_parameter_that_is_broadcast(shape, looped):
    """The cost is half the square of (3 a + 3) ** 2, so its second derivative is 54 (3 a + 3) ** 2."""
    a, targets = nn.parameter(np.full(shape, 1.0), "a"), pt.dtensor3()

    def step(state, row, system):
        return state, (a + row).sum(1, keepdims=True) ** 2

    model = nn.Recurrence(step, lambda first, _: first, X) if looped else step(None, X[:, 0], 0)[1][:, None]
    problem = Problem([X, targets], model, nn.squared_error(targets))
    matrix = curvature_operator(problem, [a], [ONES[:, :1], np.zeros((2, 1, 1))], curvature="hessian")
    assert matrix @ np.ones(1) == pytest.approx([54 * 6**2])


def test_a_model_without_a_loop_may_broadcast_too():
    a, inputs, targets = nn.parameter(np.array([0.5]), "a"), pt.dmatrix(), pt.dmatrix()
    problem = Problem([inputs, targets], (a * inputs).mean(1, keepdims=True), nn.squared_error(targets))
    matrix = curvature_operator(problem, [a], [np.array([[1.0, 2.0, 6.0]]), np.zeros((1, 1))])
    assert matrix @ np.ones(1) == pytest.approx([3.0**2])


class Steep:
    def __init__(self, inputs, outputs, hidden, systems, rng):
        self.parameters = [nn.parameter(np.full((inputs, outputs), 0.01), "readout")]

    def start(self, first, system):
        return pt.zeros_like(first)

    def step(self, state, row, system):
        return state, pt.log(pt.sigmoid(1000 * row)) @ self.parameters[0]


class Exotic(Steep):
    def step(self, state, row, system):
        return state, pt.erf(row) @ self.parameters[0]


def fitted(cell):
    log = pd.DataFrame({"u": np.sin(np.arange(200))}).assign(y=lambda log: log.u.clip(upper=0))
    sensor = SoftSensor(["u"], ["y"], architecture=cell, hidden=1, window=4, l2=0, members=2, updates=2)
    return sensor.fit({"a": log}, jobs=1), log


@pytest.mark.parametrize("run", [run_numpy, run_c, run_onnx, run_casadi])
def test_an_export_has_the_stabilising_rewrites(run, tmp_path):
    sensor, log = fitted(Steep)
    inputs, expected = log[["u"]].to_numpy(), sensor.predict(log)
    assert np.isfinite(expected).all(axis=None)
    np.testing.assert_allclose(run(sensor, "a", tmp_path, inputs[0], inputs)[0], expected, atol=1e-12)


def test_a_vectorised_jacobian_in_the_default_mode():
    outputs = run_of(lambda h, row: 0.5 * h + row).outputs
    function = pytensor.function([X], jacobian(outputs.ravel(), X, vectorize=True))
    gc.collect()
    np.testing.assert_array_equal(
        function(ONES[:1, :, :1])[:, 0, :, 0], [[1, 0, 0], [0.5, 1, 0], [0.25, 0.5, 1]]
    )


def normal(seed):
    return pt.random.normal(
        size=(2,), rng=pytensor.shared(np.random.default_rng(seed)), return_next_rng=True
    )[1]


def test_a_random_variable_from_outside_is_a_weight():
    weight = 0.5 * normal(0)
    outputs, drawn = evaluate([run_of(lambda h, row: weight * h + row).outputs, weight], RAMP)
    np.testing.assert_allclose(outputs[0, 1], drawn * RAMP[0, 0] + RAMP[0, 1])


def test_a_step_that_draws_random_numbers_is_refused():
    weight = normal(0)
    with pytest.raises(InputError, match="the step draws random numbers"):
        run_of(lambda h, row: weight * h + row + normal(1))


def test_the_optimiser_refuses_a_random_weight():
    a, weight, targets = nn.parameter(np.array(0.5), "a"), normal(0), pt.dtensor3()
    problem = Problem([X, targets], run_of(lambda h, row: a * weight * h + row), nn.squared_error(targets))
    with pytest.raises(InputError, match="the problem draws random numbers"):
        HessianFree(problem, [a]).fit([RAMP, RAMP])


def test_pymc_differentiates_a_recurrence_by_its_random_variable():
    pm = pytest.importorskip("pymc")
    with pm.Model() as model:
        keep = pm.Normal("keep")
        outputs = run_of(lambda h, row: keep * h + row, np.ones((1, 2, 1))).outputs
        pm.Normal("y", outputs[0, :, 0], observed=[1, 4])
    # The log density is -keep ** 2 / 2 - (3 - keep) ** 2 / 2, plus a constant.
    assert model.compile_dlogp(mode="FAST_COMPILE")({"keep": 0.5}) == pytest.approx([2.0])


def solved(h, row):
    return pt.linalg.solve(pt.eye(2) + row[:, :, None] * row[:, None], h + row, b_ndim=1)


@pytest.mark.parametrize(
    ("update", "cause"),
    [(lambda h, row: pt.erf(h + row), "step uses Erf,"), (solved, "step uses Solve,")],
    ids=["erf", "solve"],
)
def test_one_warning_names_the_operation_that_cannot_be_compiled(update, cause):
    total = run_of(update).outputs.sum()
    function = pytensor.function([X], [total, pytensor.grad(total, X)], "FAST_COMPILE")
    with pytest.warns(SpeedWarning, match=cause) as caught:
        _ = function(RAMP), function(RAMP[:, :2])
    assert len([x for x in caught if x.category is SpeedWarning]) == 1


def test_a_fit_warns_once_of_such_an_operation():
    with pytest.warns(SpeedWarning, match="step uses Erf,") as caught:
        sensor, log = fitted(Exotic)
    with warnings.catch_warnings(action="error", category=SpeedWarning):
        sensor.predict(log)
    assert len([x for x in caught if x.category is SpeedWarning]) == 1
