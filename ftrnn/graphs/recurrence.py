"""A recurrent model as one symbolic step, and as the `scan` graph of that step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.graph import graph_replace, vectorize_graph
from pytensor.tensor import TensorVariable

State = Any  # a matrix (windows, units), or a tuple of them with the hidden units first
Step = Callable[[State, TensorVariable, TensorVariable], tuple[State, TensorVariable]]
Start = Callable[[TensorVariable, TensorVariable], State]


@dataclass(frozen=True)
class Trace:
    """The start and one step as graphs on placeholders. The fast path and `scan` both run these."""

    system: TensorVariable
    first: TensorVariable
    started: list[TensorVariable]
    row: TensorVariable
    state: list[TensorVariable]
    stepped: list[TensorVariable]
    output: TensorVariable

    @classmethod
    def of(cls, step: Step, start: Start, first_dtype: str, row_dtype: str) -> "Trace":
        system = pt.lscalar("system")
        first, row = pt.matrix("first", dtype=first_dtype), pt.matrix("row", dtype=row_dtype)
        started = start(first, system)
        state = [pt.matrix("state", dtype=part.dtype) for part in _parts(started)]
        stepped, output = step(tuple(state) if isinstance(started, tuple | list) else state[0], row, system)
        if len(_parts(stepped)) != len(state) or any(x.ndim != 2 for x in [*_parts(stepped), output]):
            raise ValueError("step must return (state, output) as matrices, with as many states as start.")
        return cls(system, first, _parts(started), row, state, _parts(stepped), output)

    @property
    def graphs(self) -> list[TensorVariable]:
        return [*self.started, *self.stepped, self.output]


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
        return self._scanned[-1]

    @property
    def hidden(self) -> TensorVariable:
        """(windows, steps, units): the first part of the state after each step."""
        return self._scanned[0]

    @cached_property
    def _scanned(self) -> list[TensorVariable]:
        def advance(row: TensorVariable, *state: TensorVariable) -> list[TensorVariable]:
            rows = {self.trace.row: row, **dict(zip(self.trace.state, state, strict=True))}
            return self._on_batch([*self.trace.stepped, self.trace.output], rows)

        traces = pytensor.scan(
            advance,
            sequences=self.inputs.swapaxes(0, 1),
            outputs_info=[*self._on_batch(self.trace.started, {self.trace.first: self.first}), None],
            return_updates=False,
        )
        return [trace.swapaxes(0, 1) for trace in traces]

    def _on_batch(
        self, graphs: Sequence[TensorVariable], rows: dict[TensorVariable, TensorVariable]
    ) -> list[TensorVariable]:
        system = self.system.astype("int64")
        if system.ndim == 0:
            return graph_replace(list(graphs), {**rows, self.trace.system: system}, strict=False)
        alone = {placeholder: value[:, None] for placeholder, value in rows.items()}
        return [x[:, 0] for x in vectorize_graph(list(graphs), {**alone, self.trace.system: system})]


def _parts(state: State) -> list[TensorVariable]:
    return list(state) if isinstance(state, tuple | list) else [state]
