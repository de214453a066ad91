import json
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from scipy import signal

from ftrnn import InputError, SoftSensor
from ftrnn.data.episodes import episodes_of
from ftrnn.data.layout import Layout
from ftrnn.fleet.use.explain.feedback import feedbacks
from ftrnn.fleet.use.explain.shapes import shape_of
from tests.fleets import QUICK, heater, spring

NAN = np.nan


def effects(found):
    return found.effects.set_index(["output", "input"])


def test_a_second_order_plant_with_dead_time_is_recovered_in_its_own_time():
    rng = np.random.default_rng(0)
    heat, idle = (rng.uniform(0, 4, 1500)[x] for x in np.cumsum(rng.random((2, 1500)) < 0.2, 1))
    lagged = signal.lsim(([1.5], np.polymul([5, 1], [2, 1])), heat, np.arange(1500), interp=False)[1]
    log = pd.DataFrame({"idle": idle, "heat": heat, "y": 20 + pd.Series(lagged).shift(2)})[40:]
    log = log.assign(
        y=log.y + rng.normal(0, 0.01, len(log)), t=pd.date_range("2024", periods=len(log), freq="min")
    )
    settings = {"hidden": 8, "window": 32, "l2": 1e-5, "members": 2, "updates": 80, "time_column": "t"}
    model = SoftSensor(["idle", "heat"], ["y"], architecture="linear", **settings).fit(log, jobs=1)
    for found in (model.explain(log), model.explain()):
        first, last = found.effects.itertuples()
        assert (first.input, last.input, found.time_unit, found.warnings) == ("heat", "idle", "s", [])
        assert first.gain == pytest.approx(1.5, rel=0.05)
        times = first.time_constant, first.second_time_constant, first.dead_time
        assert times == pytest.approx((300, 120, 120), rel=0.15)
        assert last.importance < 0.02
        assert np.isnan(last.time_constant)


@pytest.mark.parametrize(
    ("denominator", "dead", "expected"),
    [
        ([7, 1], 0, (0, 7, NAN, NAN)),
        ([60, 23, 1], 6, (6, 20, 3, NAN)),
        ([25, 10, 1], 3, (3, 5, 5, NAN)),
        ([16, 1.6, 1], 4, (4, 20, NAN, 2 * np.pi * 4 / np.sqrt(1 - 0.2**2))),
    ],
)
def test_a_shape_gives_the_transfer_functions_times(denominator, dead, expected):
    response = np.pad(signal.step(([-3], denominator), T=np.arange(300.0))[1], (dead, 0))
    np.testing.assert_allclose(astuple(shape_of(response)), expected, rtol=0.02, atol=0.02)


def test_a_response_that_returns_to_zero_has_no_shape():
    assert np.isnan(astuple(shape_of(signal.step(([5, 0], [25, 10, 1]), T=np.arange(200.0))[1]))).all()


def test_a_sensors_response_is_what_predict_gives_for_that_step(sensor):
    log = heater(1.4, 300, 5)
    found = sensor.explain(log, "b", at={"wind": 0.25}, steps=40)
    assert found.operating_point == pytest.approx({"power": log.power.mean(), "wind": 0.25})
    size, stepped = log.power.std(ddof=0), np.repeat([0, 1], 40)
    up, down = (
        sensor.predict(pd.DataFrame({"power": log.power.mean() + x * stepped, "wind": 0.25}), "b").heat[40:]
        for x in (size, -size)
    )
    np.testing.assert_allclose(
        found.responses.query("input == 'power'").response, (up - down) / (2 * size), atol=1e-10
    )


def test_a_simulators_response_starts_from_the_stated_state_and_swings_as_the_spring_does(simulator):
    found = simulator.explain(spring(1.5, 200, 3), "b", at={"x": 0.1})
    assert list(found.operating_point) == ["force", "x", "v"]
    assert found.operating_point["x"] == 0.1
    assert (found.responses.query("time == 0").response == 0).all()
    pole = np.linalg.eigvals([[1, 0.2], [-0.3, 0.8]])[0]
    x = effects(found).loc["x", "force"]
    assert (x.gain, x.period) == pytest.approx((1 / 1.5, 2 * np.pi / abs(np.angle(pole))), rel=0.1)


def test_a_response_that_has_not_settled_has_no_gain(simulator):
    found = simulator.explain(system="b", steps=8)
    assert found.effects.gain.isna().all()
    assert "not settled after 8 steps" in found.warnings[-1]


def test_residuals_show_an_effect_that_the_model_lacks(sensor):
    log = heater(1.4, 600, 5)
    log["heat"] += 0.5 * log.wind.shift(7)
    rows = sensor.explain(log, "b").residuals.set_index(["signal", "lag"])
    residual = (log.heat - sensor.predict(log, "b").heat)[8:]
    assert rows.correlation.abs().idxmax() == ("wind", 7)
    assert rows.correlation["wind", 7] == pytest.approx(residual.corr(log.wind.shift(7)), abs=0.02)
    assert rows.correlation["heat", 1] == pytest.approx(residual.autocorr(), abs=0.02)
    assert (rows.correlation.abs() > rows.chance).sum() <= 2


def room(rule, seed, rows=1500):
    """People raise the level unlogged, and the valve lowers it."""
    rng, level, valve = np.random.default_rng(seed), np.zeros(rows), np.zeros(rows)
    people, wish, weather = signal.lfilter([0.3], [1, -0.9], rng.standard_normal((3, rows)))
    for t in range(1, rows):
        level[t] = 0.8 * level[t - 1] + people[t] - 0.3 * valve[t - 1] + 0.2 * weather[t]
        valve[t] = rule(level[: t + 1], valve[t - 1], wish[t])
    return pd.DataFrame({"weather": weather, "valve": valve, "level": level})


RULES = {
    "proportional": lambda level, valve, wish: 0.5 * level[-1] + wish,
    "a step late": lambda level, valve, wish: 0.5 * level[-2],
    "on and off": lambda level, valve, wish: float(level[-2] > 0.5 - valve),
    "open loop": lambda level, valve, wish: wish,
}


@pytest.mark.parametrize("rule", RULES)
def test_only_an_input_under_feedback_is_found_to_follow(rule):
    layout = Layout(("weather", "valve"), ("level",))
    for seed in range(5):
        found = [(x.input, x.output) for x in feedbacks(episodes_of(room(RULES[rule], seed), layout, "room"))]
        assert found == ([] if rule == "open loop" else [(1, 0)])


def test_a_gain_that_feedback_has_reversed_comes_with_a_warning():
    log = room(RULES["proportional"], 0)
    found = SoftSensor(["weather", "valve"], ["level"], **QUICK).fit(log, jobs=1).explain(log)
    assert effects(found).gain["level", "valve"] > 0
    assert found.warnings[0].startswith('"valve" seems to follow "level"')


def test_an_effect_that_changes_direction_matters_and_is_named():
    u, v = np.random.default_rng(0).uniform(-1, 1, (2, 600))
    log = pd.DataFrame({"v": v, "u": u, "y": u**2 + 0.1 * v})
    found = SoftSensor(["v", "u"], ["y"], **QUICK).fit(log, jobs=1).explain()
    assert found.effects.input[0] == "u"
    assert 'for "y". It raises it between 0.4' in found.warnings[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"at": {"heat": 1}}, 'no "heat". It has: power, wind'),
        ({"at": {"wind": np.inf}}, "finite number"),
        ({"steps": 0}, "steps"),
        ({"log": "b"}, 'system="b"'),
        ({"system": None}, "name a system"),
    ],
)
def test_bad_arguments_are_named(sensor, arguments, cause):
    with pytest.raises(InputError, match=cause):
        sensor.explain(**{"system": "a", **arguments})


def test_the_command_prints_draws_and_gives_json(ftrnn, sensor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sensor.save("m")
    log = heater(1.4, 300, 5)
    log.to_csv("b.csv")
    log.assign(heat=log.heat[::40]).to_csv("c.csv")
    shown = ftrnn("explain", "m", "b.csv", "--at", "wind=9", "--plot", "b.png")
    assert "wind 9\n" in shown.out
    assert '"wind" is at 9, but b was fitted on' in shown.err
    assert (tmp_path / "b.png").read_bytes()[1:4] == b"PNG"
    document = json.loads(ftrnn("explain", "m", "--system", "b", "--json").out)
    assert document["effects"][0]["input"] == "power"
    assert document["effects"][0]["gain"] == pytest.approx(1.4, rel=0.1)
    assert document["residuals"] == []
    assert "too few labels" in ftrnn("explain", "m", "c.csv", "--plot", "c.png").out
    assert "NAME=NUMBER" in ftrnn("explain", "m", "b.csv", "--at", "wind").err
    assert "one system's logs" in ftrnn("explain", "m", "b.csv", "c.csv").err


def explained(log, inputs):
    settings = {**QUICK, "architecture": "linear", "window": 32, "updates": 40}
    return SoftSensor(inputs, ["y"], **settings).fit(log, jobs=1).explain(log)


def driven(numerator, denominator):
    rng = np.random.default_rng(0)
    u = rng.uniform(0, 10, 100).repeat(10)
    return pd.DataFrame(
        {"u": u, "y": signal.lfilter(numerator, denominator, u) + rng.normal(0, 0.02, len(u))}
    )


def test_a_response_that_first_moves_the_wrong_way_is_said_to():
    numerator, denominator = (
        np.polysub(np.polymul([0.4], [1, -0.3]), np.polymul([0.7], [1, -0.8])),
        [1, -1.1, 0.24],
    )
    lowest = signal.lfilter(numerator, denominator, np.ones(50)).min()
    [said] = explained(driven(numerator, denominator), ["u"]).warnings
    assert float(said.partition("wrong way, to ")[2].split()[0]) == pytest.approx(lowest, abs=0.05)


def test_inputs_that_move_together_get_only_their_joint_gain():
    log = driven([0.6], [1, -0.7]).eval("v = 1.8 * u + 32")
    [said] = explained(log, ["u", "v"]).warnings
    assert '"v" is 1.8 "u" + 32' in said
    assert float(said.partition("is known: ")[2].split()[0]) == pytest.approx(2, rel=0.03)


def test_the_residuals_autocorrelation_is_that_of_the_pairs(sensor):
    log, rng = heater(1.4, 2000, 5), np.random.default_rng(0)
    paired = np.arange(len(log)) % 8
    log["heat"] += signal.lfilter([1], [1, -0.7], rng.standard_normal(len(log))) * np.where(
        paired < 2, 1, 0.1
    )
    log["heat"] = log.heat.where(np.isin(paired, [0, 1, 3, 5]))
    residuals = (log.heat - sensor.predict(log, "b").heat)[sensor.chosen_["warmup"] :]
    found = sensor.explain(log, "b").residuals.query("signal == 'heat'").set_index("lag").correlation
    assert found[[1, 2, 8]].tolist() == pytest.approx([residuals.autocorr(lag) for lag in (1, 2, 8)])
