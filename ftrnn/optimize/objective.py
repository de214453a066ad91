"""A problem as numbers: the loss and the penalty of a flat parameter vector."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from pytensor.compile import SharedVariable

from ftrnn.errors import InputError
from ftrnn.graphs.differentiable import Values
from ftrnn.graphs.stacked import single
from ftrnn.optimize.batches import Column, Examples, Tile
from ftrnn.optimize.problem import Problem
from ftrnn.optimize.space import ParameterSpace

T = TypeVar("T")


class OutOfTimeError(Exception):
    """The objective's deadline passed in the middle of some work."""


def checked_parameters(parameters: Iterable[SharedVariable]) -> list[SharedVariable]:
    distinct = list(dict.fromkeys(parameters))
    if not distinct or not all(isinstance(x, SharedVariable) for x in distinct):
        raise ValueError("parameters must be one or more `pytensor.shared` variables.")
    return distinct


class Objective:
    def __init__(
        self, problem: Problem, parameters: Sequence[SharedVariable], precision: Any, second: bool = False
    ) -> None:
        """`second` says whether exact second derivatives of the model will be asked for."""
        self.derived = derived = problem._derive(parameters, precision, second)
        self.space = ParameterSpace(parameters, derived.model.own)
        self.precision, self.deadline = precision, math.inf
        self._inputs = problem.inputs
        self._model_constants = [
            (x in derived.model.own, single(x.get_value(), precision)) for x in derived.model_constants
        ]
        self.loss_constants = [single(x.get_value(), precision) for x in derived.loss_constants]
        self._penalty_constants = [single(x.get_value(), np.float64) for x in derived.penalty_constants]

    def in_time(self, pieces: Iterable[T]) -> Iterator[T]:
        """The pieces of some work, until the `deadline` on the monotonic clock."""
        for piece in pieces:
            if time.monotonic() > self.deadline:
                raise OutOfTimeError
            yield piece

    def examples(self, columns: Sequence[Column]) -> Examples:
        if len(columns) != len(self._inputs):
            raise InputError(f"the problem has {len(self._inputs)} inputs, the data {len(columns)} arrays.")
        columns = [
            np.asarray(x) if isinstance(x, list | tuple) or hasattr(x, "__array__") else x for x in columns
        ]
        lengths = [len(column) for column in columns]
        if len(set(lengths)) > 1 or lengths[0] == 0:
            raise InputError(f"the data arrays need the same, positive number of examples, not {lengths}.")
        for variable, column in zip(self._inputs, columns, strict=True):
            if (axes := column[np.arange(1)].ndim) != variable.ndim:
                raise InputError(f"the input {variable} has {variable.ndim} axes, its data {axes}.")
        system = self.derived.system
        every = np.arange(lengths[0])
        systems = (
            np.full(len(every), system)
            if isinstance(system, int)
            else columns[self._inputs.index(system)][every]
        )
        known = min((len(x.get_value(borrow=True)) for x in self.derived.model.own), default=np.inf)
        if systems.dtype.kind not in "iu" or systems.min() < 0 or systems.max() >= known:
            raise InputError(f"system indices must be integers from 0 to {known - 1}.")
        return Examples(columns, systems.astype(np.int64), self.precision, self.space.local_size)

    def local(self, vector: np.ndarray, systems: np.ndarray) -> Values:
        constants = [np.moveaxis(x[0], -1, 0)[systems] if own else x for own, x in self._model_constants]
        return [*self.space.local(vector, systems, self.precision), *constants]

    def outputs(self, vector: np.ndarray, tile: Tile) -> np.ndarray:
        return self.derived.model.outputs(self.local(vector, tile.systems), tile)

    def tile_loss(self, outputs: np.ndarray, tile: Tile) -> float:
        (losses,) = self.derived.losses.value(outputs, *self.loss_constants, *tile.data)
        return float((losses * tile.shares).sum())

    def loss(self, vector: np.ndarray, tiles: Iterable[Tile]) -> float:
        """The mean loss, without the penalty."""
        return sum(self.tile_loss(self.outputs(vector, tile), tile) for tile in self.in_time(tiles))

    def whole(self, vector: np.ndarray) -> Values:
        """Every parameter whole, stacked as the same for all cases."""
        return [single(value, np.float64) for value in self.space.unpack(vector)]

    def penalty(self, anchor: np.ndarray) -> "Penalty":
        return Penalty(self, anchor, [*self.whole(anchor), *self._penalty_constants])


class Penalty:
    """The penalty around `anchor`, with its exact gradient and curvature there."""

    def __init__(self, objective: Objective, anchor: np.ndarray, given: Values) -> None:
        self._objective, self._given = objective, given
        slopes, self._saved = objective.derived.penalty_slope.linearise(*objective.whole(anchor), *given)
        self.gradient = self._pack(slopes)

    def value(self, vector: np.ndarray) -> float:
        return float(
            self._objective.derived.penalty.value(*self._objective.whole(vector), *self._given)[0][0]
        )

    def product(self, vector: np.ndarray) -> np.ndarray:
        return self._pack(
            self._objective.derived.penalty_slope.push(*self._saved, *self._objective.whole(vector))
        )

    def _pack(self, values: Values) -> np.ndarray:
        return self._objective.space.pack([x[0].T for x in values])
