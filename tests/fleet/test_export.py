import ctypes
import json
import re
import runpy
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

from ftrnn import DataWarning, InputError, Simulator, SoftSensor, nn
from tests.cells import Gated
from tests.fleets import QUICK, heater, heaters, spring, springs

HOSTILE = 'x"""\n*/ \\ ??/ {0} é'
BRIEF = {"hidden": 3, "window": 5, "l2": 0, "members": 2, "updates": 2}
STRICT = ["-pedantic", "-Wall", "-Wextra", "-Wdouble-promotion", "-Werror"]
HELD, OUT_OF_RANGE, NO_OUTPUT = 1, 2, 4
SENSORS = {
    "sensor": "default",
    "ftrnn": "ftrnn",
    "rectifier": nn.Architecture(activation="rectifier", radius=0.3),
    "gated": Gated,
    "linear states": "default",
}


def run_numpy(model, system, folder, first, inputs):
    """Each runner gives the outputs and, if its format has one, the status after each row."""
    model.export(folder / "unit.py", system)
    module = runpy.run_path(folder / "unit.py")
    assert module["SYSTEM"] == system
    state, outputs, statuses = module["start"](first), [], []
    for row in inputs:
        state, output = module["step"](state, row)
        outputs.append(output)
        statuses.append(module["status"](state))
    np.testing.assert_array_equal(module["run"](first, inputs), outputs)
    return np.array(outputs), statuses


def run_c(model, system, folder, first, inputs, precision="float64", readings=None):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    model.export(folder / "unit-3.c", system, format="c", precision=precision, track=readings is not None)
    size = int(re.search(r"_STATE (\d+)", (folder / "unit-3.h").read_text())[1])
    (folder / "unit-3.h").unlink()  # the source stands alone
    command = ["cc", "-std=c99", *STRICT, "-shared", "-fPIC", "unit-3.c", "-o", "unit.so", "-lm"]
    subprocess.run(command, cwd=folder, check=True)
    library, state, statuses = ctypes.CDLL(folder / "unit.so"), np.full(size + 1, 7, precision), []
    assert ctypes.c_char_p.in_dll(library, "model_unit_3_system").value.decode() == system
    outputs = np.zeros((len(inputs), len(model.columns().outputs)), precision)
    library.model_unit_3_start(state.ctypes, np.array(first, precision).ctypes)
    for row, output in zip(np.array(inputs, precision, order="C"), outputs, strict=True):
        library.model_unit_3_step(state.ctypes, row.ctypes, output.ctypes)
        if readings is not None:
            library.model_unit_3_read(state.ctypes, readings[len(statuses)].astype(precision).ctypes)
        statuses.append(library.model_unit_3_status(state.ctypes))
    assert state[-1] == 7
    return outputs, statuses


def run_onnx(model, system, folder, first, inputs, precision="float64"):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    paths = model.export(folder / "unit.onnx", system, format="onnx", precision=precision)
    for path in paths:
        onnx.checker.check_model(path, full_check=True)
    step, start = map(runtime.InferenceSession, paths)
    assert json.loads(step.get_modelmeta().custom_metadata_map["system"]) == system
    [state], outputs = start.run(None, {"first": first.astype(precision)}), []
    for row in inputs.astype(precision):
        state, output = step.run(["next_state", "outputs"], {"state": state, "inputs": row})
        outputs.append(output)
    return np.array(outputs), None


def casadi_functions(model, system, folder):
    casadi = pytest.importorskip("casadi")
    model.export(folder / "unit.casadi", system, format="casadi")
    return [casadi.Function.load(str(folder / name)) for name in ("unit_start.casadi", "unit.casadi")]


def run_casadi(model, system, folder, first, inputs):
    start, step = casadi_functions(model, system, folder)
    _, outputs = step.mapaccum(len(inputs))(start(first), inputs.T)
    return np.array(outputs).T, None


@pytest.fixture(scope="module", params=[*SENSORS, "simulator", "no inputs"])
def case(request):
    """A model, the first row and inputs to run it on, and what `predict` gives."""
    if request.param not in SENSORS:
        inputs, log = ["force"] * (request.param == "simulator"), spring(1, 20, 9)
        model = Simulator(inputs, ["x", "v"], **BRIEF).fit({HOSTILE: springs()["a"]}, jobs=1)
        return model, log[["x", "v"]].to_numpy()[0], log[inputs].to_numpy()[:-1], model.predict(log)[1:]
    model = SoftSensor(["power", "wind"], ["heat"], architecture=SENSORS[request.param], **BRIEF)
    model.set_params(memory=40 if request.param == "linear states" else None)
    log = heater(1, 20, 9)[["power", "wind"]]
    model.fit({**heaters(), HOSTILE: heater(3, 600, 4)}, jobs=1)
    return model, log.to_numpy()[0], log.to_numpy(), model.predict(log, HOSTILE)


@pytest.mark.parametrize("run", [run_numpy, run_c, run_onnx, run_casadi])
def test_every_format_equals_predict(case, run, tmp_path):
    model, first, inputs, expected = case
    np.testing.assert_allclose(run(model, HOSTILE, tmp_path, first, inputs)[0], expected, atol=1e-12)


@pytest.mark.parametrize("run", [run_c, run_onnx])
def test_single_precision_is_close_to_predict(case, run, tmp_path):
    model, first, inputs, expected = case
    outputs, _ = run(model, HOSTILE, tmp_path, first, inputs, "float32")
    assert outputs.dtype == np.float32
    np.testing.assert_allclose(outputs, expected, atol=1e-4)


@pytest.mark.parametrize("run", [run_numpy, run_c])
def test_a_sensor_bridges_bad_inputs_as_predict_does_and_says_so(sensor, run, tmp_path):
    log = heater(1, 12, 9)[["power", "wind"]].clip(-1, 1)
    log.loc[[0, 1, 5], "power"], log.loc[6, "wind"], log.loc[9, "wind"] = np.nan, np.nan, 4.5
    with pytest.warns(DataWarning):
        expected = sensor.predict(log, "b")
    inputs = log.to_numpy(copy=True)
    inputs[6, 1] = np.inf
    outputs, statuses = run(sensor, "b", tmp_path, inputs[0], inputs)
    np.testing.assert_allclose(outputs, expected, atol=1e-12)
    assert statuses == [*[HELD + NO_OUTPUT] * 2, 0, 0, 0, HELD, HELD, 0, 0, OUT_OF_RANGE, 0, 0]


@pytest.mark.parametrize("run", [run_numpy, run_c])
def test_a_simulator_waits_for_its_first_good_input(simulator, run, tmp_path):
    log = spring(1, 5, 9).assign(force=[0.5, 0.5, -1.0, -1.0, 0.0])
    inputs = np.array([[np.nan], [0.5], [np.nan], [-1], [np.nan]])
    outputs, statuses = run(simulator, "b", tmp_path, np.zeros(2), inputs)
    np.testing.assert_allclose(outputs[1:], simulator.predict(log, "b")[1:], atol=1e-12)
    assert statuses == [HELD + NO_OUTPUT, 0, HELD, 0, HELD]


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-4), ("float32", 1e-2)])
def test_the_tracking_c_equals_tracked_predictions(sensor, precision, tolerance, tmp_path):
    log = heater(1.7, 400, 9)
    # A wild reading, a jump of the level, and readings that turn noisy.
    log.loc[90, "heat"] += 4
    log.loc[200:, "heat"] += 3
    log.loc[120:140, "heat"] = -9999
    log.loc[330:, "heat"] += 2 * (-1) ** np.arange(70)
    truth, log["heat"] = log["heat"], log["heat"].where(log.index % 3 == 0)
    inputs = log[["power", "wind"]].to_numpy()
    outputs, _ = run_c(sensor, "b", tmp_path, inputs[0], inputs, precision, log[["heat"]].to_numpy())
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        np.testing.assert_allclose(outputs, sensor.predict(log, "b", track=True), atol=tolerance)
    assert np.std((outputs[:, 0] - truth)[250:330]) < 0.6 * np.std(
        (sensor.predict(log, "b").heat - truth)[250:330]
    )


def test_tracking_is_exported_for_sensors_in_c_only(sensor, simulator, tmp_path):
    with pytest.raises(InputError, match="only the format c"):
        sensor.export(tmp_path / "a.py", "a", track=True)
    with pytest.raises(InputError, match="only a soft sensor"):
        simulator.export(tmp_path / "a.c", "a", format="c", track=True)


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_the_header_serves_cpp_and_gives_the_training_ranges(sensor, tmp_path):
    sensor.export(tmp_path / "b.c", "b", format="c")
    sensor.export(tmp_path / "whole.h", "a", format="c", precision="float32", track=True)
    (tmp_path / "main.cpp").write_text(
        """#include <cstdio>
        #include "b.h"
        #include "b.h"
        #include "whole.h"
        int main() {
            double state[B_STATE], inputs[B_INPUTS] = {0.5, -0.5}, outputs[B_OUTPUTS];
            b_start(state, inputs);
            b_step(state, inputs, outputs);
            std::printf("%.17g %.17g %.17g", outputs[0], b_input_low[0], b_input_high[1]);
            return b_status(state) & (B_HELD | WHOLE_HELD);
        }"""
    )
    subprocess.run(["cc", "-c", "b.c"], cwd=tmp_path, check=True)
    subprocess.run(["c++", *STRICT, "main.cpp", "b.o", "-o", "main"], cwd=tmp_path, check=True)
    printed, log = subprocess.check_output([tmp_path / "main"]).split(), heaters()["b"]
    expected = [sensor.stream("b").step([0.5, -0.5])["heat"], log.power.min(), log.wind.max()]
    np.testing.assert_allclose(list(map(float, printed)), expected, atol=1e-12)


def test_a_users_own_header_is_kept_and_ours_is_renewed(sensor, tmp_path):
    source, header = sensor.export(tmp_path / "unit.c", "a", format="c")
    sensor.export(source, "a", format="c", precision="float32")
    assert "void unit_step(float *state" in header.read_text()
    header.write_text("mine")
    with pytest.warns(DataWarning, match="left as it is"):
        assert sensor.export(source, "a", format="c") == [source]
    assert header.read_text() == "mine"


def test_ipopt_plans_inputs_that_take_the_model_to_a_goal(simulator, tmp_path):
    start, step = casadi_functions(simulator, "b", tmp_path)
    problem = sys.modules["casadi"].Opti()
    plan = problem.variable(1, 12)
    _, states = step.mapaccum(12)(start([0, 0]), plan)
    problem.minimize(plan @ plan.T)
    problem.subject_to([states[:, -1] == [0.3, 0], problem.bounded(-0.8, plan, 0.8)])
    problem.solver("ipopt", {"print_time": False}, {"print_level": 0, "sb": "yes"})
    forces, stream = problem.solve().value(plan), simulator.stream([0, 0], "b")
    reached = [stream.step([force]) for force in forces][-1]
    assert reached == pytest.approx({"x": 0.3, "v": 0}, abs=1e-6)
    assert np.abs(forces).max() < 0.8 + 1e-6


def test_a_missing_extra_is_named(sensor, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "casadi", None)
    with pytest.raises(InputError, match="pip install casadi"):
        sensor.export(tmp_path / "unit.casadi", "a", format="casadi")


def test_the_command_goes_by_the_suffix_and_refuses_what_cannot_be(ftrnn, sensor, tmp_path, monkeypatch):
    pytest.importorskip("onnx")
    monkeypatch.chdir(tmp_path)
    sensor.save("m")
    assert ftrnn("export", "m", "--system", "a", "-o", "a.onnx").out == "saved: a.onnx\nsaved: a_start.onnx\n"
    assert "two files" in ftrnn("export", "m", "--system", "a", "-o", "-", "--format", "onnx").err
    assert (
        "must be float64" in ftrnn("export", "m", "--system", "a", "-o", "a.py", "--precision", "float32").err
    )
    assert {path.name for path in Path().iterdir()} == {"m", "a.onnx", "a_start.onnx"}


@pytest.mark.parametrize("by_command", [True, False], ids=["command", "python"])
@pytest.mark.parametrize(
    ("name", "format", "beside"),
    [
        ("x.cpp", "c", ["x.h"]),
        ("x.C", "c", ["x.h"]),
        ("x.hpp", "c", []),
        ("x.ino", "c", []),
        ("x.onnx", "onnx", ["x_start.onnx"]),
        ("x.ONNX", "onnx", ["x_start.ONNX"]),
        ("x.PY", "numpy", []),
        ("x", "numpy", []),
    ],
)
def test_a_suffix_gives_its_format(ftrnn, sensor, tmp_path, by_command, name, format, beside):
    (folder := tmp_path / "by suffix").mkdir()
    sensor.save(tmp_path / "m")
    if by_command:
        assert ftrnn("export", tmp_path / "m", "--system", "a", "-o", folder / name).code == 0
    else:
        sensor.export(folder / name, "a")
    expected, *_ = sensor.export(tmp_path / "x.any", "a", format=format)
    assert (folder / name).read_bytes() == expected.read_bytes()
    assert {path.name for path in folder.iterdir()} == {name, *beside}


@pytest.mark.parametrize("name", ["x.fmu", "x.m", "x.c.gz"])
def test_a_suffix_of_no_format_is_refused(ftrnn, sensor, tmp_path, name):
    sensor.save(tmp_path / "m")
    outcome = ftrnn("export", tmp_path / "m", "--system", "a", "-o", tmp_path / name)
    assert (outcome.code, f"ends in {Path(name).suffix}" in outcome.err) == (2, True)
    with pytest.raises(InputError, match="--format"):
        sensor.export(tmp_path / name, "a")
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize("column", ["heat", "power"])
@pytest.mark.parametrize(("offset", "is_resolved"), [(1e4, True), (-1e7, False)])
def test_single_precision_warns_of_a_column_that_it_cannot_resolve(column, offset, is_resolved, tmp_path):
    log = heater(1, 600, 0)
    log[column] += offset
    model = SoftSensor(["power", "wind"], ["heat"], **QUICK | {"members": 1}).fit({"a": log}, jobs=1)
    inputs = log[["power", "wind"]].to_numpy()
    with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
        double, _ = run_onnx(model, "a", tmp_path, inputs[0], inputs)
        single, _ = run_onnx(model, "a", tmp_path, inputs[0], inputs, "float32")
        model.export(tmp_path / "unit.c", precision="float32")
    named = [re.match(r'single precision cannot resolve "(\w+)"', str(x.message))[1] for x in caught]
    assert named == ([] if is_resolved else [column] * 2)
    errors = [np.std(x[:, 0] - log["heat"]) for x in (single, double)]
    assert (errors[0] < 1.02 * errors[1]) == is_resolved


@pytest.mark.skipif(not shutil.which("c++"), reason="needs C and C++ compilers")
@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["c++", "-x", "c++"]], ids=["c", "c++"])
def test_single_files_go_into_one_program_beside_other_headers(sensor, tmp_path, compiler):
    for system in "ab":
        sensor.export(tmp_path / f"unit_{system}.h", system, track=True)
    (tmp_path / "main.c").write_text(
        """#include <stdio.h>
        #define FAR /* as zlib.h does */
        #define N 3
        #define OUTPUTS 4
        int a2, b2, take, spread;
        #include "unit_a.h"
        #include "unit_b.h"
        #include "unit_b.h"
        int main(void) {
            double a[UNIT_A_STATE], b[UNIT_B_STATE], inputs[] = {0.5, -0.5}, outputs[2];
            unit_a_start(a, inputs);
            unit_b_start(b, inputs);
            unit_a_step(a, inputs, outputs);
            unit_b_step(b, inputs, outputs + 1);
            printf("%.17g %.17g", outputs[0], outputs[1]);
            return 0;
        }\n"""
    )
    subprocess.run([*compiler, *STRICT, "main.c", "-o", "main", "-lm"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "main"]).split()
    expected = [sensor.stream(system).step([0.5, -0.5])["heat"] for system in "ab"]
    np.testing.assert_allclose(list(map(float, printed)), expected, atol=1e-12)
