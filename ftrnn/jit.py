"""Compile functions by Numba, with their machine code in ftrnn's cache.

Numba's own cache is not used: it watches only the file of the function that Python calls, lies beside the
source, and fails for good on a damaged file. Where Numba cannot start, the functions run as plain Python.
"""

import ctypes
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from ftrnn import cache, machine_code

try:
    import numba

    from ftrnn.jit_key import key
except (ImportError, OSError) as error:  # such as where the system forbids executable memory
    numba = None
    machine_code.report_failure(error)

Function = Callable[..., Any]

# `call` always passes so many. By C's conventions, a function ignores those that it does not take.
CALL_ARGUMENTS = 32
# Reordering lets sums be vectorised; NaN and infinity keep their meaning.
_ARITHMETIC = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_IS_COMPILING = numba is not None and not numba.config.DISABLE_JIT


def compiler(cached: bool = True, **options: Any) -> Callable[[Function], Function]:
    """A decorator that compiles with these options of `numba.njit`.

    A function that only compiled code calls need not be `cached`, since its callers' files hold it.
    """

    def decorate(function: Function) -> Function:
        if not _IS_COMPILING:
            return np.errstate(all="ignore")(function)
        dispatcher = numba.njit(**_ARITHMETIC, **options)(function)
        if cached:
            dispatcher._cache = _Cache(dispatcher)
        return dispatcher

    return decorate


def call(target: np.ndarray) -> None:
    """Call the C function at the address `target[0]`, with the next `CALL_ARGUMENTS` integers."""
    address, *arguments = target.tolist()
    ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * CALL_ARGUMENTS)(address)(*arguments)


def _compiled_call(_: Any, target: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word = numba.types.int64
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        places = [builder.gep(data, [context.get_constant(word, at)]) for at in range(1 + CALL_ARGUMENTS)]
        address, *values = map(builder.load, places)
        function = numba.types.ExternalFunctionPointer(numba.types.void(*[word] * CALL_ARGUMENTS), int)
        builder.call(builder.inttoptr(address, context.get_function_pointer_type(function)), values)

    return numba.types.void(target), write


if _IS_COMPILING:
    call = numba.extending.intrinsic(_compiled_call)


class _Cache:
    """Stands in for a dispatcher's `numba.core.caching.FunctionCache`."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    @property
    def cache_path(self) -> str:
        return str(cache.folder())

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        content = cache.read(self._file_name(signature, context.codegen()))
        if content is None:
            return None
        return numba.core.compiler.CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # their addresses hold in this process only
            name = self._file_name(signature, result.codegen)
            cache.write(name, numba.core.serialize.dumps(result._reduce()))

    def flush(self) -> None:
        """No file is ever stale."""

    def _file_name(self, signature: Any, codegen: Any) -> str:
        return cache.file_name(key(self._dispatcher, signature, codegen), ".numba")
