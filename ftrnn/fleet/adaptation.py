"""Fit one system's own parameters by Levenberg-Marquardt, under the fleet's prior or none."""

import time
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from ftrnn.fleet import prior
from ftrnn.fleet.prior import PULLS, SPHERES, Spread
from ftrnn.fleet.sensitivity import Linear, Sensitivity
from ftrnn.optimize.steps import levenberg_marquardt

DRAWS = 4  # from each member's posterior

_MAX_STEPS = 40
_TOLERANCE = 1e-2
_RECHOICES = 3
# The fleet's choice of prior yields to a system's own rows when their held-out error is this many times
# both the sources' usual error and the lowest that another prior gives. Blocks of one short log are alike,
# so they flatter a weak prior, and the margin is wide.
_UNLIKE_SOURCES, _AVOIDABLE = 4.0, 6.0
# A rehearsal has one source fewer than the real prior, so it undervalues the sources' covariance.
# The handicap scales only the error that few rows add to a source's own.
_ROUND_HANDICAP = 0.15


@dataclass(frozen=True)
class Adapted:
    own: np.ndarray  # (Q,)
    deviations: np.ndarray  # (draws, Q), from the posterior
    held_out: np.ndarray  # the error of each label in `linear` when its block is left out
    linear: Linear
    inflation: float  # of the squared error, that the sources met with as few labels
    cut_short: bool


def adapt(
    system: Sensitivity,
    sources: np.ndarray,
    table: np.ndarray | None,
    noise: float,
    shrink: bool,
    rng: np.random.Generator,
    deadline: float,
) -> Adapted:
    """`table` is `prior.summarise`'s, and `noise` the sources' mean squared error."""
    spread = Spread.of(sources)
    linear = system.linear(spread.centre)
    precision, inflation = np.zeros_like(spread.axes), 1.0
    if not np.isfinite(linear.jacobian).all() or not np.isfinite(linear.errors).all():
        raise FloatingPointError
    if not shrink:
        linear = _minimise(system, linear, spread.centre, precision, deadline)
    else:
        expected = None if table is None else prior.expected_errors(table, linear.rows)
        tried: list[tuple[int, int]] = []
        while len(tried) < _RECHOICES and (choice := choose(linear, spread, expected, noise)) not in tried:
            tried.append(choice)
            precision = spread.precision(SPHERES[choice[0]], PULLS[choice[1]])
            linear = _minimise(system, linear, spread.centre, precision, deadline)
        inflation = 1.0 if expected is None else float(expected.min()) ** 2
    held_out = _held_out(linear, spread.centre, precision)
    # A unit prior keeps the directions that nothing determines within the range of trained weights.
    whole = linear.normal_equations(slice(None), spread.centre)
    certainty = (whole.gram + precision) / max(noise, np.mean(linear.errors**2), 1e-12)
    factor = np.linalg.cholesky(_floored(certainty) + np.eye(len(certainty)))
    deviations = solve_triangular(factor.T, rng.standard_normal((len(factor), DRAWS))).T
    return Adapted(linear.at, deviations, held_out, linear, inflation, time.time() > deadline)


def choose(linear: Linear, spread: Spread, expected: np.ndarray | None, noise: float) -> tuple[int, int]:
    """Indices into `SPHERES` and `PULLS`."""
    own = prior.held_out_errors(linear, spread)
    if expected is None:  # the strongest sphere that is nearly the best
        return 0, int(np.flatnonzero(own[0] <= 1.05 * own[0].min())[-1])
    own = own[: len(expected)]
    allowed = own <= max(_UNLIKE_SOURCES * noise, _AVOIDABLE * own.min())
    # The shared weights have seen every rehearsed source, so a new system needs one step more pull.
    shifted = expected[:, np.maximum(np.arange(len(PULLS)) - 1, 0)]
    is_round = SPHERES[: len(expected), None] > 0.1
    handicapped = shifted + _ROUND_HANDICAP * is_round * np.maximum(shifted - 1, 0)
    sphere, pull = np.unravel_index(np.where(allowed, handicapped, np.inf).argmin(), own.shape)
    return int(sphere), int(pull)


def _minimise(
    system: Sensitivity, linear: Linear, centre: np.ndarray, precision: np.ndarray, deadline: float
) -> Linear:
    def cost(own: np.ndarray, squares: float) -> float:
        return squares + float((own - centre) @ precision @ (own - centre))

    damping = 1e-4
    for _ in range(_MAX_STEPS):
        here = linear.normal_equations(slice(None), linear.at)
        before = cost(linear.at, here.squares)
        descent, curvature = here.moment - precision @ (linear.at - centre), here.gram + precision
        unit = np.eye(len(centre)) * (here.gram.trace() / len(centre) + 1e-12)
        step = cho_solve(cho_factor(_floored(curvature) + damping * unit), descent)
        promised = float(step @ (2 * descent - curvature @ step))
        if promised <= 1e-12 * before:
            break
        reduction = before - cost(linear.at + step, system.squares(linear.at + step))
        damping = levenberg_marquardt(damping, reduction / promised, 10.0)
        if reduction > 0:
            linear = system.linear(linear.at + step)
            if reduction < _TOLERANCE * before or time.time() > deadline:
                break
    return linear


def _held_out(linear: Linear, centre: np.ndarray, precision: np.ndarray) -> np.ndarray:
    whole, errors = linear.normal_equations(slice(None), centre), linear.errors.copy()
    for block in prior.blocks_of(linear):
        rest = whole - linear.normal_equations(block, centre)
        move = np.linalg.lstsq(rest.gram + precision, rest.moment)[0]
        errors[block] -= linear.jacobian[block] @ (centre + move - linear.at)
    return errors


def _floored(matrix: np.ndarray) -> np.ndarray:
    """Positive definite despite rounding."""
    return matrix + 1e-13 * matrix.trace() * np.eye(len(matrix))
