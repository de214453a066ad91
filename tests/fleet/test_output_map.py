"""--transform and --bounds. The oracle is a plain model of the logs that were transformed by hand."""

import copy
import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest

import ftrnn as package
from ftrnn import DataWarning, InputError, Simulator, SoftSensor
from ftrnn.data.layout import Layout
from ftrnn.data.record import Record
from ftrnn.fleet.offers import offer_output_flags
from tests.fleet.test_export import run_c, run_casadi, run_numpy, run_onnx
from tests.fleets import QUICK, QUICK_FLAGS, heater, heaters, spring

pytestmark = pytest.mark.filterwarnings("ignore::ftrnn.DataWarning")
INPUTS, STATES = ["power", "wind"], ["x", "v"]
LOW, HIGH = 6.0, 40.0


def raised(log):
    return log.assign(heat=np.exp(log.heat))


def held(values):
    return np.exp(values).clip(LOW, HIGH)


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    """The fixture `sensor`, learned from the exponential of its output, and read back from its file."""
    model = SoftSensor(INPUTS, ["heat"], transform={"heat": "log"}, bounds={"heat": (LOW, HIGH)}, **QUICK)
    model.fit({name: raised(log) for name, log in heaters().items()}, jobs=1)
    model.save(path := tmp_path_factory.mktemp("mapped") / "model")
    return package.load(path)


def squared(log):
    return log.assign(x=(log.x + 3) ** 2)


@pytest.fixture(scope="module")
def rooted():
    model = Simulator(["force"], STATES, transform={"x": "sqrt"}, bounds={"v": (None, 0.2)}, **QUICK)
    return model.fit(squared(spring(1, 500, 0)), jobs=1)


@pytest.mark.parametrize("track", [False, True])
def test_predictions_bands_scores_and_streams_are_those_on_the_models_scale_mapped_back(
    mapped, sensor, track
):
    plain = heater(1.4, 120, 9)
    log, options = raised(plain), {"interval": 0.9, "track": track}
    found = mapped.predict(log, "b", **options)
    np.testing.assert_allclose(found, held(sensor.predict(plain, "b", **options)), rtol=1e-3)
    assert (found.heat.min(), found.heat.max()) == (LOW, HIGH)
    score = mapped.score(log, "b", track=track).loc["heat"]
    scored = slice(-int(score["rows"]), None)
    assert score["rmse"] == pytest.approx(rmse((found.heat - log.heat)[scored]))
    if track:
        assert score["coverage"] == log.heat.between(found.heat_lower, found.heat_upper)[scored].mean()
    stream = mapped.stream("b", **options)
    np.testing.assert_allclose(pd.DataFrame(map(stream.step, log.to_dict("records"))), found)


def test_expected_errors_are_in_the_logs_units():
    model = SoftSensor(INPUTS, ["heat"], transform={"heat": "log"}, **QUICK)
    log, later = (raised(heater(1, 1500, seed)) for seed in (0, 1))
    expected = model.fit(log, jobs=1).expected_errors().iloc[0]
    assert expected["baseline"] == pytest.approx(log.heat.std(ddof=0))
    assert 0.6 < expected["rmse"] / model.score(later)["rmse"].item() < 1.6


def test_adapting_and_updating_learn_on_the_models_scale(mapped, sensor):
    mapped, later = copy.deepcopy(mapped), heater(1.2, 50, 7)
    for seed, update in ((5, False), (6, True)):
        sensor.adapt({"new": heater(1.2, 80, seed)}, update=update, jobs=1)
        mapped.adapt({"new": raised(heater(1.2, 80, seed))}, update=update, jobs=1)
        np.testing.assert_allclose(
            mapped.predict(later, "new"), held(sensor.predict(later, "new")), rtol=1e-3
        )
        one, other = (x.expected_errors().loc["new", "rmse"].item() for x in (mapped, sensor))
        assert one > LOW * other


def test_monitor_similarity_and_explain_keep_to_it(mapped, sensor):
    plain = heater(1.4, 300, 9)
    log = raised(plain)
    found, on_scale = (x.monitor({"b": y}).table.loc["b"] for x, y in ((mapped, log), (sensor, plain)))
    assert found["ratio"] == pytest.approx(on_scale["ratio"], rel=1e-2)
    errors = (log.heat - mapped.predict(log, "b").heat)[8:]
    assert (found["rmse"], found["bias"]) == pytest.approx((rmse(errors), errors.mean()), rel=1e-2)
    misses = np.log(mapped.predict(log, "b").heat / log.heat)[8:]
    spread = pd.concat(heaters()).heat.std()
    assert mapped.similarity({"b": log}).loc["b", "b"] == pytest.approx(rmse(misses) / spread, rel=0.05)
    gain = mapped.explain(system="b", at={"power": 0, "wind": 0}).effects.set_index("input")["gain"]["wind"]
    up, down = (mapped.predict(pd.DataFrame({"power": [0.0] * 99, "wind": x}), "b").heat[98] for x in (1, -1))
    assert gain == pytest.approx((up - down) / 2, rel=0.05)


def test_the_graph_and_the_jacobians_have_its_slopes(mapped):
    inputs, rows = pt.dtensor3(), heater(1.4, 12, 9)[INPUTS]
    outputs = mapped.graph("b")(inputs)
    run = pytensor.function(
        [inputs], [outputs, pytensor.grad(outputs[0, -1, 0], inputs)], mode="FAST_COMPILE"
    )
    for last, is_cut in ((0.0, False), (-9.0, True)):
        rows.iloc[-4:] = last
        values, slopes = run(rows.to_numpy()[None])
        np.testing.assert_allclose(values[0], mapped.predict(rows, "b"))
        stream = mapped.stream("b")
        for row in rows.to_numpy()[:-1]:
            stream.step(row)
        np.testing.assert_allclose(stream.jacobians(rows.iloc[-1]).D[0], slopes[0, -1])
        assert slopes.any() != is_cut


def test_a_simulator_starts_from_a_state_in_the_logs_units(rooted):
    log = squared(spring(1, 60, 9))[5:]
    found, first = rooted.predict(log), log[STATES].iloc[0]
    assert rmse(found.x - log.x) < 0.2 * log.x.std()
    assert found.v.max() == 0.2 < log.v.max()
    stream = pickle.loads(pickle.dumps(rooted.stream(first)))
    np.testing.assert_allclose(pd.DataFrame(stream.step([x]) for x in log.force[:-1]), found[1:])
    graph = rooted.graph()(first.to_numpy()[None], log[["force"]].to_numpy()[None, :-1])
    np.testing.assert_allclose(graph.eval(mode="FAST_COMPILE")[0], found[1:])
    assert rooted.explain(at={"x": 9.5}, steps=8).operating_point["x"] == pytest.approx(9.5)


@pytest.mark.parametrize("run", [run_numpy, run_c, run_onnx, run_casadi])
def test_every_export_equals_predict(mapped, rooted, run, tmp_path):
    inputs = heater(1.4, 60, 9)[INPUTS]
    found, _ = run(mapped, "b", tmp_path, inputs.to_numpy()[0], inputs.to_numpy())
    np.testing.assert_allclose(found, mapped.predict(inputs, "b"))
    log, folder = squared(spring(1, 60, 9)), tmp_path / "simulator"
    folder.mkdir()
    found, _ = run(rooted, "system", folder, log[STATES].to_numpy()[0], log[["force"]].to_numpy()[:-1])
    np.testing.assert_allclose(found, rooted.predict(log)[1:], atol=1e-12)


def test_the_tracking_c_takes_readings_in_the_logs_units(mapped, tmp_path):
    log = raised(heater(1.5, 80, 9))
    log.loc[40, "heat"] = np.nan
    inputs, readings = log[INPUTS].to_numpy(), log[["heat"]].fillna(-1).to_numpy()
    found, _ = run_c(mapped, "b", tmp_path, inputs[0], inputs, readings=readings)
    np.testing.assert_allclose(found, mapped.predict(log, "b", track=True), rtol=1e-4)


def test_compare_gives_errors_in_the_logs_units():
    options = {**QUICK, "members": 1, "updates": 1}
    logs = {"a": heater(1, 200, 0), "b": heater(1, 200, 1)}
    model = SoftSensor(
        INPUTS, ["heat"], transform={"heat": "log"}, bounds={"heat": (1e3, 1e3 + 1e-6)}, **options
    )
    table = package.compare(model, {name: raised(x) for name, x in logs.items()}, "b", seeds=1, jobs=1).table
    np.testing.assert_allclose(table["rmse"], rmse(1e3 - raised(logs["b"]).heat[150:]))


def test_a_label_that_the_transform_cannot_take_is_an_error_wherever_it_is_learned_from(mapped):
    log = raised(heater(1.4, 100, 9))
    log.loc[30, "heat"] = 0
    uses = (
        lambda: SoftSensor(INPUTS, ["heat"], transform={"heat": "log"}).fit(log),
        lambda: mapped.adapt({"b": log}),
        lambda: mapped.predict(log, "b", track=True),
        lambda: mapped.monitor({"b": log}),
    )
    for use in uses:
        with pytest.raises(InputError, match=r'"heat" is 0 in row 30, but .* above 0.*heat=sqrt'):
            use()
    with pytest.raises(InputError, match='"heat" is -2, but'):
        mapped.stream("b", track=True).step([0, 0], [-2])
    assert np.isfinite(mapped.score(log, "b")["rmse"]).all()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--transform heat", "OUTPUT=sqrt"),
        ("--transform heat=cube", "cube"),
        ("--transform wind=log", '"wind" is not one'),
        ("--transform heat=log --transform heat=sqrt", "twice"),
        ("--transform heat=sqrt", "needs values of 0 or more"),
        ("--transform heat=sqrt --bounds heat=:0", "never negative"),
        ("--bounds heat=5", "such as 0:100"),
        ("--bounds heat=5:1", "lower one first"),
        ("--bounds heat=nan:", "must be numbers"),
    ],
)
def test_the_command_refuses_flags_that_make_no_sense(flags, message, ftrnn, tmp_path):
    heater(0.1, 100, 0).to_csv(log := tmp_path / "a.csv", index=False)
    outcome = ftrnn(
        "fit", log, "--inputs", "power,wind", "--outputs", "heat", "-o", tmp_path / "m", *flags.split()
    )
    assert outcome.code == 2
    assert message in outcome.err


def test_the_command_offers_the_flags_and_the_model_remembers_them(ftrnn, tmp_path):
    log = heater(1, 300, 0)
    log.assign(heat=(log.heat - 2).clip(0)).to_csv(path := tmp_path / "a.csv", index=False)
    fit = ["fit", path, "--inputs", "power,wind", "--outputs", "heat", "-o", tmp_path / "m", *QUICK_FLAGS]
    assert "--bounds heat=0: " in ftrnn(*fit).err
    assert "--bounds" not in ftrnn(*fit, "--bounds", "heat=0:", "--transform", "heat=sqrt").err
    facts = json.loads(ftrnn("info", tmp_path / "m", "--json").out)
    assert (facts["transform"], facts["bounds"]) == ("heat=sqrt", "heat=0:")
    assert package.load(tmp_path / "m").get_params()["bounds"] == {"heat": (0, None)}


@pytest.mark.parametrize(
    ("shape", "offer"),
    [
        (lambda x, system: x, None),
        (lambda x, system: np.round(x / 2).clip(-1, 1), None),
        (lambda x, system: (9 + x) * np.where(system == 0, 1000, 1), None),
        (lambda x, system: x.clip(-0.5, 1), "--bounds y=-0.5:1 "),
        (lambda x, system: np.exp(x), "--transform y=sqrt (or log)"),
    ],
    ids=["normal", "coarse", "of unlike sizes", "at limits", "skewed"],
)
def test_flags_are_offered_only_for_an_output_that_rests_at_a_limit_or_is_skewed(shape, offer):
    values = shape(np.random.default_rng(0).standard_normal(10_000), np.arange(10_000) // 1000)[:, None]
    with warnings.catch_warnings(record=True, action="always", category=DataWarning) as found:
        offer_output_flags(
            Record(values, values, 1000 * np.arange(11), np.arange(10)), Layout(("u",), ("y",))
        )
    assert [offer in str(x.message) for x in found] == [True] * bool(offer)
