import subprocess
import sys

import numpy as np
import pytest

from ftrnn.codegen import native

SOURCE = """define void @run(i64 %number, ptr %result) {
%twice = add i64 %number, %number
store i64 %twice, ptr %result
ret void
}"""


def doubled(number):
    """As a new process would."""
    native._loaded.pop(SOURCE, None)
    result = np.zeros(1, np.int64)
    native.native_function(SOURCE, 1, 1)(number, result.ctypes.data)
    return result[0]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FTRNN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_code_is_compiled_once_and_then_read_from_the_disk(folder, monkeypatch):
    assert doubled(4) == 8
    monkeypatch.delattr(native, "_compiled")
    assert doubled(5) == 10


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-9], lambda x: x[:99] + b"?" + x[100:]])
def test_a_damaged_file_is_replaced(folder, damage):
    doubled(1)
    [path] = folder.iterdir()
    whole = path.read_bytes()
    path.write_bytes(damage(whole))
    assert (doubled(3), path.read_bytes()) == (6, whole)


def test_a_folder_that_cannot_be_written_does_no_harm(folder):
    folder.write_text("a file is in the way")
    assert doubled(3) == 6


def test_processes_share_the_folder(folder):
    script = f"import ftrnn.codegen.native as x; x.native_function({SOURCE!r}, 1, 1)"
    processes = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    assert ([path.suffix for path in folder.iterdir()], doubled(2)) == ([".o"], 4)
