"""Without machine code, everything gives the same results in NumPy."""

import ctypes
import subprocess
import sys
import warnings

import llvmlite.binding
import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest

from ftrnn import DataWarning, machine_code, nn
from ftrnn.codegen import native
from ftrnn.fleet.model import dynamics as step
from tests.fleets import QUICK_FLAGS, heater, heaters, spring


@pytest.fixture
def fresh(monkeypatch, tmp_path):
    """Call it to forget all compiled loops, as a new process would."""

    def forget():
        monkeypatch.setenv("FTRNN_CACHE_DIR", str(tmp_path / "empty"))
        monkeypatch.setattr(native, "_loaded", {})
        monkeypatch.setattr(machine_code, "_failures", [])
        step._loop.cache_clear()

    yield forget
    step._loop.cache_clear()


def fail_after(successes, monkeypatch):
    compile_, left = native._compiled, iter(range(successes))

    def failing(source):
        if next(left, None) is None:
            raise RuntimeError("LLVM IR parsing error")
        return compile_(source)

    monkeypatch.setattr(native, "_compiled", failing)


def decaying_sum():
    """The sum of h = 0.5 h + 1 over three steps, and its derivative by the 0.5."""
    keep, inputs = nn.parameter(np.array(0.5), "keep"), pt.dtensor3()
    run = nn.Recurrence(lambda h, x, _: (keep * h + x,) * 2, lambda first, _: pt.zeros_like(first), inputs)
    total = run.outputs.sum()
    function = pytensor.function([inputs], [total, pytensor.grad(total, keep)], "FAST_COMPILE")
    return function(np.ones((1, 3, 1)))


@pytest.mark.parametrize("successes", range(4))
def test_a_failure_at_any_loop_warns_once_and_numpy_goes_on(fresh, monkeypatch, successes):
    fresh()
    fail_after(successes, monkeypatch)
    with pytest.warns(DataWarning, match="machine code cannot be made.*parsing error") as caught:
        assert [decaying_sum(), decaying_sum()] == [[4.25, 3.0]] * 2
    assert len(caught) == 1


def test_code_that_cannot_be_loaded_warns_too(fresh, monkeypatch):
    fresh()
    monkeypatch.setattr(llvmlite.binding.ExecutionEngine, "get_function_address", lambda *_: 0)
    with pytest.warns(DataWarning, match="could not link"):
        assert decaying_sum() == [4.25, 3.0]


def test_an_environment_variable_turns_the_compiler_off(fresh, monkeypatch):
    fresh()
    monkeypatch.setenv("FTRNN_DISABLE_COMPILER", "1")
    monkeypatch.delattr(native, "_address")
    with warnings.catch_warnings(action="error", category=DataWarning):
        assert decaying_sum() == [4.25, 3.0]


@pytest.mark.parametrize("successes", [0, 1, 2])
@pytest.mark.parametrize("kind", ["sensor", "simulator"])
def test_tracking_survives_a_failure(request, fresh, monkeypatch, kind, successes):
    model, log = request.getfixturevalue(kind), (heater if kind == "sensor" else spring)(1.5, 30, 9)
    expected = model.predict(log, "b", track=True)
    fresh()
    fail_after(successes, monkeypatch)
    with pytest.warns(DataWarning, match="machine code"):
        found = model.predict(log, "b", track=True)
    pd.testing.assert_frame_equal(found, expected, atol=1e-9)


def forbid_executable_memory():
    """As SELinux or systemd's MemoryDenyWriteExecute would. It holds for the process and its children."""
    set_mdwe, refuse_exec_gain = 65, 1
    if ctypes.CDLL(None).prctl(set_mdwe, refuse_exec_gain, 0, 0, 0):
        raise OSError("this kernel is too old")


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's prctl")
def test_the_commands_work_where_executable_memory_is_forbidden(ftrnn, tmp_path, monkeypatch):
    def restricted(*arguments):
        command = [sys.executable, "-m", "ftrnn", *map(str, arguments)]
        try:
            done = subprocess.run(
                command, preexec_fn=forbid_executable_memory, capture_output=True, text=True
            )
        except subprocess.SubprocessError:
            pytest.skip("needs Linux 6.3")
        assert (done.returncode, done.stderr.count("machine code cannot be made")) == (0, 1), done.stderr

    monkeypatch.chdir(tmp_path)
    heaters()["a"][:150].to_csv("a.csv", index=False)
    columns = ["--inputs", "power,wind", "--outputs", "heat"]
    restricted("fit", "a.csv", *columns, *QUICK_FLAGS, "--updates", 3, "--jobs", 2, "-o", "model")
    restricted("predict", "model", "a.csv", "--track", "--interval", 0.9, "-o", "numpy.csv")
    ftrnn("predict", "model", "a.csv", "--track", "--interval", 0.9, "-o", "compiled.csv")
    pd.testing.assert_frame_equal(pd.read_csv("numpy.csv"), pd.read_csv("compiled.csv"), atol=1e-8)
