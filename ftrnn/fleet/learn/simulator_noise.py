"""A simulator's noise model, from its errors in short runs."""

import numpy as np

from ftrnn.fleet.learn.noise_errors import TINY, Errors, modes_of
from ftrnn.fleet.learn.variances import Sets, most_likely
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.modes import slopes, transitions
from ftrnn.fleet.model.noise import NoiseModel, Signal

_MOST_ENTRIES = 10_000_000  # of all kernels


def simulator_noise(model: Model, sources: list[Errors]) -> NoiseModel:
    """A set is a short run from a measured state. Its errors are linear in all that disturbed it."""
    outputs, scaling = len(model.layout.outputs), model.step.scalings.outputs
    steps = min(max(defaults.RUN_LABELS // outputs, 3), *(x.errors.shape[1] for x in sources))
    most = min(defaults.NOISE_SETS, _MOST_ENTRIES // (3 * outputs + 2) // (steps * outputs) ** 2)

    def single_steps(x: Errors, chosen: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        states = np.concatenate([x.stretch.first[chosen, None], scaling.undo(x.predicted[chosen])], 1)
        inputs = x.stretch.inputs[chosen, :steps]
        return states[:, :steps].reshape(-1, outputs), np.concatenate(inputs)[:, None]

    modes, parts = modes_of(model, sources, single_steps), []
    for x in sources:
        count = min(len(x.errors), max(most // len(sources), 1))
        chosen = np.linspace(0, len(x.errors) - 1, count).astype(int)
        first, inputs = single_steps(x, chosen)
        directions = np.vstack([modes, model.prior.own[0].mean(0) - x.own])
        both = slopes(model, x.own, first, inputs, directions)[:, 0], transitions(model, x.own, first, inputs)
        parts.append((x.errors[chosen, :steps], *(y.reshape(count, steps, outputs, -1) for y in both)))
    errors, changes, jacobians = map(np.concatenate, zip(*parts, strict=True))

    # responses[set, t, :, s, :] is the change of state t by a push on state s; state 0 is the first.
    responses = np.zeros((len(errors), steps + 1, outputs, steps + 1, outputs))
    for step in range(steps + 1):
        if step:
            responses[:, step] = np.einsum("wij,wjsk->wisk", jacobians[:, step - 1], responses[:, step - 1])
        responses[:, step, :, step] = np.eye(outputs)
    responses = responses[:, 1:].reshape(len(errors), steps * outputs, steps + 1, outputs)
    lags = np.abs(np.subtract.outer(*[np.arange(steps)] * 2))
    fast, slow = defaults.MEMORIES[0], defaults.SLOW_MEMORY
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
    flat = errors.reshape(len(errors), -1)
    found, _ = most_likely(Sets(flat, np.zeros_like(flat), np.concatenate(kernels, 1, dtype="f4")))
    white, shocks, offsets = found[:-2].reshape(3, outputs)
    # A system may come to differ from what it was as much as the sources differ from each other.
    lasting = found[-1] + defaults.UNKNOWN_SHARE**2 * np.square(changes[..., -1]).mean()
    least = 1e-3 * model.calibration.squared_errors[0] + TINY
    processes = [
        (Signal.OFFSET, fast, 0),
        (Signal.LEVEL, slow, 0),
        (Signal.MODES, fast, 0),
        (Signal.MODES, slow, 0),
    ]
    variances = [
        offsets,
        defaults.UNSEEN_LEVEL * (shocks + offsets) + least,
        *np.outer([found[-2], lasting], np.ones(outputs)),
    ]
    return NoiseModel(
        modes=modes,
        centres=np.zeros((outputs, len(modes))),
        trust=np.ones(outputs),
        processes=np.array(processes, float),
        variances=np.array(variances),
        white=white + least,
        shocks=shocks + least,
        correlation=np.eye(outputs),
    )
