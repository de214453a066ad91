"""Condition one member's belief about one system on labels, by Levenberg-Marquardt."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ftrnn.budget import Deadline
from ftrnn.fleet.learn.sensitivity import Sensitivity
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.belief import Belief, floored
from ftrnn.fleet.model.linear import Linear
from ftrnn.optimize.steps import levenberg_marquardt


def minimise(
    system: Sensitivity,
    linear: Linear,
    prior: Belief,
    label_variance: float,
    deadline: Deadline,
    tolerance: float | None = None,
) -> Linear:
    """The errors at the most probable parameters. It starts from those of `linear`."""
    centre, precision = prior.mean, label_variance * prior.precision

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
            if reduction < (tolerance or defaults.ADAPT_TOLERANCE) * before or deadline.passed:
                break
    return linear
