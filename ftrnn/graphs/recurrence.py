"""A recurrent model, given as one symbolic step."""

from functools import cached_property

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ftrnn.graphs.trace import Start, State, Step, Trace

__all__ = ["Recurrence", "State", "Trace"]  # pickles look for `Trace` here


class Recurrence:
    """`step` run along `inputs` (windows, steps, columns) from the state that `start` gives.

    `step(state, row, system) -> (state, output)` and `start(first, system) -> state` are written for a
    batch of windows of one system: matrices with one independent row per window, and a scalar index.
    `first` (windows, columns) defaults to the first step's inputs. `system` is one index, or one per window.
    """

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
        self.system = pt.as_tensor(system)

        self.trace = Trace.of(step, start, self.first.dtype, self.inputs.dtype)

    @property
    def outputs(self) -> TensorVariable:
        """(windows, steps, outputs)."""
        return self._scanned[0]

    @property
    def hidden(self) -> TensorVariable:
        """(windows, steps, units): the first part of the state after each step."""
        return self._scanned[1]

    @cached_property
    def _scanned(self) -> list[TensorVariable]:
        first, inputs = self.first.astype(self.trace.first.dtype), self.inputs.astype(self.trace.row.dtype)
        return self.trace.scanned(first, inputs, self.system.astype("int64"))
