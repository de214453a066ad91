"""The few directions in which a system's own parameters are tracked."""

import numpy as np

from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.dynamics import Dynamics
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.prior import Spread


def average_changes(
    model: Model, dynamics: Dynamics, first: np.ndarray, inputs: np.ndarray, directions: np.ndarray
) -> np.ndarray:
    """(rows, outputs, directions): the standardised Jacobian of the sources' average."""
    _, changes = dynamics.member(0).jacobian(model.prior.own[0].mean(0), first, inputs, directions)
    return np.concatenate(changes) / dynamics.scalings.outputs.spread[:, None]


def principal_modes(model: Model, dynamics: Dynamics, first: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """(K, Q): the plausible changes of a typical source that move its outputs most on these windows.

    Each is scaled so that its effect is the square root of its plain one, which gives the small modes more
    weight. Together their mean square is 1.
    """
    sources, (count, isotropy) = model.prior.own[0], model.kind.modes
    if not (size := sources.shape[1]):
        return np.zeros((0, size))
    if size <= defaults.MODE_CANDIDATES:
        candidates = Spread.of(sources).root(isotropy).T
    else:
        candidates = np.random.default_rng(0).standard_normal((defaults.MODE_CANDIDATES, size))
    changes = average_changes(model, dynamics, first, inputs, candidates)
    changes = changes[np.isfinite(changes).all((1, 2))]
    if not model.kind.measured_states(model.layout.outputs):  # the level has a process of its own
        changes = changes - changes.sum(0) / max(len(changes), 1)
    errors = model.calibration.squared_errors[0]
    weighted = (changes * np.sqrt(errors.min() / errors)[:, None]).reshape(-1, len(candidates))
    effects, axes = (x[..., ::-1][..., :count] for x in np.linalg.eigh(weighted.T @ weighted))
    useful = effects > 1e-10 * max(effects[0], 1e-30)
    mixes = axes[:, useful] / effects[useful] ** 0.25
    return mixes.T @ candidates / np.sqrt(np.square(changes @ mixes).sum(2).mean() if useful.any() else 1)


def in_modes(model: Model, modes: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """(K, K): a covariance of the first member's own parameters, as one of the modes' coefficients."""
    root = Spread.of(model.prior.own[0]).root(model.kind.modes[1])
    # The modes are orthogonal in their effects, and also once the prior is whitened.
    projection = np.linalg.pinv(np.linalg.solve(root, modes.T)) @ np.linalg.inv(root)
    return projection @ covariance @ projection.T
