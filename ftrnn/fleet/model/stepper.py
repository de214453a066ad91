"""A system's step, one row at a time, with its derivatives."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ftrnn.data.episodes import Past
from ftrnn.fleet.model.dynamics import ANY_SYSTEM, Dynamics
from ftrnn.graphs.differentiable import Values
from ftrnn.graphs.stacked import stack, stepping

if TYPE_CHECKING:
    from ftrnn.graphs.compiled_step import CompiledStep


class Stepper:
    """For own parameters (members, cases, Q). A state is a list of parts, which `joined` makes one array."""

    def __init__(self, dynamics: Dynamics, own: np.ndarray) -> None:
        self._dynamics, self._own, self._loop = dynamics, own, dynamics.loop
        self._local = dynamics.local(own)
        self._starting = self._loop.start.given(self._local, ANY_SYSTEM)
        self._stepping = self._loop.step.given(self._local, ANY_SYSTEM)
        self.cases = own.shape[1]
        self.typical_first = dynamics.spec.kind.first_of(*dynamics.scalings).mean

    @cached_property
    def sizes(self) -> list[int]:
        """Of the state's parts."""
        return [x.shape[1] for x in self.start(self.typical_first)]

    def start(self, first: np.ndarray, past: Past | None = None) -> Values:
        with stepping():
            return self._dynamics.start(self._local, first[None], past)

    def step(self, state: Values, row: np.ndarray) -> tuple[Values, np.ndarray]:
        """The next state, and the outputs (members, cases, outputs)."""
        with stepping():
            *moved, outputs = self._loop.step.function.value(*state, *self._stepping, row[None, :, None])
        return moved, self.joined([outputs])

    def run(
        self, inputs: np.ndarray, state: np.ndarray | None, past: Past | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Through (windows, steps, inputs), from a `state` that it gave, or else from the start.

        Gives the state (members, cases, units, windows), and (members, cases, windows, steps, outputs).
        """
        shape, windows = self._own.shape[:2], len(inputs)
        count = shape[0] * shape[1]
        with stepping():
            if state is None:
                parts = self._dynamics.start(self._local, inputs[:, 0], past)
            else:
                parts = np.split(state.reshape(count, -1, windows), np.cumsum(self.sizes)[:-1], 1)
            parts = [np.broadcast_to(x, (count, x.shape[1], windows)).copy() for x in parts]
            parts, outputs = self._loop.run(self._stepping, parts, stack(inputs[None]))
        outputs = np.broadcast_to(stack(outputs), (count, *stack(outputs).shape[1:]))
        state = _side_by_side(parts, count).reshape(*shape, -1, windows)
        return state, outputs.reshape(*shape, *outputs.shape[1:])

    def joined(self, state: Values) -> np.ndarray:
        """(members, cases, units)."""
        members, cases, _ = self._own.shape
        return _side_by_side(state, members * cases).reshape(members, cases, -1)

    def split(self, joined: np.ndarray) -> Values:
        return np.split(joined.reshape(-1, sum(self.sizes), 1), np.cumsum(self.sizes)[:-1], 1)

    def jacobians(self, state: Values, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of each member's next state and of its outputs, by its state and then the row."""
        members, function = len(self._own), self._loop.step.by_state_and_data
        point = [np.broadcast_to(x, (members, *x.shape[1:])) for x in [*state, row[None, :, None]]]
        ends = np.cumsum([x.shape[1] for x in point])
        # Each direction is a window of the batch.
        units = np.split(np.eye(ends[-1])[None].repeat(members, 0), ends[:-1], 1)
        with stepping():
            _, saved = function.linearise(*(x.repeat(ends[-1], 2) for x in point), *self._stepping)
            *moved, outputs = function.push(*saved, *units)
        return np.concatenate(moved, 1), outputs

    def start_by_first(self) -> np.ndarray:
        """(members, units, states): how a change of a simulator's standardised state reaches the networks."""
        function, members = self._loop.start.by_state_and_data, len(self._own)
        spread = self._dynamics.scalings.outputs.spread
        first = np.tile(self.typical_first[:, None], (members, 1, len(spread)))
        with stepping():
            _, saved = function.linearise(first, *self._starting)
            parts = function.push(*saved, np.tile(np.diag(spread), (members, 1, 1)))
        # A network that keeps a copy of the states is corrected there alone. Its units read that next.
        copies = [x.shape[1] == len(spread) and np.allclose(x, np.eye(len(spread))) for x in parts]
        return _side_by_side(
            [x * (copy or not any(copies)) for x, copy in zip(parts, copies, strict=True)], members
        )

    def start_by_own(self, first: np.ndarray, tangents: Values) -> np.ndarray:
        """(units, directions): the change of the first member's start along its `weight_tangents`."""
        start, parts = self._loop.start, len(self.sizes)
        with stepping():
            run = start.linearise([x[:1] for x in self._starting], [], first[None, :, None, None], parts)
            pushed = run.push(tangents, [], None, parts)
        return _side_by_side(pushed, max(map(len, tangents)))[..., 0, 0].T

    def weight_tangents(self, directions: np.ndarray) -> tuple[Values, Values]:
        """The change of the first member's weights along each (Q,) direction: in its start, and its step."""
        if not directions.size:
            return [], []
        member, expand, split = self._dynamics.member(0), self._loop.expand, len(self._loop.start.trained)
        _, saved = expand.linearise(*member.local(self._own[:1]), ANY_SYSTEM)
        found = list(expand.push(*saved, *member.tangents(directions)))
        return found[:split], found[split:]

    def compiled_step(self, tangents: Values, directions: int) -> "CompiledStep":
        """For a filter's loop, with its pushforward along so many directions."""
        from ftrnn.graphs.compiled_step import CompiledStep, Sizes  # it loads Numba

        sizes = Sizes(self.sizes, self._dynamics.spec.inputs, [self._dynamics.spec.outputs])
        return CompiledStep(self._loop.step, self._stepping, len(self._own), sizes, tangents, directions)

    def compiled_start(self) -> "CompiledStep":
        from ftrnn.graphs.compiled_step import CompiledStep, Sizes

        sizes = Sizes([], len(self.typical_first), self.sizes)
        return CompiledStep(self._loop.start, self._starting, len(self._own), sizes, [], 0)


def _side_by_side(parts: Values, cases: int) -> np.ndarray:
    """A part that is the same in all cases is stacked only once."""
    return np.concatenate([x if len(x) == cases else x.repeat(cases, 0) for x in parts], 1)
