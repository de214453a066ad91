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
    iterates: list[Iterate]  # the last is the solution
    steps: int
    finite: bool


def conjugate_gradient(
    product: Operator,
    target: np.ndarray,
    precondition: Operator,
    max_steps: int,
    start: np.ndarray | None = None,
    min_progress: float = 0.0,
) -> Solution:
    """Approach the solution of `product(x) = target`.

    It stops early at a direction without positive curvature, or when the quadratic has fallen by less
    than the share `min_progress` a step over the last max(10, steps / 10) steps.
    """
    point, residual = np.zeros_like(target), target
    if start is not None and start.any():
        point, residual = start, target - product(start)
    values = [-0.5 * float(point @ (target + residual))]
    if values[0] > 0:  # the warm start is worse than none
        point, residual, values = np.zeros_like(target), target, [0.0]
    kept, keep_at, finite = [], 1.0, math.isfinite(values[0])
    direction, alignment = np.zeros_like(target), 1.0
    for step in range(1, max_steps + 1):
        preconditioned = precondition(residual)
        previous, alignment = alignment, float(residual @ preconditioned)
        direction = preconditioned + alignment / previous * direction
        curved = product(direction)
        curvature = float(direction @ curved)
        finite = math.isfinite(curvature) and math.isfinite(alignment)
        if not finite or curvature <= 0 or alignment <= 0:
            break
        point = point + alignment / curvature * direction
        residual = residual - alignment / curvature * curved
        values.append(-0.5 * float(point @ (target + residual)))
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
