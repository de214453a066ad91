"""The learners' dense algebra as PyTensor graphs with symbolic sizes, each compiled once."""

from collections.abc import Callable, Iterable
from functools import cache, wraps
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.tensor import TensorVariable

RANK_TOLERANCE = 1e-10

# Each node is one large BLAS or LAPACK call, so generating code would cost seconds and gain nothing.
_MODE = Mode(linker="py", optimizer=None)


def compiled(*ranks: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn a function of symbolic tensors of these ranks into a function of arrays."""

    def decorate(graph: Callable[..., Any]) -> Callable[..., Any]:
        @cache
        def function() -> Callable[..., Any]:
            inputs = [pt.tensor(dtype="float64", shape=(None,) * rank) for rank in ranks]
            return pytensor.function(inputs, graph(*inputs), mode=_MODE)

        return wraps(graph)(lambda *arrays: function()(*arrays))

    return decorate


def _pseudo_inverse(matrix: TensorVariable) -> TensorVariable:
    left, values, right = pt.linalg.svd(matrix, full_matrices=False)
    kept = values > RANK_TOLERANCE * values[0]
    return pt.dot(right.T * (kept / pt.where(kept, values, 1)), left.T)


pseudo_inverse = compiled(2)(_pseudo_inverse)


@compiled(2)
def svd(matrix: TensorVariable) -> list[TensorVariable]:
    return pt.linalg.svd(matrix, full_matrices=False)


@compiled(2)
def _triangle(matrix: TensorVariable) -> TensorVariable:
    return pt.linalg.qr(matrix, mode="r")[: matrix.shape[1]]


def stacked_svd(blocks: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Singular values and right singular vectors (rows) of blocks stacked one below another.

    QR folds the stack as it grows, so it is never held whole and its condition number is not squared.
    """
    stack: list[np.ndarray] = []
    rows = 0
    for block in blocks:
        if rows > 6 * block.shape[1]:
            stack, rows = [_triangle(np.vstack(stack))], block.shape[1]
        stack.append(block)
        rows += len(block)
    return svd(_triangle(np.vstack(stack)))[1:]


@compiled(2, 2, 2, 1, 1)
def solve_equations(
    c: TensorVariable, block: TensorVariable, q: TensorVariable, f_x: TensorVariable, f_y: TensorVariable
) -> list[TensorVariable]:
    """G = Q (C F Q)^-1, sigma = f_X G and omega = C f_Y."""
    g = pt.dot(q, _pseudo_inverse(pt.dot(pt.dot(c, block), q)))
    return [g, pt.dot(f_x, g), pt.dot(c, f_y)]


@compiled(2, 2)
def operator(left: TensorVariable, right: TensorVariable) -> TensorVariable:
    """tau_z = C F_z G, where the sparse F_z is already multiplied into one side."""
    return pt.dot(left, right)


@compiled(2, 1)
def regression(coordinates: TensorVariable, column_weights: TensorVariable) -> TensorVariable:
    """Q = D_X (C F D_X)^+, with which the learning equations are a weighted regression."""
    return column_weights[:, None] * _pseudo_inverse(coordinates * column_weights)


@compiled(2, 2, 2)
def weighted_coordinates(
    basis: TensorVariable, targets: TensorVariable, weights: TensorVariable
) -> list[TensorVariable]:
    """For each column x, a_x = (B' W_x B)^-1 B' W_x F[:, x] and the diagonal of its precision B' W_x B."""
    rows, d = basis.shape[0], basis.shape[1]
    products = (basis[:, :, None] * basis[:, None, :]).reshape((rows, d * d))
    precisions = pt.dot(weights.T, products).reshape((weights.shape[1], d, d))
    diagonals = pt.dot(weights.T, basis**2)
    # Scaled to a unit diagonal, each system is as well conditioned as its weights allow.
    scales = (diagonals + 1e-200) ** -0.5
    scaled = precisions * scales[:, :, None] * scales[:, None, :] + 1e-13 * pt.eye(d)
    solved = scales * pt.linalg.solve(scaled, scales * pt.dot((weights * targets).T, basis), b_ndim=1)
    return [solved.T, diagonals.T]
