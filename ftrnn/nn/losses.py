"""Losses: each maps a model's outputs (examples, ...) to one value per example."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

Loss = Callable[[TensorVariable], TensorVariable]


def squared_error(
    target: TensorVariable, mask: TensorVariable | None = None, weight: TensorVariable | None = None
) -> Loss:
    """Half the squared error, summed over steps and outputs.

    `mask` has the target's shape and is 0 where there is no label; the target may be NaN there.
    `weight` has one value per example, such as `system_weights[system]`.
    """
    return _summed(lambda error: 0.5 * pt.sqr(error), target, mask, weight)


def log_cosh(
    target: TensorVariable, mask: TensorVariable | None = None, weight: TensorVariable | None = None
) -> Loss:
    """ln cosh of the error, which grows only linearly for outliers. Arguments as for `squared_error`."""
    return _summed(lambda error: pt.softplus(2 * error) - error - np.log(2), target, mask, weight)


def _summed(
    cost: Loss, target: TensorVariable, mask: TensorVariable | None, weight: TensorVariable | None
) -> Loss:
    def loss(outputs: TensorVariable) -> TensorVariable:
        # The mask multiplies: a prediction that is not finite stays visible where there is no label.
        costs = cost(outputs - target) if mask is None else mask * cost(outputs - pt.where(mask, target, 0))
        total = costs.sum(tuple(range(1, costs.ndim)))
        return total if weight is None else weight * total

    return loss
