"""Numba compilation for the filters' loops, which allocate nothing."""

from collections.abc import Callable
from typing import Any

import numba

# Reordering lets sums be vectorised; NaN and infinity keep their meaning. Counting the references to so
# many arrays would take most of the time, both to compile and to run.
_OPTIONS = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}

inner = numba.njit(no_cpython_wrapper=True, **_OPTIONS)  # for what only compiled code calls


def entry(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return numba.njit(**_OPTIONS)(function)
