"""Approximate inverses of the damped curvature, built from rows of per-example gradients."""

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np
from scipy.linalg import blas, cho_factor

from ftrnn.optimize.solver import Operator
from ftrnn.optimize.space import ParameterSpace

Rows = Iterable[tuple[np.ndarray, np.ndarray]]

# Above this many parameters for one system, a dense factorisation costs more than it saves.
DENSE_LIMIT = 2500
# Sums are exact to about this share of the diagonal; less damping is not definite.
_SINGLE_ROUNDING, _DOUBLE_ROUNDING = 2e-6, 1e-10
# Double precision resolves flatter directions, and up to this many parameters it costs little.
_DOUBLE_LIMIT = 300


class Sketch(Protocol):
    rows_wanted: int

    def absorb(self, rows: Rows, weight: float) -> None:
        """Move the running estimate the share `weight` of the way to these rows' Gram matrix."""

    def inverse(self, diagonal: np.ndarray) -> Operator:
        """About (estimate + diag(diagonal))^-1."""


def sketch_for(space: ParameterSpace, in_time: Callable[[Iterable], Iterable]) -> Sketch:
    return DenseSketch(space) if space.local_size <= DENSE_LIMIT else KroneckerSketch(space, in_time)


def diagonal_inverse(squared_gradients: np.ndarray, diagonal: np.ndarray) -> Operator:
    """Martens' (2010) preconditioner."""
    scale = (squared_gradients + diagonal) ** -0.75
    return lambda vector: scale * vector


class DenseSketch:
    """R'R in blocks. An example touches only the shared parameters and its own system's, so the
    systems' blocks are eliminated one by one and only their Schur complement is factored."""

    def __init__(self, space: ParameterSpace) -> None:
        self._space = space
        shared, own = space.shared_size, space.own_size
        self.rows_wanted = max(shared + own, own * space.systems, 64)
        self._double = shared + own <= _DOUBLE_LIMIT
        self._shared = np.zeros((shared, shared), order="F")  # the lower triangle
        self._own = np.zeros((space.systems, own, shared + own))

    def absorb(self, rows: Rows, weight: float) -> None:
        shared = self._space.shared_size
        self._own *= 1 - weight
        kept = 1 - weight
        for given, systems in rows:
            block = given.astype(float) if self._double else given
            if shared:
                columns = np.ascontiguousarray(block[:, :shared]).T
                update = blas.get_blas_funcs("syrk", [columns])  # the sum takes the precision of the rows
                self._shared, kept = (
                    update(weight, columns, kept, self._shared, lower=True, overwrite_c=True),
                    1.0,
                )
            if self._space.systems:
                present, starts = np.unique(systems, return_index=True)  # rows come sorted by system
                for system, part in zip(present, np.split(block, starts[1:]), strict=True):
                    self._own[system] += weight * (part[:, shared:].T @ part)

    def inverse(self, diagonal: np.ndarray) -> Operator:
        rounding = _DOUBLE_ROUNDING if self._double else _SINGLE_ROUNDING
        while True:
            try:
                return self._factored(diagonal, rounding)
            except np.linalg.LinAlgError:
                if (rounding := rounding * 10) > 1:
                    raise

    def _factored(self, diagonal: np.ndarray, rounding: float) -> Operator:
        space, size = self._space, self._space.shared_size
        shared_diagonal, own_diagonal = space.split(diagonal)
        own = self._own[:, :, size:].copy()
        np.einsum("sii->si", own)[...] += own_diagonal + rounding * np.einsum("sii->si", own)
        whiten = np.linalg.inv(np.linalg.cholesky(own))
        coupling = (whiten @ self._own[:, :, :size]).reshape(space.size - size, size)
        schur = self._shared.astype(float, order="F")
        np.einsum("ii->i", schur)[...] += shared_diagonal[0] + rounding * schur.diagonal()
        if coupling.size:
            schur = blas.dsyrk(-1.0, coupling.T, 1.0, schur, lower=True, overwrite_c=True)
        factor = cho_factor(schur, lower=True, overwrite_a=True, check_finite=False)[0] if size else None

        def solve(vector: np.ndarray) -> np.ndarray:
            (shared,), own = space.split(vector)
            whitened = (whiten @ own[:, :, None]).ravel()
            if size:
                forward = blas.dtrsv(factor, shared - whitened @ coupling, lower=True)
                shared = blas.dtrsv(factor, forward, lower=True, trans=True)
            rest = (whitened - coupling @ shared).reshape(space.systems, 1, space.own_size)
            return np.concatenate([shared, (rest @ whiten).ravel()])

        return solve


class KroneckerSketch:
    """For large models. Each shared matrix is rotated into the eigenvectors of its rows' and its columns'
    second moments, where the curvature is taken as diagonal (EKFAC; George et al., 2018)."""

    rows_wanted = 256

    def __init__(self, space: ParameterSpace, in_time: Callable[[Iterable], Iterable]) -> None:
        self._space, self._in_time = space, in_time
        self._matrices = [
            (columns, shape)
            for columns, shape, own in zip(space.slices, space.shapes, space.is_own, strict=True)
            if not own and len(shape) == 2 and max(shape) <= DENSE_LIMIT
        ]
        self._moments = [[np.zeros((length, length)) for length in shape] for _, shape in self._matrices]
        self._bases: list[list[np.ndarray]] = []
        self._diagonal = np.zeros(space.size)

    def absorb(self, rows: Rows, weight: float) -> None:
        blocks = list(rows)
        for (columns, shape), moments in zip(self._matrices, self._moments, strict=True):
            for axis, moment in enumerate(moments, 1):
                moment *= 1 - weight
                for block, _ in self._in_time(blocks):
                    flat = np.moveaxis(block[:, columns].reshape(-1, *shape), axis, -1).reshape(
                        -1, len(moment)
                    )
                    moment += weight * (flat.T @ flat)
        dtype = blocks[0][0].dtype
        self._bases = [
            [np.linalg.eigh(x)[1].astype(dtype) for x in self._in_time(moments)] for moments in self._moments
        ]
        self._diagonal[:] = 0
        for block, systems in self._in_time(blocks):
            self._space.add_rows(self._diagonal, self._rotated(block) ** 2, systems)

    def inverse(self, diagonal: np.ndarray) -> Operator:
        scale = self._diagonal + diagonal
        return lambda vector: self._rotated(self._rotated(vector[None]) / scale, back=True)[0]

    def _rotated(self, rows: np.ndarray, back: bool = False) -> np.ndarray:
        result = rows.copy()
        for (columns, shape), (left, right) in zip(self._matrices, self._bases, strict=True):
            each = rows[:, columns].reshape(-1, *shape)
            result[:, columns] = (left @ each @ right.T if back else left.T @ each @ right).reshape(
                len(rows), -1
            )
        return result
