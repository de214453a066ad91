"""From parameters and a tile of data to outputs and their Jacobian: by a recurrent step, or by any graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.tensor import TensorVariable

from ftrnn.graphs.differentiable import Differentiable, Values
from ftrnn.graphs.linearised import LinearisedLoop, linearise
from ftrnn.graphs.loop import Loop
from ftrnn.graphs.trace import Trace
from ftrnn.optimize.batches import Tile


class Linearised(Protocol):
    """All values are stacked; `hidden` lists what structural damping holds still."""

    outputs: np.ndarray

    def push(self, tangents: Values, hidden: bool = False) -> tuple[np.ndarray, Values]: ...
    def pull(self, outputs: np.ndarray, hidden: Values = ()) -> Values: ...
    def pull_each(self, outputs: np.ndarray, hidden: Values = ()) -> Values: ...
    def hidden_shapes(self) -> list[tuple[int, ...]]: ...


class ModelPass(Protocol):
    own: frozenset[SharedVariable]

    def outputs(self, local: Values, tile: Tile) -> np.ndarray: ...
    def linearise(self, local: Values, tile: Tile) -> Linearised: ...
    def linearise_tangent(self, local: Values, tile: Tile) -> Linearised:
        """Of J v, where `local` has v after the varying values."""


@dataclass(frozen=True)
class Unrolled:
    """A recurrence's step, and what it is run on."""

    trace: Trace
    system: TensorVariable
    first: TensorVariable
    inputs: TensorVariable


class RecurrentPass:
    def __init__(
        self,
        inputs: Sequence[TensorVariable],
        run: Unrolled,
        varying: Sequence[SharedVariable],
        fixed: Sequence[SharedVariable],
        precision: Any,
    ) -> None:
        self._loop = Loop(run.trace, varying, fixed, precision)
        data = [run.first.astype(run.trace.first.dtype), run.inputs.astype(run.trace.row.dtype)]
        self._data = Differentiable([], inputs, data, precision)
        self.own = self._loop.own

    def sequences(self, local: Values, tile: Tile, hidden: bool) -> Values:
        return self._loop.sequences(local, tile.systems, *self._arranged(tile), hidden)

    def outputs(self, local: Values, tile: Tile) -> np.ndarray:
        return self._loop.outputs(local, tile.systems, *self._arranged(tile))

    def linearise(self, local: Values, tile: Tile, hidden: bool = False) -> LinearisedLoop:
        return linearise(self._loop, local, tile.systems, *self._arranged(tile), hidden)

    def linearise_tangent(self, local: Values, tile: Tile) -> Linearised:
        return linearise(self._loop.tangent, local, tile.systems, *self._arranged(tile))

    def _arranged(self, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        return self._data.value(*tile.data)


class GraphPass:
    own: frozenset[SharedVariable] = frozenset()

    def __init__(
        self,
        inputs: Sequence[TensorVariable],
        outputs: Sequence[TensorVariable],
        varying: Sequence[SharedVariable],
        fixed: Sequence[SharedVariable],
        precision: Any,
    ) -> None:
        """`outputs` are the model's output and then its hidden units, if any."""
        self._function = Differentiable(varying, [*fixed, *inputs], outputs, precision)

    def outputs(self, local: Values, tile: Tile) -> np.ndarray:
        return self._function.value(*local, *tile.data)[0]

    def linearise(self, local: Values, tile: Tile) -> Linearised:
        return _LinearisedGraph(self._function, local, tile.data)

    def linearise_tangent(self, local: Values, tile: Tile) -> Linearised:
        return _LinearisedGraph(self._function.tangent, local, tile.data)


class _LinearisedGraph:
    def __init__(self, function: Differentiable, local: Values, data: Values) -> None:
        self._function, self._local, self._data = function, local, data
        (self.outputs, *self._hidden), self._saved = function.linearise(*local, *data)

    def push(self, tangents: Values, hidden: bool = False) -> tuple[np.ndarray, Values]:
        outputs, *units = self._function.push(*self._saved, *tangents)
        return outputs, units if hidden else []

    def pull(self, outputs: np.ndarray, hidden: Values = ()) -> Values:
        return self._function.pull(*self._saved, outputs, *self._or_zeros(hidden))

    def pull_each(self, outputs: np.ndarray, hidden: Values = ()) -> Values:
        _, saved = self._function.linearise(*self._local, *map(one_example_a_case, self._data))
        return self._function.pull(*saved, *map(one_example_a_case, [outputs, *self._or_zeros(hidden)]))

    def hidden_shapes(self) -> list[tuple[int, ...]]:
        return [x.shape for x in self._hidden]

    def _or_zeros(self, hidden: Values) -> Values:
        return hidden or [np.zeros_like(x) for x in self._hidden]


def one_example_a_case(stacked: np.ndarray) -> np.ndarray:
    return np.moveaxis(stacked, -1, 1).reshape(len(stacked) * stacked.shape[-1], *stacked.shape[1:-1], 1)
