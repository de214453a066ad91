"""Fit one member's parameters for one system by Levenberg-Marquardt, under the fleet's prior or none."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from ftrnn.budget import Deadline
from ftrnn.fleet.learn.sensitivity import Sensitivity
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.fitted import Prior
from ftrnn.fleet.model.linear import Linear
from ftrnn.fleet.model.prior import Spread, blocks_of
from ftrnn.optimize.steps import levenberg_marquardt


@dataclass(frozen=True)
class Posterior:
    """A Gaussian about the fitted parameters, by the Cholesky factor of its precision."""

    factor: np.ndarray

    @classmethod
    def of(cls, linear: Linear, precision: np.ndarray, noise: float) -> "Posterior":
        gram = linear.normal_equations(slice(None), linear.at).gram
        certainty = (gram + precision) / max(noise, np.mean(linear.errors**2), 1e-12)
        # A unit prior keeps the directions that nothing determines within the range of trained weights.
        return cls(np.linalg.cholesky(_floored(certainty) + np.eye(len(certainty))))

    @property
    def covariance(self) -> np.ndarray:
        return cho_solve((self.factor, True), np.eye(len(self.factor)))

    def deviations(self, rng: np.random.Generator) -> np.ndarray:
        """(draws, Q)."""
        return solve_triangular(self.factor.T, rng.standard_normal((len(self.factor), defaults.DRAWS))).T


@dataclass(frozen=True)
class MemberFit:
    linear: Linear  # at the fitted parameters
    posterior: Posterior
    held_out: np.ndarray  # the error of each label in `linear` when its block is left out
    inflation: float  # of the squared error, that the sources met with as few labels


def solve(
    system: Sensitivity, prior: Prior, member: int, noise: float, shrink: bool, deadline: Deadline
) -> MemberFit:
    """`noise` is the sources' mean squared error."""
    spread, table = Spread.of(prior.own[member]), prior.trial_errors
    linear = system.linear(spread.centre)
    precision, inflation = np.zeros_like(spread.axes), 1.0
    if not np.isfinite(linear.jacobian).all() or not np.isfinite(linear.errors).all():
        raise FloatingPointError
    if not shrink:
        linear = minimise(system, linear, spread.centre, precision, deadline)
    else:
        expected = None if table is None else prior.grid.expected_errors(table, linear.rows)
        tried: list[tuple[float, float]] = []
        for _ in range(defaults.PRIOR_ROUNDS):
            if (choice := prior.grid.choose(linear, spread, expected)) in tried:
                break
            tried.append(choice)
            precision = spread.precision(*choice)
            linear = minimise(system, linear, spread.centre, precision, deadline)
        inflation = 1.0 if expected is None else float(expected.min()) ** 2
    held_out = _held_out(linear, spread.centre, precision)
    return MemberFit(linear, Posterior.of(linear, precision, noise), held_out, inflation)


def minimise(
    system: Sensitivity, linear: Linear, centre: np.ndarray, precision: np.ndarray, deadline: Deadline
) -> Linear:
    def cost(own: np.ndarray, squares: float) -> float:
        return squares + float((own - centre) @ precision @ (own - centre))

    damping = 1e-4
    for _ in range(defaults.ADAPT_STEPS):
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
            if reduction < defaults.ADAPT_TOLERANCE * before or deadline.passed:
                break
    return linear


def _held_out(linear: Linear, centre: np.ndarray, precision: np.ndarray) -> np.ndarray:
    whole, errors = linear.normal_equations(slice(None), centre), linear.errors.copy()
    for block in blocks_of(linear):
        rest = whole - linear.normal_equations(block, centre)
        move = np.linalg.lstsq(rest.gram + precision, rest.moment)[0]
        errors[block] -= linear.jacobian[block] @ (centre + move - linear.at)
    return errors


def _floored(matrix: np.ndarray) -> np.ndarray:
    """Positive definite despite rounding."""
    return matrix + 1e-13 * matrix.trace() * np.eye(len(matrix))
