"""Step a model one row at a time, as a controller does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ftrnn.errors import InputError
from ftrnn.fleet.model import Model
from ftrnn.fleet.use.step import ANY_SYSTEM
from ftrnn.graphs.differentiable import Values
from ftrnn.graphs.stacked import stepping

Row: TypeAlias = Mapping[str, float] | pd.Series | Sequence[float] | np.ndarray


@dataclass(frozen=True)
class Jacobians:
    """One step, linearised. The state is `Stream.state`; inputs and outputs are in the log's units.

    Parameters
    ----------
    A, B
        A small change of the next state is ``A @ state + B @ inputs``, for small changes of those.
    C, D
        That of the outputs is ``C @ state + D @ inputs``.
    """

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray


class Stream:
    """A model that is stepped row by row, and carries its state. An estimator's `stream` makes one."""

    def __init__(self, model: Model, system: str, first_state: Row | None = None) -> None:
        self._layout, self._loop, self._members = model.layout, model.step.loop, len(model.step.weights)
        local = model.step.local(model.own_of(system))
        self._starting, self._given = (
            x.given(local, ANY_SYSTEM) for x in (self._loop.start, self._loop.step)
        )
        self._state: Values | None = None
        if first_state is not None:
            self._state = self._started(_stacked(first_state, model.layout.outputs))

    def step(self, inputs: Row) -> dict[str, float]:
        """A soft sensor's outputs for this row, or a simulator's state after these inputs.

        Parameters
        ----------
        inputs
            A mapping by column, or values in the model's order. None may be missing.
        """
        row = _stacked(inputs, self._layout.inputs)
        with stepping():
            *self._state, outputs = self._loop.step.function.value(*self._started(row), *self._given, row)
        return dict(zip(self._layout.outputs, outputs[..., 0].mean(0).tolist(), strict=True))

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
        """Of the step that `step(inputs)` would take. The stream stays where it is.

        Parameters
        ----------
        inputs
            As for `step`.
        """
        row, members = _stacked(inputs, self._layout.inputs), self._members
        point = [np.broadcast_to(x, (members, *x.shape[1:])) for x in [*self._started(row), row]]
        ends = np.cumsum([x.shape[1] for x in point])
        # Each direction is a window of the batch.
        units = np.split(np.eye(ends[-1])[None].repeat(members, 0), ends[:-1], 1)
        function = self._loop.step.by_state_and_data
        with stepping():
            _, saved = function.linearise(*(x.repeat(ends[-1], 2) for x in point), *self._given)
            *state, outputs = function.push(*saved, *units)
        by_state, by_inputs = np.split(np.concatenate(state, 1), [ends[-2]], 2)
        shares = outputs / members
        return Jacobians(
            A=block_diag(*by_state),
            B=np.concatenate(by_inputs),
            C=np.hstack(shares[..., : ends[-2]]),
            D=shares[..., ends[-2] :].sum(0),
        )

    def _parts(self) -> Values:
        if self._state is None:
            raise InputError("a soft sensor has no state before its first step.")
        return [np.broadcast_to(x, (self._members, *x.shape[1:])) for x in self._state]

    def _started(self, first: np.ndarray) -> Values:
        return self._state or self._loop.start.function.value(*self._starting, first)


def _stacked(row: Any, names: Sequence[str]) -> np.ndarray:
    try:
        by_name = isinstance(row, Mapping | pd.Series)
        values = np.array([row[name] for name in names] if by_name else row, float)
    except KeyError as error:
        raise InputError(f"the row has no {error}. Needed: {', '.join(names)}.") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"the row must hold numbers ({error}).") from None
    if values.shape != (len(names),) or not np.isfinite(values).all():
        raise InputError(f"the row needs one finite number for each of {', '.join(names)}, not {values}.")
    return values[None, :, None]
