"""Step a model one row at a time, as a controller does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ftrnn.errors import InputError
from ftrnn.fleet.model import Model
from ftrnn.graphs.differentiable import Values
from ftrnn.graphs.stacked import stepping

Row: TypeAlias = Mapping[str, float] | pd.Series | Sequence[float] | np.ndarray


@dataclass(frozen=True)
class Jacobians:
    """For small changes: next state = A state + B inputs, and outputs = C state + D inputs.

    The state is `Stream.state`; inputs and outputs are in the log's units.
    """

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray


class Stream:
    """Carries the state of every member. A row is a mapping by column, or values in the model's order."""

    def __init__(self, model: Model, system: str, first_state: Row | None = None) -> None:
        self._model, self._loop = model, model.blueprint.network.loop
        local, index = model.weights.local(model.own_of(system)), np.zeros(1, np.int64)
        self._starting, self._given = (x.given(local, index) for x in (self._loop.start, self._loop.step))
        self._state: Values | None = None
        if first_state is not None:
            self._state = self._started(self._stacked(first_state, 1))

    def step(self, inputs: Row) -> dict[str, float]:
        """A soft sensor's outputs for this row, or a simulator's state after these inputs."""
        row = self._stacked(inputs, 0)
        with stepping():
            *self._state, outputs = self._loop.step.function.value(*self._started(row), *self._given, row)
        values = self._model.scalings[1].undo(outputs[..., 0].mean(0))
        return dict(zip(self._model.layout.targets, values.tolist(), strict=True))

    @property
    def state(self) -> np.ndarray:
        """All members' states as one vector. Assign a saved one to go back to it."""
        return np.concatenate(self._parts(), 1).ravel()

    @state.setter
    def state(self, vector: np.ndarray) -> None:
        if np.shape(vector) != self.state.shape:
            raise InputError(f"the state has the shape {self.state.shape}, not {np.shape(vector)}.")
        ends = np.cumsum([part.shape[1] for part in self._parts()])
        self._state = np.split(np.array(vector, float).reshape(-1, ends[-1], 1), ends[:-1], 1)

    def jacobians(self, inputs: Row) -> Jacobians:
        """Of the step that `step(inputs)` would take. The stream stays where it is."""
        row, members = self._stacked(inputs, 0), len(self._model.weights)
        point = [np.broadcast_to(x, (members, *x.shape[1:])) for x in [*self._started(row), row]]
        ends = np.cumsum([x.shape[1] for x in point])
        # Each direction is a window of the batch.
        units = np.split(np.eye(ends[-1])[None].repeat(members, 0), ends[:-1], 1)
        function = self._loop.step.by_state_and_data
        with stepping():
            _, saved = function.linearise(*(x.repeat(ends[-1], 2) for x in point), *self._given)
            *state, outputs = function.push(*saved, *units)
        by_state, by_inputs = np.split(np.concatenate(state, 1), [ends[-2]], 2)
        scaled = outputs * self._model.scalings[1].spread[:, None] / members
        spread = self._model.scalings[0].spread
        return Jacobians(
            A=block_diag(*by_state),
            B=np.concatenate(by_inputs) / spread,
            C=np.hstack(scaled[..., : ends[-2]]),
            D=scaled[..., ends[-2] :].sum(0) / spread,
        )

    def _parts(self) -> Values:
        if self._state is None:
            raise InputError("a soft sensor has no state before its first step.")
        return [np.broadcast_to(x, (len(self._model.weights), *x.shape[1:])) for x in self._state]

    def _started(self, first: np.ndarray) -> Values:
        return self._state or self._loop.start.function.value(*self._starting, first)

    def _stacked(self, row: Any, side: int) -> np.ndarray:
        names = (self._model.layout.inputs, self._model.layout.targets)[side]
        try:
            by_name = isinstance(row, Mapping | pd.Series)
            values = np.array([row[name] for name in names] if by_name else row, float)
        except KeyError as error:
            raise InputError(f"the row has no {error}. Needed: {', '.join(names)}.") from None
        except (TypeError, ValueError) as error:
            raise InputError(f"the row must hold numbers ({error}).") from None
        if values.shape != (len(names),) or not np.isfinite(values).all():
            raise InputError(f"the row needs one finite number for each of {', '.join(names)}, not {values}.")
        return self._model.scalings[side].apply(values)[None, :, None]
