import json

import numpy as np
import pandas as pd
import pytest

from ftrnn import load
from tests.fleets import heater, spring, stamped


def test_predict_tracks_and_forecasts_as_python_does(ftrnn, simulator, tmp_path):
    simulator.save(model := tmp_path / "model")
    log = spring(1.6, 100, 1)
    log.loc[80:, ["x", "v"]] = np.nan
    log.to_csv(path := tmp_path / "b.csv", index=False)
    flags = ["--track", "--delay", 2, "--interval", 0.9, "--plot", tmp_path / "plot.png"]
    assert ftrnn("predict", model, path, *flags, "-o", tmp_path / "out.csv").code == 0
    found, expected = (
        pd.read_csv(tmp_path / "out.csv"),
        simulator.predict(log, "b", track=True, delay=2, interval=0.9),
    )
    assert list(found) == [*expected, "warmup", "wild"]
    np.testing.assert_allclose(found[list(expected)], expected, atol=1e-6)
    assert "needs --track" in ftrnn("predict", model, path, "--delay", 2, "-o", tmp_path / "out.csv").err


def test_score_monitor_and_update(ftrnn, sensor, tmp_path):
    sensor.save(model := tmp_path / "model")
    heater(1.0, 400, 1).to_csv(sound := tmp_path / "a.csv", index=False)
    pd.concat([heater(1.4, 200, 1), heater(1.8, 200, 2)]).to_csv(changed := tmp_path / "b.csv", index=False)

    scores = json.loads(ftrnn("score", model, sound, "--track", "--horizon", 3, "--json").out)
    assert [(x["system"], x["lead"]) for x in scores] == [("a", 1), ("a", 2), ("a", 3)]
    assert all(x["rmse"] < x["persistence"] and 0.8 < x["coverage"] < 1 for x in scores)

    worst, other = json.loads(
        ftrnn("monitor", model, sound, changed, "--json", "--plot", tmp_path / "p.png").out
    )
    assert (worst["system"], worst["alarm"], other["alarm"], other["since"]) == ("b", True, False, None)
    assert isinstance(worst["since"], int)
    assert abs(worst["since"] - 200) <= 16
    assert ftrnn("monitor", model, changed).out.splitlines()[1].split()[:2] == ["b", "yes"]

    assert ftrnn("adapt", model, sound, "--update", "--jobs", 1, "-o", model).code == 0
    assert load(model).expected_errors().labels["a"].item() == 1000


def test_the_daily_job_has_an_exit_code_lists_changes_and_may_run_twice(ftrnn, sensor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sensor.with_reading(time_column="time", resample="1h").save("model")
    log = stamped(heater(1.4, 480, 1))
    log.loc[360:, "heat"] -= 0.5
    log[:240].to_csv("first.csv", index=False)
    log[240:].to_csv("second.csv", index=False)
    flags = "--state", "watch", "--fail-on-alarm", "--json"
    assert ftrnn("monitor", "model", "b=first.csv", *flags).code == 0
    found = ftrnn("monitor", "model", "b=second.csv", *flags)
    [change] = json.loads(found.out)[0]["changes"]
    assert (found.code, change["since"], change["until"], change["output"]) == (1, 360, 479, "heat")
    assert (change["kind"], change["size"]) == ("offset", pytest.approx(-0.5, abs=0.03))
    again = ftrnn("monitor", "model", "b=second.csv", *flags)
    assert (again.code, again.out) == (1, found.out)
    assert ftrnn("monitor", "model", "b=second.csv", "--state", "model").code == 2

    for day in ("first", "second", "second"):
        outcome = ftrnn("predict", "model", f"b={day}.csv", "--track", "--state", "track", "-o", "out.csv")
    assert "no row is new" in outcome.out
    whole = load("model").predict(log, "b", track=True)
    np.testing.assert_allclose(pd.read_csv("out.csv").heat, whole.heat[240:], atol=1e-5)
