"""A simulator's noise model, from its errors in short runs."""

from dataclasses import replace

import numpy as np

from ftrnn.fleet.learn.held_out import HeldOut, evenly
from ftrnn.fleet.learn.variances import TINY, most_likely
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.modes import principal_modes
from ftrnn.fleet.model.noise import NoiseModel, Signal
from ftrnn.fleet.model.system import System

_MOST_ENTRIES = 10_000_000  # of all kernels


def simulator_noise(sources: list[tuple[System, HeldOut]]) -> NoiseModel:
    """A set is a short run from a measured state. Its errors are linear in all that disturbed it."""
    model, dynamics = sources[0][0].model, sources[0][0].dynamics
    outputs, scaling = dynamics.spec.outputs, dynamics.scalings.outputs
    steps = min(max(defaults.RUN_LABELS // outputs, 3), sources[0][1].measured.shape[1])
    most = min(defaults.NOISE_SETS, _MOST_ENTRIES // (3 * outputs + 2) // (steps * outputs) ** 2)

    def single_steps(table: HeldOut, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        states = np.concatenate([table.stretch.first[chosen, None], scaling.undo(table.predicted[chosen])], 1)
        return np.concatenate(states[:, :steps]), np.concatenate(table.stretch.inputs[chosen, :steps])[
            :, None
        ]

    sample = [
        single_steps(x, evenly(len(x.systems), defaults.MODE_STEPS // steps // len(sources)))
        for _, x in sources
    ]
    modes, parts = principal_modes(model, dynamics, *map(np.concatenate, zip(*sample, strict=True))), []
    for system, table in sources:
        chosen = evenly(len(table.systems), most // len(sources))
        # The directions are each state, each mode, and the way to the sources' mean.
        own = np.vstack([modes, model.prior.own[0].mean(0) - system.own[0, 0]])
        directions = np.pad(own, ((outputs, 0), (0, 0))), np.eye(outputs + len(own), outputs) * scaling.spread
        found = system.jacobian(*single_steps(table, chosen), *directions) / scaling.spread[:, None]
        errors = table.measured - table.blended
        parts.append((errors[chosen, :steps], found.reshape(len(chosen), steps, outputs, -1)))
    errors, both = map(np.concatenate, zip(*parts, strict=True))
    jacobians, changes = np.split(both, [outputs], 3)

    # responses[set, t, :, s, :] is the change of state t by a push on state s; state 0 is the first.
    responses = np.zeros((len(errors), steps + 1, outputs, steps + 1, outputs))
    for step in range(steps + 1):
        if step:
            responses[:, step] = np.einsum("wij,wjsk->wisk", jacobians[:, step - 1], responses[:, step - 1])
        responses[:, step, :, step] = np.eye(outputs)
    responses = responses[:, 1:].reshape(len(errors), steps * outputs, steps + 1, outputs)
    lags = np.abs(np.subtract.outer(*[np.arange(steps)] * 2))
    fast, slow = defaults.FAST_MEMORY, defaults.SLOW_MEMORY
    by_output = np.moveaxis(responses, 3, 1)
    from_first, pushed = by_output[..., :1], by_output[..., 1:]
    measuring = np.eye(steps * outputs) * np.tile(np.eye(outputs), steps)[:, None]
    by_mode = np.einsum("wnso,wsok->wkns", responses[:, :, 1:], changes[..., :-1], optimize=True)
    kernels = [
        from_first @ from_first.mT + measuring,
        pushed @ pushed.mT,
        pushed @ np.exp(-lags / fast) @ pushed.mT,
        *((by_mode @ np.exp(-lags / x) @ by_mode.mT).sum(1, keepdims=True) for x in (fast, slow)),
    ]
    found = most_likely(errors.reshape(len(errors), -1), np.concatenate(kernels, 1, dtype="f4"))
    white, shocks, offsets = found[:-2].reshape(3, outputs)
    # A system may come to differ from what it was as much as the sources differ from each other.
    lasting = found[-1] + defaults.SIMULATOR_CHANGE**2 * np.square(changes[..., -1]).mean()
    least = 1e-3 * model.calibration.squared_errors[0] + TINY
    processes = [
        (Signal.OFFSET, fast, 0),
        (Signal.LEVEL, slow, 0),
        (Signal.MODES, fast, 0),
        (Signal.MODES, slow, 0),
    ]
    variances = [
        offsets,
        defaults.PROCESSES["LEVEL", slow] * (shocks + offsets) + least,
        *np.outer([found[-2], lasting], np.ones(outputs)),
    ]
    noise = NoiseModel.of(modes, np.array(processes, float), np.array(variances), white + least)
    return replace(noise, shocks=shocks + least)
