"""One step of a recurrence, and its pushforward, as functions that a filter's compiled loop can call."""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ftrnn.codegen.native import MachineCodeError
from ftrnn.codegen.time_loop import Kernel, aligned
from ftrnn.graphs.compiled import Program
from ftrnn.graphs.differentiable import Differentiable, Values
from ftrnn.graphs.lanes import Lanes
from ftrnn.graphs.piece import Piece
from ftrnn.graphs.stacked import stepping
from ftrnn.jit import CALL_ARGUMENTS

_OTHER_ARGUMENTS = 11  # beside the parts of the state and the results


class Buffers(NamedTuple):
    """`call(buffers.target)` moves `state` on by `row`, and fills `results`. Each case has a column."""

    target: np.ndarray  # the function's address, and then its arguments
    state: np.ndarray
    row: np.ndarray
    results: np.ndarray
    tape: np.ndarray  # (blocks, size, lanes): what the step leaves for its pushforward


class Sizes(NamedTuple):
    state: list[int]
    columns: int
    results: list[int]


class CompiledStep:
    """`forward` steps every member. `pushed` steps changes of the first one, with these `tangents`.

    A cell that cannot be compiled is called back in Python.
    """

    def __init__(
        self, piece: Piece, given: Values, members: int, sizes: Sizes, tangents: Values, changes: int
    ) -> None:
        self._piece, self._given, self._sizes, self._members = piece, given, sizes, members
        self._tangents, self._changes = tangents, changes
        self._kept: list[Any] = []  # all that compiled code points to
        self._faults: list[BaseException] = []
        lanes = [Lanes(cases, 1, np.float64, uniform=False) for cases in (members, max(changes, 1))]
        like = [np.zeros((1, size, 1)) for size in sizes.state]
        program = piece._programs.fitting(given, like, np.zeros((1, sizes.columns, 1, 1)))
        fits = len(sizes.state) + len(sizes.results) + _OTHER_ARGUMENTS <= CALL_ARGUMENTS
        if program is not None and fits and (not changes or program.differentiable):
            with suppress(MachineCodeError):
                self._compile(program, lanes)
                return
        self.forward, self.pushed = (self._buffers(x, 0) for x in lanes)
        self._call_back(self.forward, self._interpret)
        if changes:
            self._call_back(self.pushed, self._interpret_push)

    def _compile(self, program: Program, lanes: list[Lanes]) -> None:
        given, sizes, tangents, changes = self._given, self._sizes, self._tangents, self._changes
        loop, weights = program.loop("forward", len(sizes.results), changes > 0), program.weights(given)
        self.forward, self.pushed = (self._buffers(x, sum(y.size for y in loop.recorded)) for x in lanes)
        self._link(self.forward, program.kernel(loop, lanes[0]), lanes[0].table(weights), [self.forward.row])
        if changes:
            kernel = program.kernel(program.loop("push", len(sizes.results), False), lanes[1])
            self._link(self.pushed, kernel, lanes[1].table([*(x[:1] for x in weights), *tangents]), [])

    def raise_faults(self) -> None:
        """Such as Ctrl-C, which cannot pass through compiled code."""
        if self._faults:
            raise self._faults.pop()

    def _buffers(self, lanes: Lanes, taped: int) -> Buffers:
        width, sizes = Lanes(1, 1, np.float64, True).total, self._sizes
        shapes = [(size, lanes.total) for size in (sum(sizes.state), sizes.columns, sum(sizes.results))]
        found = [aligned(shape, np.float64) for shape in [*shapes, (lanes.total // width, taped, width)]]
        for buffer in found:
            buffer[...] = 0
        return Buffers(np.zeros(1 + CALL_ARGUMENTS, np.int64), *found)

    def _link(self, buffers: Buffers, kernel: Kernel, weights: np.ndarray, read: Values) -> None:
        carried = _parts(buffers.state, self._sizes.state)
        written = [x[None] for x in _parts(buffers.results, self._sizes.results)]
        target, kept = kernel.bound_step(
            weights, carried, [x[None] for x in read], written, buffers.tape[:, None]
        )
        buffers.target[: len(target)] = target
        self._kept += [weights, *kept]

    def _call_back(self, buffers: Buffers, work: Callable[[], Values]) -> None:
        places = [*_parts(buffers.state, self._sizes.state), *_parts(buffers.results, self._sizes.results)]

        def step() -> None:
            try:
                if not self._faults:
                    with stepping():
                        for place, values in zip(places, work(), strict=True):
                            place[...] = values[
                                np.minimum(np.arange(place.shape[1]), len(values) - 1), :, 0
                            ].T
            except BaseException as fault:
                self._faults.append(fault)

        self._kept.append(ctypes.CFUNCTYPE(None)(step))
        buffers.target[0] = ctypes.cast(self._kept[-1], ctypes.c_void_p).value

    def _interpret(self) -> Values:
        buffers = [*_parts(self.forward.state, self._sizes.state), self.forward.row]
        *state, row = (x.T[: self._members, :, None].copy() for x in buffers)
        self._point = [x[:1] for x in [*state, *self._given, row]]
        return self._piece.function.value(*state, *self._given, row)

    def _interpret_push(self) -> Values:
        function = _by_state_and_weights(self._piece)
        state = (x.T[: self._changes, :, None].copy() for x in _parts(self.pushed.state, self._sizes.state))
        return function.push(*function.linearise(*self._point)[1], *state, *self._tangents)


@lru_cache(maxsize=8)
def _by_state_and_weights(piece: Piece) -> Differentiable:
    return Differentiable(
        [*piece.state, *piece.trained], [*piece.untrained, piece.data], piece.graphs, np.float64
    )


def _parts(buffer: np.ndarray, sizes: list[int]) -> list[np.ndarray]:
    return np.split(buffer, np.cumsum(sizes, dtype=int))[:-1]
