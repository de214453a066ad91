import copy
import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from scipy.linalg import block_diag, toeplitz
from scipy.signal import lfilter

import ftrnn as package
from ftrnn import DataWarning, InputError, Simulator, SoftSensor, nn
from ftrnn.errors import ModelFileError
from ftrnn.fleet import comparison
from tests import tanks as plant
from tests.fleet.test_export import run_c, run_casadi, run_numpy, run_onnx
from tests.fleets import heater, spring, springs
from tests.tanks import DRAIN, INFLOW, TANKS, tanks

OUTLETS = {"a": 0.05, "b": 0.06, "c": 0.07, "d": 0.08}


@pytest.fixture(scope="module")
def logs():
    return {name: tanks(outlet, 300, at) for at, (name, outlet) in enumerate(OUTLETS.items())}


@pytest.fixture(scope="module")
def _model(logs):
    table = pd.DataFrame({"unit": list(OUTLETS), "bore": np.log(list(OUTLETS.values()))})
    return of_tanks(TANKS, members=2).fit(logs, descriptors=table, jobs=1)


@pytest.fixture
def model(_model):
    return copy.copy(_model).set_params(architecture=TANKS)


def of_tanks(equations, **options):
    return SoftSensor(["pump"], ["level"], architecture=equations, **{"members": 1} | options)


def assert_holds(table, share, **true):
    """Each is within three standard errors, and those are within this share of it."""
    found, true = table.loc[list(true)], np.array(list(true.values()))
    assert (abs(found["value"] - true) < 3 * found["std"]).all(), found
    assert (found["std"] < share * abs(true)).all(), found


def test_the_constants_come_back_in_the_logs_units(model):
    for name, outlet in OUTLETS.items():
        assert_holds(model.parameters(name), 0.02, inflow=INFLOW, drain=DRAIN, outlet=outlet)
    table = model.parameters("a")
    assert table["per_system"].to_dict() == {"outlet": True, "inflow": False, "drain": False}
    assert not table["confounded_with"].any()


def test_a_system_is_described_then_adapted_then_updated(model):
    model.adapt(descriptors=pd.DataFrame({"unit": ["new"], "bore": [np.log(0.065)]}))
    described = model.parameters("new")
    assert described["value"]["outlet"] == pytest.approx(0.065, rel=0.01)
    adapted = model.adapt({"new": tanks(0.066, 40, 7)}, jobs=1).parameters("new")
    assert_holds(adapted, 0.02, outlet=0.066)
    assert adapted["std"]["outlet"] < described["std"]["outlet"]
    assert adapted["std"]["drain"] == pytest.approx(model.parameters("a")["std"]["drain"])
    model.adapt({"new": tanks(0.075, 200, 8)}, update=True, jobs=1)
    assert_holds(model.parameters("new"), 0.02, outlet=0.075)


def test_it_is_tracked_streamed_and_explained(model):
    log = tanks(0.055, 200, 9)
    free, tracked = (model.score({"a": log}, track=x)["rmse"].item() for x in (False, True))
    assert tracked < 0.2 * free
    stream = model.stream("a")
    streamed = [stream.step({"pump": x})["level"] for x in log["pump"][:9]]
    np.testing.assert_allclose(streamed, model.predict(log, "a")["level"][:9])
    # At rest the level is (inflow * pump / outlet) ** 2.
    gain = model.explain(system="a", at={"pump": 3000}).effects["gain"].item()
    assert gain == pytest.approx(2 * 3000 * (INFLOW / 0.05) ** 2, rel=0.1)


@pytest.mark.parametrize(("name", "before"), [("outlet", 0.05), ("drain", DRAIN)])
def test_the_monitor_names_the_constant_that_has_moved_also_day_by_day(model, name, before, tmp_path):
    moved = {name: before * np.where(np.arange(400) < 200, 1, 1.1)}
    log = tanks(**{"outlet": 0.05} | moved, rows=400, seed=5)
    found = (watched := model.monitor({"a": log})).table.iloc[0]
    assert (found["kind"], found["size"]) == (f"constant {name}", pytest.approx(0.1, abs=0.025))
    assert 0 <= found["since"] - 200 < 50
    # A wider outlet lowers the level much as a weaker pump does.
    assert ("or else constant inflow" in watched.changes["text"].iloc[-1]) == (name == "outlet")
    assert not model.monitor({"a": log[:200]}, state=tmp_path / "state").table["alarm"].item()
    with pytest.warns(DataWarning, match="passed over 200 rows"):
        later = model.monitor({"a": log}, state=tmp_path / "state").table.iloc[0]
    assert (later["kind"], later["size"]) == (found["kind"], pytest.approx(found["size"]))


def test_a_file_keeps_its_constants_whatever_first_values_the_cell_has_by_then(model, logs, tmp_path):
    model.adapt({"new": tanks(0.066, 40, 7)}, jobs=1).save(path := tmp_path / "tanks.ftrnn")
    edited = replace(TANKS, constants={**TANKS.constants, "inflow": nn.Constant(1.0)})
    for opened in (package.load(path, edited), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(opened.parameters("new"), model.parameters("new"))
        pd.testing.assert_frame_equal(opened.predict(logs["a"], "a"), model.predict(logs["a"], "a"))
    other = replace(TANKS, constants={**TANKS.constants, "drain": nn.Constant(0.1)})
    with pytest.raises(
        ModelFileError, match=r"log outlet, inflow, log drain\. The cell has 3, with .*, drain"
    ):
        package.load(path, other)
    with pytest.raises(ModelFileError, match="--cell FILE:NAME"):
        package.load(path)


@pytest.fixture(scope="module")
def with_term(logs):
    """Its equations take the outflow for linear."""

    def linear(upper, level, pump, inflow, drain, outlet):
        flow = drain * pt.sqrt(upper)
        return {"upper": inflow * pump - flow, "level": flow - outlet * level}

    term = nn.LearnedTerm({"level": (2, 10)}, {"level": 0.02}, units=2)
    equations = replace(TANKS, rates=linear, learned=term)
    options = {"members": 2, "l2": 1e-6, "updates": 15, "warmup": 0}
    return of_tanks(equations, **options).fit(logs["a"], jobs=1)


def test_a_learned_term_mends_a_wrong_law_and_is_no_constant(with_term):
    assert with_term.score(tanks(0.05, 300, 1))["rmse"].item() < 0.04  # the noise is 0.03
    assert list(with_term.parameters().index) == ["outlet", "inflow", "drain"]


@pytest.mark.parametrize("run", [run_numpy, run_c, run_onnx, run_casadi])
def test_every_export_equals_predict(with_term, logs, run, tmp_path):
    inputs = logs["a"][["pump"]].to_numpy()
    found = run(with_term, "system", tmp_path, inputs[0], inputs)[0]
    np.testing.assert_allclose(found, with_term.predict(logs["a"]), atol=1e-10)


def test_a_pair_that_cannot_be_told_apart_is_named_unless_a_prior_decides(logs):
    def fitted(efficiency):
        rates = lambda pump, efficiency, **rest: plant.rates(pump=efficiency * pump, **rest)  # noqa: E731
        equations = replace(TANKS, rates=rates, constants={**TANKS.constants, "efficiency": efficiency})
        return of_tanks(equations).fit(logs, jobs=1)

    open_pair = fitted(nn.Constant(0.8)).adapt({"new": logs["a"][:50]}, jobs=1)
    for table in map(open_pair.parameters, ["a", "new"]):
        assert table["confounded_with"].tolist() == ["", "efficiency", "", "inflow"]
        assert table["std"]["inflow"] > table["value"]["inflow"]
    assert "(cannot be told from efficiency)" in dict(open_pair.describe())["constants"]
    table = fitted(nn.Constant(0.8, std=0.04)).parameters("a")
    assert not table["confounded_with"].any()
    assert table["value"][["efficiency", "inflow"]].tolist() == pytest.approx([0.8, INFLOW / 0.8], rel=0.02)
    assert table["std"]["inflow"] / table["value"]["inflow"] == pytest.approx(0.05, rel=0.1)


@pytest.mark.parametrize("estimator", [SoftSensor, Simulator])
def test_a_wrong_start_is_left_out_of_the_fit(estimator):
    logs = {name: tanks(x, 300, at, first=(9, 1)) for at, (name, x) in enumerate(OUTLETS.items())}
    model = estimator(["pump"], ["level"], architecture=TANKS, members=1).fit(logs, jobs=1)
    assert 30 < model.chosen_["warmup"] < 100
    assert_holds(model.parameters("a"), 0.02, inflow=INFLOW, drain=DRAIN, outlet=0.05)
    model.adapt({"new": tanks(0.09, 200, 7, first=(1, 3))}, jobs=1)
    assert_holds(model.parameters("new"), 0.02, outlet=0.09)
    assert model.score(logs)["rmse"].max() < 0.04


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rates": lambda upper, outlet: {"upper": upper**2, "level": outlet + upper}}, "blow up at their"),
        ({"rates": lambda: {"upper": 0, "level": 0}}, '"outlet", but the equations do not use it'),
        (
            {"rates": lambda level, outlet: {"upper": 0, "level": outlet * pt.sqrt(level - 4)}},
            "slope by outlet",
        ),
    ],
)
def test_equations_that_cannot_start_say_so(logs, changes, message):
    with pytest.raises(InputError, match=message):
        of_tanks(replace(TANKS, **changes)).fit(logs, jobs=1)


def test_a_fit_that_runs_out_of_time_still_has_error_bars(logs):
    with pytest.warns(DataWarning, match="time limit"):
        model = of_tanks(TANKS, members=3).fit(logs, jobs=1, max_seconds=1e-3)
    assert np.isfinite(model.parameters("a")["std"]).all()


class Regression:
    """A hand-written cell, whose least squares have a closed form."""

    physical = True

    def __init__(self, inputs, outputs, hidden, systems, rng):
        self.own = nn.parameter(np.full(systems, 1e3), "own", per_system=True)
        self.shared = nn.parameter(np.full(2, 1e-3), "shared")
        self.parameters = [self.shared, self.own]

    def start(self, first, system):
        return pt.zeros_like(first)

    def step(self, state, row, system):
        return state, row[:, :1] * self.own[system] + row[:, 1:] @ self.shared[:, None]


@pytest.mark.parametrize("kept", [0, 0.9])
def test_error_bars_match_dense_algebra_for_sources_and_for_a_new_system(kept):
    rng, rows, new = np.random.default_rng(0), 2000, 100

    def lasting(kept, *shape):
        return lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.standard_normal(shape), 1)

    # The first two inputs move together, so an own constant leans on a shared one.
    inputs = lasting(0.9, 4, rows, 3) @ np.array([[1e-3, 3e3, 0], [0, 1e2, 0], [0, 0, 1e3]])
    outputs = inputs[..., 0] * np.c_[[1e3, 2e3, 3e3, 2e3]] + inputs[..., 1:] @ [2e-3, -1e-3]
    outputs += 0.3 * lasting(kept, 4, rows)
    *logs, later = (
        pd.DataFrame(x, columns=[*"uvw"]).assign(y=y) for x, y in zip(inputs, outputs, strict=True)
    )
    model = SoftSensor([*"uvw"], ["y"], architecture=Regression, l2=10, members=1, warmup=0)
    model.fit(dict(enumerate(logs)), jobs=1).adapt({"new": later[:new]}, jobs=1)

    design = np.hstack([block_diag(*inputs[:3, :, :1]), np.vstack(inputs[:3, :, 1:])])
    solution, noise = np.linalg.pinv(design), 0.09 * toeplitz(float(kept) ** np.arange(rows))
    covariance = sum(x @ noise @ x.T for x in np.split(solution, 3, 1))
    table, stds = model.parameters("0"), np.sqrt(covariance.diagonal())[[0, 3, 4]]
    assert list(table.index) == ["own", "shared[0]", "shared[1]"]
    assert (abs(table["value"] - (solution @ outputs[:3].ravel())[[0, 3, 4]]) < 0.2 * stds).all()
    assert (table["std"] / stds).between(0.9, 1.4).all()
    alone = np.linalg.pinv(inputs[3, :new, :1])[0]
    leaning = alone @ inputs[3, :new, 1:]
    parts = alone @ noise[:new, :new] @ alone, leaning @ covariance[3:, 3:] @ leaning
    assert parts[1] > parts[0]
    assert 0.9 < model.parameters("new")["std"]["own"] / np.sqrt(sum(parts)) < 1.4


class Spring:
    physical = True

    def __init__(self, inputs, outputs, hidden, systems, rng):
        self.stiffness = nn.parameter(np.full(systems, 0.5), "stiffness", per_system=True)
        self.motion = nn.parameter(np.eye(2) / 2, "motion")
        self.parameters = [self.stiffness, self.motion]

    def start(self, first, system):
        return first

    def step(self, state, row, system):
        push = 0.2 * (row - self.stiffness[system] * state[:, :1])
        moved = pt.concatenate([state @ self.motion[:, :1], self.motion[1, 1] * state[:, 1:] + push], 1)
        return moved, moved


def test_a_simulator_finds_a_shared_matrix_and_is_compared_with_networks(monkeypatch):
    model = Simulator(["force"], ["x", "v"], architecture=Spring, members=1, updates=20).fit(
        springs(), jobs=1
    )
    values = model.parameters("b")["value"].drop("motion[0,1]").to_dict()
    true = {"stiffness": 1.5, "motion[0,0]": 1, "motion[1,0]": 0.2, "motion[1,1]": 0.8}
    assert values == pytest.approx(true, rel=1e-4)
    assert model.score({"b": spring(1.5, 100, 9)}, track=True)["rmse"].max() < 1e-3
    weakened = model.monitor({"b": [spring(1.5, 200, 3), spring(1.2, 200, 4)]}).table.iloc[0]
    assert (weakened["kind"], weakened["size"] < 0) == ("constant stiffness", True)
    monkeypatch.setattr(comparison, "_NETWORKS", dict(list(comparison._NETWORKS.items())[:2]))
    model.set_params(hidden=2, window=10, l2=0, updates=4)
    table = package.compare(
        model, {"a": spring(1, 200, 0), "b": spring(2, 40, 1)}, "b", seeds=1, jobs=1
    ).table
    assert table.groupby("model")["rmse"].max().idxmin() == "fleet"


class Decay(Spring):
    def __init__(self, inputs, outputs, hidden, systems, rng):
        self.parameters = [nn.Constant(0.5, positive=True).parameter("kept")]

    def step(self, state, row, system):
        return (pt.exp(self.parameters[0]) * state + row,) * 2


@pytest.mark.parametrize("estimator", [SoftSensor, Simulator])
def test_a_cell_stays_in_the_logs_units_under_a_transform(estimator):
    doses, is_sensor = 50.0 * (np.arange(200) % 40 == 3), estimator is SoftSensor
    amount = lfilter([1] if is_sensor else [0, 1], [1, -0.8], doses) + (not is_sensor) * 0.8 ** np.arange(200)
    log = pd.DataFrame({"dose": doses, "y": amount * np.random.default_rng(0).lognormal(0, 0.02, 200)})
    model = estimator(["dose"], ["y"], architecture=Decay, transform={"y": "log"}, members=1)
    model.fit(log.replace({"y": {0: np.nan}}), jobs=1)  # the sensor's first amounts have no logarithm
    assert_holds(model.parameters(), 0.001, kept=0.8)
    np.testing.assert_allclose(model.predict(log)["y"], amount, rtol=0.02, atol=1e-9)


def test_a_network_has_no_constants(sensor):
    with pytest.raises(InputError, match="no physical constants"):
        sensor.parameters("a")


def test_a_fitted_cell_equals_predict_for_each_of_its_systems(model, sensor, simulator):
    cases = [(model, tanks(0.05, 9, 0)), (sensor, heater(1, 9, 0)), (simulator, spring(1, 12, 0)[3:])]
    for fitted, log in cases:
        columns, lead = fitted.columns(), int(fitted is simulator)
        inputs, first = (log[list(x)].to_numpy() for x in (columns.inputs, columns.outputs))
        inputs, first = np.array([inputs] * 2), np.array([(first if lead else inputs)[0]] * 2)
        for names, systems in ((["c", "a"], np.array([1, 0])), ("a", 0)):
            cell = fitted.cell(names)
            run = nn.Recurrence(cell.step, cell.start, inputs, first=first, system=systems)
            for found, name in zip(run.outputs.eval(mode="FAST_COMPILE"), "a" + names[0], strict=True):
                np.testing.assert_allclose(found[: len(log) - lead], fitted.predict(log, name)[lead:])
        by_hand = cell.step(cell.start(first), inputs[:, 0])[1].eval(mode="FAST_COMPILE")
        np.testing.assert_allclose(by_hand[0], found[0])
    cell, row = sensor.cell("a"), pt.matrix()
    with pytest.raises(AssertionError, match="must have 2 columns"):  # one is not broadcast to both
        cell.start(row)[0].eval({row: np.ones((3, 1))}, mode="FAST_COMPILE")


def test_the_commands_take_a_cell(ftrnn, logs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        logs[name].to_csv(f"{name}.csv", index=False)
    cell, columns = ["--cell", f"{plant.__file__}:TANKS"], ["--inputs", "pump", "--outputs", "level"]
    fitted = ftrnn("fit", "a=a.csv", "b=b.csv", *columns, *cell, "--members", 1, "--jobs", 1, "-o", "m")
    assert "constants of b: outlet 0.0" in fitted.out, fitted.err
    assert "constants of c: outlet 0.0" in ftrnn("adapt", "m", "c=c.csv", *cell, "--jobs", 1, "-o", "m").out
    outlet = json.loads(ftrnn("info", "m", *cell, "--json").out)["constants"]["c"][0]
    assert (outlet["name"], outlet["value"]) == ("outlet", pytest.approx(0.07, rel=0.02))
    assert ftrnn("score", "m", "c=c.csv", *cell).code == 0
    (tmp_path / "bad.py").write_text("x = 1\n1 / 0\n")
    for given, message in [
        ([], "--cell FILE:NAME"),
        (["--cell", "bad.py"], "takes FILE:NAME"),
        (["--cell", "none.py:X"], "there is no file none.py"),
        (["--cell", "bad.py:X"], "bad.py, line 2: ZeroDivisionError"),
        (["--cell", f"{plant.__file__}:DRAIN"], 'no cell or equations named "DRAIN"'),
    ]:
        outcome = ftrnn("info", "m", *given)
        assert (outcome.code, message in outcome.err) == (2, True), outcome.err
