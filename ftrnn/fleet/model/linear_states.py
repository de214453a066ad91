"""Linear states beside the units: moving means of the inputs, and where needed their integrals.

They are fixed before training, so they are computed once over each whole episode. A short window then starts
from their exact values, and a network gets a memory of thousands of steps for the price of a few inputs.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.signal import lfilter

from ftrnn.data.record import Record
from ftrnn.data.scaling import Scaling, Scalings
from ftrnn.nn.parts import InParts


@dataclass(frozen=True)
class LinearStates:
    """z = decay z + x drive + push, for standardised inputs x. The networks also read z readout + offset."""

    decay: np.ndarray  # (states,)
    drive: np.ndarray  # (inputs, states)
    push: np.ndarray  # (states,)
    start: np.ndarray  # (inputs, states): z before an episode, from its first inputs
    readout: np.ndarray  # (states, signals)
    offset: np.ndarray  # (signals,)

    def signals(self, inputs: np.ndarray, before: np.ndarray | None = None) -> np.ndarray:
        """(rows, signals), for one episode's standardised inputs, and the states `before` them if known."""
        return self._states(inputs, before) @ self.readout + self.offset

    def states_before(self, inputs: np.ndarray, row: int, before: np.ndarray | None) -> np.ndarray:
        before = inputs[0] @ self.start if before is None else before
        return self._states(inputs[:row], before)[-1].copy() if row else before

    def _states(self, inputs: np.ndarray, before: np.ndarray | None) -> np.ndarray:
        before = inputs[0] @ self.start if before is None else before
        states = self.drive.T @ inputs.T + self.push[:, None]
        for at, decay in enumerate(self.decay):
            states[at] = lfilter([1], [1, -decay], states[at], zi=[decay * before[at]])[0]
        return states.T

    def widened(self, record: Record, scaling: Scaling) -> Record:
        """The record with the signals as further inputs."""
        known = {episode: past.linear_states for episode, past in record.pasts.items()}
        episodes = enumerate(np.split(record.inputs, record.bounds[1:-1]))
        wider = [np.hstack([x, self.signals(scaling.apply(x), known.get(at))]) for at, x in episodes]
        return replace(record, inputs=np.vstack(wider))

    def widened_scalings(self, scalings: Scalings) -> Scalings:
        added, given = (0, len(self.offset)), scalings.inputs
        wider = Scaling(np.pad(given.mean, added), np.pad(given.spread, added, constant_values=1))
        return scalings._replace(inputs=wider)


class BesideUnits:
    """A cell with linear states before it, whose arrays are symbols. They are the last part of its state."""

    def __init__(self, cell: Any, linear: LinearStates) -> None:
        self._cell, self._linear = InParts(cell), linear

    def start(self, first: TensorVariable, system: TensorVariable) -> tuple[TensorVariable, ...]:
        before = first @ self._linear.start
        return *self._cell.start(self._advanced(before, first)[1], system), before

    def step(self, state: tuple, row: TensorVariable, system: TensorVariable) -> tuple[tuple, TensorVariable]:
        states, wider = self._advanced(state[-1], row)
        units, outputs = self._cell.step(state[:-1], wider, system)
        return (*units, states), outputs

    def _advanced(self, states: TensorVariable, row: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        linear = self._linear
        states = states * linear.decay + row @ linear.drive + linear.push
        return states, pt.concatenate([row, states @ linear.readout + linear.offset], 1)
