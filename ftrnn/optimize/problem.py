"""What to minimise, as graphs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.gradient import grad
from pytensor.graph import graph_replace
from pytensor.tensor import TensorLike, TensorVariable

from ftrnn.graphs.differentiable import pullback, pushforward
from ftrnn.graphs.recurrence import Recurrence
from ftrnn.optimize.derived import Derived

Loss = Callable[[TensorVariable], TensorVariable]


class Problem:
    """The mean over examples of a loss of a model's outputs, plus a penalty.

    Shared variables that are not trained are read at the start of each fit.

    Parameters
    ----------
    inputs
        The symbolic data, each with one example a row.
    model
        A `Recurrence`, or any expression with one example a row.
    loss
        Maps the model's outputs to one value for each example. It should be convex in them.
    penalty
        A scalar expression of the parameters.
    hidden
        What structural damping holds still. By default, a recurrence's hidden units.

    Examples
    --------
    >>> import pytensor.tensor as pt
    >>> from ftrnn import nn
    >>> from ftrnn.optimize import Problem
    >>> x, y, net = pt.matrix("x"), pt.matrix("y"), nn.MLP([3, 5, 1])
    >>> problem = Problem([x, y], net(x), nn.squared_error(y), penalty=1e-4 * nn.l2(net.parameters))
    >>> [slope.ndim for slope in problem.gradient(net.parameters)]
    [2, 1, 2, 1]
    """

    def __init__(
        self,
        inputs: Sequence[TensorVariable],
        model: Recurrence | TensorVariable,
        loss: Loss,
        *,
        penalty: TensorVariable | None = None,
        hidden: TensorVariable | None = None,
    ) -> None:
        self.inputs, self.model, self.loss, self.hidden = list(inputs), model, loss, hidden
        self.penalty = pt.as_tensor(0.0 if penalty is None else penalty)
        if self.penalty.ndim:
            raise ValueError("the penalty must be a scalar.")
        if not self.inputs or any(x.ndim == 0 for x in self.inputs):
            raise ValueError(
                "a problem needs inputs with one example a row; use a shared variable for scalars."
            )
        self._derived: dict[tuple, Derived] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_derived": {}}

    @property
    def cost(self) -> TensorVariable:
        """The mean loss plus the penalty, as a scalar expression of the inputs."""
        return self._losses(self._outputs).mean() + self.penalty

    def gradient(self, parameters: Iterable[TensorVariable]) -> list[TensorVariable]:
        """The gradient of the cost.

        Parameters
        ----------
        parameters
            The variables to differentiate by.

        Returns
        -------
        list
            An expression for each parameter, of its shape.
        """
        return grad(self.cost, list(parameters))

    def gauss_newton(
        self, parameters: Iterable[TensorVariable], vectors: Iterable[TensorLike]
    ) -> list[TensorVariable]:
        """The product (J' H J + P) v, without forming a matrix.

        J is the Jacobian of the model's outputs, H the mean loss's Hessian in them, and P the
        penalty's Hessian.

        Parameters
        ----------
        parameters
            The variables to differentiate by.
        vectors
            v: an expression or an array for each parameter, of its shape.

        Returns
        -------
        list
            An expression for each parameter, of its shape.
        """
        by, directions = _paired(parameters, vectors)
        outputs, free, change = self._outputs, self._outputs.type(), self._outputs.type()
        [curved] = pullback([grad(self._losses(free).mean(), free)], [free], [change])
        [pushed] = pushforward([outputs], by, directions)
        curved = graph_replace(curved, {free: outputs, change: pushed}, strict=False)
        of_model = pullback([outputs], by, [curved])
        of_penalty = pullback(
            grad(self.penalty.astype("float64"), by, disconnected_inputs="ignore"), by, directions
        )
        return [(x + y).astype(like.dtype) for x, y, like in zip(of_model, of_penalty, by, strict=True)]

    def hessian(
        self, parameters: Iterable[TensorVariable], vectors: Iterable[TensorLike]
    ) -> list[TensorVariable]:
        """The product of the cost's exact Hessian with a vector, without forming a matrix.

        Parameters
        ----------
        parameters
            The variables to differentiate by.
        vectors
            An expression or an array for each parameter, of its shape.

        Returns
        -------
        list
            An expression for each parameter, of its shape.
        """
        by, directions = _paired(parameters, vectors)
        return pullback(self.gradient(by), by, directions)

    @property
    def _outputs(self) -> TensorVariable:
        return self.model.outputs if isinstance(self.model, Recurrence) else self.model

    def _losses(self, outputs: TensorVariable) -> TensorVariable:
        losses = self.loss(outputs)
        if losses.ndim == 0:
            raise ValueError("the loss must give one value per example, not their sum or mean.")
        return losses.sum(tuple(range(1, losses.ndim))) if losses.ndim > 1 else losses

    def _derive(self, parameters: Sequence[SharedVariable], precision: Any, second: bool) -> Derived:
        """Derived once for a set of parameters, whatever their sizes are then or later."""
        key = (*parameters, np.dtype(precision).name, second)
        if key not in self._derived:
            self._derived[key] = Derived(self, list(parameters), precision, second)
        return self._derived[key]


def _paired(
    parameters: Iterable[TensorVariable], vectors: Iterable[TensorLike]
) -> tuple[list[TensorVariable], list[TensorVariable]]:
    by, directions = list(parameters), [pt.as_tensor(x) for x in vectors]
    if [x.ndim for x in by] != [x.ndim for x in directions]:
        raise ValueError("vectors must hold one array for each parameter, of that parameter's shape.")
    return by, [x.astype(like.dtype) for x, like in zip(directions, by, strict=True)]
