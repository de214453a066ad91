"""Penalties on parameters, as scalar expressions. Multiply them by a strength."""

from collections.abc import Iterable

import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorLike, TensorVariable


def l1(parameters: Iterable[TensorVariable]) -> TensorVariable:
    return sum((pt.abs(x).sum() for x in parameters), pt.zeros(()))


def l2(parameters: Iterable[TensorVariable]) -> TensorVariable:
    """The sum of squares."""
    return sum((pt.sqr(x).sum() for x in parameters), pt.zeros(()))


def asymmetric(
    parameters: Iterable[TensorVariable], sources: TensorLike, targets: TensorLike
) -> TensorVariable:
    """The thesis's eq. 4.7 for any fleet: sum_i targets[i] |p[i] - const(mean of p, weighted by sources)|^2.

    `parameters` are per-system; `sources` and `targets` hold one weight per system. The mean is held
    constant, so no gradient and no curvature reach a source through it.
    """
    shares, pulls = pt.as_tensor(sources) / pt.sum(sources), pt.as_tensor(targets)
    total = pt.zeros(())
    for x in parameters:
        within = tuple(range(1, x.ndim))
        centre = disconnected_grad((pt.expand_dims(shares, within) * x).sum(0))
        total += (pt.expand_dims(pulls, within) * pt.sqr(x - centre)).sum()
    return total
