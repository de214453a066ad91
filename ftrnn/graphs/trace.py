"""A recurrence's start and step as graphs on placeholders."""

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

from ftrnn.graphs.differentiable import pushforward

State = Any  # a matrix (windows, units), or a tuple of them with the hidden units first
Step = Callable[[State, TensorVariable, TensorVariable], tuple[State, TensorVariable]]
Start = Callable[[TensorVariable, TensorVariable], State]


@dataclass(frozen=True)
class Trace:
    """Data, states and outputs are floats here. Where the user's are whole numbers, the graphs cast them."""

    system: TensorVariable
    first: TensorVariable
    started: list[TensorVariable]
    row: TensorVariable
    state: list[TensorVariable]
    stepped: list[TensorVariable]
    output: TensorVariable

    @classmethod
    def of(cls, step: Step, start: Start, first_dtype: str, row_dtype: str) -> "Trace":
        system, first, row = pt.lscalar("system"), _floats("first", first_dtype), _floats("row", row_dtype)
        started = start(first.astype(first_dtype), system)
        if any(getattr(x, "ndim", None) != 2 for x in _parts(started)):
            raise ValueError("start must return a matrix with a row for each window, or a tuple of them.")
        dtypes: list[str] = []
        wider = [part.dtype for part in _parts(started)]
        while dtypes != wider:  # a state of zeros in single precision takes the type of what follows it
            dtypes = wider
            state = [_floats("state", dtype) for dtype in dtypes]
            parts = tuple(x.astype(dtype) for x, dtype in zip(state, dtypes, strict=True))
            stepped, output = step(
                parts if isinstance(started, tuple | list) else parts[0], row.astype(row_dtype), system
            )
            if len(_parts(stepped)) != len(state) or any(x.ndim != 2 for x in [*_parts(stepped), output]):
                raise ValueError(
                    "step must return (state, output) as matrices, with as many states as start."
                )
            wider = [np.result_type(x, y.dtype).name for x, y in zip(dtypes, _parts(stepped), strict=True)]
        begun, moved = (
            [pt.cast(x, like.dtype) for x, like in zip(_parts(xs), state, strict=True)]
            for xs in (started, stepped)
        )
        return cls(system, first, begun, row, state, moved, output.astype(_float_type(output.dtype)))

    @property
    def graphs(self) -> list[TensorVariable]:
        return [*self.started, *self.stepped, self.output]

    @property
    def parameters(self) -> list[TensorVariable]:
        """All that the graphs read from outside: mostly shared variables."""
        placeholders = {self.system, self.first, self.row, *self.state}
        return [x for x in graph_inputs(self.graphs) if not isinstance(x, Constant) and x not in placeholders]

    def replaced(
        self, values: Mapping[TensorVariable, TensorVariable], **placeholders: TensorVariable
    ) -> "Trace":
        graphs, parts = clone_replace(self.graphs, dict(values)), len(self.state)
        return replace(
            self, started=graphs[:parts], stepped=graphs[parts:-1], output=graphs[-1], **placeholders
        )

    def tangent(self, varying: Sequence[TensorVariable], tangents: Sequence[TensorVariable]) -> "Trace":
        """The recurrence whose outputs and hidden units are this one's changes along the `tangents`."""
        state = [x.type() for x in self.state]
        *stepped, output = pushforward(
            [*self.stepped, self.output], [*varying, *self.state], [*tangents, *state]
        )
        return replace(
            self,
            started=[*pushforward(self.started, varying, tangents), *self.started],
            state=[*state, *self.state],
            stepped=[*stepped, *self.stepped],
            output=output,
        )


def own_rows(trace: Trace) -> dict[TensorVariable, list[TensorVariable]]:
    """The variables that the step only ever reads as `variable[system]`, with those readings."""
    readings: dict[TensorVariable, list[TensorVariable]] = {x: [] for x in trace.parameters}
    for node in applys_between(list(graph_inputs(trace.graphs)), trace.graphs):
        index = node.inputs[-1] if node.inputs else None
        if index is not None and index.owner and isinstance(index.owner.op, ScalarFromTensor):
            index = index.owner.inputs[0]
        by_system = isinstance(node.op, Subtensor) and node.op.idx_list == (0,) and index is trace.system
        for variable in node.inputs:
            if not by_system:
                readings.pop(variable, None)
            elif variable in readings:
                readings[variable].append(node.outputs[0])
    return {variable: rows for variable, rows in readings.items() if rows}


def _float_type(dtype: str) -> str:
    return dtype if dtype.startswith("float") else "float64"


def _floats(name: str, dtype: str) -> TensorVariable:
    return pt.matrix(name, dtype=_float_type(dtype))


def _parts(state: State) -> list[TensorVariable]:
    return list(state) if isinstance(state, tuple | list) else [state]
