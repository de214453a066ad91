"""A simulator's extended Kalman filter. It estimates the error of each state, then the noise's coefficients.

The members share one gain, from the first one's Jacobians, and each is corrected by its own error.
"""

from typing import NamedTuple

import numpy as np

from ftrnn.fleet.model.noise import FIRST_MODE, Latent
from ftrnn.fleet.track.compiled_step import Buffers, call, step
from ftrnn.fleet.track.jit import entry, inner
from ftrnn.fleet.track.readings import (
    BAND,
    Rules,
    condition,
    excess_noise,
    fill,
    judge,
    last_seen,
    resize_band,
)

# Counters: the rows so far, those of them that were taken in, and those that the forecast has run through.
ROWS, TAKEN, FORECAST_TO = 0, 1, 2
# Two beliefs: about the first row that is not taken in, and about a later one.
FILTERED, FORECAST = 0, 1
_UNKNOWN = 1.0  # the variance of a state that was never measured
_LOST = 4.0  # and the most that any has


class SimulatorModel(NamedTuple):
    mean: np.ndarray  # (states,), as are the next three
    spread: np.ndarray
    white: np.ndarray
    shocks: np.ndarray
    kept: np.ndarray  # (N,): of each coefficient, after a step
    lifts: np.ndarray  # (members, hidden, states): how a change of the states reaches the networks


class Steps(NamedTuple):
    start: Buffers
    members: Buffers
    tangents: Buffers  # by each state, then by each mode


class SimulatorMemory(NamedTuple):
    """Beliefs have a first axis of 2. From `times` on, rings hold the rows that are not taken in yet."""

    counters: np.ndarray
    habits: np.ndarray  # (states, HABITS)
    started: np.ndarray  # (2,): whether the states are known at all
    hidden: np.ndarray  # (2, hidden, members)
    states: np.ndarray  # (2, states, members), standardised
    coefficients: np.ndarray  # (2, N)
    covariance: np.ndarray  # (2, states + N, states + N)
    times: np.ndarray  # (ring, 2): the clock, and 1 for an episode's last row
    readings: np.ndarray  # (ring, states), standardised
    given: np.ndarray  # (ring, 2, states): the prediction that was given out, and its standard deviation
    inputs: np.ndarray  # (ring, inputs)


@entry
def run(
    steps: Steps,
    model: SimulatorModel,
    latent: Latent,
    rules: Rules,
    memory: SimulatorMemory,
    schedule: tuple[float, float],
    times: np.ndarray,
    inputs: np.ndarray,
    readings: np.ndarray,
    found: np.ndarray,
    wild: np.ndarray,
    work: np.ndarray,
    bands: bool,
) -> None:
    """As the sensor's, but each row gives the prediction for the next."""
    counters, ring, (delay, horizon) = memory.counters, len(memory.times), schedule
    count, first = len(model.mean), int(counters[TAKEN])
    for row in range(len(inputs)):
        at = int(counters[ROWS]) % ring
        counters[ROWS] += 1
        memory.times[at, 0], memory.times[at, 1] = times[row, 0], times[row, 1]
        _copy(memory.inputs[at], inputs[row])
        for state in range(count):
            memory.readings[at, state] = (readings[row, state] - model.mean[state]) / model.spread[state]
        seen = last_seen(times[row, 0] + 1, delay, horizon)
        while counters[TAKEN] < counters[ROWS] and memory.times[int(counters[TAKEN]) % ring, 0] <= seen:
            taken = int(counters[TAKEN])
            if _take(steps, model, rules, memory, taken % ring, wild[taken - first], work[0, 0]):
                counters[FORECAST_TO] = -1
            _advance(steps, model, latent, memory, FILTERED, taken % ring, True, work)
            counters[TAKEN] += 1
        belief = FILTERED if counters[TAKEN] == counters[ROWS] else FORECAST
        if belief == FORECAST:
            if counters[FORECAST_TO] < counters[TAKEN]:
                _fork(memory)
            while counters[FORECAST_TO] < counters[ROWS]:
                _advance(
                    steps, model, latent, memory, FORECAST, int(counters[FORECAST_TO]) % ring, bands, work
                )
                counters[FORECAST_TO] += 1
        given = memory.given[int(counters[ROWS]) % ring]
        for state in range(count):
            given[0, state] = _mean(memory.states[belief, state]) if memory.started[belief] else np.nan
            given[1, state] = np.sqrt(memory.covariance[belief, state, state] + model.white[state]) * bands
            found[row, 0, state] = model.mean[state] + model.spread[state] * given[0, state]
            found[row, 1, state] = model.spread[state] * given[1, state] * memory.habits[state, BAND]


@inner
def _take(
    steps: Steps,
    model: SimulatorModel,
    rules: Rules,
    memory: SimulatorMemory,
    at: int,
    wild: np.ndarray,
    cross: np.ndarray,
) -> bool:
    """Whether the row had a reading."""
    count, readings, covariance = len(model.mean), memory.readings[at], memory.covariance[FILTERED]
    hidden, states, coefficients = (
        memory.hidden[FILTERED],
        memory.states[FILTERED],
        memory.coefficients[FILTERED],
    )
    has_read, restart = False, not memory.started[FILTERED]
    for state in range(count):
        wild[state] = abs(readings[state]) > rules.impossible
        if wild[state]:
            readings[state] = np.nan
        if not np.isnan(readings[state]):
            has_read = True
            restart |= covariance[state, state] >= _LOST
    for state in range(count):
        if restart or np.isnan(readings[state]):
            continue
        habits, error = memory.habits[state], readings[state] - _mean(states[state])
        variance = covariance[state, state] + model.white[state]
        miss, doubt, jump = judge(error, variance, habits, rules)
        wild[state] = miss > rules.wild and not jump
        resize_band(readings[state] - memory.given[at, 0, state], memory.given[at, 1, state], habits, rules)
        restart = jump and miss > rules.wild
        if restart:  # no linear correction reaches so far
            continue
        _copy(cross, covariance[state])
        variance *= doubt * excess_noise(habits, rules)
        for i in range(len(coefficients)):
            coefficients[i] += cross[count + i] * error / variance
        for member in range(states.shape[1]):
            share = (readings[state] - states[state, member]) / variance
            for i in range(count):
                states[i, member] += cross[i] * share
            for unit in range(len(hidden)):
                total = 0.0
                for i in range(count):
                    total += model.lifts[member, unit, i] * cross[i]
                hidden[unit, member] += total * share
        condition(covariance, cross, variance)
    if restart and has_read:
        _start(steps.start, model, memory, readings)
    return has_read


@inner
def _start(start: Buffers, model: SimulatorModel, memory: SimulatorMemory, readings: np.ndarray) -> None:
    """A state without a reading keeps its estimate, or else is the fleet's mean."""
    states, covariance, started = (
        memory.states[FILTERED],
        memory.covariance[FILTERED],
        memory.started[FILTERED],
    )
    for state in range(len(states)):
        value, variance = readings[state], model.white[state]
        if np.isnan(value):
            value, variance = _mean(states[state]) if started else 0.0, _UNKNOWN
        fill(states[state], value)
        fill(start.row[state], model.mean[state] + model.spread[state] * value)
        for i in range(len(covariance)):
            covariance[state, i] = covariance[i, state] = 0.0
        covariance[state, state] = variance
    call(start.target)
    for unit in range(memory.hidden.shape[1]):
        _copy(memory.hidden[FILTERED, unit], start.results[unit])
    memory.started[FILTERED] = 1.0


@inner
def _advance(
    steps: Steps,
    model: SimulatorModel,
    latent: Latent,
    memory: SimulatorMemory,
    belief: int,
    at: int,
    uncertainty: bool,
    work: np.ndarray,
) -> None:
    """One step by the inputs in the ring's row `at`."""
    if memory.times[at, 1]:
        memory.started[belief] = 0.0
    if not memory.started[belief]:
        return
    members, tangents, jacobian = steps.members, steps.tangents, work[0]
    hidden, states, coefficients = memory.hidden[belief], memory.states[belief], memory.coefficients[belief]
    count, units = len(states), len(hidden)
    for unit in range(units):
        for member in range(hidden.shape[1]):
            members.state[unit, member] = hidden[unit, member]
        for lane in range(tangents.state.shape[1]):
            tangents.state[unit, lane] = model.lifts[0, unit, lane] if lane < count else 0.0
    step(members, tangents, memory.inputs[at])
    for unit in range(units):
        _copy(hidden[unit], members.state[unit])
    for state in range(count):
        push, spread = 0.0, model.spread[state]
        for i in range(count):
            jacobian[state, i] = tangents.results[state, i] / spread
        for i in range(len(coefficients)):
            mode = latent.signals[i] - FIRST_MODE
            signal = tangents.results[state, count + mode] / spread if mode >= 0 else 1.0
            jacobian[state, count + i] = latent.loadings[state, i] * signal
            push += jacobian[state, count + i] * coefficients[i]
        for member in range(hidden.shape[1]):
            states[state, member] = (members.results[state, member] - model.mean[state]) / spread + push
            for unit in range(units):
                hidden[unit, member] += model.lifts[member, unit, state] * push
        if not np.isfinite(_mean(states[state])):
            memory.started[belief] = 0.0
    for i in range(len(coefficients)):
        coefficients[i] *= model.kept[i]
    if uncertainty and memory.started[belief]:
        _propagate(model, memory.covariance[belief], jacobian, work[1])


@inner
def _propagate(
    model: SimulatorModel, covariance: np.ndarray, jacobian: np.ndarray, moved: np.ndarray
) -> None:
    (count, size), kept = jacobian.shape, model.kept
    for state in range(count):
        for i in range(size):
            total = 0.0
            for j in range(size):
                total += jacobian[state, j] * covariance[i, j]
            moved[state, i] = total
    for state in range(count):
        for other in range(state + 1):
            total = model.shocks[state] * (other == state)
            for j in range(size):
                total += moved[state, j] * jacobian[other, j]
            covariance[state, other] = covariance[other, state] = total
        for i in range(count, size):
            covariance[state, i] = covariance[i, state] = moved[state, i] * kept[i - count]
    for i in range(len(kept)):
        for j in range(len(kept)):
            covariance[count + i, count + j] *= kept[i] * kept[j]
        covariance[count + i, count + i] += 1 - kept[i] ** 2
    for state in range(count):  # an unstable system's would otherwise overflow
        if covariance[state, state] > _LOST:
            share = np.sqrt(_LOST / covariance[state, state])
            for j in range(size):
                covariance[state, j] *= share
                covariance[j, state] *= share
            covariance[state, state] = _LOST


@inner
def _fork(memory: SimulatorMemory) -> None:
    memory.counters[FORECAST_TO], memory.started[FORECAST] = memory.counters[TAKEN], memory.started[FILTERED]
    _copy(memory.coefficients[FORECAST], memory.coefficients[FILTERED])
    for both in (memory.hidden, memory.states, memory.covariance):
        for i in range(both.shape[1]):
            _copy(both[FORECAST, i], both[FILTERED, i])


@inner
def _copy(target: np.ndarray, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@inner
def _mean(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += value
    return total / len(values)
