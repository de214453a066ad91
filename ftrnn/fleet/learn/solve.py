"""Condition one member's belief about one system on labels, by Levenberg-Marquardt."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ftrnn.budget import Deadline
from ftrnn.fleet.learn.sensitivity import Sensitivity
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.belief import Belief, floored
from ftrnn.fleet.model.linear import Linear
from ftrnn.optimize.steps import levenberg_marquardt


def solve(
    errors: Sensitivity,
    linear: Linear,
    choose: Callable[[Linear], Belief],
    label_variance: float,
    deadline: Deadline,
) -> tuple[Belief, Linear]:
    """The prior that `choose` settles on, and the errors at the most probable parameters under it."""
    if not np.isfinite(linear.jacobian).all() or not np.isfinite(linear.errors).all():
        raise FloatingPointError
    tried: list[Belief] = []
    for _ in range(defaults.PRIOR_ROUNDS):
        prior = choose(linear)
        if any(np.array_equal(prior.precision, x.precision) for x in tried):
            break
        tried.append(prior)
        linear = minimise(errors, linear, prior.mean, label_variance * prior.precision, deadline)
    return tried[-1], linear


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
        step = cho_solve(cho_factor(floored(curvature) + damping * unit), descent)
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
