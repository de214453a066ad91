"""A noise model for a model that has none: one from an earlier release, or whose fit was cut short."""

from dataclasses import replace

import numpy as np

from ftrnn.errors import InputError
from ftrnn.fleet.model import defaults, limits
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.kinds import SENSOR, SIMULATOR
from ftrnn.fleet.model.modes import average_changes, principal_modes
from ftrnn.fleet.model.noise import NoiseModel, Signal

# Each process's signal, time constant and share of the held-out error, as is typical of those learned on
# real logs. A simulator's are shares of the error that a step adds. They size the state of stored streams.
_SLOW = defaults.SLOW_MEMORY
_SENSOR_PROCESSES = (
    *((Signal.OFFSET, 4, 0.15), (Signal.OFFSET, 32, 0.1), (Signal.OFFSET, 512, 0.2)),
    *(
        (Signal.LEVEL, _SLOW, 1.5),
        (Signal.GAIN, _SLOW, 0.3),
        (Signal.MODES, 16, 0.15),
        (Signal.MODES, 512, 0.4),
    ),
)
_SIMULATOR_PROCESSES = ((Signal.OFFSET, 8, 0.1), (Signal.LEVEL, _SLOW, 0.1), (Signal.MODES, _SLOW, 1.0))
_WHITE_SHARE = 0.15
_WINDOWS, _STEPS = 32, 32  # of random inputs, which stand in for the sources' logs
_AHEAD = 4  # steps, by which a simulator's errors show how they grow


def with_noise_model(model: Model) -> Model:
    if (outputs := len(model.layout.outputs)) > limits.MAX_TRACKED_OUTPUTS:
        raise InputError(
            f"the model has {outputs} outputs; tracking takes up to {limits.MAX_TRACKED_OUTPUTS}."
        )
    return model if model.noise_model else replace(model, noise_model=_DEFAULTS[model.kind](model))


def _of_sensor(model: Model) -> NoiseModel:
    errors, windows = model.calibration.squared_errors[0], model.dynamics.usual_windows(_WINDOWS, _STEPS)
    modes = principal_modes(model, model.dynamics, *windows)
    centres = np.nan_to_num(average_changes(model, model.dynamics, *windows, modes).mean(0))
    return replace(_shared_out(errors, _SENSOR_PROCESSES, modes, _WHITE_SHARE * errors), centres=centres)


def _of_simulator(model: Model) -> NoiseModel:
    """One step's error holds the noise of two measurements and one shock, and each further step a shock."""
    errors, later = model.calibration.at(np.array([1, _AHEAD]))
    modes = principal_modes(model, model.dynamics, *model.dynamics.usual_windows(_WINDOWS * _STEPS, 1))
    shocks = ((later - errors) / (_AHEAD - 1.5)).clip(0.01 * errors, 0.98 * errors)
    return replace(_shared_out(shocks, _SIMULATOR_PROCESSES, modes, (errors - shocks) / 2), shocks=shocks)


def _shared_out(errors: np.ndarray, shares: tuple, modes: np.ndarray, white: np.ndarray) -> NoiseModel:
    # The outputs share a mode's size, so that it stays one change of the parameters.
    alike = np.full_like(errors, errors.mean())
    processes = np.array([(signal, memory, 0) for signal, memory, _ in shares], float)
    variances = np.array(
        [share * (alike if signal == Signal.MODES else errors) for signal, _, share in shares]
    )
    return NoiseModel.of(modes, processes, variances, white)


_DEFAULTS = {SENSOR: _of_sensor, SIMULATOR: _of_simulator}
