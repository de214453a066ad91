"""A whole recurrence on stacked values: form the weights, compute the initial state, and loop the step."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from pytensor.graph import Variable

from ftrnn.codegen.form import Routine, Vector
from ftrnn.codegen.lowering import Lowering
from ftrnn.graphs.differentiable import Differentiable, Values
from ftrnn.graphs.fallback import warn_of_fallback
from ftrnn.graphs.piece import Piece
from ftrnn.graphs.stacked import stack
from ftrnn.graphs.step_graphs import StepGraphs
from ftrnn.graphs.trace import Trace, own_rows


def routine_of(piece: Piece, given: Values, arguments: list[Vector], members: int, prefix: str) -> Routine:
    """A piece with its weights as constants, for export. `arguments` are the state's parts and the data."""

    def lowering(graphs: StepGraphs) -> Lowering:
        inputs = dict(zip(piece.step_inputs, graphs.inputs, strict=True))
        variables = {inputs[x]: vector for x, vector in zip(piece.arguments, arguments, strict=True)}
        weights = {inputs[x]: stack(value) for x, value in zip(piece.weights, given, strict=True)}
        return Lowering.of(variables, weights, members, prefix)

    graphs = piece.step_graphs.for_shapes(lowering(piece.step_graphs))
    return lowering(graphs).routine(graphs.outputs)


class Loop:
    """A traced recurrence, split into its `start`, its `step` and `expand`, which forms their weights.

    Its methods take the *local* values of `varying` and `fixed`. For a per-system parameter, one in `own`,
    that is only the row of the case's system.
    """

    def __init__(
        self, trace: Trace, varying: Sequence[Variable], fixed: Sequence[Variable], precision: Any
    ) -> None:
        rows_read = own_rows(trace)
        self.own = frozenset(rows_read)
        self.parts = parts = len(trace.state)
        local = {x: rows_read[x][0].type() if x in rows_read else x.type() for x in [*varying, *fixed]}
        self._trace = trace.replaced({read: local[x] for x in local for read in rows_read.get(x, [x])})
        graphs = self._trace.graphs
        self._varying = [local[x] for x in varying]
        self._fixed = [local[x] for x in fixed]
        self._precision = precision
        inputs = self._varying, [*self._fixed, trace.system]
        warn = partial(warn_of_fallback, [trace.system, *varying, *fixed])
        self.start = Piece(graphs[:parts], [], trace.first, *inputs, precision, warn)
        self.step = Piece(graphs[parts:], trace.state, trace.row, *inputs, precision, warn)
        self.expand = Differentiable(*inputs, [*self.start.trained, *self.step.trained], precision)
        self._untrained = Differentiable(*inputs, [*self.start.untrained, *self.step.untrained], precision)

    @cached_property
    def tangent(self) -> "Loop":
        """The recurrence whose output is J v. It takes the varying values, then v, then the fixed ones."""
        tangents = [x.type() for x in self._varying]
        trace = self._trace.tangent(self._varying, tangents)
        return Loop(trace, self._varying, [*tangents, *self._fixed], self._precision)

    def givens(self, trained: Values, local: Values, system: np.ndarray) -> tuple[Values, Values]:
        """`start.given` and `step.given`, from the results of `expand`."""
        rest = self._untrained.value(*local, system)
        ends = (len(self.start.trained), len(self.start.untrained))
        return [*trained[: ends[0]], *rest[: ends[1]]], [*trained[ends[0] :], *rest[ends[1] :]]

    def run(self, given: Values, state: Values, inputs: np.ndarray) -> tuple[Values, np.ndarray]:
        """The last state and all outputs, from `step.given`."""
        state, [outputs] = self.step.run(given, state, inputs, 1)
        return state, outputs

    def outputs(self, local: Values, system: np.ndarray, first: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return self.sequences(local, system, first, inputs, hidden=False)[0]

    def sequences(
        self, local: Values, system: np.ndarray, first: np.ndarray, inputs: np.ndarray, hidden: bool
    ) -> Values:
        """The outputs and, with `hidden`, the hidden units."""
        starting, stepping = self.givens(self.expand.value(*local, system), local, system)
        _, started = self.start.run(starting, [], first[:, :, None], self.parts)
        return self.step.run(stepping, [x[:, :, 0] for x in started], inputs, 1 + hidden)[1]
