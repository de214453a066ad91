"""The loop over time in NumPy, for steps that cannot be compiled, or are so large that BLAS is faster."""

from collections.abc import Sequence

import numpy as np

from ftrnn.graphs.differentiable import Cotangents, Differentiable, Values


def interpreted_run(
    function: Differentiable, given: Values, state: Values, data: np.ndarray, emitted: int
) -> tuple[Values, Values]:
    steps = []
    for row in _steps_first(data):
        results = function.value(*state, *given, row)
        state = results[: len(state)]
        steps.append(_emitted(results, len(state))[:emitted])
    return state, _sequences(steps)


class InterpretedSweep:
    """As `CompiledSweep`.

    `step` is differentiable in the state, the weights and the data; `by_weights` in the weights alone.
    """

    def __init__(
        self,
        step: Differentiable,
        by_weights: Differentiable,
        weights: Values,
        rest: Values,
        state: Values,
        data: np.ndarray,
        emitted: int,
    ) -> None:
        self._step = step
        self._by_weights = by_weights
        self._given = [*weights, *rest]
        self._data = data
        self._parts = len(state)
        self._trained = len(weights)
        self._states: list[Values] = []
        self._saved: list[Values] = []
        steps = []
        for row in _steps_first(data):
            self._states.append(state)
            self._last, saved = step.linearise(*state, *weights, row, *rest)
            state = self._last[: self._parts]
            self._saved.append(saved)
            steps.append(_emitted(self._last, self._parts)[:emitted])
        self.sequences = _sequences(steps)

    def push(self, weights: Values, state: Values, data: np.ndarray | None, emitted: int) -> Values:
        rows = (
            [np.zeros_like(self._data[:1, :, 0])] * len(self._saved) if data is None else _steps_first(data)
        )
        steps = []
        for saved, row in zip(self._saved, rows, strict=True):
            results = self._step.push(*saved, *state, *weights, row)
            state = results[: self._parts]
            steps.append(_emitted(results, self._parts)[:emitted])
        return _sequences(steps)

    def pull(self, sequences: Values, each: bool = False, by_data: bool = False) -> Cotangents:
        parts = self._parts
        outputs = len(self._last) - self._parts
        count = parts + self._trained * (not each) + by_data
        state: Values = [np.zeros_like(x) for x in self._last[:parts]]
        weights: Values = []
        cotangents, rows = [], []
        for time, saved in reversed(list(enumerate(self._saved))):
            given = [x[:, :, time] for x in sequences]
            if len(given) > outputs:
                state = [state[0] + given.pop(), *state[1:]]
            if each:
                cotangents.append([*state, *given])
            pulled = self._step.pull(*saved, *state, *given, count=count)
            state = pulled[:parts]
            terms = pulled[parts : parts + self._trained]
            weights = list(map(np.add, weights, terms)) if weights else terms
            rows.append(pulled[parts + self._trained :])
        if each:
            return Cotangents(state, self._of_each_window(cotangents[::-1]), None)
        return Cotangents(state, weights, _sequences(rows[::-1])[0] if by_data else None)

    def _of_each_window(self, cotangents: Sequence[Values]) -> Values:
        """The weights' cotangents for each window.

        Once each step's state and cotangent are known, the steps are independent. So each window becomes a
        case with its steps as the batch, and the pullback's sum over the batch is the sum over time.
        """
        cases = max(len(x) for x in cotangents[0])
        windows = self._data.shape[-1]

        def by_window(sequence: np.ndarray) -> np.ndarray:
            rows = np.broadcast_to(sequence, (cases, *sequence.shape[1:])).transpose(0, 3, 1, 2)
            return np.ascontiguousarray(rows).reshape(cases * windows, *rows.shape[2:])

        given = [x if len(x) == 1 else x.repeat(windows, 0) for x in self._given]
        _, saved = self._by_weights.linearise(
            *given, *map(by_window, [*_sequences(self._states), self._data])
        )
        return self._by_weights.pull(*saved, *map(by_window, _sequences(cotangents)))


def _emitted(results: Values, parts: int) -> Values:
    return [*results[parts:], *results[: min(parts, 1)]]


def _steps_first(sequence: np.ndarray) -> np.ndarray:
    return sequence.transpose(2, 0, 1, 3)


def _sequences(steps: Sequence[Values]) -> Values:
    """Stack the steps' values along time. Early steps may have one case where later ones have many."""
    return [
        np.array([np.broadcast_to(x, shape) for x in values]).transpose(1, 2, 0, 3)
        for values in zip(*steps, strict=True)
        for shape in [np.broadcast_shapes(*{x.shape for x in values})]
    ]
