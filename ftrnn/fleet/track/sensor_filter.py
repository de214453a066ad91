"""A soft sensor's Kalman filter, on the errors of its free run.

A change of the own parameters moves the hidden state, and so the outputs. The step's pushforward carries
that along for each mode, which makes the errors linear in the noise model's coefficients.
"""

from typing import NamedTuple

import numpy as np

from ftrnn.fleet.model.noise import FIRST_MODE, Latent
from ftrnn.fleet.track.compiled_step import Buffers, step
from ftrnn.fleet.track.jit import entry, inner
from ftrnn.fleet.track.readings import BAND, HASTE, Rules, condition, judge, last_seen, resize_band

# Counters: the rows so far, those of them that were taken in, and the age at the last reading (-1 for none).
ROWS, TAKEN, READ_AT = 0, 1, 2


class SensorModel(NamedTuple):
    members: int
    mean: np.ndarray  # (outputs,), as are the next three
    spread: np.ndarray
    trust: np.ndarray
    white: np.ndarray
    centres: np.ndarray  # (outputs, K)


class SensorMemory(NamedTuple):
    """The arrays from `times` on are rings, with the rows whose readings may not be used yet."""

    counters: np.ndarray
    habits: np.ndarray  # (outputs, HABITS)
    coefficients: np.ndarray  # (N,), at the last reading
    covariance: np.ndarray  # (N, N)
    times: np.ndarray  # (ring, 2): the clock, which says what may be seen, and the age, by which all fades
    readings: np.ndarray  # (ring, outputs), standardised
    given: np.ndarray  # (ring, 2, outputs): the prediction that was given out, and its standard deviation
    signals: np.ndarray  # (ring, outputs, 2 + K)


@entry
def run(
    members: Buffers,
    tangents: Buffers,
    model: SensorModel,
    latent: Latent,
    rules: Rules,
    memory: SensorMemory,
    schedule: tuple[float, float],
    times: np.ndarray,
    inputs: np.ndarray,
    readings: np.ndarray,
    found: np.ndarray,
    wild: np.ndarray,
    work: np.ndarray,
    bands: bool,
) -> None:
    """Fills `found` (rows, 2, outputs) with means and mean errors, and `wild` from the first waiting row."""
    counters, ring, (delay, horizon) = memory.counters, len(memory.times), schedule
    first = int(counters[TAKEN])
    for row in range(len(inputs)):
        seen = last_seen(times[row, 0], delay, horizon)
        while counters[TAKEN] < counters[ROWS] and memory.times[int(counters[TAKEN]) % ring, 0] <= seen:
            taken = int(counters[TAKEN])
            _take(model, latent, rules, memory, taken % ring, wild[taken - first], work)
            counters[TAKEN] += 1
        at = int(counters[ROWS]) % ring
        counters[ROWS] += 1
        memory.times[at, 0], memory.times[at, 1] = times[row, 0], times[row, 1]
        _step(members, tangents, model, inputs[row], memory.signals[at])
        _predict(model, latent, memory, at, bands, work)
        for output in range(len(model.mean)):
            mean, spread = model.mean[output], model.spread[output]
            memory.readings[at, output] = (readings[row, output] - mean) / spread
            found[row, 0, output] = mean + spread * memory.given[at, 0, output]
            found[row, 1, output] = spread * memory.given[at, 1, output] * memory.habits[output, BAND]


@inner
def _step(
    members: Buffers, tangents: Buffers, model: SensorModel, inputs: np.ndarray, signals: np.ndarray
) -> None:
    step(members, tangents, inputs)
    for output in range(len(signals)):
        total, spread = 0.0, model.spread[output]
        for member in range(model.members):
            total += members.results[output, member]
        signals[output, 0], signals[output, 1] = 1.0, (total / model.members - model.mean[output]) / spread
        for mode in range(model.centres.shape[1]):
            signals[output, FIRST_MODE + mode] = (
                tangents.results[output, mode] / spread - model.centres[output, mode]
            )


@inner
def _predict(
    model: SensorModel, latent: Latent, memory: SensorMemory, at: int, bands: bool, work: np.ndarray
) -> None:
    """Until the first reading, it is the free run."""
    loads, kept, size = work[0], work[1], len(latent.rates)
    has_read = memory.counters[READ_AT] >= 0
    steps = memory.times[at, 1] - memory.counters[READ_AT]
    _fading(latent, steps, kept)
    for output in range(len(model.mean)):
        mean, variance = (
            memory.signals[at, output, 1] * (model.trust[output] if has_read else 1.0),
            model.white[output],
        )
        for i in range(size):
            load = latent.loadings[output, i] * memory.signals[at, output, latent.signals[i]]
            loads[i] = load * kept[i]
            variance += load * load - loads[i] * loads[i]
        _turn(latent, -steps, loads)
        for i in range(size):
            mean += loads[i] * memory.coefficients[i]
        for i in range(size if bands else 0):
            total = 0.0
            for j in range(size):
                total += memory.covariance[i, j] * loads[j]
            variance += loads[i] * total
        memory.given[at, 0, output], memory.given[at, 1, output] = mean, np.sqrt(variance) if bands else 0.0


@inner
def _take(
    model: SensorModel,
    latent: Latent,
    rules: Rules,
    memory: SensorMemory,
    at: int,
    wild: np.ndarray,
    work: np.ndarray,
) -> None:
    loads, cross, size, covariance = work[0], work[1], len(latent.rates), memory.covariance
    for output in range(len(model.mean)):
        reading, habits = memory.readings[at, output], memory.habits[output]
        wild[output] = abs(reading) > rules.impossible
        if not (abs(reading) <= rules.impossible and np.isfinite(memory.given[at, 0, output])):
            continue
        if memory.counters[READ_AT] != memory.times[at, 1]:
            _fade(latent, memory, memory.times[at, 1] - memory.counters[READ_AT], work[2])
            memory.counters[READ_AT] = memory.times[at, 1]
        error, variance = reading - model.trust[output] * memory.signals[at, output, 1], model.white[output]
        for i in range(size):
            loads[i] = latent.loadings[output, i] * memory.signals[at, output, latent.signals[i]]
            error -= loads[i] * memory.coefficients[i]
        for i in range(size):
            total = 0.0
            for j in range(size):
                total += covariance[i, j] * loads[j]
            cross[i] = total
            variance += loads[i] * total
        miss, doubt, jump = judge(error, variance, habits, rules)
        wild[output] = miss > rules.wild and not jump
        resize_band(reading - memory.given[at, 0, output], memory.given[at, 1, output], habits, rules)
        haste = (miss / rules.far) ** 2 if jump else np.exp(habits[HASTE])
        for i, added in (
            (latent.levels[output], haste * variance),
            (latent.gains[output], rules.gain_haste * variance),
        ):
            if i >= 0:
                more = added / latent.loadings[output, i] ** 2
                covariance[i, i] += more
                cross[i] += more * loads[i]
                variance += more * loads[i] ** 2
        variance *= doubt
        for i in range(size):
            memory.coefficients[i] += cross[i] * error / variance
        condition(covariance, cross, variance)


@inner
def _fade(latent: Latent, memory: SensorMemory, steps: float, kept: np.ndarray) -> None:
    """Move the coefficients on by so many steps. Their covariance returns toward the identity."""
    covariance, size = memory.covariance, len(kept)
    _fading(latent, steps, kept)
    for i in range(size):
        memory.coefficients[i] *= kept[i]
        for j in range(size):
            covariance[i, j] *= kept[i] * kept[j]
        covariance[i, i] += 1 - kept[i] ** 2
    _turn(latent, steps, memory.coefficients)
    for i in range(size):
        if latent.turns[i]:
            cos, sin = np.cos(latent.turns[i] * steps), np.sin(latent.turns[i] * steps)
            for j in range(size):
                one, other = covariance[i, j], covariance[i + 1, j]
                covariance[i, j], covariance[i + 1, j] = cos * one + sin * other, cos * other - sin * one
            for j in range(size):
                one, other = covariance[j, i], covariance[j, i + 1]
                covariance[j, i], covariance[j, i + 1] = cos * one + sin * other, cos * other - sin * one


@inner
def _fading(latent: Latent, steps: float, kept: np.ndarray) -> None:
    for i in range(len(kept)):
        same = i and latent.rates[i] == latent.rates[i - 1]
        kept[i] = kept[i - 1] if same else np.exp(-min(latent.rates[i] * steps, 50.0))


@inner
def _turn(latent: Latent, steps: float, vector: np.ndarray) -> None:
    for i in range(len(vector)):
        if latent.turns[i]:
            cos, sin = np.cos(latent.turns[i] * steps), np.sin(latent.turns[i] * steps)
            vector[i], vector[i + 1] = (
                cos * vector[i] + sin * vector[i + 1],
                cos * vector[i + 1] - sin * vector[i],
            )
