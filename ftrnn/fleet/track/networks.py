"""The networks' part in a filter's step: their prediction and its Jacobian, from their machine code."""

from typing import NamedTuple

import numpy as np

from ftrnn.fleet.model.noise import FIRST_MODE
from ftrnn.fleet.track.jit import inner
from ftrnn.graphs.compiled_step import Buffers
from ftrnn.jit import call


class Networks(NamedTuple):
    forward: Buffers  # a case for each member
    pushed: Buffers  # changes of the first member: along each measured state, then along each mode
    members: int
    states: int  # the number of measured states, S
    centre: np.ndarray  # (outputs,): the outputs' scaling
    spread: np.ndarray
    mode_centres: np.ndarray  # (outputs, K)


@inner
def step(networks: Networks, inputs: np.ndarray, signals: np.ndarray) -> None:
    """Fills the `signals` (outputs, 2 + K) that the noise model's coefficients multiply."""
    forward, pushed = networks.forward, networks.pushed
    for column in range(len(inputs)):
        for lane in range(forward.row.shape[1]):
            forward.row[column, lane] = inputs[column]
    call(forward.target)
    if pushed.target[0]:
        blocks, size, lanes = pushed.tape.shape
        for block in range(blocks):
            for at in range(size):
                for lane in range(lanes):
                    pushed.tape[block, at, lane] = forward.tape[0, at, 0]
        call(pushed.target)
    for output in range(len(signals)):
        total, spread = 0.0, networks.spread[output]
        for member in range(networks.members):
            total += forward.results[output, member]
        signals[output, 0] = 1.0
        signals[output, 1] = (total / networks.members - networks.centre[output]) / spread
        for mode in range(networks.mode_centres.shape[1]):
            change = pushed.results[output, networks.states + mode] / spread
            signals[output, FIRST_MODE + mode] = change - networks.mode_centres[output, mode]


@inner
def copy(target: np.ndarray, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@inner
def average(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += value
    return total / len(values)
