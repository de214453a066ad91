"""The fast path: a recurrence's step, looped over time on stacked values, with its derivatives."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph import Variable, clone_replace
from pytensor.graph.traversal import applys_between, graph_inputs
from pytensor.tensor.basic import ScalarFromTensor
from pytensor.tensor.subtensor import Subtensor

from ftrnn.graphs.cutting import shared_variables, unchanging
from ftrnn.graphs.differentiable import Differentiable, Values
from ftrnn.graphs.recurrence import Trace
from ftrnn.graphs.stacked import Kernel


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


def _sequence(steps: Sequence[np.ndarray]) -> np.ndarray:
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
        self.by_state_and_data = Differentiable([*state, data], [*weights, *sizes], graphs, precision)

    def given(self, local: Values, system: np.ndarray) -> Values:
        """The weights and the sizes."""
        return [*self.expand.value(*local, system), *self.measure.value(*local, system)]


class Loop:
    """A traced step, ready to be looped. Each case of the stack is a batch of windows of one system.

    The values of `varying` and `fixed` are *local*: a variable in `own` is given as its system's row only.
    """

    def __init__(
        self,
        trace: Trace,
        varying: Sequence[SharedVariable],
        fixed: Sequence[SharedVariable],
        precision: Any,
    ) -> None:
        readings = own_rows(trace)
        self.own = frozenset(readings)
        self.parts = len(trace.state)
        local = {x: readings[x][0].type() if x in readings else x.type() for x in [*varying, *fixed]}
        graphs = clone_replace(trace.graphs, {read: local[x] for x in local for read in readings.get(x, [x])})
        inputs = [local[x] for x in varying], [*(local[x] for x in fixed), trace.system]
        self.start = Piece(graphs[: self.parts], [], trace.first, *inputs, precision)
        self.step = Piece(graphs[self.parts :], trace.state, trace.row, *inputs, precision)

    def run(self, given: Values, state: Values, inputs: np.ndarray) -> tuple[Values, np.ndarray]:
        """The last state and all outputs, from `step.given`."""
        step, outputs = self.step.function.value, []
        for row in steps_first(inputs):
            *state, output = step(*state, *given, row)
            outputs.append(output)
        return state, _sequence(outputs)

    def outputs(self, local: Values, system: np.ndarray, first: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        state = self.start.function.value(*self.start.given(local, system), first)
        return self.run(self.step.given(local, system), state, inputs)[1]


class LinearisedLoop:
    """One forward pass of a `Loop`, kept so that its Jacobian can be applied from either side."""

    def __init__(
        self, loop: Loop, local: Values, system: np.ndarray, first: np.ndarray, inputs: np.ndarray
    ) -> None:
        self._parts, self._first, self._inputs = loop.parts, first, inputs
        self._start, self._step = (_Expanded(piece, local, system) for piece in (loop.start, loop.step))
        state, self._started = loop.start.function.linearise(*self._start.given, first)
        self._states: list[Values] = []
        self._saved: list[Values] = []
        outputs = []
        for row in steps_first(inputs):
            self._states.append(state)
            (*state, output), saved = loop.step.function.linearise(*state, *self._step.given, row)
            self._saved.append(saved)
            outputs.append(output)
        self.outputs = _sequence(outputs)
        self._shapes = [part.shape for part in state]

    def push(self, tangents: Values) -> tuple[np.ndarray, Values]:
        """The change of the outputs, and of the hidden units at each step."""
        state: Values = self._start.function.push(*self._started, *self._start.push(tangents))
        push, weights = self._step.function.push, self._step.push(tangents)
        outputs, hidden = [], []
        for saved in self._saved:
            *state, output = push(*saved, *state, *weights)
            outputs.append(output)
            hidden.append(state[0])
        return _sequence(outputs), hidden

    def pull(self, outputs: np.ndarray, hidden: Values | None = None) -> Values:
        """The cotangent of each local parameter, summed over the windows of each case."""
        state, _, weights = self._backwards(self._step.function.pull, outputs, hidden)
        from_steps = self._step.pull([np.add.reduce(terms) for terms in zip(*weights, strict=True)])
        from_start = self._start.pull(self._start.function.pull(*self._started, *state))
        return list(map(np.add, from_steps, from_start))

    def pull_each(self, outputs: np.ndarray, hidden: Values | None = None) -> Values:
        """As `pull`, but with every window a case of its own.

        Given each step's state and cotangent, the steps of one window are independent rows. So the
        step's own pullback, on a batch made of those rows, sums over time within the window.
        """
        cases, *_, windows = outputs.shape
        state, after, _ = self._backwards(self._step.function.pull_first(self._parts), outputs, hidden)

        def by_window(steps: Any) -> np.ndarray:
            rows = np.broadcast_to(steps, (len(steps), cases, *steps[0].shape[1:])).transpose(1, 3, 2, 0)
            return np.ascontiguousarray(rows).reshape(cases * windows, *rows.shape[2:])

        def parts(states: list[Values]) -> Values:
            return [by_window(np.broadcast_arrays(*part)) for part in zip(*states, strict=True)]

        cotangents = [*parts(after), by_window(steps_first(outputs))]
        rows = by_window(steps_first(self._inputs))
        from_steps = self._step.pull_each(parts(self._states), rows, cotangents, windows)
        from_start = self._start.pull_each([], by_window([self._first]), parts([state]), windows)
        return list(map(np.add, from_steps, from_start))

    def hidden_shapes(self) -> list[tuple[int, ...]]:
        return [self._shapes[0]] * len(self._saved)

    def _backwards(
        self, pull: Kernel, outputs: np.ndarray, hidden: Values | None
    ) -> tuple[Values, list[Values], list[Values]]:
        """Cotangents of the first state; then for each step, of its weights or else of the state after it."""
        state: Values = [np.zeros(shape, outputs.dtype) for shape in self._shapes]
        after, weights = [], []
        for time, output in reversed(list(enumerate(steps_first(outputs)))):
            if hidden is not None:
                state = [state[0] + hidden[time], *state[1:]]
            pulled = pull(*self._saved[time], *state, output)
            if len(pulled) > self._parts:
                weights.append(pulled[self._parts :])
            else:
                after.append(state)
            state = pulled[: self._parts]
        return state, after[::-1], weights


class _Expanded:
    """A piece with its weights formed, outside the time loop."""

    def __init__(self, piece: Piece, local: Values, system: np.ndarray) -> None:
        self.function, self._expand = piece.function, piece.expand
        weights, self._saved = piece.expand.linearise(*local, system)
        self.given = [*weights, *piece.measure.value(*local, system)]

    def push(self, tangents: Values) -> Values:
        return self._expand.push(*self._saved, *tangents)

    def pull(self, weights: Values) -> Values:
        return self._expand.pull(*self._saved, *weights)

    def pull_each(self, state: Values, data: np.ndarray, cotangents: Values, windows: int) -> Values:
        def repeated(values: Values) -> Values:
            return [x if len(x) == 1 else x.repeat(windows, 0) for x in values]

        _, saved = self.function.linearise(*state, *repeated(self.given), data)
        weights = self.function.pull(*saved, *cotangents)[len(state) :]
        return self._expand.pull(*repeated(self._saved), *weights)
