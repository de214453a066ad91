"""Preconditioned conjugate gradients, with the stopping rule and kept iterates of Martens (2010)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Operator = Callable[[np.ndarray], np.ndarray]

# Iterates are kept at steps ceil(1.3 ** j), for backtracking.
_KEEP_GROWTH = 1.3


@dataclass(frozen=True)
class Iterate:
    point: np.ndarray
    value: float  # of the quadratic x'Ax / 2 - b'x


@dataclass(frozen=True)
class Solution:
    """What `conjugate_gradient` found.

    Parameters
    ----------
    iterates
        Some of the points on the way, each with its `point` and the quadratic's `value`, for backtracking.
    steps
        The number of steps taken.
    finite
        False if a product was infinite or NaN.
    """

    iterates: list[Iterate]
    steps: int
    finite: bool

    @property
    def point(self) -> np.ndarray:
        """The solution: the last iterate."""
        return self.iterates[-1].point


def conjugate_gradient(
    product: Operator,
    target: np.ndarray,
    precondition: Operator | None = None,
    max_steps: int | None = None,
    start: np.ndarray | None = None,
    min_progress: float = 0.0,
    *,
    curvature_along: Callable[[np.ndarray], float] | None = None,
) -> Solution:
    """Approach the x that solves A x = b for a symmetric A, by lowering the quadratic x'Ax / 2 - b'x.

    It stops early at a direction without positive curvature.

    Parameters
    ----------
    product
        Gives A v for a vector v. A SciPy `LinearOperator` serves.
    target
        The vector b.
    precondition
        Gives about A^-1 v.
    max_steps
        By default, the length of b.
    start
        A first guess. It is dropped if it is worse than zero.
    min_progress
        Stop once the quadratic has fallen by less than this share a step, over the last tenth of the
        steps and at least ten.
    curvature_along
        Gives v'Av, where that is cheaper than A v. The last step needs no more.

    Returns
    -------
    Solution
        Its `point` is x.

    Examples
    --------
    >>> import numpy as np
    >>> from ftrnn.optimize import conjugate_gradient
    >>> matrix = np.array([[2.0, 1.0], [1.0, 3.0]])
    >>> conjugate_gradient(matrix.dot, np.array([4.0, 7.0])).point.round(9).tolist()
    [1.0, 2.0]
    """
    target = np.asarray(target, float)
    max_steps = len(target) if max_steps is None else max_steps
    point, residual = np.zeros_like(target), target
    if start is not None and start.any():
        point, residual = start, target - product(start)
    values = [-0.5 * float(point @ (target + residual))]
    if values[0] > 0:  # the warm start is worse than none
        point, residual, values = np.zeros_like(target), target, [0.0]
    kept, keep_at, finite = [], 1.0, math.isfinite(values[0])
    direction, alignment = np.zeros_like(target), 1.0
    for step in range(1, max_steps + 1):
        preconditioned = residual if precondition is None else precondition(residual)
        previous, alignment = alignment, float(residual @ preconditioned)
        direction = preconditioned + alignment / previous * direction
        if step == max_steps and curvature_along is not None:
            curvature = curvature_along(direction)
        else:
            curved = product(direction)
            curvature = float(direction @ curved)
        finite = math.isfinite(curvature) and math.isfinite(alignment)
        if not finite or curvature <= 0 or alignment <= 0:
            break
        point = point + alignment / curvature * direction
        values.append(values[-1] - 0.5 * alignment / curvature * alignment)
        if step < max_steps:
            residual = residual - alignment / curvature * curved
        if step >= keep_at:
            kept.append(Iterate(point, values[-1]))
            while math.ceil(keep_at) <= step:
                keep_at *= _KEEP_GROWTH
        span = max(10, step // 10)
        if step > span and values[-1] < 0 and 1 - values[-1 - span] / values[-1] < span * min_progress:
            break
    if not kept or kept[-1].point is not point:
        kept.append(Iterate(point, values[-1]))
    return Solution(kept, len(values) - 1, finite)
