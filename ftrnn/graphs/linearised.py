"""One forward pass of a `Loop`, kept so that its Jacobian can be applied from either side."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from ftrnn.graphs.differentiable import Values
from ftrnn.graphs.loop import Loop, Piece, sequence_of, steps_first

# With fewer windows than this, a NumPy call costs more than its arithmetic.
NARROW = 400


def linearise(loop: Loop, local: Values, system: np.ndarray, first: np.ndarray, inputs: np.ndarray) -> "Pass":
    kind = NarrowPass if len(inputs) * inputs.shape[-1] < NARROW else WidePass
    return kind(loop, local, system, first, inputs)


class Pass(ABC):
    def __init__(
        self, loop: Loop, local: Values, system: np.ndarray, first: np.ndarray, inputs: np.ndarray
    ) -> None:
        self._parts, self._first, self._inputs = loop.parts, first, inputs
        self._start, self._step = (_Expanded(piece, local, system) for piece in (loop.start, loop.step))
        state, self._started = loop.start.function.linearise(*self._start.given, first)
        self._states: list[Values] = []
        self._saved: list[Values] = []
        outputs, advance = [], self._kernels()[0]
        for row in steps_first(inputs):
            self._states.append(state)
            (*state, output), saved = advance(*state, *self._step.given, row)
            self._saved.append(saved)
            outputs.append(output)
        self.outputs = sequence_of(outputs)
        self._shapes = [part.shape for part in state]

    @abstractmethod
    def _kernels(self) -> tuple[Any, Any]:
        """The step's forward pass, and its pullback to the state alone."""

    @abstractmethod
    def push(self, tangents: Values) -> tuple[np.ndarray, Values]:
        """The change of the outputs, and of the hidden units at each step."""

    @abstractmethod
    def pull(self, outputs: np.ndarray, hidden: Values | None = None) -> Values:
        """The cotangent of each local parameter, summed over the windows of each case."""

    def pull_each(self, outputs: np.ndarray, hidden: Values | None = None) -> Values:
        """As `pull`, but with every window a case of its own.

        Given each step's state and cotangent, the steps of one window are independent rows. So the
        step's own pullback, on a batch made of those rows, sums over time within the window.
        """
        cases, *_, windows = outputs.shape
        state, after, _ = self._backwards(self._kernels()[1], outputs, hidden)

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

    def _first_tangent(self, tangents: Values) -> Values:
        return self._start.piece.function.push(*self._started, *self._start.push(tangents))

    def _to_parameters(self, first_state: Values, weights: Values) -> Values:
        from_start = self._start.pull(self._start.piece.function.pull(*self._started, *first_state))
        return list(map(np.add, self._step.pull(weights), from_start))

    def _backwards(
        self, pull: Any, outputs: np.ndarray, hidden: Values | None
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


class WidePass(Pass):
    """Each step does all its work while its arrays are in the cache."""

    def _kernels(self) -> tuple[Any, Any]:
        function = self._step.piece.function
        return function.linearise, function.pull_first(self._parts)

    def push(self, tangents: Values) -> tuple[np.ndarray, Values]:
        state, weights = self._first_tangent(tangents), self._step.push(tangents)
        push, outputs, hidden = self._step.piece.function.push, [], []
        for saved in self._saved:
            *state, output = push(*saved, *state, *weights)
            outputs.append(output)
            hidden.append(state[0])
        return sequence_of(outputs), hidden

    def pull(self, outputs: np.ndarray, hidden: Values | None = None) -> Values:
        state, _, weights = self._backwards(self._step.piece.function.pull, outputs, hidden)
        return self._to_parameters(state, [np.add.reduce(terms) for terms in zip(*weights, strict=True)])


class NarrowPass(Pass):
    """Only the state goes round the loop. What concerns the weights is done once, on all steps as a batch."""

    def _kernels(self) -> tuple[Any, Any]:
        return self._step.piece.by_state.linearise, self._step.piece.by_state.pull

    def push(self, tangents: Values) -> tuple[np.ndarray, Values]:
        state, push = self._first_tangent(tangents), self._step.piece.by_state.push
        *driven, direct = (
            x.reshape(*x.shape[:2], len(self._saved), -1)
            for x in self._step.piece.by_weights.push(*self._all_steps, *self._step.push(tangents))
        )
        outputs, hidden = [], []
        for saved, *changes in zip(self._saved, *map(steps_first, driven), strict=True):
            *state, output = push(*saved, *state)
            state = list(map(np.add, state, changes))
            outputs.append(output)
            hidden.append(state[0])
        return sequence_of(outputs) + direct, hidden

    def pull(self, outputs: np.ndarray, hidden: Values | None = None) -> Values:
        state, after, _ = self._backwards(self._kernels()[1], outputs, hidden)
        cotangents = [*map(_side_by_side, zip(*after, strict=True)), _as_batch(outputs)]
        return self._to_parameters(state, self._step.piece.by_weights.pull(*self._all_steps, *cotangents))

    @cached_property
    def _all_steps(self) -> Values:
        states = map(_side_by_side, zip(*self._states, strict=True))
        return self._step.piece.by_weights.linearise(*self._step.given, *states, _as_batch(self._inputs))[1]


def _as_batch(sequence: np.ndarray) -> np.ndarray:
    return sequence.reshape(*sequence.shape[:2], sequence.shape[2] * sequence.shape[3])


def _side_by_side(steps: Values) -> np.ndarray:
    cases = max(len(steps[0]), len(steps[-1]))
    return np.concatenate([x if len(x) == cases else x.repeat(cases, 0) for x in steps], -1)


class _Expanded:
    """A piece with its weights formed, outside the time loop."""

    def __init__(self, piece: Piece, local: Values, system: np.ndarray) -> None:
        self.piece = piece
        weights, self._saved = piece.expand.linearise(*local, system)
        self.given = [*weights, *piece.measure.value(*local, system)]

    def push(self, tangents: Values) -> Values:
        return self.piece.expand.push(*self._saved, *tangents)

    def pull(self, weights: Values) -> Values:
        return self.piece.expand.pull(*self._saved, *weights)

    def pull_each(self, state: Values, data: np.ndarray, cotangents: Values, windows: int) -> Values:
        def repeated(values: Values) -> Values:
            return [x if len(x) == 1 else x.repeat(windows, 0) for x in values]

        _, saved = self.piece.by_weights.linearise(*repeated(self.given), *state, data)
        return self.piece.expand.pull(
            *repeated(self._saved), *self.piece.by_weights.pull(*saved, *cotangents)
        )
