"""A sensor with many outputs is filtered in groups."""

from dataclasses import replace

import numpy as np
import pytest

from ftrnn import SoftSensor
from ftrnn.fleet.model.noise import NoiseModel, Signal
from ftrnn.fleet.model.system import System
from ftrnn.fleet.track.tracker import Tracker
from tests.fleet.test_export import run_c
from tests.fleets import QUICK, heater

pytestmark = pytest.mark.filterwarnings("ignore::ftrnn.DataWarning")
INPUTS, OUTPUTS = ["power", "wind"], [f"heat{at}" for at in range(7)]


def log_of(gain, rows, seed):
    log, rng = heater(gain, rows, seed), np.random.default_rng(seed)
    return log.assign(**{name: log.heat + 0.03 * rng.standard_normal(rows).cumsum() for name in OUTPUTS})


@pytest.fixture(scope="module")
def wide():
    sensor = SoftSensor(INPUTS, OUTPUTS, **QUICK | {"updates": 5, "members": 1})
    return sensor.fit({"a": log_of(1.0, 300, 0), "b": log_of(1.4, 300, 1)}, jobs=1)


def trackers(sensor, processes, monkeypatch):
    """One in groups, and one with all outputs together."""
    model, rng = sensor._model, np.random.default_rng(0)
    noise = replace(
        model.noise_model,
        processes=np.array(processes, float),
        variances=rng.uniform(0.01, 0.1, (len(processes), len(OUTPUTS))),
        correlation=0.5 + 0.5 * np.eye(len(OUTPUTS)),
    )
    systems = {name: replace(x, variances=None) for name, x in model.systems.items()}
    system = System.of(replace(model, noise_model=noise, systems=systems), "b")
    grouped = Tracker(system, 0, 1, 100, True)
    monkeypatch.setattr(NoiseModel.in_groups, "__defaults__", (len(OUTPUTS),))
    together = Tracker(system, 0, 1, 100, True)
    monkeypatch.undo()
    assert grouped.arrays[4].shape != together.arrays[4].shape
    return grouped, together


def advance(tracker, log):
    found = tracker.advance(log.index.to_numpy(), log[INPUTS], log[OUTPUTS], begins=log.index[0] == 0)
    return np.array([found.mean, found.error])


def test_groups_lose_nothing_where_outputs_share_no_process(wide, monkeypatch):
    processes = [(Signal.LEVEL, 8, 0), (Signal.LEVEL, 500, 0), (Signal.GAIN, 500, 0)]
    log = log_of(1.6, 40, 2)
    log[OUTPUTS] = log[OUTPUTS].mask(np.random.default_rng(0).random((40, len(OUTPUTS))) < 0.5)
    grouped, together = trackers(wide, processes, monkeypatch)
    np.testing.assert_allclose(advance(grouped, log), advance(together, log), atol=1e-10)


def test_a_state_with_all_outputs_in_one_group_goes_on_with_the_same_forecast(wide, monkeypatch):
    processes = [(Signal.OFFSET, 30, 7), (Signal.LEVEL, 500, 0), (Signal.GAIN, 9, 0), (Signal.MODES, 20, 0)]
    log = log_of(1.6, 40, 2)
    log.loc[29:, OUTPUTS] = np.nan
    grouped, together = trackers(wide, processes, monkeypatch)
    advance(together, log[:30])
    grouped.restore(np.concatenate([x.ravel() for x in together.arrays]))
    np.testing.assert_allclose(advance(grouped, log[30:]), advance(together, log[30:]), atol=1e-9)


def test_the_c_export_filters_in_the_same_groups(wide, tmp_path):
    log = log_of(1.6, 60, 2)
    inputs = log[INPUTS].to_numpy()
    outputs, _ = run_c(wide, "b", tmp_path, inputs[0], inputs, readings=log[OUTPUTS].to_numpy())
    np.testing.assert_allclose(outputs, wide.predict(log, "b", track=True), atol=1e-4)
