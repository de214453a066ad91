"""A soft sensor's noise model, from the errors of its free run."""

from dataclasses import replace

import numpy as np

from ftrnn.fleet.learn.cycles import strongest_period
from ftrnn.fleet.learn.held_out import HeldOut, evenly
from ftrnn.fleet.learn.variances import TINY, Sets, most_likely
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.modes import principal_modes
from ftrnn.fleet.model.noise import FIRST_MODE, NoiseModel, Signal
from ftrnn.fleet.model.system import System


def sensor_noise(sources: list[tuple[System, HeldOut]]) -> tuple[NoiseModel, np.ndarray]:
    """The fleet's, and each source's own variances (sources, C + 1, outputs).

    Sets are from dense to sparse, so that the filter serves any rate of readings.
    """
    model, dynamics = sources[0][0].model, sources[0][0].dynamics
    outputs, rng, spread = dynamics.spec.outputs, np.random.default_rng(0), dynamics.scalings.outputs.spread
    inputs = np.concatenate([table.stretch.inputs for _, table in sources])
    inputs = inputs[evenly(len(inputs), defaults.MODE_STEPS // inputs.shape[1])]
    modes = principal_modes(model, dynamics, inputs[:, 0], inputs)
    rows, errors, signals, measured = [], [], [], []
    for system, table in sources:
        stretch, scored = table.stretch, table.stretch.scored
        directions = np.vstack([modes, model.prior.own[0].mean(0) - system.own[0, 0]])
        changes = system.jacobian(stretch.first, stretch.inputs, directions)[scored] / spread[:, None]
        predicted = (defaults.X_HALF * table.members.mean(0) + (1 - defaults.X_HALF) * table.predicted)[
            scored
        ][..., None]
        # A source plays a system of which little is known, by moving it toward the others.
        errors.append(table.measured[scored] - predicted[..., 0] - defaults.UNKNOWN_SHARE * changes[..., -1])
        signals.append(np.concatenate([np.ones_like(predicted), predicted, changes[..., :-1]], 2))
        rows.append(stretch.rows[scored])
        measured.append(table.measured[scored])
    centres = np.concatenate(signals)[..., FIRST_MODE:].mean(0)
    for signal in signals:
        signal[..., FIRST_MODE:] -= centres

    labels = [[np.flatnonzero(~np.isnan(x[:, at])) for x in errors] for at in range(outputs)]
    series = [
        (row[known], values[known, at])
        for at in range(outputs)
        for values, row, known in zip(measured, rows, labels[at], strict=True)
    ]
    processes = _sensor_processes(strongest_period(series))
    # The fleet's variances come first, and then each source's. The last of each is the white noise's.
    variances, (trust, totals) = (
        np.zeros((1 + len(sources), len(processes) + 1, outputs)),
        np.ones((2, outputs)),
    )
    variances[:, -1] = 1
    size = defaults.SET_LABELS
    for at, known in enumerate(labels):
        if not (some := [source for source, x in enumerate(known) if len(x)]):
            continue
        spacings, most = defaults.SET_SPACINGS, max(defaults.NOISE_SETS // outputs, defaults.LEAST_SETS)
        count = int(np.clip(sum(map(len, known)) // size, len(spacings), most))
        sets = Sets(
            np.full((count, size), np.nan),
            np.zeros((count, size)),
            np.zeros((count, len(processes) + 1, size, size), "f4"),
        )
        owners = np.array(some)[np.arange(count) // len(spacings) % len(some)]
        for place, source in enumerate(owners):
            picked = known[source][_scattered(len(known[source]), spacings[place % len(spacings)], rng)]
            used, signal = slice(len(picked)), signals[source][picked, at]
            sets.errors[place, used], sets.regressor[place, used] = errors[source][picked, at], signal[:, 1]
            sets.kernels[place, :, used, used] = _kernels(processes, rows[source][picked], signal)
        found, slope = most_likely(sets)
        variances[..., at], trust[at] = found, np.clip(1 + slope, 0, 1)
        for source in np.unique(owners) if owners.min() < owners.max() else ():
            variances[1 + source, :, at] = _own_variances(sets, owners == source, found)
        totals[at] = np.nanmean(np.square(sets.errors - slope * sets.regressor))
    for kind, share in ((Signal.LEVEL, defaults.UNSEEN_LEVEL), (Signal.GAIN, defaults.UNSEEN_GAIN)):
        variances[:, np.flatnonzero(processes[:, 0] == kind)[-1]] += share * totals + TINY
    variances[:, -1] += 1e-4 * totals + TINY
    noise = NoiseModel.uncorrelated(modes, processes, variances[0, :-1], variances[0, -1])
    return replace(
        noise, centres=centres, trust=trust, correlation=_correlation(np.concatenate(errors))
    ), variances[1:]


def _own_variances(sets: Sets, are_own: np.ndarray, fleet: np.ndarray) -> np.ndarray:
    """Drawn toward the fleet's, the more the fewer sets the source has."""
    own, _ = most_likely(Sets(sets.errors[are_own], sets.regressor[are_own], sets.kernels[are_own]))
    return np.average([own, fleet], 0, [are_own.sum(), defaults.LEAST_SETS])


def _sensor_processes(period: float | None) -> np.ndarray:
    slow = defaults.SLOW_MEMORY
    found: list[tuple[Signal, float, float]] = [
        (Signal.OFFSET, memory, 0.0) for memory in (*defaults.OFFSET_MEMORIES, slow)
    ]
    found.append((Signal.LEVEL, slow, 0))
    found += [(x, memory, 0) for x in (Signal.GAIN, Signal.MODES) for memory in (*defaults.MEMORIES, slow)]
    if period is not None:
        parts = [period / x for x in range(1, defaults.HARMONICS + 1) if period / x > 2]
        found += [(Signal.OFFSET, repeats * period, x) for x in parts for repeats in defaults.CYCLE_MEMORIES]
    return np.array(found, float)


def _scattered(labels: int, spacing: int, rng: np.random.Generator) -> np.ndarray:
    """At random, since a fixed spacing would confuse a cycle with an offset."""
    span = min(spacing * defaults.SET_LABELS, labels)
    picked = rng.choice(span, min(span, defaults.SET_LABELS), replace=False)
    return rng.integers(labels - span + 1) + np.sort(picked)


def _kernels(processes: np.ndarray, rows: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """(C + 1, N, N): each process's covariance for a variance of 1, and then that of white noise."""
    lags, signals = np.abs(rows[:, None] - rows).astype("f4"), signals.astype("f4")
    gain, modes = signals[:, 1:FIRST_MODE], signals[:, FIRST_MODE:]
    # The level is not learned, since its kernel would be the slowest offset's.
    products = {Signal.LEVEL: 0, Signal.GAIN: gain @ gain.T, Signal.MODES: modes @ modes.T}
    found = [
        # The cap keeps numbers out of the range in which processors are slow.
        products.get(signal, 1)
        * np.exp(-np.minimum(lags / memory, 30))
        * (np.cos(2 * np.pi / period * lags) if period else 1)
        for signal, memory, period in processes.tolist()
    ]
    return np.array([*found, np.eye(len(rows), dtype="f4")])


def _correlation(errors: np.ndarray) -> np.ndarray:
    """Drawn toward none, since it is measured over all time constants at once."""
    filled = np.nan_to_num(errors)
    products = filled.T @ filled + TINY * np.eye(filled.shape[1])
    measured = products / np.sqrt(np.outer(np.diag(products), np.diag(products)))
    return defaults.CORRELATION_SHARE * measured + (1 - defaults.CORRELATION_SHARE) * np.eye(len(measured))
