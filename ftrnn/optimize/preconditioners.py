"""Approximate inverses of the damped curvature, built from rows of per-example gradients."""

import math
from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np
from scipy.linalg import blas, cho_factor

from ftrnn.optimize.solver import Operator
from ftrnn.optimize.space import ParameterSpace

Rows = Iterable[tuple[np.ndarray, np.ndarray]]

# Above this many parameters for one system, a dense factorisation costs more than it saves.
DENSE_LIMIT = 2500
# Likewise above this many own parameters of all systems together, since each needs a row of the sketch.
_OWN_LIMIT = 2500
# Among many systems each has few examples in a batch, so its own parameters take this share of a step.
_DEPARTURE_SHARE = 0.3
# Sums are exact to about this share of the diagonal; less damping is not definite.
_SINGLE_ROUNDING, _DOUBLE_ROUNDING = 2e-6, 1e-10
# Double precision resolves flatter directions, and up to this many parameters it costs little.
_DOUBLE_LIMIT = 300


class Sketch(Protocol):
    rows_wanted: int
    is_rough: bool  # whether it leaves much to conjugate gradients

    def absorb(self, rows: Rows, weight: float) -> None:
        """Move the running estimate the share `weight` of the way to these rows' Gram matrix."""

    def inverse(self, diagonal: np.ndarray) -> Operator:
        """About (estimate + diag(diagonal))^-1."""


def sketch_for(space: ParameterSpace, in_time: Callable[[Iterable], Iterable], dense: bool = True) -> Sketch:
    if dense and space.local_size <= DENSE_LIMIT and space.own_size * space.systems <= _OWN_LIMIT:
        return DenseSketch(space)
    return PooledSketch(space, in_time) if space.own_size else KroneckerSketch(space, in_time)


def diagonal_inverse(squared_gradients: np.ndarray, diagonal: np.ndarray) -> Operator:
    """Martens' (2010) preconditioner."""
    scale = (squared_gradients + diagonal) ** -0.75
    return lambda vector: scale * vector


class DenseSketch:
    """R'R in blocks. An example touches only the shared parameters and its own system's, so the
    systems' blocks are eliminated one by one and only their Schur complement is factored."""

    is_rough = False

    def __init__(self, space: ParameterSpace) -> None:
        self._space = space
        shared, own = space.shared_size, space.own_size
        self.rows_wanted = max(shared + own, max(own, 2) * space.systems, 64)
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
    """For large models without systems. Each array is rotated into the eigenvectors of its rows' and its
    columns' second moments, where the curvature is taken as diagonal (EKFAC; George et al., 2018)."""

    rows_wanted = 256
    is_rough = True

    def __init__(self, space: ParameterSpace, in_time: Callable[[Iterable], Iterable]) -> None:
        shapes = [(shape[0], math.prod(shape[1:])) if shape else (1, 1) for shape in space.shapes]
        self._arrays = [(x, _Eigenbasis(y)) for x, y in zip(space.slices, shapes, strict=True) if all(y)]
        self._in_time = in_time

    def absorb(self, rows: Rows, weight: float) -> None:
        blocks = [block for block, _ in rows]
        for columns, basis in self._arrays:
            basis.absorb([x[:, columns] for x in blocks], weight, self._in_time)

    def inverse(self, diagonal: np.ndarray) -> Operator:
        inverses = [(columns, basis.inverse(diagonal[columns])) for columns, basis in self._arrays]

        def solve(vector: np.ndarray) -> np.ndarray:
            result = np.empty_like(vector)
            for columns, inverse in inverses:
                result[columns] = inverse(vector[columns])
            return result

        return solve


class _Eigenbasis:
    """Of one matrix's gradients. A side that is too long to factor is not rotated."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape = shape
        self._moments = {axis: np.zeros((x, x)) for axis, x in enumerate(shape) if 1 < x <= DENSE_LIMIT}
        self._bases = {axis: np.eye(len(x)) for axis, x in self._moments.items()}
        self.variances = np.zeros(shape)

    def absorb(
        self, blocks: list[np.ndarray], weight: float, in_time: Callable[[Iterable], Iterable]
    ) -> None:
        blocks = [x.reshape(-1, *self._shape) for x in blocks]
        for axis, moment in self._moments.items():
            moment *= 1 - weight
            for block in in_time(blocks):
                flat = np.moveaxis(block, 1 + axis, -1).reshape(-1, len(moment))
                moment += weight * (flat.T @ flat)
        bases = {axis: np.linalg.eigh(x)[1] for axis, x in in_time(self._moments.items())}
        # The variances so far move into the new bases, as those of independent terms would.
        turns = {axis: (self._bases[axis].T @ x) ** 2 for axis, x in bases.items()}
        fresh = sum((_rotated(x, bases) ** 2).sum(0) for x in in_time(blocks))
        self.variances = (1 - weight) * _rotated(self.variances, turns) + weight * fresh
        self._bases = bases

    def inverse(self, diagonal: np.ndarray) -> Operator:
        bases, shape = self._bases, self._shape
        back = {axis: x.T for axis, x in bases.items()}
        scale = self.variances + _rotated(diagonal.reshape(shape), {axis: x**2 for axis, x in bases.items()})
        return lambda x: _rotated(_rotated(x.reshape(-1, *shape), bases) / scale, back).reshape(x.shape)


def _rotated(matrices: np.ndarray, bases: dict[int, np.ndarray]) -> np.ndarray:
    if 1 in bases:
        flat = matrices.reshape(-1, matrices.shape[-1])  # one large product is faster than many small ones
        matrices = (flat @ bases[1].astype(matrices.dtype, copy=False)).reshape(matrices.shape)
    return bases[0].T.astype(matrices.dtype, copy=False) @ matrices if 0 in bases else matrices


class PooledSketch:
    """For many systems, at a cost that does not grow with them: all are taken to have the same curvature.

    The matrix then falls apart in two. The shared parameters and the systems' mean are like a model of one
    system, and each system's departure from that mean has its share of that model's own block.
    """

    rows_wanted = KroneckerSketch.rows_wanted
    is_rough = True

    def __init__(self, space: ParameterSpace, in_time: Callable[[Iterable], Iterable]) -> None:
        self._space = space
        self._together = KroneckerSketch(space.pooled(), in_time)
        self._own = _Eigenbasis((1, space.own_size))
        self._in_time = in_time

    def absorb(self, rows: Rows, weight: float) -> None:
        blocks = list(rows)
        self._together.absorb(blocks, weight)
        self._own.absorb([x[:, self._space.shared_size :] for x, _ in blocks], weight, self._in_time)

    def inverse(self, diagonal: np.ndarray) -> Operator:
        space = self._space
        (shared, own), size = space.split(diagonal), space.shared_size
        together = self._together.inverse(np.concatenate([shared[0], own.sum(0)]))
        apart = self._own.inverse(own.sum(0))

        def solve(vector: np.ndarray) -> np.ndarray:
            (shared,), own = space.split(vector)
            mean = together(np.concatenate([shared, own.sum(0)]))
            departures = apart(own - own.mean(0)) * (_DEPARTURE_SHARE * space.systems)
            return np.concatenate([mean[:size], (mean[size:] + departures).ravel()])

        return solve
