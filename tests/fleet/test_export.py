import ctypes
import runpy
import shutil
import subprocess

import numpy as np
import pytest

from ftrnn import Simulator, SoftSensor, nn
from tests.cells import Gated
from tests.fleets import heater, heaters, spring, springs

HOSTILE = 'x"""\n*/ \\ ??/ {0} é'
BRIEF = {"hidden": 3, "window": 5, "l2": 0, "members": 2, "updates": 2}


@pytest.fixture(scope="module", params=["sensor", "simulator", "ftrnn", "rectifier", "gated", "no inputs"])
def case(request):
    """A model, the first row and inputs to run it on, and what `predict` gives."""
    if request.param in ("simulator", "no inputs"):
        inputs, log = ["force"] * (request.param == "simulator"), spring(1, 20, 9)
        model = Simulator(inputs, ["x", "v"], **BRIEF).fit({HOSTILE: springs()["a"]}, jobs=1)
        return model, log[["x", "v"]].iloc[0], log[inputs][:-1], model.predict(log)[1:]
    designs = {
        "sensor": "default",
        "gated": Gated,
        "rectifier": nn.Architecture(activation="rectifier", radius=0.3),
    }
    model = SoftSensor(["power", "wind"], ["heat"], architecture=designs.get(request.param, "ftrnn"), **BRIEF)
    log = heater(1, 20, 9)[["power", "wind"]]
    model.fit({**heaters(), HOSTILE: heater(3, 600, 4)}, jobs=1)
    return model, log.iloc[0], log, model.predict(log, HOSTILE)


def test_the_numpy_module_equals_predict(case, tmp_path):
    model, first, inputs, expected = case
    model.export(tmp_path / "unit.py", HOSTILE)
    module = runpy.run_path(tmp_path / "unit.py")
    np.testing.assert_allclose(module["run"](first, inputs), expected, atol=1e-12)
    assert module["SYSTEM"] == HOSTILE


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_c_source_compiles_cleanly_and_equals_predict(case, tmp_path):
    model, first, inputs, expected = case
    model.export(tmp_path / "unit-3.c", HOSTILE, format="c")
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "unit-3.c", "-o", "unit.so", "-lm"], cwd=tmp_path, check=True)
    library, state, outputs = ctypes.CDLL(tmp_path / "unit.so"), np.zeros(100), np.zeros(expected.shape)
    library.model_unit_3_start(state.ctypes, np.array(first).ctypes)
    for row, output in zip(np.array(inputs, order="C"), outputs, strict=True):
        library.model_unit_3_step(state.ctypes, row.ctypes, output.ctypes)
    np.testing.assert_allclose(outputs, expected, atol=1e-12)
    assert ctypes.c_char_p.in_dll(library, "model_unit_3_system").value.decode() == HOSTILE
