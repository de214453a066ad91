"""A plant that never changes, a model with a long memory, and logs that come a day at a time."""

import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from ftrnn import DataWarning, InputError, SoftSensor, load
from tests.fleet.test_export import HELD, run_c, run_numpy
from tests.fleets import heater
from tests.plant import BRIEF

NOISE, DAY, TRAINING = 0.05, 144, 4000


def plant(rows, seed, gain=1.1):
    rng = np.random.default_rng(seed)
    fast, slow = rng.uniform(-1, 1, (2, rows // 5 + 1)).repeat(5, 1)[:, :rows]
    y = lfilter([0.3 * gain], [1, -0.7], fast) + lfilter([0.05], [1, -0.99], slow)
    time = pd.date_range("2024-01-01", periods=rows, freq="10min")
    return pd.DataFrame(
        {"time": time, "fast": fast, "slow": slow, "y": y + NOISE * rng.standard_normal(rows)}
    )


LIFE, TEST = (
    plant(TRAINING + 12 * DAY, 0),
    plant(3000, 1).assign(time=lambda x: x.time + pd.Timedelta(days=400)),
)
LATER = LIFE[TRAINING:]
DAYS = [LATER[at : at + DAY] for at in range(0, len(LATER), DAY)]


def fitted(**options):
    logs = {"a": LIFE[:TRAINING], "b": plant(TRAINING, 2, 0.8)}
    return SoftSensor(["fast", "slow"], ["y"], **BRIEF, memory=300, **options).fit(logs, jobs=1)


@pytest.fixture(scope="module")
def _models():
    return fitted(time_column="time"), fitted()


@pytest.fixture
def stamped(_models):
    return copy.deepcopy(_models[0])


@pytest.fixture
def unstamped(_models):
    return copy.deepcopy(_models[1])


def error(model):
    return model.score(TEST, "a").rmse.item()


def update(model, log):
    return model.adapt({"a": log}, update=True, jobs=1)


def test_logs_whose_stamps_continue_are_one_recording_in_any_order(stamped):
    shuffled = [DAYS[at] for at in np.random.default_rng(0).permutation(len(DAYS))]
    for track in (False, True):
        found = stamped.predict(shuffled, "a", track=track, interval=0.9)
        assert found.index.equals(pd.concat(shuffled).index)
        pd.testing.assert_frame_equal(
            found.sort_index(), stamped.predict(LATER, "a", track=track, interval=0.9)
        )
    pd.testing.assert_frame_equal(stamped.score(shuffled, "a"), stamped.score(LATER, "a"))
    pd.testing.assert_frame_equal(stamped.monitor({"a": shuffled}).table, stamped.monitor({"a": LATER}).table)


def test_a_fit_joins_them_too_but_not_logs_whose_clocks_start_again():
    def history(logs):
        return SoftSensor(["fast", "slow"], ["y"], **BRIEF, time_column="time").fit(logs, jobs=1).history_

    pd.testing.assert_frame_equal(history(DAYS), history(LATER))
    again = [day.assign(time=DAYS[0].time.to_numpy()) for day in DAYS]
    apart = SoftSensor(["fast", "slow"], ["y"], **BRIEF).fit(DAYS, jobs=1).history_
    pd.testing.assert_frame_equal(history(again), apart)


def test_a_log_that_continues_the_training_log_goes_on_from_its_state(stamped):
    whole, stream = stamped.predict(LIFE, "a").y[DAYS[0].index], stamped.stream("a")
    found = stamped.predict(DAYS[0], "a", details=True)
    np.testing.assert_allclose(found["predicted", "y"], whole, atol=NOISE / 10)
    assert not found["flags", "warmup"].any()
    np.testing.assert_allclose(
        [stream.step(x)["y"] for x in DAYS[0].to_dict("records")], found["predicted", "y"]
    )


@pytest.mark.filterwarnings("error::ftrnn.DataWarning")
def test_the_daily_routine_does_no_harm_and_raises_no_alarm(stamped, tmp_path):
    before, held = error(stamped), []
    for day in DAYS:
        assert stamped.monitor({"a": day}).table.verdict.item() == "as usual"
        bands = stamped.predict(day, "a", interval=0.9)
        held.append(day.y.between(bands.y_lower, bands.y_upper).mean())
        update(stamped, day).save(tmp_path / "model")
        stamped = load(tmp_path / "model")
    assert error(stamped) < 1.05 * before < 1.3 * NOISE
    assert np.mean(held) == pytest.approx(0.9, abs=0.06)
    assert stamped.expected_errors().labels["a"].item() == len(LIFE)


def test_without_stamps_a_day_is_warm_up_and_is_said_to_be(unstamped):
    before, held = error(unstamped), []
    for day in DAYS:
        with pytest.warns(DataWarning, match="short beside the model's memory"):  # noqa: PT031
            assert unstamped.monitor({"a": day}).table.verdict.item() == "no data"
            bands = unstamped.predict(day, "a", interval=0.9)
            update(unstamped, day)
        held.append(day.y.between(bands.y_lower, bands.y_upper).mean())
    assert error(unstamped) == before
    assert np.mean(held) > 0.75
    assert 200 < unstamped.predict(LATER, "a", details=True)["flags", "warmup"].sum() < 600
    assert unstamped.score(LATER, "a").rmse.item() < 1.3 * NOISE


@pytest.mark.parametrize("kind", ["stamped", "unstamped"])
def test_no_row_counts_twice(kind, request):
    model = update(request.getfixturevalue(kind), LATER[:1000])
    labels, before = model.expected_errors().labels["a"].item(), error(model)
    for old in (LATER[:1000], LIFE[:TRAINING]):
        with warnings.catch_warnings(record=True, action="always") as caught:
            update(model, old)
        assert f"passed over {len(old):,} labels of a" in str(caught[0].message)
        assert (model.adapted_, error(model)) == ([], before)
    with pytest.warns(DataWarning, match="passed over 1,000 labels"):
        update(model, LATER)
    assert model.expected_errors().labels["a"].item() == labels + len(LATER) - 1000


def test_labels_that_come_late_are_still_learned(stamped):
    update(stamped, LATER.assign(y=LATER.y[:1000]))
    with pytest.warns(DataWarning, match="passed over 1,000 labels"):
        assert update(stamped, LATER).expected_errors().labels["a"].item() == len(LIFE)


def test_a_change_lasts_to_the_end_whichever_log_is_given_first(stamped):
    [found] = stamped.monitor({"a": [TEST.assign(y=TEST.y + 1), LATER]}).table.to_dict("records")
    assert found["since"] >= len(LATER)
    assert found["until"] > len(LATER) + len(TEST) - 16


@pytest.mark.parametrize("updating", [False, True])
@pytest.mark.parametrize("value", [0.0, 0.37])
def test_a_frozen_output_is_refused_and_the_old_fit_is_kept(stamped, value, updating):
    before = error(stamped)
    with warnings.catch_warnings(action="ignore"), pytest.raises(InputError, match=f"frozen at {value:g}"):
        stamped.adapt({"a": LATER.assign(y=value)}, update=updating, jobs=1)
    assert error(stamped) == before


def test_a_wild_input_is_held_and_flagged_in_a_stream_and_in_exports(unstamped, tmp_path):
    log = TEST[:800].copy()
    log.loc[500, "slow"] = -9999
    with pytest.warns(DataWarning):
        expected = unstamped.predict(log, "a").y
    inputs, stream = log[["fast", "slow"]].to_numpy(), unstamped.stream("a")
    stepped, flagged = zip(*((stream.step(x)["y"], stream.outside) for x in inputs), strict=True)
    np.testing.assert_allclose(stepped, expected, atol=1e-9)
    assert (flagged[500], sum(map(len, flagged))) == (["slow"], 1)
    for run in (run_numpy, run_c):
        outputs, statuses = run(unstamped, "a", tmp_path, inputs[0], inputs)
        np.testing.assert_allclose(outputs[:, 0], expected, atol=1e-9)
        assert np.flatnonzero(np.array(statuses) & HELD).tolist() == [500]


@pytest.mark.filterwarnings("ignore::ftrnn.DataWarning")
@pytest.mark.parametrize("track", [False, True])
def test_a_stream_reads_a_row_as_predict_reads_the_log(stamped, track):
    """With holes in its stamps, other letter case, a new name, text for numbers and a word for a gap."""
    model = stamped.with_reading(rename={"speed": "fast"}, missing=["Bad"], decimal=",")
    log = TEST[:200].drop([*range(40, 44), *range(100, 150)]).assign(y=lambda x: x.y + 1)
    log.loc[[20, 21], "slow"] = np.nan
    spelt = log.assign(slow=log.slow.astype(str).fillna("nan").str.replace(".", ",").replace("nan", "Bad"))
    rows = (
        spelt.assign(time=log.time.astype(str))
        .rename(columns={"y": "Y ", "fast": "speed"})
        .to_dict("records")
    )
    stream = model.stream("a", track=track)
    stepped = [stream.step(row)["y"] for row in rows[:96]]
    stream = pickle.loads(pickle.dumps(stream))
    stepped += [stream.step(row)["y"] for row in rows[96:]]
    np.testing.assert_allclose(stepped, model.predict(log, "a", track=track).y, atol=1e-9)


@pytest.mark.filterwarnings("ignore:.*short beside")
def test_the_command_predicts_several_files_as_one_table(ftrnn, stamped, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stamped.save("model")
    for name, log in {"monday": DAYS[0], "tuesday": DAYS[1], "b": TEST[:50]}.items():
        log.drop(columns="y").to_csv(f"{name}.csv", index=False)
    assert ftrnn("predict", "model", "a=tuesday.csv", "b.csv", "a=monday.csv", "-o", "all.csv").code == 0
    found = pd.read_csv("all.csv").sort_values("time")
    assert found.system.tolist() == ["a"] * 2 * DAY + ["b"] * 50
    expected = stamped.predict({"a": LATER[: 2 * DAY], "b": TEST[:50]})
    np.testing.assert_allclose(found.y, expected.y)
    assert expected.index.names[0] == "system"


def test_zeros_in_place_of_the_future_are_named_when_tracking(stamped):
    planned = LATER.assign(y=(LATER.y + 3).where(LATER.index < LATER.index[-100], 0))
    with warnings.catch_warnings(record=True, action="always") as caught:
        stamped.predict(planned, "a", track=True)
    assert any(
        "frozen at 0 for 100 rows" in str(x.message) and "empty those" in str(x.message) for x in caught
    )


def test_a_new_system_that_rests_at_its_own_level_is_not_taken_for_frozen(sensor):
    resting = heater(1.4, 80, 0).assign(power=0.0, wind=0.0, heat=4.5)
    assert sensor.adapt({"new": resting}, jobs=1).predict(resting, "new").heat[-1:].item() == pytest.approx(
        4.5, abs=0.2
    )
