"""From CG's iterates to a safe step: backtracking, the damping rule and the line search."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ftrnn.optimize.solver import Iterate

ValueAfter = Callable[[np.ndarray], float]

_SUFFICIENT_DECREASE = 1e-2


def backtrack(iterates: Sequence[Iterate], value_after: ValueAfter) -> tuple[Iterate, float]:
    """Go back through the iterates for as long as the true objective improves."""
    best, lowest = iterates[-1], value_after(iterates[-1].point)
    for iterate in reversed(iterates[:-1]):
        value = value_after(iterate.point)
        if value >= lowest and math.isfinite(lowest):
            break
        best, lowest = iterate, value
    return best, lowest


def levenberg_marquardt(damping: float, reduction_ratio: float, factor: float) -> float:
    """Trust the quadratic more when it foretold the reduction, and less when it did not."""
    if reduction_ratio > 0.75:
        return damping / factor
    return damping if reduction_ratio >= 0.25 else damping * factor


def line_search(
    step: np.ndarray, value_after: ValueAfter, before: float, after: float, slope: float, shrink: float
) -> tuple[float, float]:
    """Armijo's rule from the full step, whose value is `after`. Gives the length and its value."""
    length = 1.0
    while not after <= before + _SUFFICIENT_DECREASE * length * min(slope, 0):
        length *= shrink
        if length < 1e-2:
            return 0.0, before
        after = value_after(length * step)
    return length, after
