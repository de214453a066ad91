"""The filter against Kalman's equations, written out, and the noise model against known noise."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.signal import lfilter

from ftrnn import Simulator, SoftSensor, nn
from ftrnn.fleet.learn.variances import most_likely
from ftrnn.fleet.model.belief import Belief
from ftrnn.fleet.model.linear import Linear as LinearErrors
from ftrnn.fleet.model.noise import Signal
from ftrnn.fleet.model.system import System
from ftrnn.fleet.track import kalman as equations
from ftrnn.fleet.track import log, tracker
from ftrnn.graphs import compiled, compiled_step
from tests.fleets import QUICK, heater, spring, springs

pytestmark = pytest.mark.filterwarnings("ignore::ftrnn.DataWarning")


@pytest.fixture
def textbook(monkeypatch):
    """The filter without its guards: no reading is doubted, and no variance follows the errors."""
    monkeypatch.setattr(tracker, "Rules", partial(equations.Rules, outlier=np.inf, memory=np.inf))


def kalman(mean, covariance, move, shocks, loads, white, measured, last_seen):
    """Each row's prediction and its variance, by filtering afresh up to the last row that it may see."""
    found = []
    for row, seen in enumerate(last_seen):
        x, p = mean, covariance
        for t in range(row):
            if t <= seen and (known := ~np.isnan(measured[t])).any():
                h = loads[t][known]
                gain = p @ h.T @ np.linalg.inv(h @ p @ h.T + np.diag(white[known]))
                x, p = x + gain @ (measured[t][known] - h @ x), p - gain @ h @ p
            a, b = move(t)
            x, p = a @ x + b, a @ p @ a.T + shocks
        found.append((loads[row] @ x, np.diag(loads[row] @ p @ loads[row].T) + white))
    return np.swapaxes(found, 0, 1)


def tracked(model, table, delay, horizon):
    """The mean and the variance, which is the same at every level."""
    model = replace(model, calibration=replace(model.calibration, profile=None))
    run = log.track(System.of(model, "b"), table, log.Schedule(delay, horizon), bands=True)
    return run.mean, (run.spread / equations.MEAN_SIZE) ** 2 / model.systems["b"].error_ratio


@pytest.mark.parametrize(("delay", "horizon"), [(0, 1), (2, 5)])
def test_a_sensors_filter_is_kalmans_on_its_linearised_errors(sensor, textbook, delay, horizon):
    model, table = sensor._model, heater(1.6, 40, 3)
    table.loc[np.arange(40) % 3 == 1, "heat"] = np.nan
    processes = [(Signal.OFFSET, 4, 0), (Signal.OFFSET, 30, 7), (Signal.LEVEL, 200, 0), (Signal.MODES, 20, 0)]
    sizes, modes = np.array([0.1, 0.2, 0.3, 0.4]), model.noise_model.modes[:2]
    noise = replace(
        model.noise_model,
        modes=modes,
        centres=np.zeros((1, 2)),
        trust=np.ones(1),
        processes=np.array(processes, float),
        variances=sizes[:, None] ** 2,
        white=np.array([0.01]),
    )

    def run(own):
        inputs = table[["power", "wind"]].to_numpy()
        return model.dynamics.run_each(own, inputs[:1], inputs[None])[:, 0, :, 0]

    own, spread = model.own_of("b"), model.dynamics.scalings.outputs.spread[0]
    slopes = [sizes[3] * (run(own + 1e-6 * x) - run(own - 1e-6 * x))[0] / 2e-6 for x in modes]
    loads = np.column_stack([np.tile(spread * np.array([0.1, 0.2, 0, 0.3]), (40, 1)), *slopes])[:, None]
    cos, sin, free = np.cos(2 * np.pi / 7), np.sin(2 * np.pi / 7), run(own).mean(0)[:, None]
    a = block_diag(np.exp(-1 / 4), np.exp(-1 / 30) * np.array([[cos, sin], [-sin, cos]]), np.exp(-1 / 200))
    a, seen = block_diag(a, np.exp(-1 / 20) * np.eye(2)), (np.arange(40) - 1) // horizon * horizon - delay
    errors, white = table[["heat"]].to_numpy() - free, noise.white * spread**2
    mean, variance = kalman(
        np.zeros(6), np.eye(6), lambda _: (a, 0), np.eye(6) - a @ a.T, loads, white, errors, seen
    )
    systems = {name: replace(x, variances=None, covariance=None) for name, x in model.systems.items()}
    found = tracked(replace(model, noise_model=noise, systems=systems), table, delay, horizon)
    np.testing.assert_allclose(found, [free + mean, variance], atol=1e-7)


class Linear:
    def __init__(self, inputs, outputs, hidden, systems, rng):
        self.a = nn.parameter(0.8 * np.eye(outputs), "a")
        self.b = nn.parameter(np.zeros((inputs, outputs)), "b")
        self.parameters = [self.a, self.b]

    def start(self, first, system):
        return first

    def step(self, state, row, system):
        return (state @ self.a + row @ self.b,) * 2


@pytest.fixture(scope="module")
def linear():
    return Simulator(["force"], ["x", "v"], architecture=Linear, **QUICK | {"members": 1}).fit(
        springs(), jobs=1
    )


@pytest.mark.parametrize(("delay", "horizon"), [(0, 1), (3, 1), (1, 4)])
def test_a_simulators_filter_is_kalmans_on_a_linear_system(linear, textbook, delay, horizon):
    rng, model, table = np.random.default_rng(0), linear._model, spring(1.5, 40, 3)
    measured = table[["x", "v"]].to_numpy() + 0.05 * rng.standard_normal((40, 2))
    measured[1:][rng.random((39, 2)) < 0.4] = np.nan
    table[["x", "v"]], spread = measured, model.dynamics.scalings.outputs.spread
    noise = replace(
        model.noise_model,
        processes=np.array([(Signal.LEVEL, 1.0, 0)]),
        variances=np.full((1, 2), 1e-30),
        white=np.array([0.01, 0.03]),
        shocks=np.array([0.002, 0.005]),
    )

    def step(state, force):
        return np.array([*linear.stream(state, "b").step([force]).values()])

    rest = step([0, 0], 0)
    a, b = np.transpose([step(x, 0) - rest for x in np.eye(2)]), step([0, 0], 1) - rest
    white, seen = noise.white * spread**2, (np.arange(40) - 1) // horizon * horizon - delay
    later = np.vstack([np.full(2, np.nan), measured[1:]])
    expected = kalman(
        measured[0],
        np.diag(white),
        lambda t: (a, rest + b * table.force[t]),
        np.diag(noise.shocks * spread**2),
        [np.eye(2)] * 40,
        white,
        later,
        seen,
    )
    found = np.array(tracked(replace(model, noise_model=noise), table, delay, horizon))
    np.testing.assert_allclose(found[:, seen >= 0], expected[:, seen >= 0], atol=1e-9)
    assert np.isnan(found[0, seen < 0]).all()


def test_a_step_that_is_left_to_numpy_tracks_alike(sensor, simulator, monkeypatch):
    cases = [partial(sensor.predict, heater(1.6, 30, 3)), partial(simulator.predict, spring(1.7, 30, 3))]
    expected = [predict("b", track=True, interval=0.9) for predict in cases]
    monkeypatch.setattr(compiled, "MAX_WEIGHTS", 0)
    for predict, table in zip(cases, expected, strict=True):
        np.testing.assert_allclose(predict("b", track=True, interval=0.9), table, atol=1e-9)


def test_the_most_likely_variances_are_those_that_made_the_errors():
    rng, lags = np.random.default_rng(0), np.abs(np.subtract.outer(np.arange(40), np.arange(40)))
    kernels, true = np.array([np.eye(40), np.exp(-lags / 10), np.cos(lags)]), np.array([0.5, 2.0, 0])
    errors = rng.multivariate_normal(np.zeros(40), np.tensordot(true, kernels, 1), 300)
    errors[::2, 30:] = np.nan
    variances = most_likely(errors, np.tile(kernels, (300, 1, 1, 1)).astype("f4"))
    np.testing.assert_allclose(variances, true, rtol=0.1, atol=0.01)


def test_a_learned_noise_model_is_nearly_as_good_as_knowing_the_noise():
    def disturbed(rows, seed):
        """The disturbance is autoregressive, so its best prediction is known."""
        table, shocks = heater(1.4, rows, seed), 0.3 * np.random.default_rng(seed + 100).standard_normal(rows)
        return table.assign(heat=table.heat + lfilter([1], [1, -0.9], shocks))

    sensor = SoftSensor(["power", "wind"], ["heat"], **QUICK).fit(disturbed(4000, 0), jobs=1)
    later = disturbed(3000, 1)
    found, errors = sensor.score(later, track=True).loc["heat"], later.heat - sensor.predict(later).heat
    # The oracle corrects the same network, whose own error no filter can take away.
    assert found.rmse < 1.02 * (errors - 0.9 * errors.shift()).std()
    assert found.coverage == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("part", ["white", "centres", "shocks"])
def test_machine_code_is_not_called_with_an_array_of_the_wrong_shape(simulator, part):
    model = simulator._model
    noise = replace(model.noise_model)
    assert noise.latent  # as made from the sound arrays
    vars(noise)[part] = getattr(noise, part)[:1]
    with pytest.raises(ValueError, match="of the shape"):
        tracker.Tracker(System.of(replace(model, noise_model=noise), "b"), 0, 1, 1, True)


def test_a_compiled_step_is_not_bound_to_a_buffer_of_the_wrong_shape(sensor, monkeypatch):
    sizes = compiled_step.Sizes
    monkeypatch.setattr(compiled_step, "Sizes", lambda state, columns, _: sizes(state, columns, [2]))
    with pytest.raises(ValueError, match="time loop needs an array of the shape"):
        sensor.stream("b", track=True)


def test_a_belief_is_conditioned_as_a_gaussian_is():
    rng = np.random.default_rng(0)
    jacobian, root, rows = rng.standard_normal((30, 4)), rng.standard_normal((4, 4)), np.arange(30)
    covariance, errors = root @ root.T + 0.5 * np.eye(4), 0.1 * rng.standard_normal(30)
    prior = Belief.of(np.zeros(4), root @ root.T).drifted(0.5 * np.eye(4))
    linear = LinearErrors(np.zeros(4), errors, jacobian, rows, 0 * rows, 1 + 0 * rows, 1.0)
    gain = covariance @ jacobian.T @ np.linalg.inv(jacobian @ covariance @ jacobian.T + 0.3 * np.eye(30))
    expected = np.linalg.inv(np.linalg.inv(covariance - gain @ jacobian @ covariance) + np.eye(4))
    np.testing.assert_allclose(prior.conditioned(linear, 0.3).covariance, expected, atol=1e-10)
    rest = jacobian[6:]
    mean = covariance @ rest.T @ np.linalg.solve(rest @ covariance @ rest.T + 0.3 * np.eye(24), errors[6:])
    np.testing.assert_allclose(prior.held_out_errors(linear, 0.3)[:6], errors[:6] - jacobian[:6] @ mean)
