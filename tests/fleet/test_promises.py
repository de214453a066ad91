"""What a fit says of its own errors."""

from dataclasses import replace

import numpy as np
import pytest

from ftrnn import DataWarning, SoftSensor
from ftrnn.fleet.learn import trainer, training
from ftrnn.fleet.model.kinds import SensorKind
from tests.fleets import NOISE, QUICK, heater, heaters, spring


def estimator(**options):
    return SoftSensor(["power", "wind"], ["heat"], **{**QUICK, **options})


def test_the_baseline_is_the_mean_or_the_held_state(sensor, simulator):
    assert sensor.expected_errors().baseline["b", "heat"] == pytest.approx(heaters()["b"].heat.std(ddof=0))
    held = np.sqrt((spring(1.0, 500, 0).x.diff(8) ** 2).mean())
    assert simulator.expected_errors().baseline["a", "x"] == pytest.approx(held)
    assert f"by holding the state: {held:.3g}" in dict(simulator.describe())["system a"]


def test_a_model_that_is_no_better_and_an_input_that_never_moves_are_reported():
    log = heater(1.0, 600, 0).assign(heat=heater(1.0, 600, 1).heat, wind=3.0)
    with pytest.warns(DataWarning) as caught:
        estimator(members=5, updates=5).fit(log, jobs=1)
    said = " ".join(str(x.message) for x in caught)
    assert 'input "wind" never moves from 3' in said
    assert '"heat" is predicted no better than by its mean' in said


def test_drift_raises_the_expected_error_above_that_between_training_rows():
    def expected(slope):
        log = heater(1.0, 4000, 0)
        model = estimator(members=5, updates=10).fit(log.assign(heat=log.heat + slope * log.index), jobs=1)
        return model.expected_errors().rmse.item()

    between = np.hypot(NOISE, np.std(np.arange(4000) * 1e-4))
    assert expected(0) < 1.5 * NOISE < 1.15 * between < expected(1e-4)


def test_a_simulators_bands_widen_smoothly(simulator):
    errors = simulator._model.calibration.unexplained
    assert len(errors) == 512
    assert (np.diff(errors, axis=0) >= -1e-15).all()
    assert (errors[33:] / errors[32:-1]).max() < 1.1


def test_a_stable_pilot_is_kept_if_every_member_diverges(monkeypatch):
    errors, pilots = training.free_run_errors, iter([False])
    monkeypatch.setattr(training, "free_run_errors", lambda *x: (errors(*x)[0], next(pilots, True)))
    networks, train = [], trainer.train
    monkeypatch.setattr(trainer, "train", lambda *task: networks.append(train(*task)) or networks[-1])
    model = estimator(updates=5).fit(heaters(), jobs=1)
    np.testing.assert_array_equal(model._model.dynamics.weights.arrays[0], networks[0].weights.arrays[0])


def test_training_goes_on_while_validation_falls_unless_the_updates_are_given(monkeypatch):
    monkeypatch.setattr(SensorKind, "plan", replace(SensorKind.plan, pilot_updates=6, updates=12))
    log = heater(1.0, 600, 0)
    log = log.assign(heat=np.sin(2 * log.power) * log.wind)
    lengths = [
        len(estimator(hidden=8, l2=1e-7, members=1, updates=x).fit(log, jobs=1).history_) for x in (12, None)
    ]
    assert lengths[0] == 12 < 18 < lengths[1]
