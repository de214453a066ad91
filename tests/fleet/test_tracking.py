import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ftrnn
from ftrnn import DataWarning, InputError, ModelFileError, SoftSensor, storage
from ftrnn.fleet.model.system import System
from ftrnn.fleet.track import log as tracking
from tests.cells import Gated
from tests.fleets import NOISE, QUICK, heater, heaters, spring

HEATER, STATES = heater(1.4, 120, 9), ["x", "v"]
SPRING = spring(1.5, 120, 9) + [0, 0.01, 0.01] * np.random.default_rng(0).standard_normal((120, 3))
pytestmark = pytest.mark.filterwarnings("ignore::ftrnn.DataWarning")


def rmse(errors):
    return np.sqrt(np.nanmean(np.square(errors)))


def every(table, rows, columns=("heat",)):
    return table.assign(**{x: table[x].where(np.arange(len(table)) % rows == 0) for x in columns})


@pytest.fixture(params=["sensor", "simulator"])
def case(request):
    table, outputs = (HEATER, ["heat"]) if request.param == "sensor" else (SPRING, STATES)
    return request.getfixturevalue(request.param), table, outputs


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(0, 6),
    st.integers(1, 9),
    st.integers(0, 119),
    st.sampled_from([0.3, 1e9, np.nan]),
    st.booleans(),
)
def test_no_prediction_depends_on_a_measurement_that_it_may_not_see(
    case, delay, horizon, row, change, broken
):
    model, table, outputs = case
    table = table.assign(run=np.arange(120) // (50 if broken else 120))
    changed = table.copy()
    changed.loc[row:, outputs] += change
    options = {"track": True, "delay": delay, "horizon": horizon, "interval": 0.9}
    before, after = (
        model.with_reading(episode_column="run").predict(x, "b", **options) for x in (table, changed)
    )
    blind = (np.arange(120) - 1) // horizon * horizon - delay < row
    pd.testing.assert_frame_equal(before[blind], after[blind], check_exact=True)
    if not broken and not blind.all() and change == 0.3:
        assert not before[~blind].iloc[0].equals(after[~blind].iloc[0])


@pytest.mark.parametrize("rows", [1, 10])
def test_a_drifting_gain_is_followed_better_than_by_any_bias_update(sensor, rows):
    share = np.linspace(0, 1, 2000)
    table = heater(1.4, 2000, 5).mul(1 - share, axis=0) + heater(2.0, 2000, 5).mul(share, axis=0)
    errors = table.heat - sensor.predict(table, "b").heat
    read = errors.where(np.arange(2000) % rows == 0)
    updates = [read.ewm(alpha=x, ignore_na=True).mean().shift(fill_value=0) for x in (0.5, 0.2, 0.05, 0.02)]
    found = sensor.predict(every(table, rows), "b", track=True).heat
    assert rmse(found - table.heat) < 0.7 * min(rmse(errors - x) for x in updates)


@pytest.mark.parametrize("jump", [3, 40, 200])
def test_a_jump_that_the_fleet_never_made_is_followed_at_once_and_so_is_the_way_back(sensor, jump):
    table = heater(1.4, 900, 5)
    table.loc[300:599, "heat"] += jump
    errors = sensor.predict(table, "b", track=True).heat - table.heat
    assert max(rmse(errors[310:600]), rmse(errors[610:])) < 2 * NOISE


def test_a_simulator_follows_a_jump_far_beyond_its_fleet(simulator):
    table = spring(1.5, 120, 9)
    table.loc[60:, "x"] += 100 * table.x.std()
    found = simulator.predict(table, "b", track=True, details=True)
    assert np.flatnonzero(found["flags", "wild"])[0] == 60
    assert found["predicted", "x"][63:].median() > 50 * table.x[:60].std()


def test_a_code_for_a_failed_sensor_is_never_believed(sensor):
    table = heater(1.4, 400, 5)
    spoilt, empty = (table.assign(heat=table.heat.mask(table.index // 100 == 1, x)) for x in (-9999, np.nan))
    found = sensor.predict(spoilt, "b", track=True, details=True)
    assert np.flatnonzero(found["flags", "wild"]).tolist() == list(range(100, 200))
    np.testing.assert_allclose(found["predicted"], sensor.predict(empty, "b", track=True), atol=1e-9)


@pytest.mark.parametrize("columns", [["heat"], ["heat", "power", "wind"]], ids=["stuck", "stopped"])
def test_exact_repeats_do_not_shrink_the_bands(sensor, columns):
    table = heater(1.4, 1600, 5)
    table.loc[500:1499, columns] = 0.0
    found = sensor.predict(table, "b", track=True, interval=0.9)
    widths = found.heat_upper - found.heat_lower
    assert widths[1400:1500].mean() > 0.8 * widths[400:500].mean()
    assert table.heat.between(found.heat_lower, found.heat_upper)[1500:1550].mean() > 0.7


def test_most_of_a_misfit_at_the_last_few_readings_fades_after_them(sensor):
    table = heater(1.4, 1500, 5)
    misfit = np.append(np.zeros(486), np.minimum(0.01 * 1.7 ** np.arange(14), 1.2))
    errors = sensor.predict(table.assign(heat=table.heat[:500] - misfit), "b", track=True).heat - table.heat
    assert abs(errors[500]) > 0.7 * misfit[-1]
    assert rmse(errors[1000:]) < 0.5 * misfit[-1]


def test_a_system_that_is_less_well_known_starts_with_wider_bands(sensor):
    model = sensor._model
    widths = []
    for factor in (1, 1e4):
        facts = replace(model.systems["b"], covariance=factor * model.systems["b"].covariance)
        found = sensor._holding(replace(model, systems=model.systems | {"b": facts})).predict(
            HEATER, "b", track=True, interval=0.9
        )
        widths.append((found.heat_upper - found.heat_lower).to_numpy())
    assert widths[1][:3].mean() > 2 * widths[0][:3].mean()
    assert widths[1][-20:].mean() < 1.5 * widths[0][-20:].mean()


def test_one_wild_reading_is_reported_and_does_not_throw_the_filter(case):
    model, table, outputs = case
    table = table if outputs == ["heat"] else spring(1.5, 120, 9)  # as free of noise as the fleet's logs
    spoilt = table.copy()
    spoilt.loc[80, outputs[0]] += 8
    with pytest.warns(DataWarning, match="1 wild reading; first: .* in row 80"):
        found = model.predict(spoilt, "b", track=True, details=True)
    assert np.flatnonzero(found["flags", "wild"]).tolist() == [80]
    np.testing.assert_allclose(found["predicted"], model.predict(table, "b", track=True), atol=0.03)


def test_noise_that_the_fleet_never_had_is_filtered_and_not_taken_for_wild(simulator):
    true = spring(1.5, 600, 9)
    noisy = true + [0, 0.05, 0.05] * np.random.default_rng(0).standard_normal((600, 3))
    found = simulator.predict(noisy, "b", track=True, details=True)[100:]
    assert not found["flags", "wild"].any()
    assert rmse(found["predicted"] - true[STATES][100:]) < 0.025


def test_bands_narrow_after_a_reading_and_widen_after_it(simulator):
    found = simulator.predict(every(spring(1.5, 120, 9), 10, STATES), "b", track=True, interval=0.9)
    widths = (found.x_upper - found.x_lower)[11:111].to_numpy().reshape(-1, 10)
    assert (widths[:, 0] < widths[:, 4]).all()
    assert (widths[1:, 0] < widths[:-1, -1]).all()


def test_without_a_reading_a_sensor_runs_free(sensor):
    with pytest.warns(DataWarning, match="nothing to track"):
        found = sensor.predict(HEATER.drop(columns="heat"), "b", track=True)
    np.testing.assert_allclose(found, sensor.predict(HEATER, "b"), atol=1e-12)


def test_empty_outputs_at_the_end_give_the_forecast_that_a_backtest_scores(case):
    model, table, outputs = case
    planned = table.copy()
    planned.loc[101:, outputs] = np.nan
    forecast = model.predict(planned, "b", track=True)[101:]
    np.testing.assert_allclose(forecast, model.predict(table, "b", track=True, horizon=20)[101:], atol=1e-12)


def test_a_state_that_is_never_measured_is_estimated_from_the_history(simulator):
    table = spring(1.5, 300, 9)[100:]
    found = simulator.predict(table.assign(v=np.nan), "b", track=True)
    assert rmse((found.v - table.v)[20:]) < 0.1 * table.v.std()


def test_a_backtest_gives_errors_by_lead_beside_persistence(sensor):
    found = sensor.score(HEATER, "b", track=True, horizon=4, delay=1).loc["heat"]
    predicted = sensor.predict(HEATER, "b", track=True, horizon=4, delay=1, interval=0.9)
    assert found.index.tolist() == [1, 2, 3, 4]
    rows = np.arange(3, 120, 4)
    rows = rows[rows >= sensor.chosen_["warmup"]]
    truth, inside = HEATER.heat.to_numpy(), HEATER.heat.between(predicted.heat_lower, predicted.heat_upper)
    expected = (
        rmse(predicted.heat[rows] - truth[rows]),
        rmse(truth[rows - 4] - truth[rows]),
        inside[rows].mean(),
    )
    assert found.loc[3, ["rmse", "persistence", "coverage"]].tolist() == pytest.approx(expected)


def test_forecasts_keep_to_the_clock_across_a_gap_in_the_stamps(sensor):
    table = HEATER.assign(t=np.arange(120.0)).drop(range(41, 78))
    model = sensor.with_reading(time_column="t", resample=1)._model
    assert (
        tracking.track(System.of(model, "b"), table, tracking.Schedule(), bands=False).clock.tolist()
        == table.t.tolist()
    )


def test_chunks_give_the_same_values(case, monkeypatch):
    model, table, _ = case
    expected = model.predict(table, "b", track=True, delay=3, horizon=9, interval=0.9)
    monkeypatch.setattr(tracking, "_CHUNK", 7)
    pd.testing.assert_frame_equal(
        model.predict(table, "b", track=True, delay=3, horizon=9, interval=0.9), expected
    )


@pytest.mark.parametrize("options", [{"track": True}, {"track": True, "delay": 3}, {}])
def test_a_stream_equals_the_batch_and_goes_on_from_a_pickle_or_a_saved_state(case, options):
    model, table, outputs = case
    model.adapt({"new": table[:30]}, jobs=1)
    lag, table = int(outputs == STATES), every(table, 2, outputs[:1])
    first = [table.iloc[0]] * lag
    stream, found = model.stream(*first, "new", interval=0.9, **options), []
    for at, row in table.iterrows():
        if at == 40:
            stream = pickle.loads(pickle.dumps(stream))
        if at == 80:
            state, stream = stream.state, model.stream(*first, "new", interval=0.9, **options)
            stream.state = state
        found.append(stream.step(row))
    expected = model.predict(table, "new", interval=0.9, **options)[lag:]
    pd.testing.assert_frame_equal(
        pd.DataFrame(found[: 120 - lag], expected.index), expected, atol=1e-9, rtol=0
    )


def test_a_pickled_stream_goes_on_in_another_process(sensor, tmp_path):
    stream = sensor.stream("b", track=True)
    stream.step([0.1, 0.2], [3.5])
    (tmp_path / "stream").write_bytes(pickle.dumps(stream))
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')).step([0.3, 0])['heat'])"
    found = subprocess.check_output([sys.executable, "-c", code, tmp_path / "stream"], text=True)
    assert float(found) == pytest.approx(stream.step([0.3, 0])["heat"], abs=1e-12)


def test_a_late_reading_is_given_to_a_stream_when_it_arrives(sensor):
    stream, found = sensor.stream("b", track=True, delay=2), []
    for at in range(120):
        found.append(stream.step(HEATER.loc[at, ["power", "wind"]])["heat"])
        if at >= 2:
            stream.measure({"heat": HEATER.heat[at - 2]}, age=2)
    np.testing.assert_allclose(found, sensor.predict(HEATER, "b", track=True, delay=2).heat, atol=1e-12)


def test_a_stream_flags_inputs_out_of_range_and_wild_readings(sensor):
    stream = sensor.stream("b", track=True)
    stream.step({"power": 0, "wind": 50, "heat": -9999})
    assert (stream.outside, stream.wild) == (["wind"], [])
    stream.step([0, 0])
    assert (stream.outside, stream.wild) == ([], ["heat"])


def test_a_tracking_streams_jacobians_are_those_of_its_next_step(simulator):
    stream = simulator.stream(system="b", track=True)
    for _, row in spring(1.5, 20, 9).iterrows():
        stream.step(row)
    saved, slopes, coasting = stream.state, stream.jacobians([0.0]), stream.step([0.0])
    stream.state = saved
    assert stream.step([0.01])["v"] - coasting["v"] == pytest.approx(0.01 * slopes.D[1, 0], rel=0.02)


@pytest.mark.parametrize("options", [{"architecture": "pooled"}, {"architecture": Gated}, {"memory": 30}])
def test_other_networks_track_too(options):
    sensor = SoftSensor(["power", "wind"], ["heat"], **QUICK | {"members": 1} | options).fit(
        heaters(), jobs=1
    )
    table = heater(2.0, 300, 9)
    assert sensor.score(table, "a", track=True).rmse.item() < 0.4 * sensor.score(table, "a").rmse.item()


def test_a_reading_of_one_output_corrects_another():
    def pair(gain, rows, seed):
        table = heater(gain, rows, seed)
        return table.assign(
            flow=-heater(gain, rows, seed).heat + 0.05 * np.random.default_rng(7).standard_normal(rows)
        )

    logs = {
        name: pair(gain, 600, at) for at, (name, gain) in enumerate({"a": 1.0, "b": 1.4, "c": 2.0}.items())
    }
    sensor, table = (
        SoftSensor(["power", "wind"], ["heat", "flow"], **QUICK).fit(logs, jobs=1),
        pair(1.7, 400, 9),
    )
    found = sensor.predict(table.assign(flow=np.nan), "b", track=True)
    assert rmse(found.flow - table.flow) < 0.7 * rmse(sensor.predict(table, "b").flow - table.flow)


@pytest.mark.parametrize("folder", ["format-1", "format-2"])
@pytest.mark.parametrize("kind", ["soft-sensor", "simulator"])
def test_a_file_without_a_noise_model_tracks_and_is_monitored(folder, kind):
    model = ftrnn.load(Path(__file__).parent / folder / f"{kind}.ftrnn")
    table, name = heater(2.4, 400, 9) if kind == "soft-sensor" else spring(3.0, 400, 9), model.systems_[0]
    assert (model.score(table, name, track=True).rmse < 0.5 * model.score(table, name).rmse).all()
    assert model.monitor({name: table}).table.alarm.item()


def test_the_noise_model_is_kept_in_the_file_and_checked(sensor, tmp_path):
    sensor.save(path := tmp_path / "model")
    pd.testing.assert_frame_equal(*(x.predict(HEATER, "b", track=True) for x in (ftrnn.load(path), sensor)))
    stored = storage.from_bytes(path.read_bytes())
    storage.write(
        path, replace(stored, arrays=stored.arrays | {"noise/processes": -stored.arrays["noise/processes"]})
    )
    with pytest.raises(ModelFileError, match="noise model"):
        ftrnn.load(path)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.predict(HEATER, "b", delay=2), "needs --track"),
        (lambda model: model.predict(HEATER, "b", track=True, delay=-1), "delay"),
        (lambda model: model.score(HEATER, "b", track=True, horizon=0), "horizon"),
        (lambda model: model.score(HEATER[:3], "b", track=True), "after its warm-up"),
        (lambda model: model.stream("b").step([0, 0], [1]), "track=True"),
        (lambda model: model.stream("b", track=True).step([0, 0], {"haet": 1}), "none of: heat"),
        (lambda model: model.stream("b", track=True).measure([1], age=3), "too late"),
        (lambda model: setattr(model.stream("b", track=True), "state", np.zeros(8)), "shape"),
    ],
)
def test_bad_requests_are_named(sensor, call, cause):
    with pytest.raises(InputError, match=cause):
        call(sensor)
