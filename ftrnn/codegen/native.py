"""Compile LLVM assembly to a function that this process can call, through the cache of machine code.

llvmlite comes with Numba, so no C compiler is needed. It is imported late, since loading it can fail.
"""

import ctypes
import functools
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

from ftrnn import cache, machine_code

_lock = threading.Lock()
_loaded: dict[str, Any] = {}  # by source
_engines: list[Any] = []  # they own the code


class MachineCodeError(Exception):
    """Machine code cannot be made or loaded. The user has been warned, and the caller goes on in NumPy."""


def is_enabled() -> bool:
    """Whether to try the compiler: the user has not turned it off, and it has not failed."""
    return os.environ.get("FTRNN_DISABLE_COMPILER", "") in ("", "0") and not machine_code.has_failed()


def native_function(source: str, integers: int, pointers: int) -> Callable[..., None]:
    """The source's `@run`, with these numbers of integer and pointer arguments. It releases the GIL."""
    with _lock:
        if source not in _loaded:
            try:
                address = _address(source)
            except (ImportError, OSError, RuntimeError) as error:
                machine_code.report_failure(error)
                raise MachineCodeError from error
            signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * integers, *[ctypes.c_void_p] * pointers)
            _loaded[source] = signature(address)
        return _loaded[source]


def _address(source: str) -> int:
    llvm = _llvm()
    # Without these two checks, LLVM would end the process.
    llvm.check_jit_execution()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    for function in re.findall(r"^declare \w+ @(\w+)\(", source, re.MULTILINE):
        if not llvm.address_of_symbol(function):
            raise OSError(f"this platform's C library has no {function}")

    name = cache.file_name(f"{import_module('llvmlite').__version__} {_processor()} {source}", ".o")
    code = cache.read(name)
    if code is None:
        code = _compiled(source)
        cache.write(name, code)
    # Each object file needs an engine of its own, since every one names its function `run`.
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    if not (address := engine.get_function_address("run")):
        raise OSError("LLVM could not link the code")
    return address


def _compiled(source: str) -> bytes:
    with _llvm().create_context() as context, _llvm().parse_assembly(source, context) as module:
        module.verify()
        return _machine().emit_object(module)


@functools.cache
def _llvm() -> Any:
    llvm = import_module("llvmlite.binding")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


@functools.cache
def _processor() -> tuple[str, str, str]:
    """Its target triple, its name and its features."""
    features = ""
    with suppress(RuntimeError):  # not every platform reports them
        features = _llvm().get_host_cpu_features().flatten()
    return _llvm().get_process_triple(), _llvm().get_host_cpu_name(), features


def _machine() -> Any:
    triple, name, features = _processor()
    target = _llvm().Target.from_triple(triple)
    relocation = (
        "static" if target.name.startswith("x86") else "pic" if target.name.startswith("ppc") else "default"
    )
    return target.create_target_machine(name, features, 2, relocation, "jitdefault", jit=True)
