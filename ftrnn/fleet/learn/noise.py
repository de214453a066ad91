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
    return replace(model, noise_model=_LEARNERS[model.kind](sources).checked())
