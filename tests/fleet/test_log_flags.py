"""--start, --end, --clock, --sum and --join, each against the same done by hand in pandas."""

import json
import runpy
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import ftrnn as package
from ftrnn import InputError, Simulator, SoftSensor
from ftrnn.data.episodes import episodes_of
from ftrnn.data.layout import Layout
from ftrnn.data.shared import Shared
from tests.fleets import QUICK, spring
from tests.plant import BRIEF, plant

pytestmark = pytest.mark.filterwarnings("ignore::ftrnn.DataWarning")
FLAGS = [text for name, value in BRIEF.items() for text in (f"--{name}", value)] + ["--jobs", 1]
SPLIT = "2024-03-15"


def sensor_of(**options):
    return SoftSensor(["flow", "heat"], ["temp"], time_column="time", **BRIEF, **options)


@pytest.fixture(scope="module")
def early():
    return sensor_of().fit(plant(), end=SPLIT, jobs=1)


def test_rows_from_the_end_on_are_not_learned_from(early):
    log = plant()
    by_hand = sensor_of().fit(log[log.time < SPLIT], jobs=1)
    pd.testing.assert_frame_equal(early.predict(log), by_hand.predict(log))


def test_labels_before_the_start_are_not_learned_from(early):
    log = plant()
    spoilt = log.assign(temp=log.temp.where(log.time >= SPLIT, -log.temp))
    one, other = (early.with_reading().adapt({"b": x}, start=SPLIT, jobs=1) for x in (log, spoilt))
    assert one.expected_errors().loc["b", "labels"].item() == (log.time >= SPLIT).sum()
    pd.testing.assert_frame_equal(one.predict(log, "b"), other.predict(log, "b"))


@pytest.mark.parametrize("track", [False, True])
def test_earlier_rows_warm_the_state_and_are_neither_given_nor_scored(early, track):
    log = plant(seed=1).sample(frac=1, random_state=0)
    span = {"start": pd.Timestamp(SPLIT), "end": "2024-03-15 12:00"}
    within = log.time.between(*span.values(), inclusive="left")
    whole = early.predict(log, track=track)[within]
    pd.testing.assert_frame_equal(early.predict(log, track=track, **span), whole)
    score = early.score(log, track=track, **span).loc["temp"]
    assert score["rows"] == 72
    assert score["rmse"] == pytest.approx(np.sqrt(((whole.temp - log.temp[within]) ** 2).mean()))


def test_a_fault_outside_the_span_raises_no_alarm(early):
    log = plant(seed=1)
    log.loc[log.time < "2024-03-14", "temp"] += 30
    assert early.monitor(log).table["alarm"].item()
    assert not early.monitor(log, start="2024-03-14").table["alarm"].item()


def test_a_simulator_starts_from_the_state_at_the_start():
    log = spring(1.0, 300, 0).assign(t=0.5 * np.arange(300))
    model = Simulator(["force"], ["x", "v"], time_column="t", **QUICK).fit(log, start=10, jobs=1)
    pd.testing.assert_frame_equal(model.predict(log, start=100), model.predict(log[200:]))
    pd.testing.assert_frame_equal(model.score(log, start="100"), model.score(log[200:]))


@pytest.mark.parametrize(
    ("span", "message"),
    [
        ({"start": "2030-01-01"}, "no row from 2030-01-01"),
        ({"start": SPLIT, "end": "2024-03-14"}, "no row from 2024-03-15 and before 2024-03-14"),
        ({"end": "2024"}, "not like the log's stamps: dates, such as 2024-03-13"),
        ({"end": "2024-03-14T00:00Z"}, "not like the log's stamps"),
        ({"start": "soon"}, "--start.*soon"),
        ({"start": ""}, "--start"),
    ],
)
def test_a_span_that_fits_no_row_is_refused(early, span, message):
    with pytest.raises(InputError, match=message):
        early.score(plant(), **span)


def test_a_span_without_labels_is_named(early):
    with pytest.raises(InputError, match='no value of "temp" from 2024-03-15'):
        early.score(plant().assign(temp=lambda x: x.temp[:200]), start=SPLIT)


@pytest.mark.parametrize(
    ("stamps", "reading", "own"),
    [
        (lambda x: x.dt.tz_localize("Europe/Berlin"), {}, "2024-03-14T23:00Z"),
        (lambda x: x.dt.strftime("%Y%m%d%H%M"), {"time_format": "%Y%m%d%H%M"}, "202403150000"),
        (lambda x: (x - pd.Timestamp(0)).dt.total_seconds(), {"time_unit": "s"}, "1710460800"),
    ],
)
def test_a_stamp_is_spelt_as_the_logs_are_or_as_a_date(early, stamps, reading, own):
    log = plant().assign(time=lambda x: stamps(x.time))
    for start in (own, SPLIT):
        assert early.with_reading(**reading).predict(log, start=start).index[0] == 288


def test_a_system_outside_the_span_can_be_skipped(early):
    logs = {"a": plant(), "b": plant(100)}
    found = early.similarity(logs, start=SPLIT, skip_unusable=True)
    assert list(found.columns) == ["a"]


def test_these_flags_need_stamps(sensor):
    log = pd.DataFrame({"power": [1.0], "wind": 1.0})
    for arguments in ({"start": 3}, {"join": log}):
        with pytest.raises(InputError, match="--time-column"):
            sensor.predict(log, "a", **arguments)
    with pytest.raises(InputError, match="--time-column"):
        SoftSensor(["power"], ["wind"], clock="day").fit(log)
    with pytest.raises(InputError, match="needs dates"):
        sensor_of(clock="week").fit(plant().assign(time=np.arange(400)))
    with pytest.raises(InputError, match="month"):
        sensor_of(clock="day,month").fit(plant())


def calendar(time):
    day = (time - time.dt.normalize()) / pd.Timedelta("1D")
    week = (time.dt.day_of_week + day) / 7
    waves = [wave(2 * np.pi * x) for x in (day, week) for wave in (np.sin, np.cos)]
    return np.column_stack([*waves, time.dt.day_of_week >= 5])


def dosed(rows=1200):
    """Doses come at any time, and a level is read every five minutes."""
    rng, time = np.random.default_rng(0), pd.date_range("2024-05-01", periods=rows, freq="5min")
    steps = np.repeat(np.arange(20, rows, 60), 2)
    doses = pd.DataFrame({"time": time[steps] + pd.to_timedelta(rng.integers(1, 299, len(steps)), "s")})
    doses = doses.assign(tag="dose", value=rng.uniform(1, 2, len(steps)))
    given = np.bincount(steps, doses.value, rows)
    level = 2 + lfilter([1], [1, -0.8], given) + 0.02 * rng.standard_normal(rows)
    log = pd.concat([pd.DataFrame({"time": time, "tag": "level", "value": level}), doses])
    return log.sort_values("time"), pd.DataFrame({"time": time, "dose": given, "level": level})


@pytest.fixture(scope="module")
def clocked():
    options = {"time_column": "time", "clock": ["week", "day"], "sum": ["dose"], "memory": 16}
    return SoftSensor(["dose"], ["level"], **options, **BRIEF).fit(dosed()[1], jobs=1)


def test_the_clock_runs_and_events_stop_through_a_hole_in_logs_streams_and_exports(clocked, tmp_path):
    whole = dosed()[1]
    log = whole.drop(range(81, 85)).assign(dose=lambda x: x.dose.where(x.dose > 0))
    clocked.save(tmp_path / "model")
    model = package.load(tmp_path / "model")
    expected = model.predict(log)["level"]
    model.export(tmp_path / "model.py")
    exported = runpy.run_path(str(tmp_path / "model.py"))
    inputs = np.column_stack([whole.dose, calendar(whole.time)])
    np.testing.assert_allclose(exported["run"](inputs[0], inputs)[log.index, 0], expected)
    assert "clock_week_sin = sin(2 pi (t - 345600) / 604800)" in exported["__doc__"]
    stream = model.stream()
    np.testing.assert_allclose([stream.step(x)["level"] for x in log[:99].to_dict("records")], expected[:99])
    assert model.stream().step(inputs[0])["level"] == pytest.approx(expected[0])
    with pytest.raises(InputError, match="needs a stamp"):
        stream.step({"dose": 1.0})


def test_events_that_two_logs_repeat_count_once(clocked):
    log = dosed()[1][:300]
    found = clocked.predict([log[:100], log[70:]])
    np.testing.assert_allclose(found[100:], clocked.predict(log)[70:])


def test_only_a_model_that_uses_them_is_closed_to_earlier_releases(clocked, early, tmp_path):
    for model, used in ((clocked, {"sum", "clock"}), (early, set())):
        model.save(tmp_path / "model")
        with zipfile.ZipFile(tmp_path / "model") as archive:
            facts = json.loads(archive.read("model.json"))["description"]
        for part in ("extensions", "layout", "options"):
            assert {"sum", "clock", "transform", "bounds"} & set(facts[part]) == used


def test_a_fit_that_would_lose_most_labels_is_refused_and_offers_to_sum(ftrnn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tagged, by_hand = dosed()
    tagged.to_csv("doses.csv", index=False)
    fit = "fit doses.csv --tag-column tag --value-column value --time-column time --resample 5min -o x"
    fit = [*fit.split(), "--inputs", "dose", "--outputs", "level", *FLAGS]
    refused = ftrnn(*fit)
    assert refused.code == 2
    assert all(x in refused.err for x in ("lose 1,180 of its 1,200 labels", "--hold dose", "--sum dose"))
    assert "1,200 labels" in ftrnn(*fit, "--sum", "dose").out
    model = package.load("x")
    np.testing.assert_allclose(
        model.predict(tagged).drop_duplicates(), model.predict(by_hand).drop_duplicates()
    )
    tagged[:15].to_csv("calm.csv", index=False)
    calm = ftrnn("predict", "x", "calm.csv", "-o", "out.csv")
    assert calm.code == 0
    assert 'no tag "dose"' in calm.err


@pytest.mark.parametrize(
    ("minutes", "options", "expected"),
    [
        ([0, 10, 20, 30], {}, [0, 1, 2, 3]),
        ([0.1, 9.9, 20.1, 30], {}, [0, 1, 2, 3]),
        ([0, 20, 40], {}, [0, 0, 1, 1]),
        (range(0, 40, 5), {}, [0.5, 2.5, 4.5, 6.5]),
        ([-500, 15], {"hold": ("u",)}, [0, 0, 1, 1]),
        ([-1, 1, 2, 39, 40], {"sum": ("u",)}, [3, 0, 0, 3]),
    ],
)
def test_a_shared_column_is_matched_by_time(minutes, options, expected):
    layout = Layout(("u",), ("y",), "t", **options)
    shared = Shared.of(pd.DataFrame({"t": minutes, "u": range(len(minutes))})[::-1], layout)
    table = shared.added_to(pd.DataFrame({"t": [0, 10, 20, 30], "y": 1.0}), layout, "a")
    assert episodes_of(table, layout, "a")[0].inputs[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.assign(flow=1.0), 'both have "flow"'),
        (lambda x: x[["time"]], "none of the inputs"),
        (lambda x: x.assign(time=x.time - pd.Timedelta("30D")), 'no "heat" for any row'),
        (lambda x: x.assign(time=x.time.dt.tz_localize("UTC")), "cannot be matched"),
        (lambda x: pd.concat([x, x]), "one row for each time stamp"),
    ],
)
def test_a_table_that_cannot_be_joined_is_refused(early, change, message):
    with pytest.raises(InputError, match=message):
        early.predict(plant().drop(columns="heat"), join=change(plant()[["time", "heat"]]))


def test_the_commands_join_and_choose_rows(early, ftrnn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = plant()
    log[["time", "heat"]].to_csv("weather.csv", index=False)
    log.drop(columns="heat")[:300].to_csv("one.csv", index=False)
    log.drop(columns="heat")[300:].to_csv("two.csv", index=False)
    logs = ["one.csv", "two.csv", "--system", "system", "--join", "weather.csv"]
    columns = ["--inputs", "flow,heat", "--outputs", "temp", "--time-column", "time"]
    assert ftrnn("fit", *logs, *columns, *FLAGS, "--end", SPLIT, "-o", "m").code == 0
    assert ftrnn("predict", "m", *logs, "--start", SPLIT, "-o", "out.csv").code == 0
    written = pd.read_csv("out.csv", parse_dates=["time"])
    assert written.time.tolist() == log.time[288:].tolist()
    np.testing.assert_allclose(written.temp, early.predict(log).temp[288:])
    assert json.loads(ftrnn("score", "m", *logs, "--start", SPLIT, "--json").out)[0]["rows"] == 112
    for command in (["monitor"], ["similarity"], ["explain"], ["adapt", "--jobs", 1, "-o", "new"]):
        outcome = ftrnn(command[0], "m", *logs, *command[1:], "--start", SPLIT)
        assert outcome.code == 0, outcome.err
    assert ftrnn("predict", "m", *logs, "-o", "weather.csv").code == 2
