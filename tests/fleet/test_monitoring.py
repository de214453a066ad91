import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from ftrnn import InputError
from ftrnn.fleet.track.alarms import Detector
from tests.fleets import heater, spring


def changed(make, before, after, row=600):
    return pd.concat([make(before, 1000, 7)[:row], make(after, 1000, 7)[row:]])


def test_a_changed_machine_is_dated_sized_and_ranked_first(sensor):
    shifted = heater(2.0, 1000, 7)
    shifted.loc[300:, "heat"] -= 0.2
    found = sensor.monitor({"a": heater(1.0, 1000, 7), "c": shifted, "b": changed(heater, 1.4, 1.8)}).table
    assert list(zip(found.index, found.alarm, strict=True)) == [("b", True), ("c", True), ("a", False)]
    assert found.since[:2].tolist() == pytest.approx([600, 300], abs=20)
    assert found.since.isna().tolist() == [False, False, True]
    assert found.bias[:2].tolist() == pytest.approx([0.8, -0.2], abs=0.04)


@pytest.mark.parametrize("row", [501, 506, 511])
def test_a_failure_is_dated_to_its_row_and_not_to_its_block(sensor, row):
    failed = heater(1.4, 1000, 7)
    failed.loc[row:, "heat"] -= 3
    assert sensor.monitor({"b": failed}).table.since.item() == row


def test_a_simulators_change_is_dated_across_its_logs(simulator):
    logs = [spring(1.5, 400, 1), spring(1.5, 300, 2), spring(1.65, 400, 3)]
    assert simulator.monitor({"b": logs}).table.since.item() == pytest.approx(700, abs=40)
    assert not simulator.monitor({"b": logs[:2]}).table.alarm.item()


def test_inputs_outside_the_range_and_a_wild_reading_are_no_change(sensor):
    stormy, spoilt = heater(1.4, 1000, 7), heater(1.0, 1000, 7)
    stormy.loc[600:, "wind"] = 30 + stormy.wind
    spoilt.loc[500, "heat"] = -9999
    found = sensor.monitor({"b": stormy, "a": spoilt}).table
    assert found.loc["b", ["alarm", "verdict", "inputs"]].tolist() == [False, "new inputs", "wind"]
    assert found.loc["a", ["alarm", "verdict"]].tolist() == [False, "as usual"]
    assert found.outside["b"] == pytest.approx(0.4)


def test_the_threshold_gives_the_stated_false_alarms_on_misfits_that_are_far_from_white():
    rng = np.random.default_rng(0)
    usual, sound = (lfilter([0.4], [1, -0.85], rng.standard_normal(x)) for x in (20_000, (2000, 400)))
    detector = Detector(usual[:, None])
    peaks = detector.evidence(sound[:, 100:], 0).max(1)
    assert np.mean(peaks > detector.threshold(0, 300, 20_000, 0.1)) == pytest.approx(0.1, abs=0.035)
    assert np.mean(peaks > detector.threshold(0, 300, 20_000, 0.01)) == pytest.approx(0.01, abs=0.007)
    assert (
        detector.evidence(sound[:, 100:] + 1.5, 0).max(1) > detector.threshold(0, 300, 20_000, 0.01)
    ).all()


@pytest.mark.parametrize(
    ("logs", "options", "cause"),
    [
        ({"b": heater(1.4, 20, 7)}, {}, "too few rows"),
        ({"z": heater(1.4, 200, 7)}, {}, 'no system "z"'),
        ({"b": heater(1.4, 200, 7).drop(columns="heat")}, {}, "heat"),
        ({"b": heater(1.4, 200, 7)}, {"false_alarms": 5}, "between 0 and 1"),
    ],
)
def test_bad_requests_are_named(sensor, logs, options, cause):
    with pytest.raises(InputError, match=cause):
        sensor.monitor(logs, **options)
