"""Learn the noise model from the sources' held-out errors."""

from dataclasses import replace

import numpy as np

from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.learn.held_out import HeldOut, noise_sources
from ftrnn.fleet.learn.sensor_noise import sensor_noise
from ftrnn.fleet.learn.simulator_noise import simulator_noise
from ftrnn.fleet.model import defaults, limits
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.kinds import SENSOR, SIMULATOR
from ftrnn.fleet.model.misfit import along_modes, by_block
from ftrnn.fleet.model.system import System

_LEARNERS = {SENSOR: sensor_noise, SIMULATOR: simulator_noise}


def with_noise(model: Model, data: Dataset, table: HeldOut) -> Model:
    """It stays without one if there are too many outputs to track, or if it diverges on every source."""
    sources = [
        (System.of(model, data.names[at]).of_windows, table.of_system(at)) for at in noise_sources(data)
    ]
    sources = [
        (system, x) for system, x in sources if x.members.size and np.abs(x.members).max() < defaults.DIVERGED
    ]
    if not sources or len(model.layout.outputs) > limits.MAX_TRACKED_OUTPUTS:
        return model
    noise = _LEARNERS[model.kind](sources)
    usual = _misfits(sources, noise.modes[: model.kind.alarm_modes])
    return replace(model, noise_model=replace(noise, usual=usual).checked())


def _misfits(sources: list[tuple[System, HeldOut]], modes: np.ndarray) -> np.ndarray:
    """A channel with fewer blocks than another repeats them. One with none leaves the table empty."""
    found = []
    for system, table in sources:
        scaling, ahead = system.dynamics.scalings.outputs, 1 + np.arange(table.measured.shape[1])
        expected = np.sqrt(system.error_variance(scaling.undo(table.members)[:, None], ahead))
        scores = table.errors * scaling.spread / expected
        sizes = [by_block(x[~np.isnan(x)]) for x in np.moveaxis(scores, 2, 0)]
        found.append([*sizes, *along_modes(system, table.stretch, scores, expected, modes).T])
    columns = [np.concatenate(channel) for channel in zip(*found, strict=True)]
    length = max(map(len, columns)) * all(map(len, columns))
    return np.column_stack([np.resize(x, length) for x in columns])
