"""A problem's curvature as a SciPy `LinearOperator`."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pytensor.compile import SharedVariable
from scipy.sparse.linalg import LinearOperator

from ftrnn.graphs.stacked import stepping
from ftrnn.optimize.batches import Column
from ftrnn.optimize.curvature import Linearisation
from ftrnn.optimize.objective import Objective, checked_parameters
from ftrnn.optimize.problem import Problem
from ftrnn.optimize.settings import Settings


def curvature_operator(
    problem: Problem,
    parameters: Sequence[SharedVariable],
    data: Sequence[Column],
    *,
    curvature: Literal["gauss-newton", "hessian"] = "gauss-newton",
    precision: Literal["float32", "float64"] = "float64",
) -> LinearOperator:
    """The cost's curvature at the parameters' present values. All products share one forward pass.

    Parameters
    ----------
    problem
        The cost.
    parameters
        The shared variables to differentiate by. A vector holds them in this order, each flattened
        as by `ravel`.
    data
        One array for each input of the problem, with one example a row.
    curvature
        The matrix of `Problem.gauss_newton`, J' H J + P, or of `Problem.hessian`. Neither is damped.
    precision
        Of the products.

    Returns
    -------
    scipy.sparse.linalg.LinearOperator
        A symmetric matrix, for `conjugate_gradient` or for SciPy's solvers.

    Examples
    --------
    >>> import numpy as np, pytensor.tensor as pt
    >>> from ftrnn import nn
    >>> from ftrnn.optimize import Problem, curvature_operator
    >>> x, y, w = pt.matrix("x"), pt.vector("y"), nn.parameter(np.zeros(2), "w")
    >>> problem = Problem([x, y], x @ w, nn.squared_error(y))
    >>> matrix = curvature_operator(problem, [w], [np.diag([2.0, 4.0]), np.ones(2)])
    >>> (matrix @ np.eye(2)).tolist()
    [[2.0, 0.0], [0.0, 8.0]]
    """
    Settings(curvature=curvature, precision=precision)  # checks the two
    parameters = checked_parameters(parameters)
    objective = Objective(problem, parameters, precision, curvature == "hessian")
    space, values = objective.space, [x.get_value() for x in parameters]
    # Where each element of the user's vector lies in the optimiser's.
    order = np.concatenate([x.ravel() for x in space.unpack(np.arange(space.size))])
    at, tiles = space.pack(values), objective.examples(data).draw(None, np.random.default_rng(0))
    with stepping():
        model, penalty = Linearisation(objective, at, tiles), objective.penalty(at)

    def product(vector: np.ndarray) -> np.ndarray:
        inner = np.empty(space.size)
        inner[order] = np.ravel(vector)
        with stepping():
            of_model = model.hessian(inner) if curvature == "hessian" else model.gauss_newton(inner)
            return (of_model + penalty.product(inner))[order]

    return LinearOperator((space.size, space.size), product, product, dtype=np.float64)
