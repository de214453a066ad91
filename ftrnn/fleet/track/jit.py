"""Numba compilation for the filters' loops, which allocate nothing."""

from ftrnn.jit import compiler

# Counting the references to so many arrays would take most of the time, both to compile and to run.
entry = compiler(_nrt=False, no_cfunc_wrapper=True)
# For what only compiled code calls.
inner = compiler(cached=False, forceinline=True, _nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True)
