"""The fast path: a recurrence's step, looped over time on stacked values, with its derivatives."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph import Variable, clone_replace
from pytensor.graph.traversal import applys_between, graph_inputs
from pytensor.tensor.basic import ScalarFromTensor
from pytensor.tensor.subtensor import Subtensor

from ftrnn.graphs.cutting import shared_variables, unchanging
from ftrnn.graphs.differentiable import Differentiable, Values, pushforward
from ftrnn.graphs.recurrence import Trace


def own_rows(trace: Trace) -> dict[SharedVariable, list[Variable]]:
    """The shared variables that the step only ever reads as `variable[system]`, with those readings."""
    readings: dict[SharedVariable, list[Variable]] = {x: [] for x in shared_variables(trace.graphs)}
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


def steps_first(sequence: np.ndarray) -> np.ndarray:
    """A stacked (cases, columns, steps, windows) sequence as a view with one step in each item."""
    return sequence.transpose(2, 0, 1, 3)


def sequence_of(steps: Sequence[np.ndarray]) -> np.ndarray:
    if len(steps[0]) != len(steps[-1]):  # cases can agree at first
        steps = np.broadcast_arrays(*steps)
    return np.array(steps).transpose(1, 2, 0, 3)


class Piece:
    """The start or the step, cut in two: its weights from the parameters, and the rest given those.

    `function` takes the state (none, for the start), the weights, the sizes and the data.
    """

    def __init__(
        self,
        graphs: Sequence[Variable],
        state: Sequence[Variable],
        data: Variable,
        varying: Sequence[Variable],
        fixed: Sequence[Variable],
        precision: Any,
    ) -> None:
        found = unchanging(graphs, [*state, data])
        weights = [x for x in found if x.type.dtype.startswith("float")]
        sizes = [x for x in found if x not in weights]  # and indices: nothing is derived through them
        self.graphs, self.arguments, self.weights = graphs, [*state, data], [*weights, *sizes]
        self.expand = Differentiable(varying, fixed, weights, precision)
        self.measure = Differentiable([], [*varying, *fixed], sizes, precision)
        self.function = Differentiable([*state, *weights], [*sizes, data], graphs, precision)
        self.by_state = Differentiable(state, [*weights, *sizes, data], graphs, precision)
        self.by_weights = Differentiable(weights, [*sizes, *state, data], graphs, precision)
        self.by_state_and_data = Differentiable([*state, data], [*weights, *sizes], graphs, precision)

    def given(self, local: Values, system: np.ndarray) -> Values:
        """The weights and the sizes."""
        return [*self.expand.value(*local, system), *self.measure.value(*local, system)]


class Loop:
    """A traced step, ready to be looped. Each case of the stack is a batch of windows of one system.

    The values of `varying` and `fixed` are *local*: a variable in `own` is given as its system's row only.
    """

    def __init__(
        self, trace: Trace, varying: Sequence[Variable], fixed: Sequence[Variable], precision: Any
    ) -> None:
        readings = own_rows(trace)
        self.own = frozenset(readings)
        self.parts = parts = len(trace.state)
        local = {x: readings[x][0].type() if x in readings else x.type() for x in [*varying, *fixed]}
        graphs = clone_replace(trace.graphs, {read: local[x] for x in local for read in readings.get(x, [x])})
        self._trace = replace(trace, started=graphs[:parts], stepped=graphs[parts:-1], output=graphs[-1])
        self._varying, self._fixed = [local[x] for x in varying], [local[x] for x in fixed]
        self._precision = precision
        inputs = self._varying, [*self._fixed, trace.system]
        self.start = Piece(graphs[:parts], [], trace.first, *inputs, precision)
        self.step = Piece(graphs[parts:], trace.state, trace.row, *inputs, precision)

    @cached_property
    def tangent(self) -> "Loop":
        """The recurrence whose output is J v, with v between the varying values and the fixed ones."""
        trace, varying = self._trace, self._varying
        tangents, state = [x.type() for x in varying], [x.type() for x in trace.state]
        *stepped, output = pushforward(
            [*trace.stepped, trace.output], [*varying, *trace.state], [*tangents, *state]
        )
        doubled = replace(
            trace,
            started=[*trace.started, *pushforward(trace.started, varying, tangents)],
            state=[*trace.state, *state],
            stepped=[*trace.stepped, *stepped],
            output=output,
        )
        return Loop(doubled, varying, [*tangents, *self._fixed], self._precision)

    def run(self, given: Values, state: Values, inputs: np.ndarray) -> tuple[Values, np.ndarray]:
        """The last state and all outputs, from `step.given`."""
        step, outputs = self.step.function.value, []
        for row in steps_first(inputs):
            *state, output = step(*state, *given, row)
            outputs.append(output)
        return state, sequence_of(outputs)

    def outputs(self, local: Values, system: np.ndarray, first: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        state = self.start.function.value(*self.start.given(local, system), first)
        return self.run(self.step.given(local, system), state, inputs)[1]
