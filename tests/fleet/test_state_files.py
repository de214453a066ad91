import copy
import multiprocessing
import os
import signal

import numpy as np
import pandas as pd
import pytest

from ftrnn import DataWarning, InputError
from ftrnn.fleet.track.watch import defaults
from tests.fleets import heater, spring, stamped

pytestmark = pytest.mark.filterwarnings("ignore::ftrnn.DataWarning")
GAINS = {"a": 1.0, "b": 1.4, "c": 2.0, "d": 1.7}


@pytest.fixture(scope="module")
def model(_fitted):
    sensor = copy.deepcopy(_fitted["sensor"]).adapt({"d": heater(1.7, 300, 5)}, jobs=1)
    return sensor.with_reading(time_column="time", resample="1h")


@pytest.fixture(scope="module")
def logs():
    """Thirty days, with a fault that passes, one that stays, a hole, and an input that comes late."""
    found = {name: stamped(heater(gain, 720, 10 + at)) for at, (name, gain) in enumerate(GAINS.items())}
    found["a"].loc[200:389, "heat"] += 0.8
    found["b"].loc[500:, "heat"] *= 0.8
    found["c"] = found["c"].drop(range(230, 250))
    found["d"].loc[96, "wind"] = np.nan
    return found


def days(logs, rows=24):
    for start in range(0, max(len(x) for x in logs.values()), rows):
        yield {name: x.loc[start : start + rows - 1] for name, x in logs.items()}


def assert_same(found, whole):
    pd.testing.assert_frame_equal(found.table, whole.table)
    pd.testing.assert_frame_equal(found.changes, whole.changes)


def test_monitoring_day_by_day_equals_one_log_also_if_a_day_comes_twice(model, logs, tmp_path):
    for at, day in enumerate(days(logs)):
        found = model.monitor(day, state=tmp_path / "state")
        if at == 21:
            with pytest.warns(DataWarning, match="passed over 96 rows of 4 systems"):
                assert_same(model.monitor(day, state=tmp_path / "state"), found)
    assert_same(found, whole := model.monitor(logs))
    assert sorted(whole.changes.index) == ["a", "b"]


def test_the_file_stops_growing_and_a_change_outlasts_its_blocks(model, logs, tmp_path, monkeypatch):
    monkeypatch.setattr(defaults, "KEPT_BLOCKS", 8)
    log, sizes = {"b": logs["b"].assign(heat=logs["b"].heat + (logs["b"].index >= 100))[:480]}, []
    for day in days(log, 48):
        found = model.monitor(day, state=tmp_path / "state")
        sizes.append((tmp_path / "state").stat().st_size)
    assert sizes[-1] < 1.03 * sizes[5]
    pd.testing.assert_frame_equal(found.changes, model.monitor(log).changes)


def test_a_simulator_goes_on_from_a_log_that_grows_without_stamps(simulator, tmp_path):
    log = pd.concat([spring(1.5, 300, 1), spring(1.8, 200, 2)], ignore_index=True)
    for rows in (70, 70, 333, 500):
        found = simulator.monitor({"b": log[:rows]}, state=tmp_path / "state")
    assert_same(found, simulator.monitor({"b": log}))
    assert found.table.alarm.item()


@pytest.mark.parametrize(("kind", "options"), [("sensor", {"delay": 3}), ("simulator", {"horizon": 5})])
def test_tracking_day_by_day_equals_one_log(request, logs, tmp_path, kind, options):
    model = request.getfixturevalue(kind).with_reading(time_column="time", resample="1h")
    log = logs["d"][:192] if kind == "sensor" else stamped(spring(1.6, 192, 1))
    options = options | {"track": True, "interval": 0.9}
    found = [model.predict(x["b"], "b", **options, state=tmp_path / "state") for x in days({"b": log})]
    pd.testing.assert_frame_equal(pd.concat(found), model.predict(log, "b", **options))
    assert model.predict(log[-24:], "b", **options, state=tmp_path / "state").isna().all(axis=None)


def test_rows_that_were_only_planned_are_tracked_again_with_their_readings(model, logs, tmp_path):
    log, options = logs["a"][:72], {"track": True, "state": tmp_path / "state"}
    model.predict(log.assign(heat=log.heat[:24])[:48], "a", **options)
    pd.testing.assert_frame_equal(
        model.predict(log[24:], "a", **options), model.predict(log, "a", track=True)[24:]
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it kills a forked copy")
@pytest.mark.parametrize("moment", ["fsync", "replace"])
def test_a_run_that_is_killed_as_it_saves_can_be_run_again(model, logs, tmp_path, moment):
    def killed():
        setattr(os, moment, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        model.monitor(second, state=tmp_path / "state")

    first, second = days(logs, 360)
    model.monitor(first, state=tmp_path / "state")
    (child := multiprocessing.get_context("fork").Process(target=killed)).start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    assert_same(model.monitor(second, state=tmp_path / "state"), model.monitor(logs))


def test_a_system_whose_file_stops_coming_has_no_data(model, logs, tmp_path):
    first, second, *_ = days(logs, 72)
    model.monitor(first, state=tmp_path / "state")
    found = model.monitor({"a": second["a"]}, state=tmp_path / "state").table.verdict
    assert found.sort_index().tolist() == ["as usual", "no data", "no data", "no data"]


def test_after_an_update_the_state_goes_on_and_the_change_is_over(model, tmp_path):
    log = stamped(pd.concat([heater(1.4, 240, 1), heater(1.7, 480, 2)], ignore_index=True))
    monitored, tracked = {"state": tmp_path / "monitor"}, {"track": True, "state": tmp_path / "track"}
    assert model.monitor({"b": log[:480]}, **monitored).table.alarm.item()
    model.predict(log[:480], "b", **tracked)
    updated = copy.deepcopy(model).adapt({"b": log[240:480]}, update=True, jobs=1)
    found = updated.monitor({"b": log[480:]}, **monitored)
    assert found.table.verdict.item() == "as usual"
    assert found.changes[["since", "until", "ongoing"]].to_numpy().tolist() == [[240, 479, False]]
    errors = updated.predict(log[480:], "b", **tracked).heat - log.heat[480:]
    assert errors[:3].abs().max() < 0.25


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: b"",
        lambda x: x[: len(x) // 2],
        lambda x: x[:900] + bytes(40) + x[940:],
        lambda x: b"a,b\n1,2\n",
    ],
    ids=["empty", "cut", "overwritten", "a table"],
)
def test_a_damaged_file_is_named_and_left_alone(model, logs, tmp_path, spoil):
    model.monitor({"a": logs["a"][:48]}, state=(path := tmp_path / "state"))
    path.write_bytes(damaged := spoil(path.read_bytes()))
    with pytest.raises(InputError, match="state is damaged or is not a state file"):
        model.monitor(logs, state=path)
    assert path.read_bytes() == damaged


def test_the_file_of_another_model_or_job_is_refused(model, simulator, logs, tmp_path):
    model.monitor({"a": logs["a"][:48]}, state=(path := tmp_path / "state"))
    with pytest.raises(InputError, match="state of another model"):
        simulator.monitor({"a": spring(1.0, 50, 0)}, state=path)
    with pytest.raises(InputError, match="state of `monitor`, not of `predict --track"):
        model.predict(logs["a"], "a", track=True, state=path)
    with pytest.raises(InputError, match="needs --track"):
        model.predict(logs["a"], "a", state=path)
    model.save(path)
    with pytest.raises(InputError, match="it holds a model"):
        model.monitor(logs, state=path)
