"""Numba compilation for the loops that run once per symbol."""

from ftrnn.jit import compiler

kernel = compiler(nogil=True)
