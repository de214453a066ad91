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


class Loop:
    """A traced step, cut in three: weights from parameters, the start, and the step given its weights.

    Each case of the stack is a batch of windows of one system. The values of `varying` and `fixed`
    are *local*: a variable in `own` is given as that system's row only.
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
        local = {x: readings[x][0].type() if x in readings else x.type() for x in [*varying, *fixed]}
        swaps = {reading: local[x] for x in local for reading in readings.get(x, [x])}
        graphs = clone_replace(trace.graphs, swaps)
        started, stepped = graphs[: len(trace.state)], graphs[len(trace.state) :]

        found = unchanging(graphs, [trace.first, trace.row, *trace.state])
        weights = [x for x in found if x.type.dtype.startswith("float")]
        inputs = list(local.values())
        self.parts = len(trace.state)
        self.expand = Differentiable(
            inputs[: len(varying)], [*inputs[len(varying) :], trace.system], weights, precision
        )
        # Sizes and indices are no weights: nothing is differentiated through them.
        sizes = [x for x in found if x not in weights]
        self.measure = Differentiable([], [*inputs, trace.system], sizes, precision)
        self.start = Differentiable(weights, [*sizes, trace.first], started, precision)
        self.step = Differentiable([*trace.state, *weights], [*sizes, trace.row], stepped, precision)

    def weights(self, local: Values, system: np.ndarray) -> Values:
        """What `start.value` and `step.value` take between the state and the data."""
        return [*self.expand.value(*local, system), *self.measure.value(*local, system)]

    def run(self, weights: Values, state: Values, inputs: np.ndarray) -> tuple[Values, np.ndarray]:
        """The last state and all outputs."""
        step, outputs = self.step.value, []
        for row in steps_first(inputs):
            *state, output = step(*state, *weights, row)
            outputs.append(output)
        return state, _sequence(outputs)

    def outputs(self, local: Values, system: np.ndarray, first: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        weights = self.weights(local, system)
        return self.run(weights, self.start.value(*weights, first), inputs)[1]


class LinearisedLoop:
    """One forward pass of a `Loop`, kept so that its Jacobian can be applied from either side."""

    def __init__(
        self, loop: Loop, local: Values, system: np.ndarray, first: np.ndarray, inputs: np.ndarray
    ) -> None:
        self._loop, self._first, self._inputs = loop, first, inputs
        self._weights, self._expanded = loop.expand.linearise(*local, system)
        self._sizes = loop.measure.value(*local, system)
        state, self._started = loop.start.linearise(*self._weights, *self._sizes, first)
        self._states: list[Values] = []
        self._saved: list[Values] = []
        outputs = []
        for row in steps_first(inputs):
            self._states.append(state)
            (*state, output), saved = loop.step.linearise(*state, *self._weights, *self._sizes, row)
            self._saved.append(saved)
            outputs.append(output)
        self.outputs = _sequence(outputs)
        self._shapes = [part.shape for part in state]

    def push(self, tangents: Values) -> tuple[np.ndarray, Values]:
        """The change of the outputs, and of the hidden units at each step."""
        push = self._loop.step.push
        weights = self._loop.expand.push(*self._expanded, *tangents)
        state: Values = self._loop.start.push(*self._started, *weights)
        outputs, hidden = [], []
        for saved in self._saved:
            *state, output = push(*saved, *state, *weights)
            outputs.append(output)
            hidden.append(state[0])
        return _sequence(outputs), hidden

    def pull(self, outputs: np.ndarray, hidden: Values | None = None) -> Values:
        """The cotangent of each local parameter, summed over the windows of each case."""
        state, _, weights = self._backwards(outputs, hidden, with_weights=True)
        totals = [np.add.reduce(terms) for terms in zip(*weights, strict=True)]
        from_start = self._loop.start.pull(*self._started, *state)
        return self._loop.expand.pull(*self._expanded, *map(np.add, totals, from_start))

    def pull_each(self, outputs: np.ndarray, hidden: Values | None = None) -> Values:
        """As `pull`, but with every window a case of its own.

        Given each step's state and cotangent, the steps of one window are independent rows. So the
        step's own pullback, on a batch made of those rows, sums over time within the window.
        """
        loop = self._loop
        cases, *_, windows = outputs.shape
        state, after, _ = self._backwards(outputs, hidden, with_weights=False)

        def repeated(values: Values) -> Values:
            return [x if len(x) == 1 else x.repeat(windows, 0) for x in values]

        def by_window(steps: Sequence[np.ndarray]) -> np.ndarray:
            rows = np.broadcast_to(steps, (len(steps), cases, *steps[0].shape[1:])).transpose(1, 3, 2, 0)
            return np.ascontiguousarray(rows).reshape(cases * windows, *rows.shape[2:])

        def parts(states: list[Values]) -> Values:
            return [by_window(np.broadcast_arrays(*part)) for part in zip(*states, strict=True)]

        weights = repeated([*self._weights, *self._sizes])
        _, saved = loop.step.linearise(*parts(self._states), *weights, by_window(steps_first(self._inputs)))
        from_steps = loop.step.pull(*saved, *parts(after), by_window(steps_first(outputs)))[loop.parts :]
        _, saved = loop.start.linearise(*weights, by_window([self._first]))
        from_start = loop.start.pull(*saved, *parts([state]))
        return loop.expand.pull(*repeated(self._expanded), *map(np.add, from_steps, from_start))

    def _backwards(
        self, outputs: np.ndarray, hidden: Values | None, with_weights: bool
    ) -> tuple[Values, list[Values], list[Values]]:
        """Cotangents: of the first state, and either of the state after each step or of the weights."""
        parts = self._loop.parts
        pull = self._loop.step.pull if with_weights else self._loop.step.pull_first(parts)
        state: Values = [np.zeros(shape, outputs.dtype) for shape in self._shapes]
        after, weights = [], []
        for time, output in reversed(list(enumerate(steps_first(outputs)))):
            if hidden is not None:
                state = [state[0] + hidden[time], *state[1:]]
            pulled = pull(*self._saved[time], *state, output)
            if with_weights:
                weights.append(pulled[parts:])
            else:
                after.append(state)
            state = pulled[:parts]
        return state, after[::-1], weights

    def hidden_shapes(self) -> list[tuple[int, ...]]:
        return [self._shapes[0]] * len(self._saved)
