"""A recurrent model, given as one symbolic step."""

from collections.abc import Mapping
from functools import cached_property
from importlib import import_module

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ftrnn.graphs.dependence import is_random, outer_random_variables, refuse_randomness
from ftrnn.graphs.evaluation import Evaluation
from ftrnn.graphs.ops import RunRecurrence
from ftrnn.graphs.trace import Start, State, Step, Trace

__all__ = ["Recurrence", "State", "Trace"]  # pickles look for `Trace` here


class Recurrence:
    """A step, run along sequences. It is a model for a `Problem`, and gives expressions for your own graphs.

    `pytensor.function`, `pytensor.grad` and the R-operator run those through a compiled loop over time,
    and through the equal `scan` in JAX mode.

    Parameters
    ----------
    step
        `step(state, row, system)` returns the next state and the output. It is written for a batch of
        windows of one system: matrices with one independent row for each window, and a scalar index. The
        state is a matrix, or a tuple of them with the hidden units first. It may read a random variable,
        such as PyMC's, as a weight, but must not create one.
    start
        `start(first, system)` returns the state before the first step.
    inputs
        The sequences, of the shape (windows, steps, columns). They may be integers.
    first
        What `start` is given, of the shape (windows, columns). By default, the first step's inputs.
    system
        The system's index: one for all windows, or one for each.

    Examples
    --------
    >>> import numpy as np, pytensor.tensor as pt
    >>> from ftrnn import nn
    >>> keep, inputs = nn.parameter(np.array(0.5), "keep"), pt.dtensor3()
    >>> def step(state, row, system):
    ...     return keep * state + row, keep * state + row
    >>> run = nn.Recurrence(step, lambda first, system: 0 * first, inputs)
    >>> run.outputs.eval({inputs: np.ones((1, 3, 1))}, mode="FAST_COMPILE").ravel().tolist()
    [1.0, 1.5, 1.75]
    """

    _random: Mapping[TensorVariable, TensorVariable] = {}  # outer random variables, by their placeholders

    def __init__(
        self,
        step: Step,
        start: Start,
        inputs: TensorVariable,
        *,
        first: TensorVariable | None = None,
        system: TensorVariable | int = 0,
    ) -> None:
        self.step = step
        self.inputs = pt.as_tensor(inputs)
        if self.inputs.ndim != 3:
            raise ValueError(f"inputs need the axes (windows, steps, columns), not {self.inputs.ndim} axes.")
        self.first = self.inputs[:, 0] if first is None else pt.as_tensor(first)
        if self.first.ndim != 2:
            raise ValueError(f"first needs the axes (windows, columns), not {self.first.ndim} axes.")
        self.system = pt.as_tensor(system)
        if self.system.ndim > 1:
            raise ValueError("system must be one index, or a vector with one for each window.")
        self.trace = Trace.of(step, start, self.first.dtype, self.inputs.dtype)
        if is_random(self.trace.graphs):
            retraced = Trace.of(step, start, self.first.dtype, self.inputs.dtype)
            placeholders = {x: x.type() for x in outer_random_variables(self.trace.graphs, retraced.graphs)}
            self.trace = self.trace.replaced(placeholders)
            self._random = {placeholder: x for x, placeholder in placeholders.items()}
            refuse_randomness(self.trace.graphs, "the step")

    @property
    def outputs(self) -> TensorVariable:
        """The outputs, of the shape (windows, steps, outputs)."""
        return self._sequences[0]

    @property
    def hidden(self) -> TensorVariable:
        """The first part of the state after each step, of the shape (windows, steps, units)."""
        return self._sequences[1]

    @cached_property
    def _sequences(self) -> list[TensorVariable]:
        import_module("ftrnn.graphs.modes")  # it loads Numba, which training alone does not need
        trace, parameters = self.trace, self.trace.parameters
        # Shared variables become the operation's inputs, or a function's `givens` could not replace them.
        free = {x: x.type() for x in parameters}
        op = RunRecurrence(Evaluation(trace.replaced(free), list(free.values())))
        system = self.system if "int" in self.system.dtype else self.system.astype("int64")
        data = self.first.astype(trace.first.dtype), self.inputs.astype(trace.row.dtype)
        return op(system, *data, *(self._random.get(x, x) for x in parameters))
