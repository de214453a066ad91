"""A soft sensor's noise model, from the errors of its free run."""

import numpy as np

from ftrnn.fleet.learn.held_out import HeldOut, evenly
from ftrnn.fleet.learn.variances import TINY, most_likely
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.modes import principal_modes
from ftrnn.fleet.model.noise import NoiseModel, Signal
from ftrnn.fleet.model.system import System


def sensor_noise(sources: list[tuple[System, HeldOut]]) -> NoiseModel:
    """Sets of errors are from dense to sparse, so that the filter serves any rate of readings."""
    model, dynamics = sources[0][0].model, sources[0][0].dynamics
    outputs, rng, spread = dynamics.spec.outputs, np.random.default_rng(0), dynamics.scalings.outputs.spread
    inputs = np.concatenate([table.stretch.inputs for _, table in sources])
    inputs = inputs[evenly(len(inputs), defaults.MODE_STEPS // inputs.shape[1])]
    modes, series, distances = principal_modes(model, dynamics, inputs[:, 0], inputs), [], []
    for system, table in sources:
        stretch, scored = table.stretch, table.stretch.scored
        directions = np.vstack([modes, model.prior.own[0].mean(0) - system.own[0, 0]])
        changes = system.jacobian(stretch.first, stretch.inputs, directions)[scored] / spread[:, None]
        distances.append(changes[..., -1].var(0))
        changes = changes[..., :-1]
        series.append((stretch.rows[scored], table.measured[scored], table.blended[scored], changes))

    processes = np.array([(Signal[signal], memory, 0) for signal, memory in defaults.PROCESSES], float)
    floors = np.array([*defaults.PROCESSES.values(), defaults.WHITE_FLOOR])
    variances, size, spacings = np.ones((len(floors), outputs)), defaults.SET_LABELS, defaults.SET_SPACINGS
    for output in range(outputs):
        labels = [np.flatnonzero(~np.isnan(measured[:, output])) for _, measured, *_ in series]
        if not (known := [pair for pair in zip(series, labels, strict=True) if len(pair[1])]):
            continue
        most = max(defaults.NOISE_SETS // outputs, defaults.LEAST_SETS)
        count = int(np.clip(sum(map(len, labels)) // size, len(spacings), most))
        errors, kernels = np.full((count, size), np.nan), np.zeros((count, len(floors), size, size), "f4")
        for at in range(count):
            (rows, *values), own = known[at // len(spacings) % len(known)]
            picked = own[_scattered(len(own), spacings[at % len(spacings)], rng)]
            (measured, predicted, changes), used = (x[picked, output] for x in values), slice(len(picked))
            errors[at, used] = measured - predicted
            kernels[at, :, used, used] = _kernels(processes, rows[picked], predicted, changes)
        variances[:, output] = most_likely(errors, kernels) + floors * (np.nanmean(errors**2) + TINY)
    variances[-2] += defaults.SENSOR_CHANGE**2 * np.mean(distances, 0)
    return NoiseModel.of(modes, processes, variances[:-1], variances[-1])


def _scattered(labels: int, spacing: int, rng: np.random.Generator) -> np.ndarray:
    """At random, since a fixed spacing would confuse a cycle with an offset."""
    span = min(spacing * defaults.SET_LABELS, labels)
    picked = rng.choice(span, min(span, defaults.SET_LABELS), replace=False)
    return rng.integers(labels - span + 1) + np.sort(picked)


def _kernels(
    processes: np.ndarray, rows: np.ndarray, predicted: np.ndarray, changes: np.ndarray
) -> list[np.ndarray]:
    """Each process's covariance (N, N) for a variance of 1, and then that of white noise."""
    lags = np.abs(rows[:, None] - rows)
    products = {
        Signal.LEVEL: 1,
        Signal.GAIN: np.outer(predicted, predicted),
        Signal.MODES: changes @ changes.T,
    }
    # The cap keeps numbers out of the range in which processors are slow.
    found = [products[signal] * np.exp(-np.minimum(lags / memory, 30)) for signal, memory, _ in processes]
    return [*found, np.eye(len(rows))]
