import copy

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from ftrnn import DataWarning, InputError
from ftrnn.fleet.track.watch import defaults, detector, scan
from ftrnn.fleet.track.watch.siblings import _median_of_others
from tests.fleets import heater, spring, stamped

pytestmark = pytest.mark.filterwarnings("ignore:.*is frozen")
NOISE, KEPT = 0.1, np.exp(-1 / defaults.WANDER_BLOCKS)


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


@pytest.mark.parametrize(
    ("kind", "size", "fault"),
    [
        ("offset", -0.3, lambda x: -0.3),
        ("gain", -0.2, lambda x: -0.2 * x.heat),
        ("gain of power", -0.3, lambda x: -0.3 * 1.4 * lfilter([0.4], [1, -0.6], x.power)),
        ("gain of wind", 0.8, lambda x: 0.8 * 0.3 * x.wind / np.cosh(x.wind) ** 2),
        ("error size", None, lambda x: 0.3 * np.random.default_rng(0).standard_normal(len(x))),
    ],
)
def test_each_kind_of_change_is_named_with_its_sign_and_shows_in_its_trend(sensor, kind, size, fault):
    log = heater(1.4, 1000, 7)
    found = sensor.monitor({"b": log.assign(heat=log.heat + fault(log) * (log.index >= 500))})
    [change] = found.changes.to_dict("records")
    assert (change["kind"], change["ongoing"], change["until"]) == (kind, True, 999)
    assert change["since"] == pytest.approx(500, abs=16)
    assert change["size"] > 2 if size is None else change["size"] == pytest.approx(size, rel=0.25)
    trend = found.trends.query("kind == @kind")
    early, late = trend.query("row < 470"), trend.query("row > 540")
    assert ((early["size"] - early["size"].mean()).abs() < 2 * early["error"]).mean() > 0.8
    assert (late["size"] / late["error"]).abs().median() > 3


@pytest.mark.parametrize("row", [501, 506, 511])
def test_a_failure_is_dated_to_its_row_and_not_to_its_block(sensor, row):
    failed = heater(1.4, 1000, 7)
    failed.loc[row:, "heat"] -= 3
    assert sensor.monitor({"b": failed}).table.since.item() == row


def test_an_output_that_is_dead_from_the_first_row_is_found_however_wide_its_bands(sensor):
    noisy = heater(0.2, 600, 1)
    noisy["heat"] += 0.25 * np.random.default_rng(0).standard_normal(600)
    log = heater(0.2, 100, 2)
    found = sensor.adapt({"faint": noisy}, jobs=1).monitor({"faint": log.assign(heat=0.0)}).changes
    assert found[["kind", "size"]].to_numpy().tolist() == [["gain", pytest.approx(-1, abs=0.05)]]


def test_a_log_of_quarter_hours_is_judged_by_days_so_that_a_daily_swing_is_no_change(sensor):
    log = heater(1.4, 96 * 10, 7).assign(time=pd.date_range("2024-01-01", periods=96 * 10, freq="15min"))
    log["heat"] += 0.1 * np.sign(log["time"].dt.hour - 11.5)
    found = sensor.with_reading(time_column="time", resample="15min").monitor({"b": log})
    assert found.blocks["row"].tolist() == list(range(0, 960, 96))
    assert not found.table.alarm.item()


def test_every_change_is_listed(sensor):
    log = heater(1.4, 800, 7)
    log.loc[100:159, "heat"] += 1.2
    log.loc[500:, "heat"] -= 0.4
    found = sensor.monitor({"b": log}).changes
    assert found[["since", "until", "ongoing"]].to_numpy().tolist() == [[100, 159, False], [500, 799, True]]
    assert found["size"].tolist() == pytest.approx([1.2, -0.4], abs=0.05)


def test_the_smallest_change_that_is_stated_is_about_the_smallest_that_is_seen(sensor):
    log = heater(1.4, 800 + 16 * defaults.PROMPT_BLOCKS, 7)
    smallest = sensor.monitor({"b": log[:800]}).table.detectable.item()
    for times, alarm in ((0.4, False), (1.8, True)):
        shifted = log.assign(heat=log.heat + times * smallest * (log.index >= 800))
        assert sensor.monitor({"b": shifted}).table.alarm.item() == alarm


def test_a_simulators_change_is_dated_across_its_logs(simulator):
    logs = [spring(1.5, 400, 1), spring(1.5, 300, 2), spring(1.65, 400, 3)]
    found = simulator.monitor({"b": logs})
    assert found.table.since.item() == pytest.approx(700, abs=40)
    assert not found.changes[found.changes["kind"].str.startswith("dynamics")].duplicated("since").any()
    assert not simulator.monitor({"b": logs[:2]}).table.alarm.item()


@pytest.mark.parametrize("spacing", [1, 20])
def test_inputs_outside_the_range_and_a_wild_reading_are_no_change(sensor, spacing):
    stormy, spoilt = heater(1.4, 1000, 7), heater(1.0, 1000, 7)
    stormy.loc[600:, "wind"] = 30 + stormy.wind
    spoilt.loc[500, "heat"] = -9999
    spoilt.loc[spoilt.index % spacing > 0, "heat"] = np.nan
    found = sensor.monitor({"b": stormy, "a": spoilt})
    assert found.table.loc["b", ["alarm", "verdict", "inputs"]].tolist() == [False, "new inputs", "wind"]
    assert found.table.loc["a", ["alarm", "verdict"]].tolist() == [False, "as usual"]
    assert found.table.outside["b"] == pytest.approx(0.4)
    [finding] = found.changes.to_dict("records")
    assert (finding["output"], finding["kind"], finding["size"] > 20) == ("wind", "range", True)
    assert finding["since"] == pytest.approx(600, abs=8)


@pytest.mark.parametrize(("column", "row"), [("heat", 300), ("heat", 0), ("wind", 300), ("wind", 0)])
def test_a_system_without_readings_or_inputs_has_no_data(sensor, column, row):
    log = heater(1.4, 600, 7)
    log.loc[row:, column] = np.nan
    with pytest.warns(DataWarning) as warned:
        found = sensor.monitor({"b": log, "a": heater(1.0, 600, 7)})
    assert "no data to judge b by" in str(warned[-1].message)
    assert found.table.verdict.tolist() == ["no data", "as usual"]
    assert found.table.detectable.isna().tolist() == [True, False]
    silence = ["heat has had no reading that could be judged since row 300"]
    assert found.changes["text"].tolist() == silence * bool(row)


def test_a_simulator_whose_states_come_in_turn_is_said_to_have_no_whole_one(simulator):
    log = spring(1.5, 500, 1)
    log = log.assign(x=log.x.where(log.index % 2 == 0), v=log.v.where(log.index % 2 == 1))
    with pytest.warns(DataWarning, match="no data"), pytest.warns(DataWarning, match="with a whole state"):
        assert simulator.monitor({"b": log}).table.verdict.item() == "no data"


@pytest.fixture(scope="module")
def siblings(_fitted):
    logs = {f"u{at}": heater(1.4, 1200, at) for at in range(8)}
    model = copy.deepcopy(_fitted["sensor"]).adapt({name: heater(1.4, 600, 1) for name in logs}, jobs=1)
    return model.with_reading(time_column="time", resample="1h"), logs


def test_weather_that_is_not_logged_is_taken_off_by_the_siblings(siblings):
    model, logs = siblings
    weather = 1 + 0.02 * np.random.default_rng(1).standard_normal(50).repeat(24)
    logs = {name: stamped(x.assign(heat=x.heat * weather)) for name, x in logs.items()}
    alone = model.monitor({"u0": logs["u0"]}).table.detectable_gain["u0"]
    assert model.monitor(logs).table.detectable_gain["u0"] < 0.5 * alone
    logs["u0"].loc[960:, "heat"] *= 1 - 0.7 * alone
    found = model.monitor(logs).changes
    assert (found.index.tolist(), found["time"].item()[:9], found["fleet"].item()) == (
        ["u0"],
        "2024-02-1",
        False,
    )


def test_a_change_of_the_fleet_is_reported_as_that_and_spares_a_system_without_it(siblings):
    model, logs = siblings
    lower = {
        name: x.assign(heat=x.heat - 0.5 * (x.index >= 720) * (name != "u0")) for name, x in logs.items()
    }
    found = model.monitor({name: stamped(x) for name, x in lower.items()})
    assert sorted(found.changes.index) == list(logs)[1:]
    assert set(found.changes["time"]) == {"2024-01-31 00:00:00"}
    assert found.changes["text"].str.endswith("with the whole fleet").all()


def test_the_siblings_median_leaves_each_system_out():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((7, 200)) < 0.3, np.nan, rng.standard_normal((7, 200)))
    others = [pd.DataFrame(np.delete(values, at, 0)) for at in range(7)]
    np.testing.assert_allclose(_median_of_others(values), [x.median().where(x.count() >= 3) for x in others])


def series(values, false_alarms):
    blocks, _, count = values.shape
    limits, noise = detector.thresholds(np.arange(blocks), count, false_alarms), np.full(blocks, NOISE)
    return scan.Series(
        values,
        np.ones((blocks, count)),
        noise,
        np.ones_like(values),
        np.full(blocks, KEPT),
        limits,
        np.full(count, defaults.WANDER),
        0,
    )


def test_the_recursive_score_is_that_of_generalised_least_squares():
    values, moments = 0.03 * np.random.default_rng(0).standard_normal((30, 2, 2)), np.arange(30)
    filters, lags = detector.new_filters(2), np.abs(moments[:, None] - moments)
    assert not list(detector.steps_in(series(values, 0.01), filters, None, 0, np.zeros(30)))
    covariance = NOISE * (lags == 0) + defaults.WANDER * KEPT**lags + defaults.LASTING
    for candidate in filters.candidates[0, 0]:
        step = moments >= candidate[scan.ONSET]
        expected = np.linalg.solve(covariance, step) @ np.c_[values[:, 0, 0], step]
        assert candidate[[scan.SCORE, scan.INFORMATION]] == pytest.approx(expected)


@pytest.mark.parametrize("blocks", [100, 1000])
def test_false_alarms_stay_within_the_stated_share_however_long_the_log(blocks):
    rng, alarms, shape = np.random.default_rng(0), [], (blocks, 2, 5)
    for _ in range(300):
        values = lfilter(
            [np.sqrt(defaults.WANDER * (1 - KEPT**2))], [1, -KEPT], rng.standard_normal(shape), 0
        )
        values += rng.normal(0, NOISE**0.5, shape) + rng.normal(0, defaults.LASTING**0.5, shape[1:])
        values[:, 1] = np.nan
        steps = detector.steps_in(series(values, 0.2), detector.new_filters(5), None, 0, np.zeros(blocks))
        alarms.append(any(steps))
    assert 0.01 < np.mean(alarms) < 0.2


@pytest.mark.parametrize(
    ("logs", "options", "cause"),
    [
        ({"z": heater(1.4, 200, 7)}, {}, 'no system "z"'),
        ({"b": heater(1.4, 200, 7).drop(columns="heat")}, {}, "heat"),
        ({"b": heater(1.4, 200, 7)}, {"false_alarms": 5}, "between 0 and 1"),
    ],
)
def test_bad_requests_are_named(sensor, logs, options, cause):
    with pytest.raises(InputError, match=cause):
        sensor.monitor(logs, **options)
