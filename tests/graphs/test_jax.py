"""In JAX mode a recurrence is a `scan`, with the compiled loop's values and gradients."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.gradient import pushforward

from ftrnn import nn
from tests.cells import Gated

pytest.importorskip("jax")
RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _no_rewrite_may_fail():
    with pytensor.config.change_flags(on_opt_error="raise"):
        yield


def check(inputs, graphs, values):
    found, expected = (pytensor.function(inputs, graphs, mode)(*values) for mode in ("JAX", "FAST_COMPILE"))
    for result, wanted in zip(found, expected, strict=True):
        assert np.any(wanted)
        np.testing.assert_allclose(result, wanted, atol=1e-10)


@pytest.mark.parametrize("windows", [1, 3])
def test_the_gradient_of_a_fitted_simulator(simulator, windows):
    inputs = [pt.tensor(shape=(windows, 2)), pt.tensor(shape=(windows, 4, 1))]
    states = simulator.graph("a")(*inputs)
    values = [RNG.standard_normal(x.type.shape) for x in inputs]
    check(inputs, [states, *pytensor.grad((states**2).sum(), inputs)], values)


def test_the_gradient_of_a_fitted_sensor(sensor):
    inputs = pt.tensor(shape=(2, 4, 2))
    check([inputs], [pytensor.grad(sensor.graph("a")(inputs).sum(), inputs)], [RNG.random((2, 4, 2))])


@pytest.mark.parametrize(
    "cell",
    [Gated(2, 1, 3, 2, RNG), nn.Sensor(2, 1, 3, 2, transition=nn.Factored(2))],
    ids=["gated", "factored"],
)
def test_the_derivatives_by_the_weights_with_a_system_for_each_window(cell):
    inputs, system = pt.tensor(shape=(3, 4, 2)), pt.tensor(shape=(3,), dtype="int64")
    outputs = nn.Recurrence(cell.step, cell.start, inputs, system=system).outputs
    pushed = pushforward(outputs, cell.parameters, cell.parameters, use_op_pushforward=True)
    graphs = [pushed, *pytensor.grad(pt.sin(outputs).sum(), cell.parameters)]
    check([inputs, system], graphs, [RNG.standard_normal((3, 4, 2)), [1, 0, 1]])


def test_values_need_no_fixed_shapes():
    inputs, system, net = pt.tensor3(), pt.lvector(), nn.GRU(2, 1, 3, 2, bias=nn.PerSystem())
    check([inputs, system], [net(inputs, system).outputs], [RNG.standard_normal((3, 4, 2)), [1, 0, 1]])


def test_the_gradient_sums_over_a_parameter_that_is_broadcast():
    a, inputs = nn.parameter(np.array([0.5]), "a"), pt.tensor(shape=(2, 3, 3))
    run = nn.Recurrence(lambda h, x, _: (a * h + x,) * 2, lambda first, _: pt.zeros_like(first), inputs)
    gradient = pytensor.function([inputs], pytensor.grad(run.outputs.sum(), a), "JAX")
    assert gradient(np.ones((2, 3, 3))).tolist() == [18]
