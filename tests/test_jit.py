"""Numba's machine code lies in ftrnn's cache, and is never stale or fatal."""

import importlib
import subprocess
import sys

import pytest

MODULES = {
    "constants": "OFFSET = 1.0\nSCALE = 2.0\n",
    "helpers": """
from typing import NamedTuple
from numba.extending import intrinsic
from ftrnn.jit import compiler
import constants
from constants import SCALE

class Pair(NamedTuple):
    left: float
    right: float

@intrinsic
def hundred(_, like):
    return like(like), lambda context, *_: context.get_constant(like, 100.0)

@compiler(cached=False)
def helper(x, shift=0.0):
    return SCALE * x + constants.OFFSET + shift + hundred(x)
""",
    "caller": """
from ftrnn.jit import compiler
from helpers import Pair, helper

@compiler()
def entry(pair):
    return helper(pair.left)
""",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Import the modules anew, as another process would. It gives the result, and whether it was cached."""
    monkeypatch.setenv("FTRNN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    for name, source in MODULES.items():
        (tmp_path / f"{name}.py").write_text(source)

    def run():
        importlib.invalidate_caches()
        try:
            caller = importlib.import_module("caller")
            return caller.entry(caller.Pair(3.0, 5.0)), bool(caller.entry.stats.cache_hits)
        finally:
            for name in MODULES:
                sys.modules.pop(name, None)

    return run


def test_code_is_compiled_once_and_lies_only_in_the_documented_folder(run, tmp_path):
    assert [run(), run()] == [(107, False), (107, True)]
    others = {path.parent.name for path in tmp_path.rglob("*.*") if path.suffix != ".py"}
    assert others == {"cache"}


@pytest.mark.parametrize(
    ("module", "old", "new", "expected"),
    [
        ("helpers", "SCALE * x", "SCALE - x", 100),
        ("helpers", "shift=0.0", "shift=4.0", 111),
        ("helpers", "100.0", "200.0", 207),
        ("helpers", "left: float\n    right: float", "right: float\n    left: float", 111),
        ("constants", "SCALE = 2", "SCALE = 3", 110),
        ("constants", "OFFSET = 1", "OFFSET = 2", 108),
    ],
    ids=["callee", "default", "intrinsic", "order of fields", "imported constant", "module's constant"],
)
def test_an_edit_to_another_file_is_compiled_again(run, tmp_path, module, old, new, expected):
    run()
    (tmp_path / f"{module}.py").write_text(MODULES[module].replace(old, new))
    assert run() == (expected, False)


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-99], lambda x: x[:-99] + bytes(99)])
def test_a_damaged_file_is_compiled_again_and_replaced(run, tmp_path, damage):
    run()
    [path] = (tmp_path / "cache").iterdir()
    path.write_bytes(damage(path.read_bytes()))
    path.chmod(0o400)
    assert [run(), run()] == [(107, False), (107, True)]


def test_a_file_or_a_folder_that_cannot_be_written_does_no_harm(run, tmp_path, monkeypatch):
    run()
    [path] = (tmp_path / "cache").iterdir()
    path.unlink()
    path.mkdir()
    assert run() == (107, False)
    monkeypatch.setenv("FTRNN_CACHE_DIR", str(tmp_path / "caller.py" / "cache"))
    assert run() == (107, False)


def test_another_process_finds_the_filters_in_the_cache_and_numba_keeps_its_settings(sensor, tmp_path):
    sensor.stream("a", track=True).step([0.0, 0.0])
    sensor.save(tmp_path / "model")
    script = """
import sys
import numba

def settings():
    locators = numba.core.caching.CacheImpl._locator_classes
    return repr([[x for x in vars(numba.config).items() if x[0].isupper()], locators])

before = settings()
import ftrnn, ftrnn.oom
stream = ftrnn.load("model").stream("a", track=True)
stream.step([0.0, 0.0])
modules = [module for name, module in sys.modules.items() if name.startswith("ftrnn.")]
values = [x for module in modules for x in vars(module).values()]
compiled = [x for x in values if isinstance(x, numba.core.dispatcher.Dispatcher) and x.overloads]
assert compiled and all(x.stats.cache_hits and not x.stats.cache_misses for x in compiled)
assert settings() == before
"""
    outcome = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (outcome.returncode, outcome.stderr) == (0, "")
