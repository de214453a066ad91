"""The few directions in which a system's own parameters are tracked."""

from dataclasses import replace

import numpy as np

from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.dynamics import ANY_SYSTEM, FittedStep
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.prior import Spread
from ftrnn.graphs.linearised import LinearisedLoop, linearise
from ftrnn.graphs.stacked import stack, stepping

_PUSHED_VALUES = 2_000_000  # at once, over all directions


def first_member(step: FittedStep) -> FittedStep:
    """Members move much alike, so one's Jacobians serve for all, at a fraction of the cost."""
    return replace(step, weights=step.weights.members([0]))


def slopes(
    model: Model, own: np.ndarray, first: np.ndarray, inputs: np.ndarray, directions: np.ndarray
) -> np.ndarray:
    """(windows, steps, outputs, directions): the standardised outputs' change along each (Q,) direction."""
    member, outputs = first_member(model.step), len(model.layout.outputs)
    found = np.zeros((len(directions), *inputs.shape[:2], outputs))
    if directions.size:
        at_once = max(1, _PUSHED_VALUES // found[0].size)
        with stepping():
            run = _linearised(member, own, first, inputs)
            for at in range(0, len(directions), at_once):
                parts = member.weights.split(directions[at : at + at_once])
                found[at : at + at_once] = stack(run.push([np.ascontiguousarray(stack(x)) for x in parts])[0])
    return np.moveaxis(found, 0, -1) / member.scalings.outputs.spread[:, None]


def transitions(model: Model, own: np.ndarray, first: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """(windows, states, states): the standardised Jacobian of a simulator's step by the state before it."""
    member, spread = first_member(model.step), model.step.scalings.outputs.spread
    still = [np.ascontiguousarray(stack(x)) for x in member.weights.split(np.zeros((len(spread), len(own))))]
    with stepping():
        run = _linearised(member, own, first, inputs)
        pushed, _ = run.push(still, first=np.diag(spread)[..., None].repeat(len(first), 2))
    return pushed[:, :, 0].T / spread[:, None]


def _linearised(member: FittedStep, own: np.ndarray, first: np.ndarray, inputs: np.ndarray) -> LinearisedLoop:
    first, inputs = (np.ascontiguousarray(stack(x[None])) for x in (first, inputs))
    return linearise(member.loop, member.local(own[None, None]), ANY_SYSTEM, first, inputs)


def principal_modes(model: Model, first: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """(K, Q): the plausible changes of a typical source that move its outputs most on these windows.

    Each one's effect is the square root of what it would be, so that small modes get a say. Together their
    mean square is 1.
    """
    sources, (count, isotropy) = (
        model.prior.own[0],
        defaults.SIMULATOR_MODES if model.kind.copied_rows else defaults.SENSOR_MODES,
    )
    if not (size := sources.shape[1]):
        return np.zeros((0, size))
    if size <= defaults.MODE_CANDIDATES:
        candidates = Spread.of(sources).root(isotropy).T
    else:
        candidates = np.random.default_rng(0).standard_normal((defaults.MODE_CANDIDATES, size))
    changes = slopes(model, sources.mean(0), first, inputs, candidates).reshape(
        -1, len(model.layout.outputs), len(candidates)
    )
    changes = changes[np.isfinite(changes).all((1, 2))]
    if not model.kind.copied_rows:  # a sensor's level has a process of its own
        changes = changes - changes.sum(0) / max(len(changes), 1)
    errors = model.calibration.squared_errors[0]
    weighted = (changes * np.sqrt(errors.min() / errors)[:, None]).reshape(-1, len(candidates))
    effects, axes = (x[..., ::-1][..., :count] for x in np.linalg.eigh(weighted.T @ weighted))
    useful = effects > 1e-10 * max(effects[0], 1e-30)
    mixes = axes[:, useful] / effects[useful] ** 0.25
    return mixes.T @ candidates / np.sqrt(np.square(changes @ mixes).sum(2).mean() if useful.any() else 1)
