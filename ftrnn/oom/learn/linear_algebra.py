"""The two decompositions beneath the learners, as expressions that can be differentiated."""

from functools import cache
from typing import Any

import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.gradient import disconnected_type
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.tensor import TensorVariable

RANK_TOLERANCE = 1e-10

# Each node is one large BLAS or LAPACK call, so generating code would cost seconds and gain nothing.
# Inner graphs are inlined, or they would be compiled all the same.
INTERPRETED = Mode(linker="py", optimizer=RewriteDatabaseQuery(["inline_ofg_expansion"]))


def pseudo_inverse(matrix: TensorVariable) -> TensorVariable:
    left, values, right = pt.linalg.svd(matrix, full_matrices=False)
    kept = values > RANK_TOLERANCE * values[0]
    return pt.dot(right.T * (kept / pt.where(kept, values, 1)), left.T)


def leading_vectors(matrix: TensorVariable, count: Any) -> TensorVariable:
    """The first left singular vectors, as columns.

    PyTensor's own derivative divides by every singular value, and those of a Hankel matrix end in zeros.
    This one divides only by the gaps beside the leading values.
    """
    return _leading_vectors()(matrix.astype("float64"), pt.as_tensor(count).astype("int64"))


@cache
def _leading_vectors() -> OpFromGraph:
    matrix, count = pt.dmatrix(), pt.lscalar()
    leading = pt.linalg.svd(matrix, full_matrices=False)[0][:, :count]
    return OpFromGraph([matrix, count], [leading], pullback=_pullback, inline=True)


def _pullback(inputs: list, outputs: list, cotangents: list) -> list:
    """First-order perturbation of the eigenvectors of M M'."""
    (matrix, count), (cotangent,) = inputs, cotangents
    left, values, _ = pt.linalg.svd(matrix, full_matrices=False)
    along, squares = pt.dot(left.T, cotangent), values**2
    gaps = squares[:count] - squares[:, None]
    inside = pt.dot(left, along / pt.where(pt.eq(gaps, 0), float("inf"), gaps))
    outside = (cotangent - pt.dot(left, along)) / squares[:count]
    by_product = pt.dot(inside + outside, left[:, :count].T)
    return [pt.dot(by_product + by_product.T, matrix), disconnected_type()]
