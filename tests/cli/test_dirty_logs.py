"""Dirty logs give the clean log's result, or say what is wrong."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ftrnn import DataWarning, InputError, SoftSensor, load
from tests.fleets import heater, spring
from tests.plant import BRIEF, plant

TRAIN, TEST = plant(), plant(300, 9)
FLAGS = [text for name, value in BRIEF.items() for text in (f"--{name}", value)]
TIMED = ("--time-column", "time")


def estimator(**options):
    return SoftSensor(["flow", "heat"], ["temp"], **{**BRIEF, **options})


def error(model, system=None):
    return model.score(TEST, system)["rmse"].item()


@pytest.fixture(scope="module")
def clean():
    return estimator(time_column="time").fit({"log": TRAIN}, jobs=1)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch, clean):
    monkeypatch.chdir(tmp_path)
    clean.save("clean")
    TEST.to_csv("test.csv", index=False)


@pytest.fixture
def fit(ftrnn):
    def run(log, *flags, **saving):
        log.to_csv("log.csv", index=False, **saving)
        columns = ("--inputs", "flow,heat", "--outputs", "temp")
        return ftrnn("fit", "log.csv", *columns, *FLAGS, "--jobs", 1, "-o", "model", *flags)

    return run


@pytest.fixture
def score(ftrnn):
    def run(*arguments):
        outcome = ftrnn("score", *arguments, "--json")
        assert outcome.code == 0, outcome.err
        return json.loads(outcome.out)[0]

    return run


def spoiled(log, column, rows, value):
    log = log.copy()
    log.loc[rows, column] = value
    return log


def stacked(rows=150):
    units = {"north": 1.0, "south": 1.4, "east": 0.6}
    return pd.concat(
        [plant(rows, at, x).assign(unit=name) for at, (name, x) in enumerate(units.items())],
        ignore_index=True,
    )


@pytest.mark.parametrize("flags", [(), ("--resample", "10min")])
def test_a_score_of_interleaved_units_is_that_of_its_predictions_and_warns(ftrnn, score, flags):
    log = stacked().sort_values("time", kind="stable", ignore_index=True)
    log.to_csv("log.csv", index=False)
    outcome = ftrnn("predict", "clean", "log.csv", "-o", "out.csv", *flags)
    assert "--system-column or --episode-column" in outcome.err
    written, found = pd.read_csv("out.csv"), score("clean", "log.csv", *flags)
    misses = (written.temp - log.temp)[~written.warmup]
    assert (found["rmse"], found["rows"]) == (pytest.approx(np.sqrt((misses**2).mean())), len(misses))
    assert found["r2"] < 0.6


@pytest.mark.parametrize("offset", ["0s", "30s"])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_clock_that_starts_again_is_refused_until_its_runs_are_named(fit, offset, direction):
    log = stacked()
    log.loc[150:299, "time"] += pd.Timedelta(offset)
    refused = fit(log[::direction], *TIMED)
    assert (refused.code, "starts again" in refused.err, "--episode-column" in refused.err) == (2, True, True)


def test_runs_named_by_a_column_are_separate_recordings(fit, score):
    runs = [plant(150, seed).assign(time=np.arange(150), run=seed) for seed in range(3)]
    assert fit(pd.concat(runs), *TIMED, "--episode-column", "run").err == ""
    apart = estimator().fit(runs, jobs=1)
    assert score("model", "log.csv")["rmse"] == pytest.approx(apart.score(runs)["rmse"].item())
    assert 'no column "lap"' in fit(pd.concat(runs), "--episode-column", "lap").err


def test_a_recording_holds_no_input_from_the_one_before(clean):
    first, second = plant(40, 1).assign(run=1), spoiled(plant(40, 2), "heat", [0], np.nan).assign(run=2)
    with pytest.warns(DataWarning, match="left out are 1 row"):
        found = clean.with_reading(episode_column="run").predict(pd.concat([first, second]))
    np.testing.assert_array_equal(found[41:], clean.predict(second[1:]))
    assert found.iloc[40].isna().all()


def test_day_shifts_need_their_date(fit):
    days = pd.Timestamp("2024-03-13 08:00") + pd.to_timedelta(np.arange(288) // 48, "D")
    time = pd.Series(days + pd.to_timedelta(np.arange(288) % 48 * 10, "min"))
    log = plant(288).assign(Date=time.dt.date, time=time.dt.time)
    assert "--time-column DATE,TIME" in fit(log, *TIMED).err
    assert "5 long holes" in fit(log, "--time-column", "Date,time").err


def test_stamps_without_their_seconds_offer_to_go_without_them(fit):
    log = TRAIN.assign(time=pd.date_range("2024", periods=400, freq="10s").floor("min"))
    assert "leave --time-column out" in fit(log, *TIMED).err


@pytest.mark.parametrize(
    ("column", "rows", "value"),
    [("temp", [13, 99, 250, 251], -9999), ("temp", [200], 850), ("flow", [50], 9999)],
)
def test_wild_cells_are_named_and_do_no_harm(fit, score, ftrnn, clean, column, rows, value):
    outcome = fit(spoiled(TRAIN, column, rows, value), *TIMED)
    named = [f'"{column}"', f"{value} ({len(rows)} cell", f"row {rows[0]}", "--missing"]
    assert all(part in outcome.err for part in named), outcome.err
    assert score("model", "test.csv")["rmse"] < 1.3 * error(clean)
    assert score("clean", "log.csv")["rmse"] < 1.3 * error(clean)
    assert str(value) in ftrnn("adapt", "clean", "log.csv", "-o", "model").err
    assert score("model", "test.csv")["rmse"] < 1.3 * error(clean)


def test_a_flag_keeps_wild_cells_and_ln_cosh_suffers_less_from_them(fit, score, clean):
    spiked = spoiled(TRAIN, "temp", [200], 850)
    assert fit(spiked, "--keep-wild").err == ""
    assert score("model", "test.csv")["rmse"] > 5 * error(clean)
    noisy = spoiled(TRAIN, "temp", np.arange(5, 400, 40), 150)
    squared, robust = (estimator(loss=loss).fit(noisy, jobs=1) for loss in ("squared", "log_cosh"))
    assert error(robust) < 0.5 * error(squared)
    assert error(robust.adapt({"new": noisy}), "new") < 0.5 * error(squared.adapt({"new": noisy}), "new")


def test_a_code_in_one_unit_changes_nothing_that_an_empty_cell_would_not():
    with pytest.warns(DataWarning, match="east.*-9999"):
        dirty = estimator(system_column="unit").fit(spoiled(stacked(), "temp", [310, 400], -9999), jobs=1)
    empty = estimator(system_column="unit").fit(spoiled(stacked(), "temp", [310, 400], np.nan), jobs=1)
    for model in (dirty, empty):
        model.adapt({"new": plant(30, 5)})
    for name in ("north", "new"):
        pd.testing.assert_frame_equal(*(x.predict(TEST, name, interval=0.9) for x in (dirty, empty)))


@pytest.mark.filterwarnings("ignore:.*is frozen")
@pytest.mark.parametrize("column", ["flow", "temp"])
def test_a_unit_whose_column_holds_only_a_code_is_refused(clean, column):
    logs = {"a": TRAIN, "dead": plant(100, 3).assign(**{column: -9999})}
    for work in (estimator().fit, clean.with_reading().adapt):
        with pytest.raises(InputError, match=f'"{column}" of dead holds only -9999.*--skip-unusable'):
            work(logs, jobs=1)


def test_a_simulator_skips_the_run_that_would_start_from_a_wild_state(simulator):
    log = spring(1.5, 100, 9)
    with pytest.warns(DataWarning, match="left out -9999"):
        found = simulator.score(spoiled(log, "x", [20], -9999), "b", horizon=10)
    assert found["rows"].tolist() == [88, 89]
    assert (found["rmse"] < 1.2 * simulator.score(log, "b", horizon=10)["rmse"]).all()


@pytest.mark.parametrize(
    ("stamps", "flags"),
    [
        (1710288000000 + 600_000 * np.arange(400), ("--time-unit", "ms")),
        ((45364 + np.arange(400) / 144).round(5), ("--time-unit", "d")),
        (TRAIN.time.dt.strftime("%Y%m%d%H%M"), ("--time-format", "%Y%m%d%H%M")),
    ],
)
def test_numbers_that_are_not_seconds_take_a_flag(fit, score, ftrnn, clean, stamps, flags):
    refused = fit(TRAIN.assign(time=stamps), *TIMED, "--resample", "10min")
    assert (refused.code, flags[0] in refused.err) == (2, True)
    assert flags[0] in ftrnn("score", "clean", "log.csv").err
    assert fit(TRAIN.assign(time=stamps), *TIMED, "--resample", "10min", *flags).err == ""
    assert score("model", "test.csv")["rmse"] == pytest.approx(error(clean))
    assert score("model", "log.csv") == score("clean", "log.csv", *flags)


def test_a_table_that_runs_backwards_is_reported(clean):
    untimed = estimator(updates=1)
    for log in (TRAIN[::-1], TRAIN.set_index("time")[::-1], TRAIN.astype({"time": str})[::-1]):
        with pytest.warns(DataWarning, match='runs backwards in "time"'):
            untimed.fit(log, jobs=1)


def test_held_lab_values_offer_a_flag_that_keeps_the_measurements(fit, score):
    measured = TRAIN.assign(temp=TRAIN.temp.where(TRAIN.index % 8 == 0))
    assert '--changes-only "temp"' in fit(measured.ffill()).err
    assert fit(measured.ffill(), "--changes-only", "temp").err == ""
    assert score("model", "test.csv")["rmse"] == pytest.approx(
        error(estimator().fit(measured, jobs=1)), rel=0.02
    )


def test_a_stuck_sensor_is_named_when_adapting(ftrnn):
    spoiled(TRAIN[:100], "temp", range(30, 100), TRAIN.temp[30]).to_csv("new.csv", index=False)
    assert "for 70 rows, from row 30 to row 99" in ftrnn("adapt", "clean", "new.csv", "-o", "model").err


def test_a_set_point_that_is_logged_on_change_offers_to_hold_it(fit):
    log = TRAIN.assign(heat=np.repeat(TRAIN.heat[::40], 40).to_numpy())
    sparse = log.assign(heat=log.heat.where(log.heat.diff() != 0))
    assert "--hold" in fit(sparse).err
    assert "400 labels" in fit(sparse, "--hold", "heat").out
    pd.testing.assert_frame_equal(load("model").predict(sparse), estimator().fit(log, jobs=1).predict(log))


def test_unseen_blanks_and_totals_make_no_system(fit):
    log = stacked().replace({"unit": {"north": "pump a"}})
    assert fit(spoiled(log, "unit", [21], "pump\u00a0a\u200b"), "--system-column", "unit").err == ""
    assert load("model").systems_ == ["pump a", "south", "east"]
    total = pd.concat([log, log.sum(numeric_only=True).to_frame().T.assign(unit="Total")])[["unit", *TRAIN]]
    assert "line 452 sums up the rows above it" in fit(total, "--system-column", "unit").err
    with pytest.raises(InputError, match='"Total" sums up the rows above it'):
        estimator(system_column="unit").fit(total)


def test_a_day_without_a_midnight_is_read(clean):
    time = pd.date_range("2024-09-08 06:00", periods=300, freq="10min", tz="America/Santiago")
    assert clean.score(TEST.assign(time=time))["rmse"].item() == error(clean)


def test_resampling_far_too_finely_is_refused(fit):
    outcome = fit(plant(1500).assign(time=np.arange(1500)), *TIMED, "--resample", 0.00002)
    assert (outcome.code, "Give a longer period" in outcome.err) == (2, True)


def test_a_model_remembers_how_its_logs_were_read_and_still_reads_plain_ones(fit, score, ftrnn):
    log = spoiled(stacked(), "temp", [40], 0).rename(columns={"temp": "T °C"})
    flags = [
        "--system-column",
        "unit",
        "--missing",
        0,
        "--rename",
        "T °C=temp",
        "--encoding",
        "utf-16",
        *TIMED,
    ]
    flags += ["--decimal", ",", "--time-format", "%d|%m|%Y %H%M"]
    saving = {"sep": ";", "decimal": ",", "encoding": "utf-16", "date_format": "%d|%m|%Y %H%M"}
    assert fit(log, *flags, **saving).err == ""
    remembered = ftrnn("score", "model", "log.csv")
    assert (remembered.err, remembered.out) == ("", ftrnn("score", "model", "log.csv", *flags).out)
    assert score("model", "log.csv")["rows"] == 150 - 8 - 1
    assert score("model", "north=test.csv")["rmse"] == pytest.approx(error(load("model"), "north"))
    assert "names 3 systems, but every row" in ftrnn("score", "model", "log.csv", "--system", "east").err
    assert "missing 0" in ftrnn("info", "model").out


def test_long_tables_of_readings_fit_as_wide_ones_in_python_and_in_the_command(fit, score, clean):
    long, tags = TRAIN.melt("time", var_name="tag"), {"tag_column": "tag", "value_column": "value"}
    assert error(estimator(time_column="time", **tags).fit(long, jobs=1)) == pytest.approx(error(clean))
    assert fit(long, *TIMED, "--tag-column", "tag", "--value-column", "value").err == ""
    assert score("model", "test.csv")["rmse"] == pytest.approx(error(clean))
    assert score("model", "log.csv")["rows"] == 392


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hold": ["temp"]}, "--hold takes inputs"),
        ({"changes_only": ["flow"]}, "--changes-only takes outputs"),
        ({"time_unit": "ms"}, "need a --time-column"),
        ({"time_column": "time", "time_unit": "weeks"}, "--time-unit must be one of"),
        ({"tag_column": "tag"}, "go together"),
        ({"system_column": "unit"}, 'no column "unit"'),
        ({"file_options": {"separator": ";"}}, "no option separator"),
        ({"loss": "huber"}, "loss must be one of"),
    ],
)
def test_options_that_cannot_hold_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        estimator(**options).fit(TRAIN)


@pytest.mark.parametrize(
    ("command", "unit"),
    [
        ("score", "unknown"),
        ("score", "short"),
        ("predict", "unknown"),
        ("predict", "empty"),
        ("adapt", "empty"),
    ],
)
def test_one_unusable_unit_is_named_and_can_be_skipped(ftrnn, sensor, command, unit):
    sensor.save("fleet")
    name, bad = {
        "unknown": ("z", heater(1, 50, 1)),
        "short": ("c", heater(1, 3, 1)),
        "empty": ("c", heater(1, 50, 1) * np.nan),
    }[unit]
    pd.concat([heater(1, 50, 2).assign(unit="a"), bad.assign(unit=name)]).to_csv("long.csv", index=False)
    arguments = [
        command,
        "fleet",
        "long.csv",
        "--system-column",
        "unit",
        *(["-o", "out.csv"] * (command != "score")),
    ]
    refused = ftrnn(*arguments)
    assert (
        refused.code,
        f"without {name}, give --skip-unusable" in refused.err,
        Path("out.csv").exists(),
    ) == (2, True, False)
    skipped = ftrnn(*arguments, "--skip-unusable")
    assert (skipped.code, f'skipped system "{name}"' in skipped.err) == (0, True)
    if command == "predict":
        assert pd.read_csv("out.csv").heat.notna().tolist() == [True] * 50 + [False] * len(bad)
    else:
        assert skipped.out.splitlines()[-1 - (command == "adapt")].removeprefix("system ").startswith("a")


@pytest.mark.filterwarnings("error")
def test_a_lone_peak_within_the_training_range_is_kept(clean):
    calm = TEST[:60].assign(heat=np.random.default_rng(0).normal(1, 0.01, 60))
    peaked = spoiled(calm, "heat", [30], 9)
    assert (clean.predict(peaked) - clean.predict(calm)).temp[30] > 2
