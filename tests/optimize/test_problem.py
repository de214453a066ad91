"""A problem's expressions and its operator, against dense finite differences of a model written in NumPy."""

from functools import cache

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy.sparse.linalg import eigsh

from ftrnn import nn
from ftrnn.optimize import Problem, conjugate_gradient, curvature_operator

RNG = np.random.default_rng(0)
DATA = [RNG.standard_normal((7, 3, 1)), RNG.standard_normal((7, 3, 1)), np.array([1, 0, 1, 1, 0, 1, 1])]
NET = nn.Sensor(1, 1, 2, 2, transition=nn.Factored(1), bias=nn.PerSystem())
SHAPES = [x.get_value().shape for x in NET.parameters]
AT, VECTOR = 0.7 * RNG.standard_normal((2, sum(map(np.prod, SHAPES))))
# JAX needs the number of steps to be fixed in the gradient of a scan.
SYMBOLS = [pt.tensor(dtype=x.dtype.name, shape=x.shape) for x in DATA]
PROBLEM = Problem(
    SYMBOLS, NET(SYMBOLS[0], SYMBOLS[2]), nn.log_cosh(SYMBOLS[1]), penalty=0.1 * nn.l2(NET.parameters)
)


def arrays(vector):
    return [
        x.reshape(shape)
        for x, shape in zip(np.split(vector, np.cumsum([*map(np.prod, SHAPES)])), SHAPES, strict=False)
    ]


for parameter, value in zip(NET.parameters, arrays(AT), strict=True):
    parameter.set_value(value)


def errors(vector):
    (into, gains, out, drive, bias, readout, offset), (inputs, targets, systems) = arrays(vector), DATA
    hidden, outputs = np.zeros((7, 2)), []
    for row in inputs.swapaxes(0, 1):
        hidden = np.tanh(hidden @ into * gains[systems] @ out + row @ drive + bias[systems])
        outputs.append(hidden @ readout + offset)
    return (np.stack(outputs, 1) - targets).ravel()


def cost(vector):
    return np.log(np.cosh(errors(vector))).sum() / 7 + 0.1 * vector @ vector


def slopes(function, at, step):
    return np.array([(function(at + h) - function(at - h)) / (2 * step) for h in step * np.eye(len(at))])


@cache
def dense(curvature):
    if curvature == "hessian":
        return slopes(lambda x: slopes(cost, x, 1e-4), AT, 1e-4)
    jacobian = slopes(errors, AT, 1e-6)
    return jacobian / np.cosh(errors(AT)) ** 2 @ jacobian.T / 7 + 0.2 * np.eye(len(AT))


@pytest.mark.filterwarnings("error:Numba will use object mode")
@pytest.mark.parametrize("mode", ["FAST_COMPILE", "JAX"])
def test_the_cost_and_its_derivatives_as_expressions(mode):
    if mode == "JAX":
        pytest.importorskip("jax")
    vectors, parameters = [x.type() for x in NET.parameters], NET.parameters
    lists = [PROBLEM.gradient(parameters), PROBLEM.gauss_newton(parameters, vectors)]
    expected = [slopes(cost, AT, 1e-6), dense("gauss-newton") @ VECTOR, dense("hessian") @ VECTOR]
    if mode != "JAX":  # which would take long
        lists.append(PROBLEM.hessian(parameters, vectors))
    function = pytensor.function(
        [*SYMBOLS, *vectors], [PROBLEM.cost, *(x for each in lists for x in each)], mode
    )
    value, *results = function(*DATA, *arrays(VECTOR))
    assert value == pytest.approx(cost(AT))
    flat = np.concatenate([np.ravel(x) for x in results])
    np.testing.assert_allclose(flat, np.concatenate(expected[: len(lists)]), atol=2e-6)


@pytest.mark.parametrize("curvature", ["gauss-newton", "hessian"])
def test_the_operator_is_the_dense_matrix_and_serves_scipy(curvature):
    operator = curvature_operator(PROBLEM, NET.parameters, DATA, curvature=curvature)
    np.testing.assert_allclose(operator @ np.eye(len(AT)), dense(curvature), atol=1e-6)
    largest = eigsh(operator, 1, which="LA", v0=VECTOR)[0]
    assert largest == pytest.approx(np.linalg.eigvalsh(dense(curvature))[-1])


def test_conjugate_gradients_solve_with_the_operator():
    solution = conjugate_gradient(curvature_operator(PROBLEM, NET.parameters, DATA), VECTOR)
    np.testing.assert_allclose(solution.point, np.linalg.solve(dense("gauss-newton"), VECTOR), atol=1e-6)


def test_vectors_must_match_the_parameters():
    with pytest.raises(ValueError, match="one array for each parameter"):
        PROBLEM.gauss_newton(NET.parameters, arrays(VECTOR)[1:])
