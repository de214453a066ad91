import numpy as np
import pandas as pd
import pytest

from ftrnn import DataWarning, InputError, SoftSensor
from ftrnn.fleet.model import dynamics as step
from tests.fleets import heater, heaters, spring

HEATER, SPRING = heater(1.4, 200, 9), spring(1.5, 60, 9)


def test_prediction_needs_no_output_keeps_the_index_and_changes_nothing(sensor):
    log = HEATER.drop(columns="heat").set_axis(pd.date_range("2024", periods=200))
    before, first = log.copy(), sensor.predict(log, "b")
    pd.testing.assert_index_equal(first.index, log.index)
    pd.testing.assert_frame_equal(log, before)
    np.testing.assert_array_equal(first, sensor.predict(HEATER, "b"))


def test_the_score_is_the_error_after_the_warm_up(sensor):
    errors = (sensor.predict(HEATER, "b").heat - HEATER.heat)[sensor.chosen_["warmup"] :]
    scores = sensor.score(HEATER, "b").loc["heat"]
    assert [scores.rmse, scores.mae, scores.rows] == pytest.approx(
        [np.sqrt((errors**2).mean()), errors.abs().mean(), len(errors)]
    )


def test_a_short_gap_is_held_and_a_long_one_starts_afresh(sensor):
    log = heater(1.4, 2000, 9)
    log.loc[[50, *range(200, 1700)], "power"] = np.nan
    with pytest.warns(DataWarning, match="held in 1 row.*1,500 rows"):
        predicted = sensor.predict(log, "b")
    pd.testing.assert_frame_equal(predicted[:200], sensor.predict(log[:200].ffill(), "b"))
    pd.testing.assert_frame_equal(predicted[1700:], sensor.predict(log[1700:], "b"))
    assert predicted[200:1700].isna().all(axis=None)


@pytest.mark.parametrize("horizon", [1, 7, 59, 1000])
def test_a_horizon_restarts_from_the_last_multiple_before_each_row(simulator, horizon):
    predicted = simulator.predict(SPRING, "b", horizon=horizon)
    np.testing.assert_array_equal(predicted.iloc[0], SPRING[["x", "v"]].iloc[0])
    for start in range(0, 59, horizon):
        alone = simulator.predict(SPRING[start : start + horizon + 1], "b")[1:]
        pd.testing.assert_frame_equal(predicted[start + 1 : start + horizon + 1], alone)


def test_only_restart_rows_need_a_state(simulator):
    log = SPRING.copy()
    log.loc[1:, ["x", "v"]] = np.nan
    pd.testing.assert_frame_equal(simulator.predict(log, "b"), simulator.predict(SPRING, "b"))
    assert len(simulator.predict(log[:1], "b", interval=0.9)) == 1
    with pytest.raises(InputError, match="row 10, which lacks a state"):
        simulator.predict(log, "b", horizon=10)


def test_chunks_give_the_same_values(sensor, simulator, monkeypatch):
    cases = [(sensor.adapt({"new": HEATER[:20]}, jobs=1), HEATER, "new"), (simulator, SPRING, "b")]
    expected = [model.predict(log, name, interval=0.9) for model, log, name in cases]
    monkeypatch.setattr(step, "_CHUNK", 17)
    for (model, log, name), values in zip(cases, expected, strict=True):
        np.testing.assert_allclose(model.predict(log, name, interval=0.9), values, atol=1e-11)


def test_bands_cover_their_share_and_are_wider_for_a_little_known_system(sensor):
    log = heater(1.4, 3000, 9)
    sensor.set_params(updates=60).fit(heaters(), jobs=1)  # a half-trained member would widen them
    known = sensor.predict(log, "b", interval=0.9)
    assert log.heat.between(known.heat_lower, known.heat_upper).mean() == pytest.approx(0.9, abs=0.05)
    new = sensor.adapt({"new": heater(1.4, 12, 1)}, jobs=1).predict(log, "new", interval=0.9)
    assert (new.heat_upper - new.heat).mean() > 1.2 * (known.heat_upper - known.heat).mean()


def test_inputs_far_from_training_are_named_with_their_range(sensor):
    with pytest.warns(DataWarning, match=r'"wind" runs from 50 to 50, but b was fitted on -\d'):
        sensor.predict(HEATER.assign(wind=50), "b")


def test_each_model_is_best_on_its_own_system(sensor):
    matrix = sensor.similarity({"a": heater(1.0, 200, 5), "b": HEATER, "c": heater(2.0, 200, 6)})
    assert matrix.idxmin().tolist() == ["a", "b", "c"]
    assert matrix.loc["a", "b"] < matrix.loc["a", "c"]


def test_streams_equal_batch_prediction(sensor, simulator):
    stream = sensor.stream("b")
    stepped = pd.DataFrame([stream.step(row) for _, row in HEATER.iterrows()])
    np.testing.assert_allclose(stepped, sensor.predict(HEATER, "b"), atol=1e-12)
    stream = simulator.stream(SPRING.iloc[0], "b")
    stepped = pd.DataFrame([stream.step([force]) for force in SPRING.force[:-1]])
    np.testing.assert_allclose(stepped, simulator.predict(SPRING, "b")[1:], atol=1e-12)


def test_a_streams_jacobians_match_finite_differences(sensor, simulator):
    for stream, inputs in ((sensor.stream("b"), [0.3, -1.0]), (simulator.stream([0.1, 0.2], "b"), [0.5])):
        stream.step(inputs)
        point, found = np.append(stream.state, inputs), stream.jacobians(inputs)

        def stepped(point, stream=stream, count=len(inputs)):  # noqa: B008
            stream.state = point[:-count]
            outputs = stream.step(point[-count:])
            return np.append(stream.state, list(outputs.values()))

        slopes = [(stepped(point + h) - stepped(point - h)) / 2e-6 for h in 1e-6 * np.eye(len(point))]
        np.testing.assert_allclose(
            np.block([[found.A, found.B], [found.C, found.D]]), np.transpose(slopes), atol=1e-7
        )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.predict(HEATER), "name a system. The model has: a, b, c"),
        (lambda model: model.predict(HEATER, "z"), 'no system "z"'),
        (lambda model: model.predict(HEATER, "b", horizon=3), "for simulators"),
        (lambda model: model.predict(HEATER, "b", interval=90), "such as 0.9"),
        (lambda model: model.score(HEATER[:3], "b"), "after the warm-up"),
        (lambda model: model.stream("b").step({"power": 1}), "wind"),
        (lambda model: model.stream("b").step([1, np.nan]), "finite"),
        (lambda model: SoftSensor(["a"], ["b"]).predict(HEATER), "not fitted"),
    ],
)
def test_bad_requests_are_named(sensor, call, cause):
    with pytest.raises(InputError, match=cause):
        call(sensor)
