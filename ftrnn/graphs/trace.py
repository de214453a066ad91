"""A recurrence's start and step, traced: called once on placeholders, to give their graphs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Constant, clone_replace
from pytensor.graph.traversal import applys_between, graph_inputs
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import ScalarFromTensor
from pytensor.tensor.subtensor import Subtensor

from ftrnn.graphs.broadcasts import RuntimeBroadcasts
from ftrnn.graphs.differentiable import pushforward

State = Any  # a matrix (windows, units), or a tuple of them with the hidden units first
Step = Callable[[State, TensorVariable, TensorVariable], tuple[State, TensorVariable]]
Start = Callable[[TensorVariable, TensorVariable], State]


@dataclass(frozen=True)
class Trace:
    """`started` is the initial state, and `stepped` the next one.

    Placeholders and results are floats. Where the user's functions have integers, the graphs cast them.
    """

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
        first = _floats("first", first_dtype)
        row = _floats("row", row_dtype)
        started = start(first.astype(first_dtype), system)
        if any(getattr(x, "ndim", None) != 2 for x in parts_of(started)):
            raise ValueError("start must return a matrix with a row for each window, or a tuple of them.")
        dtypes: list[str] = []
        promoted = [part.dtype for part in parts_of(started)]
        while dtypes != promoted:  # trace again until the step no longer promotes the state's types
            dtypes = promoted
            state = [_floats("state", dtype) for dtype in dtypes]
            parts = tuple(x.astype(dtype) for x, dtype in zip(state, dtypes, strict=True))
            stepped, output = step(
                parts if isinstance(started, tuple | list) else parts[0], row.astype(row_dtype), system
            )
            if len(parts_of(stepped)) != len(state) or any(x.ndim != 2 for x in [*parts_of(stepped), output]):
                raise ValueError(
                    "step must return (state, output) as matrices, with as many states as start."
                )
            promoted = [
                np.result_type(x, y.dtype).name for x, y in zip(dtypes, parts_of(stepped), strict=True)
            ]
        initial, following = (
            [pt.cast(x, like.dtype) for x, like in zip(parts_of(xs), state, strict=True)]
            for xs in (started, stepped)
        )
        return cls(system, first, initial, row, state, following, output.astype(_float_type(output.dtype)))

    @property
    def graphs(self) -> list[TensorVariable]:
        return [*self.started, *self.stepped, self.output]

    @property
    def parameters(self) -> list[TensorVariable]:
        """The graphs' free variables, which are mostly shared variables."""
        placeholders = {self.system, self.first, self.row, *self.state}
        return [x for x in graph_inputs(self.graphs) if not isinstance(x, Constant) and x not in placeholders]

    def replaced(
        self, values: Mapping[TensorVariable, TensorVariable], **placeholders: TensorVariable
    ) -> "Trace":
        graphs = clone_replace(self.graphs, dict(values))
        parts = len(self.state)
        return replace(
            self, started=graphs[:parts], stepped=graphs[parts:-1], output=graphs[-1], **placeholders
        )

    def tangent(self, varying: Sequence[TensorVariable], tangents: Sequence[TensorVariable]) -> "Trace":
        """The tangent recurrence. Its output is J v, and its state is the state's tangent and the state."""
        state = [x.type() for x in self.state]
        graphs = RuntimeBroadcasts(varying, self.graphs).with_full_tangents()
        started, step = graphs[: len(state)], graphs[len(state) :]
        *stepped, output = pushforward(step, [*varying, *self.state], [*tangents, *state])
        return replace(
            self,
            started=[*pushforward(started, varying, tangents), *self.started],
            state=[*state, *self.state],
            stepped=[*stepped, *self.stepped],
            output=output,
        )


def own_rows(trace: Trace) -> dict[TensorVariable, list[TensorVariable]]:
    """The per-system parameters, which are only read as `parameter[system]`, each with those expressions."""
    rows_read: dict[TensorVariable, list[TensorVariable]] = {x: [] for x in trace.parameters}
    for node in applys_between(list(graph_inputs(trace.graphs)), trace.graphs):
        index = node.inputs[-1] if node.inputs else None
        if index is not None and index.owner and isinstance(index.owner.op, ScalarFromTensor):
            index = index.owner.inputs[0]
        by_system = isinstance(node.op, Subtensor) and node.op.idx_list == (0,) and index is trace.system
        for variable in node.inputs:
            if not by_system:
                rows_read.pop(variable, None)
            elif variable in rows_read:
                rows_read[variable].append(node.outputs[0])
    return {variable: rows for variable, rows in rows_read.items() if rows}


def _float_type(dtype: str) -> str:
    return dtype if dtype.startswith("float") else "float64"


def _floats(name: str, dtype: str) -> TensorVariable:
    return pt.matrix(name, dtype=_float_type(dtype))


def parts_of(state: State) -> list[TensorVariable]:
    return list(state) if isinstance(state, tuple | list) else [state]
