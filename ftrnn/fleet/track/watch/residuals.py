"""A system's errors on new rows, and the directions with a meaning that they may point in."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ftrnn.data.episodes import Episode
from ftrnn.data.record import Record
from ftrnn.fleet.model.stretch import Stretch
from ftrnn.fleet.model.system import System
from ftrnn.fleet.track.watch import defaults

# The directions: an offset, a gain, the gain of each logged input, and then the modes. Those are a
# physical cell's constants, or else a simulator's principal ones.
OFFSET, GAIN, FIRST_INPUT = range(3)
_NUDGE = -0.1  # of an input's swing about its mean. It is inward, where the network is known.
_CONSTANT_NUDGE = 1e-4  # of its value
_STEPS_AT_ONCE = 4000


@dataclass(frozen=True)
class Carry:
    """What a run needs to go on with its episode."""

    age: int = 0  # the steps so far
    hidden: np.ndarray = field(default_factory=lambda: np.zeros(0))  # a sensor's, as `Stepper.run` has it
    waiting: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # a simulator's unfinished window


class Residuals(NamedTuple):
    """Of consecutive steps, on the model's scale. Arrays start with (steps, outputs)."""

    places: np.ndarray  # (steps, any): as they were given
    inputs: np.ndarray  # (steps, inputs)
    measured: np.ndarray  # NaN where nothing is scored
    predicted: np.ndarray
    spread: np.ndarray
    directions: np.ndarray  # the prediction's change along each direction from GAIN on


def mode_count(system: System) -> int:
    if system.constants:
        return len(system.constants)
    noise = system.model.noise_model
    return 0 if noise is None else min(len(noise.modes), system.kind.alarm_modes)


def first_mode(system: System) -> int:
    return FIRST_INPUT + len(system.layout.logged)


def direction_count(system: System) -> int:
    return first_mode(system) + mode_count(system)


def residuals(
    system: System, episode: Episode, places: np.ndarray, carry: Carry | None
) -> Iterator[tuple[Residuals, Carry]]:
    """In pieces. Without a `carry`, the episode begins here. `places` has a row for each step."""
    run = _restarted if system.measured_states else _free
    carry = carry or Carry(episode.age)
    for start in range(0, len(episode), _STEPS_AT_ONCE):
        piece = slice(start, start + _STEPS_AT_ONCE)
        with np.errstate(all="ignore"):  # a run that diverges is as wrong as can be
            found, carry = run(system, episode, piece, places[piece], carry)
        yield found, carry


def _nudged(system: System, inputs: np.ndarray) -> np.ndarray:
    """On a new first axis: the inputs, and then those with each logged one scaled about its mean."""
    scales = _NUDGE * np.eye(1 + len(system.layout.logged), inputs.shape[-1], -1)
    swings = inputs - system.dynamics.scalings.inputs.mean
    return inputs + scales.reshape(len(scales), *[1] * (inputs.ndim - 1), -1) * swings


def _free(
    system: System, episode: Episode, piece: slice, places: np.ndarray, carry: Carry
) -> tuple[Residuals, Carry]:
    inputs, stepper, hidden = episode.inputs[piece], system.nudged_stepper(_CONSTANT_NUDGE), None
    if carry.hidden.size:  # an update may have added or removed the draws of its parameters
        cases = stepper.cases
        hidden = carry.hidden if carry.hidden.shape[1] == cases else carry.hidden[:, :1].repeat(cases, 1)
    hidden, outputs = stepper.run(_nudged(system, inputs), hidden, episode.past)
    outputs, moved = np.split(outputs, [stepper.cases - len(system.constants)], 1)
    ages, means = carry.age + np.arange(len(inputs)), outputs[:, 0].mean(0)
    spread = np.sqrt(system.error_variance(outputs[:, :, 0], ages + 1))
    measured = np.where((ages >= system.model.settling)[:, None], episode.outputs[piece], np.nan)
    by_constants = (moved[:, :, 0].mean(0) - means[0]) / _CONSTANT_NUDGE
    directions = np.stack([means[0], *(means[1:] - means[0]) / _NUDGE, *by_constants], -1)
    found = Residuals(places, inputs, measured, means[0], spread, directions)
    return found, Carry(carry.age + len(inputs), hidden)


def _restarted(
    system: System, episode: Episode, piece: slice, places: np.ndarray, carry: Carry
) -> tuple[Residuals, Carry]:
    """A simulator restarts from its log in short windows. Steps are given once their window is whole."""
    rows = np.hstack([places, episode.inputs[piece], episode.outputs[piece]])
    rows = np.vstack([carry.waiting, rows]) if carry.waiting.size else rows
    places, inputs, states = np.split(rows, [places.shape[1], -episode.outputs.shape[1]], 1)
    record = Record(inputs, states, np.array([0, len(rows)]), np.zeros(1, int))
    frame = system.kind.error_frames(system.model.hyperparameters)[0]
    windows = system.kind.windows(record, np.ones(len(rows), bool), frame, True)
    whole = np.flatnonzero(windows.starts + frame.length < len(rows))
    ended = windows.starts[whole].max(initial=-frame.length) + frame.length
    starts = np.flatnonzero(~np.isnan(states).any(1))
    later = starts[(starts >= ended) & (starts + frame.length >= len(rows))]
    cut = later[0] if len(later) else len(rows) - 1
    measured, predicted, spread = np.full((3, *states.shape), np.nan)
    directions = np.zeros((*states.shape, direction_count(system) - GAIN))
    if len(whole):
        stretch = Stretch.of(windows, whole)
        scored = stretch.scored
        values = stretch.measured, *_in_windows(system, stretch)
        for array, found in zip((measured, predicted, spread, directions), values, strict=True):
            array[stretch.rows[scored]] = found[scored]
    given = slice(int(carry.waiting.size > 0), cut + 1)  # a waiting window's first row has been given
    parts = places, inputs, measured, predicted, spread, directions
    return Residuals(*(x[given] for x in parts)), replace(carry, waiting=rows[cut:])


def _in_windows(system: System, stretch: Stretch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    mean, variance = system.run(stretch.first, stretch.inputs, True)
    nudged = [system.run(stretch.first, x)[0] for x in _nudged(system, stretch.inputs)[1:]]
    directions = np.stack([mean - stretch.first[:, None], *((x - mean) / _NUDGE for x in nudged)], -1)
    if system.constants:
        along = system.unshared.jacobian(
            stretch.first, stretch.inputs, np.array([*system.constants.values()])
        )
        directions = np.concatenate([directions, along], -1)
    elif (count := mode_count(system)) and system.model.noise_model:
        along = system.jacobian(stretch.first, stretch.inputs, system.model.noise_model.modes[:count])
        directions = np.concatenate([directions, along], -1)
    # The noise of the first state shifts a whole window, so each one's mean says nothing.
    return mean, np.sqrt(variance), directions - directions.mean(1, keepdims=True)


def excess(system: System, inputs: np.ndarray) -> np.ndarray:
    """How far each input lies beyond the range that the model knows, with its sign."""
    fleet = system.model.seen[:, : inputs.shape[1]]
    own, margin = system.input_limits, defaults.FLEET_MARGIN * np.ptp(fleet, axis=0)
    low, high = np.maximum(own[0], fleet[0] - margin), np.minimum(own[1], fleet[1] + margin)
    return inputs - inputs.clip(low, high)
