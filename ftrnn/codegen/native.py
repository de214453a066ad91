"""Turn LLVM source into a function of this process, through a cache of machine code on disk.

llvmlite comes with Numba, so no C compiler is needed.
"""

import ctypes
import hashlib
import os
import re
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from ftrnn.codegen.form import UnsupportedError

_DIGEST_BYTES = hashlib.sha256().digest_size
_lock = threading.Lock()
_loaded: dict[str, Any] = {}
_engines: list[Any] = []  # they own the code


def native_function(source: str, integers: int, pointers: int) -> Callable[..., None]:
    """The source's `@run`, which takes so many integers and then pointers. It releases the GIL."""
    with _lock:
        key = _key(source)
        if key not in _loaded:
            signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * integers, *[ctypes.c_void_p] * pointers)
            _loaded[key] = signature(_address(source, key))
        return _loaded[key]


def cache_folder() -> Path:
    if chosen := os.environ.get("FTRNN_CACHE_DIR"):
        return Path(chosen)
    return Path(
        os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache", "ftrnn"
    )


def _key(source: str) -> str:
    return hashlib.sha256(f"{llvmlite.__version__} {_processor()} {source}".encode()).hexdigest()


def _compiled(source: str) -> bytes:
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.verify()
        return _machine().emit_object(module)


def _address(source: str, key: str) -> int:
    engine = _engine()
    for name in re.findall(r"^declare \w+ @(\w+)\(", source, re.MULTILINE):
        if not llvm.address_of_symbol(name):  # LLVM would end the process
            raise UnsupportedError(f"this platform's C library has no {name}.")
    code = _read(key)
    if code is None:
        code = _compiled(source)
        _write(key, code)
    # Each object has an engine of its own, since all name their function alike.
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return engine.get_function_address("run")


def _read(key: str) -> bytes | None:
    """None unless the file is there and whole."""
    with suppress(OSError, RuntimeError):  # the second is for a user with no home
        content = (cache_folder() / f"{key}.o").read_bytes()
        if content[:_DIGEST_BYTES] == _digest(key, content[_DIGEST_BYTES:]):
            return content[_DIGEST_BYTES:]
    return None


def _write(key: str, code: bytes) -> None:
    """By renaming, so that processes can share the folder. Without a writable one, each compiles anew."""
    with suppress(OSError, RuntimeError):
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        scratch = cache_folder() / f"{secrets.token_hex(8)}.part"
        try:
            scratch.write_bytes(_digest(key, code) + code)
            scratch.replace(cache_folder() / f"{key}.o")
        finally:
            scratch.unlink(missing_ok=True)


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


@cache
def _processor() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = ""
    with suppress(RuntimeError):  # not every platform tells
        features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def _machine() -> Any:
    triple, name, features = _processor()
    target = llvm.Target.from_triple(triple)
    relocation = (
        "static" if target.name.startswith("x86") else "pic" if target.name.startswith("ppc") else "default"
    )
    return target.create_target_machine(name, features, 2, relocation, "jitdefault", jit=True)


def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
