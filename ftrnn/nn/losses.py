"""Losses: each maps a model's outputs (examples, ...) to one value per example."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable

Loss = Callable[[TensorVariable], TensorVariable]


def squared_error(
    target: TensorVariable, mask: TensorVariable | None = None, weight: TensorVariable | None = None
) -> Loss:
    """Half the squared error, summed over steps and outputs: a loss for a `Problem`.

    Parameters
    ----------
    target
        Of the outputs' shape.
    mask
        Of the target's shape, and 0 where there is no label. The target may be NaN there.
    weight
        One value for each example, such as `system_weights[system]`.
    """
    return _summed(lambda error: 0.5 * pt.sqr(error), target, mask, weight)


def log_cosh(
    target: TensorVariable, mask: TensorVariable | None = None, weight: TensorVariable | None = None
) -> Loss:
    """ln cosh of the error, which grows only linearly for outliers: a loss for a `Problem`.

    Parameters
    ----------
    target
        Of the outputs' shape.
    mask
        Of the target's shape, and 0 where there is no label. The target may be NaN there.
    weight
        One value for each example, such as `system_weights[system]`.
    """
    return _summed(lambda error: pt.softplus(2 * error) - error - np.log(2), target, mask, weight)


def cross_entropy(
    target: TensorVariable, mask: TensorVariable | None = None, weight: TensorVariable | None = None
) -> Loss:
    """The cross-entropy of a softmax over the outputs' last axis, summed over steps: a loss for a `Problem`.

    The model gives the softmax's arguments, the logits, since the loss is convex in those.

    Parameters
    ----------
    target
        The classes' numbers from 0, with one axis fewer than the outputs; or their probabilities, of the
        outputs' shape.
    mask
        One value for each label, and 0 where there is none.
    weight
        One value for each example.
    """
    target = pt.as_tensor(target)

    def loss(logits: TensorVariable) -> TensorVariable:
        numbered = target.ndim == logits.ndim - 1
        if logits.ndim < 2 or not (numbered or target.ndim == logits.ndim):
            raise ValueError("the logits need an axis of classes, and the target their axes or one fewer.")
        shares = pt.eq(target[..., None], pt.arange(logits.shape[-1])) if numbered else target
        if numbered:  # a number that is no class must not pass as a missing label
            shares = pt.where(shares.any(-1, keepdims=True), shares, np.nan)
        if mask is not None:
            shares = mask[..., None] * pt.where(mask[..., None], shares, 0)
        shifted = logits - disconnected_grad(logits.max(-1, keepdims=True))
        costs = shares * (pt.log(pt.exp(shifted).sum(-1, keepdims=True)) - shifted)
        total = costs.sum(tuple(range(1, costs.ndim)))
        return total if weight is None else weight * total

    return loss


def _summed(
    cost: Loss, target: TensorVariable, mask: TensorVariable | None, weight: TensorVariable | None
) -> Loss:
    def loss(outputs: TensorVariable) -> TensorVariable:
        # The mask multiplies: a prediction that is not finite stays visible where there is no label.
        costs = cost(outputs - target) if mask is None else mask * cost(outputs - pt.where(mask, target, 0))
        total = costs.sum(tuple(range(1, costs.ndim)))
        return total if weight is None else weight * total

    return loss
