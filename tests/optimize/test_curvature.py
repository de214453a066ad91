"""Every derivative of the fast path against dense finite differences of the whole `scan` graph."""

from functools import cache

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from ftrnn import nn
from ftrnn.graphs import compiled
from ftrnn.graphs.scans import Scanned
from ftrnn.optimize import Problem
from ftrnn.optimize.curvature import Linearisation
from ftrnn.optimize.objective import Objective
from ftrnn.optimize.preconditioners import DenseSketch
from tests.cells import Gated

NETS = {
    "ftrnn": lambda: nn.Simulator(2, 2, 2, 2, nn.Architecture.named("ftrnn", simulator=True)),
    "simulator": lambda: nn.Simulator(2, 2, 2, 2, nn.Architecture.named("default", simulator=True)),
    "sensor": lambda: nn.Sensor(2, 2, 2, 2, nn.Architecture.named("default", simulator=False)),
    "gated": lambda: Gated(2, 2, 2, 2, np.random.default_rng(0)),
    "reversed": lambda: nn.GRU(2, 2, 2, 2, bias=nn.PerSystem()),
    "mixed": lambda: nn.Sensor(2, 2, 2, 2, bias=nn.PerSystem()),
}
MIXING = nn.parameter(np.zeros((2, 2)), "mixing")
# Models that are expressions of a recurrence, and the parameters that they add.
HEADS = {
    "reversed": (lambda outputs, hidden: outputs[:, ::-1], []),
    "mixed": (lambda outputs, hidden: pt.tanh(hidden @ MIXING) * outputs[:, -1, None], [MIXING]),
}
EXAMPLES = 5


class Case:
    def __init__(self, name):
        rng, net = np.random.default_rng(1), NETS[name]()
        first, inputs, target, mask, system = symbols = [pt.matrix(), *pt.tensor3s(3), pt.lvector()]
        run = nn.Recurrence(net.step, net.start, inputs, first=first, system=system)
        self.data = [rng.standard_normal((EXAMPLES, 2)), *rng.standard_normal((2, EXAMPLES, 3, 2))]
        self.data += [rng.integers(0, 3, (EXAMPLES, 3, 2)) / 2, np.array([1, 0, 1, 1, 0])]
        head, self._parameters = HEADS.get(name, (lambda outputs, hidden: outputs, []))
        self._parameters = [*net.parameters, *self._parameters]
        model = head(run.outputs, run.hidden) if name in HEADS else run
        self.objective = Objective(
            Problem(symbols, model, nn.squared_error(target, mask)), self._parameters, np.float64
        )
        scanned = Scanned(run.trace, system, first, inputs).sequences
        self.at, self.vector = 0.5 * rng.standard_normal((2, self.objective.space.size))
        self._scan = pytensor.function(
            symbols, [head(*scanned), scanned[1]], "FAST_COMPILE", on_unused_input="ignore"
        )
        steps = 1e-6 * np.eye(len(self.at))
        moved = [zip(self.scanned(self.at + h), self.scanned(self.at - h), strict=True) for h in steps]
        slopes = [[(up - down) / 2e-6 for up, down in pair] for pair in moved]
        self.jacobian, self.hidden_jacobian = (np.array(x).T for x in zip(*slopes, strict=True))
        self.weights = self.data[3].ravel() / EXAMPLES
        self.errors = self.scanned(self.at)[0] - self.data[2].ravel()

    def scanned(self, vector):
        for parameter, value in zip(self._parameters, self.objective.space.unpack(vector), strict=True):
            parameter.set_value(value.copy())
        return [x.ravel() for x in self._scan(*self.data)]

    def linearised(self, at=None):
        tiles = self.objective.examples(self.data).draw(None, np.random.default_rng(0))
        return Linearisation(self.objective, self.at if at is None else at, tiles)

    def matrix(self, structural):
        held = self.hidden_jacobian.T @ self.hidden_jacobian / EXAMPLES
        return self.jacobian.T * self.weights @ self.jacobian + structural * held


built = cache(Case)


@pytest.fixture(params=[(name, way) for name in NETS for way in ("compiled", "interpreted")], ids=str)
def case(request, monkeypatch):
    if request.param[1] == "interpreted":
        monkeypatch.setattr(compiled, "MAX_WEIGHTS", 0)
    return built(request.param[0])


def test_loss_and_gradient(case):
    loss, gradient = case.linearised().gradient()
    assert loss == pytest.approx(0.5 * case.weights @ case.errors**2)
    np.testing.assert_allclose(gradient, (case.weights * case.errors) @ case.jacobian, atol=1e-7)


@pytest.mark.parametrize("structural", [0, 0.3])
def test_gauss_newton_product(case, structural):
    product = case.linearised().gauss_newton(case.vector, structural)
    np.testing.assert_allclose(product, case.matrix(structural) @ case.vector, atol=1e-7)


def test_the_curvature_along_a_vector(case):
    along = case.linearised().gauss_newton_along(case.vector, 0.3)
    assert along == pytest.approx(case.vector @ case.matrix(0.3) @ case.vector)


@pytest.mark.parametrize("name", HEADS)
def test_an_expression_of_a_recurrence_keeps_the_systems_blocks_of_the_fast_path(name):
    assert built(name).objective.space.systems == 2


def test_squared_gradients_of_each_example(case):
    each = ((EXAMPLES * case.weights * case.errors)[:, None] * case.jacobian).reshape(EXAMPLES, 6, -1).sum(1)
    np.testing.assert_allclose(case.linearised().squared_gradients(), (each**2).mean(0), atol=1e-7)


def test_the_bend_is_the_gradient_of_what_the_tangent_misses(case):
    step = 0.1 * case.vector
    missed = case.scanned(case.at + step)[0] - case.scanned(case.at)[0] - case.jacobian @ step
    np.testing.assert_allclose(
        case.linearised().bend(step), (case.weights * missed) @ case.jacobian, atol=1e-7
    )


def test_the_mean_sketch_inverts_the_damped_matrix(case):
    model, rng, sketch = case.linearised(), np.random.default_rng(0), DenseSketch(case.objective.space)
    for draw in range(400):
        sketch.absorb(model.sketch(rng, 0.3), 1 / (draw + 1))
    damping = np.full(len(case.at), 0.3)
    solved = sketch.inverse(damping)(case.matrix(0.3) @ case.vector + damping * case.vector)
    assert np.linalg.norm(solved - case.vector) < 0.1 * np.linalg.norm(case.vector)


@pytest.mark.parametrize("name", ["ftrnn", "sensor", "gated"])
def test_the_exact_hessian_product_is_the_change_of_the_gradient(name):
    case = built(name)
    up, down = (case.linearised(case.at + h * case.vector).gradient()[1] for h in (1e-6, -1e-6))
    held = (case.matrix(0.3) - case.matrix(0)) @ case.vector
    np.testing.assert_allclose(
        case.linearised().hessian(case.vector, 0.3), (up - down) / 2e-6 + held, atol=1e-6
    )


def test_a_users_own_scan_has_the_same_product_as_the_fast_path():
    rng, (inputs, target), start = np.random.default_rng(0), pt.tensor3s(2), pt.matrix()
    matrix = nn.parameter(rng.standard_normal((2, 2)), "matrix")

    def step(row, hidden):
        return pt.tanh(hidden @ matrix + row)

    scanned = pytensor.scan(step, inputs.swapaxes(0, 1), start, return_updates=False).swapaxes(0, 1)
    looped = nn.Recurrence(lambda h, x, _: (step(x, h),) * 2, lambda first, _: first, inputs, first=start)
    data, products = [rng.standard_normal((4, 2)), *rng.standard_normal((2, 4, 3, 2))], []
    for model in (scanned, looped):
        problem = Problem([start, inputs, target], model, nn.squared_error(target))
        objective = Objective(problem, [matrix], np.float64)
        tiles = objective.examples(data).draw(None, np.random.default_rng(0))
        products.append(Linearisation(objective, np.arange(4) / 4, tiles).gauss_newton(np.ones(4)))
    np.testing.assert_allclose(*products, atol=1e-12)
