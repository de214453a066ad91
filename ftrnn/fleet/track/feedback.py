"""What measured states add to the filter: they are fed back, so it is an extended Kalman filter.

The members share one gain, from the first one's Jacobians, and each is corrected by its own error. An
*estimate* is the filtered one, or a copy of it that runs ahead as a forecast.
"""

from typing import NamedTuple

import numpy as np

from ftrnn.fleet.track.jit import inner
from ftrnn.fleet.track.networks import Networks, average, copy, step
from ftrnn.graphs.compiled_step import Buffers
from ftrnn.jit import call

_UNKNOWN = 1.0  # the variance of a state that was never measured
LOST = 4.0  # and the most that any has


class States(NamedTuple):
    """Of the S measured states, for two estimates."""

    started: np.ndarray  # (2,): whether they are known at all
    hidden: np.ndarray  # (2, units, members)
    values: np.ndarray  # (2, S, members), standardised
    by_state: np.ndarray  # (members, units, S): how a change of them reaches the hidden units


class Feedback(NamedTuple):
    states: States
    start: Buffers
    shocks: np.ndarray  # (S,): the variance that a step adds to each state
    pushes: np.ndarray  # (S, N): the loading of each of the filter's states on a step
    push_signals: np.ndarray  # (N,): the signal that it multiplies there
    work: np.ndarray  # (2, S, N)


@inner
def shift(states: States, estimate: int, member: int, change: np.ndarray, factor: float) -> None:
    """Move one member's states by `factor * change`, and its hidden units with them."""
    _, units, count = states.by_state.shape
    for state in range(count):
        states.values[estimate, state, member] += factor * change[state]
    for unit in range(units):
        total = 0.0
        for state in range(count):
            total += states.by_state[member, unit, state] * change[state]
        states.hidden[estimate, unit, member] += factor * total


@inner
def restart(
    states: States,
    start: Buffers,
    centre: np.ndarray,
    spread: np.ndarray,
    white: np.ndarray,
    readings: np.ndarray,
    covariance: np.ndarray,
) -> None:
    """Of the filtered estimate. A state without a reading keeps its value, or else is the fleet's mean."""
    for state in range(len(readings)):
        value, variance = readings[state], white[state]
        if not np.isfinite(value):
            value, variance = average(states.values[0, state]) if states.started[0] else 0.0, _UNKNOWN
        for member in range(states.values.shape[2]):
            states.values[0, state, member] = value
        for lane in range(start.row.shape[1]):
            start.row[state, lane] = centre[state] + spread[state] * value
        for i in range(len(covariance)):
            covariance[state, i] = covariance[i, state] = 0.0
        covariance[state, state] = variance
    call(start.target)
    for unit in range(states.hidden.shape[1]):
        copy(states.hidden[0, unit], start.results[unit])
    states.started[0] = 1.0


@inner
def advance(
    networks: Networks,
    feedback: Feedback,
    estimate: int,
    inputs: np.ndarray,
    mean: np.ndarray,
    signals: np.ndarray,
) -> None:
    """One step of the measured states, pushed by the coefficients' `mean`. `work[0]` gets its Jacobian."""
    forward, pushed, states, count = networks.forward, networks.pushed, feedback.states, networks.states
    hidden, values, jacobian, push = (
        states.hidden[estimate],
        states.values[estimate],
        feedback.work[0],
        feedback.work[1, 0],
    )
    for unit in range(len(hidden)):
        for member in range(networks.members):
            forward.state[unit, member] = hidden[unit, member]
        for lane in range(pushed.state.shape[1]):
            pushed.state[unit, lane] = states.by_state[0, unit, lane] if lane < count else 0.0
    step(networks, inputs, signals)
    for unit in range(len(hidden)):
        copy(hidden[unit], forward.state[unit])
    for state in range(count):
        push[state], spread = 0.0, networks.spread[state]
        for i in range(count):
            jacobian[state, i] = pushed.results[state, i] / spread
        for i in range(count, len(mean)):
            jacobian[state, i] = feedback.pushes[state, i] * signals[state, feedback.push_signals[i]]
            push[state] += jacobian[state, i] * mean[i]
        for member in range(networks.members):
            values[state, member] = (forward.results[state, member] - networks.centre[state]) / spread
        if not np.isfinite(signals[state, 1] + push[state]):
            states.started[estimate] = 0.0
    for member in range(networks.members):
        shift(states, estimate, member, push, 1.0)


@inner
def propagate(shocks: np.ndarray, jacobian: np.ndarray, covariance: np.ndarray, moved: np.ndarray) -> None:
    """The measured states' rows and columns of the covariance, after a step."""
    count, size = jacobian.shape
    for state in range(count):
        for i in range(size):
            total = 0.0
            for j in range(size):
                total += jacobian[state, j] * covariance[i, j]
            moved[state, i] = total
    for state in range(count):
        for other in range(state + 1):
            total = shocks[state] * (other == state)
            for j in range(size):
                total += moved[state, j] * jacobian[other, j]
            covariance[state, other] = covariance[other, state] = total
        for i in range(count, size):
            covariance[state, i] = covariance[i, state] = moved[state, i]
    for state in range(count):  # an unstable system's would otherwise overflow
        if covariance[state, state] > LOST:
            share = np.sqrt(LOST / covariance[state, state])
            for j in range(size):
                covariance[state, j] *= share
                covariance[j, state] *= share
            covariance[state, state] = LOST
