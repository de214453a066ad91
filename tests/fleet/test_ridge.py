"""The ridge that a model is shown beside."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ftrnn as package
from ftrnn import DataWarning, InputError, SoftSensor
from ftrnn.data.record import Record
from ftrnn.data.scaling import Scaling
from ftrnn.fleet.model.ridge import moving_means
from tests.fleets import NOISE, heater, spring

BARELY = {"hidden": 2, "window": 12, "l2": 1e-5, "members": 1, "updates": 1}


def linear(gain, rows, seed):
    """What the ridge can learn exactly."""
    log = heater(gain, rows, seed)
    slow = log.power.ewm(alpha=1 / 12, adjust=False).mean()
    return log.assign(
        heat=gain * (3 * slow + log.wind) + NOISE * np.random.default_rng(99 + seed).normal(size=rows)
    )


def fitted(logs):
    with pytest.warns(DataWarning, match="no better"):
        return SoftSensor(["power", "wind"], ["heat"], **BARELY | {"l2": 1e3}).fit(logs, jobs=1)


def test_moving_means_are_those_of_pandas_and_start_afresh_with_each_episode():
    inputs = np.random.default_rng(0).standard_normal((50, 2))
    record = Record(inputs, inputs, np.array([0, 20, 50]), np.zeros(2, int))
    found = moving_means(record, Scaling(np.zeros(2), np.ones(2)), np.array([1.0, 8]), np.arange(50))
    means = pd.DataFrame(inputs).groupby(np.arange(50) >= 20).ewm(alpha=1 / 8, adjust=False).mean()
    np.testing.assert_allclose(found[:, ::2], inputs)
    np.testing.assert_allclose(found[:, 1::2], means)


def test_it_learns_each_system_to_its_noise_and_follows_adapting_updating_and_the_file(tmp_path):
    model = fitted({"a": linear(1, 800, 0), "b": linear(1.5, 800, 1)})
    model.adapt({"new": linear(1.2, 200, 2)}, jobs=1).remove("a").save(tmp_path / "model")
    model = package.load(tmp_path / "model")
    np.testing.assert_allclose(model.expected_errors()["ridge"], NOISE, rtol=0.3)
    scores = model.score({"b": linear(1.5, 400, 3), "new": linear(1.2, 400, 4)}, ridge=True)
    assert (scores["ridge"] < 2 * NOISE).all()
    assert (scores["rmse"] > 10 * NOISE).all()
    changed = linear(2, 400, 5)
    before = model.score(changed, "new", ridge=True)["ridge"].item()
    model.adapt({"new": linear(2, 2000, 6)}, update=True, jobs=1)
    assert model.score(changed, "new", ridge=True)["ridge"].item() < 0.6 * before


def test_it_is_judged_on_the_last_fifth_which_it_has_not_learned():
    log = linear(1, 1000, 0)
    log.loc[800:, "heat"] += 2
    assert fitted(log).expected_errors()["ridge"].item() == pytest.approx(2, rel=0.02)


def test_a_simulators_runs_from_the_state(simulator):
    assert (simulator.expected_errors()["ridge"] < 1e-3).all()  # the springs are linear, and free of noise
    for horizon in (None, 7):
        assert (simulator.score(spring(1.5, 100, 9), "b", horizon=horizon, ridge=True)["ridge"] < 1e-3).all()


def test_the_commands_print_it_and_a_model_without_one_says_so(sensor, ftrnn, tmp_path):
    sensor.save(model := tmp_path / "model")
    heater(1, 100, 9).to_csv(log := tmp_path / "a.csv", index=False)
    assert f"by a ridge: {sensor.expected_errors()['ridge'].iloc[0]:.3g}" in ftrnn("info", model).out
    assert "ridge" not in ftrnn("score", model, log).out
    [scored] = json.loads(ftrnn("score", model, log, "--ridge", "--json").out)
    assert NOISE < scored["ridge"] < 0.3
    assert "cannot go with --track" in ftrnn("score", model, log, "--ridge", "--track").err
    old = Path(__file__).parent / "format-2" / "soft-sensor.ftrnn"
    assert "ridge: none" in ftrnn("info", old).out
    with pytest.raises(InputError, match="has no ridge"):
        package.load(old).score(pd.read_csv(old.with_suffix(".csv")), ridge=True)
