"""The learners' expressions as functions of arrays. Sizes are symbolic, so each is compiled once."""

from collections.abc import Callable, Iterable
from functools import cache, wraps
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor import sparse
from pytensor.tensor import TensorVariable
from scipy.linalg import lu, qr

from ftrnn.oom.learn import expressions, linear_algebra
from ftrnn.oom.learn.expressions import HankelBlocks
from ftrnn.oom.learn.hankel import Hankel
from ftrnn.oom.learn.linear_algebra import INTERPRETED
from ftrnn.oom.system import SequentialSystem

# A randomised SVD is least accurate in its last vectors, so it finds some spare ones.
SPARE_VECTORS = 64


def compiled(*ranks: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn a function of symbolic tensors of these ranks into a function of arrays."""

    def decorate(graph: Callable[..., Any]) -> Callable[..., Any]:
        @cache
        def function() -> Callable[..., Any]:
            inputs = _tensors(*ranks)
            return pytensor.function(inputs, graph(*inputs), mode=INTERPRETED)

        return wraps(graph)(lambda *arrays: function()(*arrays))

    return decorate


def run(solver: Callable[..., Any], hankel: Hankel, *arrays: Any) -> SequentialSystem:
    """Evaluate one of the solvers in `expressions` on the blocks of an estimate."""
    function = _compiled_solver(solver, tuple(map(np.ndim, arrays)))
    blocks = (hankel.block, hankel.transposed_shifted, hankel.past_values, hankel.start_values)
    return SequentialSystem(hankel.letters, *function(*blocks, *arrays))


@cache
def _compiled_solver(solver: Callable[..., Any], ranks: tuple[int, ...]) -> Callable[..., Any]:
    block, past_values, start_values, *others = _tensors(2, 1, 1, *ranks)
    blocks = HankelBlocks(block, sparse.csr_dmatrix(), past_values, start_values)
    return pytensor.function([*blocks, *others], list(solver(blocks, *others)), mode=INTERPRETED)


def _tensors(*ranks: int) -> list[TensorVariable]:
    return [pt.tensor(dtype="float64", shape=(None,) * rank) for rank in ranks]


pseudo_inverse = compiled(2)(linear_algebra.pseudo_inverse)
regression = compiled(2, 1)(expressions.regression)
right_inverse = compiled(2, 2)(expressions.right_inverse)


@compiled(2)
def svd(matrix: TensorVariable) -> list[TensorVariable]:
    return pt.linalg.svd(matrix, full_matrices=False)


def truncated_svd(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first `count` singular triples, by a randomised range finder (Halko, Martinsson and Tropp, 2011).

    The range is found in single precision, whose error is far below the noise of counts. Values under
    a millionth of the first cannot be told from 0 here, and are left out.
    """
    single = matrix.astype(np.float32)
    probes = np.random.default_rng(0).standard_normal((matrix.shape[1], count + SPARE_VECTORS), np.float32)
    spanning = single @ probes
    for factor in (single.T, single):
        spanning = factor @ lu(spanning, permute_l=True, check_finite=False)[0]
    basis = qr(spanning, mode="economic", check_finite=False)[0].astype(np.float64)
    projected = basis.T @ matrix
    squares, rotation = (part[..., ::-1] for part in np.linalg.eigh(projected @ projected.T))
    count = min(count, int(np.sum(squares > 1e-12 * squares[0])))
    values, rotation = np.sqrt(squares[:count]), rotation[:, :count].copy()
    return basis @ rotation, values, rotation.T @ projected / values[:, None]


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
