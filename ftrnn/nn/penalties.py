"""Penalties on parameters, as scalar expressions. Multiply them by a strength."""

from collections.abc import Iterable

import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorLike, TensorVariable


def l1(parameters: Iterable[TensorVariable]) -> TensorVariable:
    """The sum of absolute values, as a scalar expression.

    Parameters
    ----------
    parameters
        The arrays to sum over.
    """
    return sum((pt.abs(x).sum() for x in parameters), pt.zeros(()))


def l2(parameters: Iterable[TensorVariable]) -> TensorVariable:
    """The sum of squares, as a scalar expression.

    Parameters
    ----------
    parameters
        The arrays to sum over.
    """
    return sum((pt.sqr(x).sum() for x in parameters), pt.zeros(()))


def asymmetric(
    parameters: Iterable[TensorVariable], sources: TensorLike, targets: TensorLike
) -> TensorVariable:
    """A pull of some systems toward the mean of others, which leaves those others free (thesis eq. 4.7).

    It is the sum over systems i of targets[i] |p[i] - mean|^2. The mean is held constant, so no gradient
    and no curvature reach a source through it.

    Parameters
    ----------
    parameters
        Arrays p with a row for each system.
    sources
        Each system's weight in the mean.
    targets
        The strength of the pull on each system.
    """
    shares, pulls = pt.as_tensor(sources) / pt.sum(sources), pt.as_tensor(targets)
    total = pt.zeros(())
    for x in parameters:
        within = tuple(range(1, x.ndim))
        centre = disconnected_grad((pt.expand_dims(shares, within) * x).sum(0))
        total += (pt.expand_dims(pulls, within) * pt.sqr(x - centre)).sum()
    return total
