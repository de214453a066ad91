"""Fleets whose systems differ in level and size."""

import runpy

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest

from ftrnn import SoftSensor, compare, load, storage
from tests.fleets import NOISE, QUICK, heater, heaters

pytestmark = pytest.mark.filterwarnings("ignore:.*was fitted on")
UNITS = {"a": (0, 1), "b": (70, 0.5), "c": (-20, 3), "d": (400, 1.5), "few": (150, 2), "new": (-5000, 1000)}


def logged(name, rows, seed):
    offset, factor = UNITS[name]
    log = heater(1.4, rows, seed)
    return log.assign(heat=offset + factor * log.heat)


def estimator():
    return SoftSensor(["power", "wind"], ["heat"], **QUICK)


FLEET = {name: logged(name, 500, at) for at, name in enumerate("abcd")} | {"few": logged("few", 60, 4)}


@pytest.fixture(scope="module")
def unlike():
    return estimator().fit(FLEET, jobs=1).adapt({"new": logged("new", 60, 5)}, jobs=1)


@pytest.mark.parametrize("name", UNITS)
def test_each_system_is_learned_to_its_own_noise_with_bands_of_its_own_size(unlike, name):
    log, noise = logged(name, 1000, 9), NOISE * UNITS[name][1]
    found = unlike.predict(log, name, interval=0.9)
    assert unlike.score(log, name)["rmse"].item() < 1.8 * noise
    assert 0.7 < log.heat.between(found.heat_lower, found.heat_upper).mean() < 0.995
    assert 0.7 * noise < unlike.expected_errors().rmse[name, "heat"] < 3 * noise


def test_streams_graphs_exports_files_and_similarity_follow(unlike, tmp_path):
    log = logged("new", 30, 9)
    inputs, expected = log[["power", "wind"]].to_numpy(), unlike.predict(log, "new")
    stream, symbol = unlike.stream("new"), pt.tensor3()
    unlike.export(tmp_path / "new.py", "new")
    unlike.save(tmp_path / "model")
    for found in (
        pd.DataFrame([stream.step(row) for row in inputs]),
        pytensor.function([symbol], unlike.graph("new")(symbol))(inputs[None])[0],
        runpy.run_path(tmp_path / "new.py")["run"](inputs[0], inputs),
        load(tmp_path / "model").predict(log, "new"),
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-10)
    assert storage.read(tmp_path / "model").description["extensions"] == [
        "units",
        "noise model",
        "several levels of noise",
    ]
    assert unlike.similarity({name: logged(name, 50, 9) for name in UNITS}).idxmin().tolist() == list(UNITS)


@pytest.mark.parametrize(("offset", "factor"), [(273, 1), (0, 1000), (0, 0.001)])
def test_another_unit_of_measure_in_one_system_does_not_harm_the_others(offset, factor):
    def remeasured(log):
        return log.assign(heat=offset + factor * log.heat)

    model = estimator().set_params(updates=60).fit({**heaters(), "c": remeasured(heaters()["c"])}, jobs=1)
    assert model.score(heater(1.0, 500, 9), "a")["rmse"].item() < 1.2 * NOISE
    assert model.score(remeasured(heater(2.0, 500, 9)), "c")["rmse"].item() < 2 * NOISE * factor


def test_systems_that_only_work_at_different_inputs_share_one_scaling(tmp_path):
    logs = {str(at): heater(1.0, 200, at) for at in range(4)}
    logs = {
        name: log.assign(wind=log.wind + 4 * at, heat=log.heat + 2 * log.wind + 8 * at)
        for at, (name, log) in enumerate(logs.items())
    }
    estimator().set_params(members=1, updates=1).fit(logs, jobs=1).save(tmp_path / "model")
    assert not storage.read(tmp_path / "model").arrays["levels/all_unlike"].any()


def test_a_comparison_is_in_the_targets_own_units():
    table = compare(estimator().set_params(members=1, updates=10), FLEET, "few", seeds=1, jobs=1).table
    assert table.set_index("model").rmse["fleet"] < 3 * NOISE * UNITS["few"][1]
