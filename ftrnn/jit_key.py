"""The key of a Numba function's machine code: a description of all that the code was made from.

It reads what is loaded, and not the files, which an upgrade may have replaced since.
"""

import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

_TOOLS = ("numba", "llvmlite", "numpy")


def key(dispatcher: Any, signature: Any, codegen: Any) -> str:
    """It changes with the function, its callees and the constants that they read, in whatever module."""
    versions = [sys.version, *(sys.modules[name].__version__ for name in _TOOLS)]
    settings = [numba.config.BOUNDSCHECK, numba.config.OPT, codegen.magic_tuple()]
    return "\n".join(map(str, [*versions, *settings, *_described([dispatcher, signature], set())]))


def _described(value: Any, seen: set[FunctionType]) -> Iterator[Any]:
    """Items that print alike in every process, and differ wherever compiled code would."""
    parts: Any = []
    match value:
        case numba.core.dispatcher.Dispatcher():
            parts = [value.targetoptions, value.py_func]
        case numba.core.extending._Intrinsic():
            parts = [value._defn]
        case numba.types.BaseTuple():  # a named tuple's type prints without its fields' names
            parts = [getattr(value, "instance_class", None), value.types]
        case FunctionType():
            yield value.__module__, value.__qualname__
            if value not in seen and not _is_versioned(value.__module__):
                seen.add(value)
                closure = [cell.cell_contents for cell in value.__closure__ or ()]
                read = list(_read_from(value.__globals__, sorted(_names(value.__code__)), set()))
                parts = [value.__code__, value.__defaults__, closure, read]
        case CodeType():
            yield value.co_code, value.co_names, value.co_varnames
            parts = value.co_consts
        case type():
            yield value.__module__, value.__qualname__
            parts = [getattr(value, "_fields", None), getattr(value, "_field_defaults", None)]
        case ModuleType():
            yield value.__name__
        case list() | tuple():
            yield len(value), getattr(value, "_fields", None)
            parts = value
        case dict():
            parts = sorted(value.items())
        case set() | frozenset():
            yield sorted(map(repr, value))
        case np.ndarray():
            yield value.dtype, value.shape, value.tobytes()
        case _:
            yield repr(value)
    for part in parts:
        yield from _described(part, seen)


def _names(code: CodeType) -> set[str]:
    """Of the globals and attributes that the code reads, in its inner functions too."""
    return set(code.co_names).union(*(_names(x) for x in code.co_consts if isinstance(x, CodeType)))


def _read_from(namespace: dict[str, Any], names: list[str], entered: set[ModuleType]) -> Iterator[Any]:
    """The values of those names. A module's are looked up too, as for `defaults.LIMIT`."""
    for value in (namespace[name] for name in names if name in namespace):
        yield value
        if isinstance(value, ModuleType) and value not in entered and not _is_versioned(value.__name__):
            entered.add(value)
            yield from _read_from(vars(value), names, entered)


def _is_versioned(module: str) -> bool:
    """Whether a version in the key already stands for the module's code."""
    return module.partition(".")[0] in {*_TOOLS, *sys.stdlib_module_names}
