"""A noise model for a model that has none: one from an earlier release, or whose fit was cut short."""

import numpy as np

from ftrnn.errors import InputError
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.fitted import Model, horizon_bins
from ftrnn.fleet.model.modes import principal_modes, slopes
from ftrnn.fleet.model.noise import NoiseModel, Signal

_WINDOWS, _STEPS = 32, 32
_AHEAD = 4  # steps, by which a simulator's errors show how they grow


def noise_of(model: Model, system: str | None = None) -> NoiseModel:
    if (outputs := len(model.layout.outputs)) > defaults.MAX_TRACKED_OUTPUTS:
        raise InputError(
            f"the model has {outputs} outputs; tracking takes up to {defaults.MAX_TRACKED_OUTPUTS}."
        )
    noise = model.noise_model or _default(model)
    own = None if system is None else model.systems[system].variances
    return noise if own is None else noise.with_variances(own)


def _default(model: Model) -> NoiseModel:
    """It shares out the held-out error. Random inputs of the usual size stand in for the sources' logs."""
    rng, scalings, calibration = np.random.default_rng(0), model.step.scalings, model.calibration
    errors, outputs, simulator = (
        calibration.squared_errors[0],
        len(model.layout.outputs),
        model.kind.copied_rows,
    )
    windows, steps = (_WINDOWS * _STEPS, 1) if simulator else (_WINDOWS, _STEPS)
    inputs = scalings.inputs.undo(rng.standard_normal((windows, 1, len(model.layout.inputs)))).repeat(
        steps, 1
    )
    first = model.kind.first_of(inputs[:, 0], scalings.outputs.undo(rng.standard_normal((windows, outputs))))
    modes = principal_modes(model, first, inputs)
    centres = np.nan_to_num(slopes(model, model.prior.own[0].mean(0), first, inputs, modes).mean((0, 1)))
    white, shocks, shares = defaults.DEFAULT_WHITE * errors, 0 * errors, defaults.DEFAULT_SENSOR_NOISE
    if simulator:
        # One step's error holds the noise of two measurements and one shock, and each further step a shock.
        later = calibration.squared_errors[horizon_bins(calibration.horizons, np.array(_AHEAD))]
        shocks = ((later - errors) / (_AHEAD - 1.5)).clip(0.01 * errors, 0.98 * errors)
        white, errors, centres, shares = (
            (errors - shocks) / 2,
            shocks,
            0 * centres,
            defaults.DEFAULT_SIMULATOR_NOISE,
        )
    processes = np.array([(Signal[name], memory, 0) for name, memory, _ in shares], float)
    # The outputs share a mode's size, so that it stays one change of the parameters.
    variances = np.array(
        [x * (np.full(outputs, errors.mean()) if name == "MODES" else errors) for name, _, x in shares]
    )
    return NoiseModel(modes, centres, np.ones(outputs), processes, variances, white, shocks, np.eye(outputs))
