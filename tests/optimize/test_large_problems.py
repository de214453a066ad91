"""What takes over when the model or the fleet is large, or the batches are noisy."""

import numpy as np
import pytensor.tensor as pt
import pytest

from ftrnn import nn
from ftrnn.optimize import HessianFree, Problem, Settings, preconditioners
from ftrnn.optimize.batches import Examples
from ftrnn.optimize.preconditioners import KroneckerSketch, PooledSketch
from ftrnn.optimize.space import ParameterSpace


def test_a_batch_smaller_than_the_fleet_has_its_size_and_estimates_the_mean():
    rng = np.random.default_rng(0)
    systems = np.repeat(np.arange(40), rng.integers(1, 9, 40))
    values = systems + rng.standard_normal(len(systems))
    examples, means = Examples([values], systems, np.float64), []
    for _ in range(2000):
        [tile] = examples.draw(10, rng)
        assert np.count_nonzero(tile.shares) == len(set(tile.systems)) == 10
        means.append((tile.data[0] * tile.shares).sum())
    assert np.mean(means) == pytest.approx(values.mean(), rel=0.02)


def test_kronecker_factors_invert_a_kronecker_product():
    rng, space = np.random.default_rng(0), ParameterSpace([nn.parameter(np.zeros((3, 4)), "w")], [])
    rows = np.kron(rng.standard_normal((4, 4)), rng.standard_normal((3, 3)))
    sketch, vector = KroneckerSketch(space, iter), rng.standard_normal(12)
    for weight in (1.0, 0.3):
        sketch.absorb([(rows, np.zeros(12, int))], weight)
    expected = np.linalg.solve(rows.T @ rows + 0.1 * np.eye(12), vector)
    np.testing.assert_allclose(sketch.inverse(np.full(12, 0.1))(vector), expected, atol=1e-9)


def test_pooling_is_exact_for_systems_of_one_curvature(monkeypatch):
    monkeypatch.setattr(preconditioners, "_DEPARTURE_SHARE", 1.0)
    rng, own = np.random.default_rng(0), nn.parameter(np.zeros((5, 3)), "own", per_system=True)
    sketch = PooledSketch(ParameterSpace([own], [own]), iter)
    rows, vector = rng.standard_normal((6, 3)), rng.standard_normal(15)
    sketch.absorb([(np.tile(rows, (5, 1)), np.arange(5).repeat(6))], 1.0)
    expected = np.linalg.solve(np.kron(np.eye(5), rows.T @ rows) + 0.1 * np.eye(15), vector)
    np.testing.assert_allclose(sketch.inverse(np.full(15, 0.1))(vector), expected, atol=1e-9)


def test_a_fleet_larger_than_the_batch_learns_each_systems_offset():
    rng, (x, y), system = np.random.default_rng(0), pt.tensor3s(2), pt.lvector()
    offsets, systems = rng.standard_normal(100), np.arange(100).repeat(4)
    inputs = rng.standard_normal((400, 6, 1))
    net = nn.Sensor(1, 1, 3, 100, offset=nn.PerSystem(), radius=0.1)
    problem = Problem([x, y, system], net(x, system), nn.squared_error(y))
    settings = Settings(max_updates=80, gradient_batch=50, batch_growth=1, preconditioner="kronecker")
    data = [inputs, np.tanh(inputs) + offsets[systems, None, None], systems]
    HessianFree(problem, net.parameters, settings).fit(data)
    learned = net.weights["offset"].values.get_value()[:, 0]
    np.testing.assert_allclose(learned - learned.mean(), offsets - offsets.mean(), atol=0.05)


def test_averaging_comes_nearer_to_least_squares_than_steps_on_small_batches():
    rng, x, y = np.random.default_rng(0), pt.matrix(), pt.vector()
    inputs, noise = rng.standard_normal((4000, 20)), rng.standard_normal(4000)
    best, distances = np.linalg.lstsq(inputs, inputs.sum(1) + noise)[0], []
    weights = nn.parameter(np.zeros(20), "weights")
    problem = Problem([x, y], x @ weights, nn.squared_error(y))
    for averaging in (True, False):
        weights.set_value(np.zeros(20))
        settings = Settings(max_updates=80, gradient_batch=100, batch_growth=1, averaging=averaging)
        HessianFree(problem, [weights], settings).fit([inputs, inputs.sum(1) + noise])
        distances.append(np.square(weights.get_value() - best).sum())
    assert distances[0] < 0.4 * distances[1]
