"""The one filter's loop over rows. A soft sensor's is the case without measured states.

Rows wait in a ring until their readings may be used. Measured states are moved on row by row, and a copy is
run ahead through the waiting rows. Without them, the estimate stays at the last reading, and a forecast
allows for the time since.
"""

from typing import NamedTuple

import numpy as np

from ftrnn.fleet.track import kalman
from ftrnn.fleet.track.feedback import LOST, Feedback, States, advance, propagate, restart, shift
from ftrnn.fleet.track.jit import entry, inner
from ftrnn.fleet.track.kalman import BAND, JUMP, NOISE, REPEAT, VERDICT, WILD, Rules, StateSpace
from ftrnn.fleet.track.networks import Networks, average, copy, step

# Counters: the rows so far, those that were taken in, the clock at the last reading (-1 for none), and the
# rows that the forecast has run through.
ROWS, TAKEN, READ_AT, FORECAST_TO = range(4)
# A row's times: its step since the log began, and 1 if an episode ends with it.
CLOCK, ENDS = range(2)
# The estimates: at the first row that is not taken in, and for measured states also at a later one.
# Without measured states there is one for each group of outputs instead.
# As plain integers, each would have Numba compile the functions again.
FILTERED, FORECAST = np.arange(2)


class Memory(NamedTuple):
    """Values are standardised. The arrays from `times` on are rings."""

    counters: np.ndarray
    statistics: np.ndarray  # (outputs, STATISTICS)
    mean: np.ndarray  # (estimates, N)
    covariance: np.ndarray  # (estimates, N, N)
    times: np.ndarray  # (ring, 2)
    readings: np.ndarray  # (ring, outputs)
    given: np.ndarray  # (ring, 2, outputs): the prediction that was given out, and its standard deviation
    signals: np.ndarray  # (ring, outputs, 2 + K)
    inputs: np.ndarray  # (ring, inputs)


class Rows(NamedTuple):
    times: np.ndarray  # (rows, 2)
    inputs: np.ndarray
    readings: np.ndarray
    found: np.ndarray  # (rows, 2, outputs): gets the means and the mean errors
    wild: np.ndarray  # gets flags for the readings, from the first waiting row on


@entry
def run(
    networks: Networks,
    feedback: Feedback | None,
    states: States | None,
    space: StateSpace,
    rules: Rules,
    memory: Memory,
    rows: Rows,
    schedule: tuple[float, float, bool],
    work: np.ndarray,
) -> None:
    """With measured `states`, each row gives the prediction for the next."""
    counters, ring, (delay, horizon, bands) = memory.counters, len(memory.times), schedule
    first, lead, centre, spread = (
        int(counters[TAKEN]),
        min(networks.states, 1),
        networks.centre,
        networks.spread,
    )
    if not counters[ROWS]:
        for group in range(space.groups[-1] + 1):
            kalman.reset(space, memory.mean[group], memory.covariance[group], memory.statistics)
    for row in range(len(rows.inputs)):
        at = int(counters[ROWS]) % ring
        counters[ROWS] += 1
        copy(memory.times[at], rows.times[row])
        copy(memory.inputs[at], rows.inputs[row])
        for output in range(len(centre)):
            memory.readings[at, output] = (rows.readings[row, output] - centre[output]) / spread[output]
        seen = np.floor((rows.times[row, CLOCK] + lead - 1) / horizon) * horizon - delay

        # Each waiting row is taken in if it may be seen, and is otherwise forecast through.
        estimate, steps = FILTERED, 0.0
        while counters[TAKEN] < counters[ROWS]:
            waiting = int(counters[TAKEN]) % ring
            if memory.times[waiting, CLOCK] <= seen:
                restarts = _take(
                    states, space, rules, memory, waiting, rows.wild[int(counters[TAKEN]) - first], work
                )
                counters[TAKEN] += 1
                if feedback is not None and restarts:
                    covariance = memory.covariance[FILTERED]
                    restart(
                        feedback.states,
                        feedback.start,
                        centre,
                        spread,
                        space.white,
                        memory.readings[waiting],
                        covariance,
                    )
            else:
                estimate = FORECAST if lead else FILTERED
                if not lead or counters[FORECAST_TO] == counters[ROWS]:
                    break
                if feedback is not None and counters[FORECAST_TO] < counters[TAKEN]:
                    _fork(feedback.states, counters, memory.mean, memory.covariance)
                waiting = int(counters[FORECAST_TO]) % ring
                counters[FORECAST_TO] += 1
            if feedback is not None:
                started, mean, covariance = (
                    feedback.states.started,
                    memory.mean[estimate],
                    memory.covariance[estimate],
                )
                started[estimate] *= 1 - memory.times[waiting, ENDS]
                if started[estimate]:
                    advance(
                        networks, feedback, estimate, memory.inputs[waiting], mean, memory.signals[waiting]
                    )
                if started[estimate]:
                    if bands or estimate == FILTERED:
                        propagate(feedback.shocks, feedback.work[0], covariance, feedback.work[1])
                    kalman.time_update(space, 1.0, mean, covariance, work[1])
        if feedback is None:
            step(networks, rows.inputs[row], memory.signals[at])
            steps = rows.times[row, CLOCK] - counters[READ_AT]

        given = memory.given[(at + lead) % ring]
        kalman.decay(space, steps, work[1])
        for output in range(len(centre)):
            signals = memory.signals[(at + lead) % ring, output]
            if states is not None:
                _members_mean(states, estimate, output, signals)
            own = estimate + space.groups[output]
            given[0, output] = kalman.forecast(space, output, signals, steps, memory.mean[own], work)
            if counters[READ_AT] < 0:  # until a first reading, it is the free run
                given[0, output] = signals[1]
            if bands:
                variance = kalman.forecast_variance(
                    space,
                    output,
                    signals,
                    memory.statistics[output, NOISE],
                    memory.covariance[own],
                    work,
                )
                size = _relative_size(space.profile[output], signals[1])
                # Where errors are small, a correction that was learned at other levels is mostly an error.
                misplaced = max(1 - size, 0.0) * (given[0, output] - signals[1])
                given[1, output] = np.hypot(np.sqrt(variance) * size, misplaced)
            rows.found[row, 0, output] = centre[output] + spread[output] * given[0, output]
            rows.found[row, 1, output] = spread[output] * given[1, output] * memory.statistics[output, BAND]


@inner
def _take(
    states: States | None,
    space: StateSpace,
    rules: Rules,
    memory: Memory,
    at: int,
    wild: np.ndarray,
    work: np.ndarray,
) -> bool:
    """The readings in the ring's row `at`. Gives whether measured states must start again from them."""
    readings, counters = memory.readings[at], memory.counters
    if states is not None and _is_lost(states, readings, memory.covariance[FILTERED]):
        has_read = False
        for output in range(len(readings)):
            wild[output] = abs(readings[output]) > rules.impossible
            readings[output] = np.nan if wild[output] else readings[output]
            has_read |= np.isfinite(readings[output])
        counters[FORECAST_TO] = -1
        return has_read
    for output in range(len(readings)):
        reading, statistics, signals = readings[output], memory.statistics[output], memory.signals[at, output]
        if states is not None:
            _members_mean(states, FILTERED, output, signals)
        if not np.isfinite(reading + signals[1]):
            continue
        if states is None and counters[READ_AT] != memory.times[at, CLOCK]:
            steps = memory.times[at, CLOCK] - counters[READ_AT]
            for group in range(len(memory.mean)):
                kalman.time_update(space, steps, memory.mean[group], memory.covariance[group], work[1])
        mean, covariance = memory.mean[space.groups[output]], memory.covariance[space.groups[output]]
        counters[READ_AT], counters[FORECAST_TO] = memory.times[at, CLOCK], -1
        weight = kalman.measurement_update(
            space, rules, output, reading, signals, mean, covariance, statistics, work
        )
        wild[output] = statistics[VERDICT] == WILD
        error, deviation = reading - memory.given[at, 0, output], memory.given[at, 1, output]
        if weight and deviation > 0 and np.isfinite(error) and statistics[VERDICT] != REPEAT:
            statistics[BAND] = kalman.running_mean(statistics[BAND], abs(error) / deviation, rules.memory)
        if states is not None:
            for member in range(states.values.shape[2]):
                shift(
                    states,
                    FILTERED,
                    member,
                    work[2],
                    weight * (reading - states.values[FILTERED, output, member]),
                )
            for state in range(len(readings)):
                mean[state] = 0.0
            readings[output] = np.nan if wild[output] else reading
            if statistics[VERDICT] == JUMP:  # no linear correction reaches so far
                return True
    return False


@inner
def _relative_size(profile: np.ndarray, level: float) -> float:
    """As `np.interp`, which would allocate."""
    size = profile[1, 0]
    for knot in range(1, profile.shape[1]):
        low, high = profile[0, knot - 1], profile[0, knot]
        if level > low:
            size += (profile[1, knot] - size) * (1.0 if level >= high else (level - low) / (high - low))
    return size


@inner
def _is_lost(states: States, readings: np.ndarray, covariance: np.ndarray) -> bool:
    is_lost = not states.started[FILTERED]
    for state in range(len(readings)):
        is_lost |= np.isfinite(readings[state]) and covariance[state, state] >= LOST
    return is_lost


@inner
def _members_mean(states: States, estimate: int, output: int, signals: np.ndarray) -> None:
    """A measured state's prediction is its value as it stands now."""
    signals[0] = 1.0
    signals[1] = average(states.values[estimate, output]) if states.started[estimate] else np.nan


@inner
def _fork(states: States, counters: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> None:
    counters[FORECAST_TO], states.started[FORECAST] = counters[TAKEN], states.started[FILTERED]
    copy(mean[FORECAST], mean[FILTERED])
    for both in (states.hidden, states.values, covariance):
        for i in range(both.shape[1]):
            copy(both[FORECAST, i], both[FILTERED, i])
