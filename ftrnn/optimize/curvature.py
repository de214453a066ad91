"""The mean loss's gradient, curvature products and sketches, from one forward pass."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ftrnn.graphs.differentiable import Values
from ftrnn.graphs.stacked import stack
from ftrnn.optimize.batches import Tile
from ftrnn.optimize.objective import Objective
from ftrnn.optimize.passes import Linearised


def streamed_gradient(
    objective: Objective, vector: np.ndarray, tiles: Iterable[Tile]
) -> tuple[float, np.ndarray]:
    """The mean loss and its gradient, with one tile's forward pass in memory at a time."""
    loss, gradient = 0.0, np.zeros(objective.space.size)
    for tile in tiles:
        tile_loss, tile_gradient = Linearisation(objective, vector, [tile]).gradient()
        loss, gradient = loss + tile_loss, gradient + tile_gradient
    return loss, gradient


class Linearisation:
    """The forward pass on a batch at one point, evaluated once and reused by every product."""

    def __init__(self, objective: Objective, vector: np.ndarray, tiles: Iterable[Tile]) -> None:
        self._objective, self._vector, self._space = objective, vector, objective.space
        self._parts: list[tuple[Tile, Linearised, np.ndarray, Values]] = []
        for tile in objective.in_time(tiles):
            model = objective.derived.model.linearise(objective.local(vector, tile.systems), tile)
            shares = tile.shares.astype(objective.precision)
            (slope,), saved = objective.derived.loss_slope.linearise(
                model.outputs, *objective.loss_constants, *tile.data, shares
            )
            self._parts.append((tile, model, slope, saved))

    def gradient(self) -> tuple[float, np.ndarray]:
        loss, gradient = 0.0, np.zeros(self._space.size)
        for tile, model, slope, _ in self._objective.in_time(self._parts):
            loss += self._objective.tile_loss(model.outputs, tile)
            self._add(gradient, model.pull(slope), tile)
        return loss, gradient

    def gauss_newton(self, vector: np.ndarray, structural: float = 0.0) -> np.ndarray:
        """(J' H J + structural * J_h' J_h) v: H is the loss's Hessian in the outputs, h the hidden units."""
        product = np.zeros(self._space.size)
        for tile, model, _, saved in self._objective.in_time(self._parts):
            outputs, hidden = model.push(self._tangents(vector, tile), structural > 0)
            self._add(
                product, model.pull(self._curved(saved, outputs), _held(hidden, tile, structural)), tile
            )
        return product

    def gauss_newton_along(self, vector: np.ndarray, structural: float = 0.0) -> float:
        """v' G v for the matrix G of `gauss_newton`, which needs no pullback."""
        total = 0.0
        for tile, model, _, saved in self._objective.in_time(self._parts):
            outputs, hidden = model.push(self._tangents(vector, tile), structural > 0)
            pairs = zip(
                [outputs, *hidden],
                [self._curved(saved, outputs), *_held(hidden, tile, structural)],
                strict=True,
            )
            total += sum(float((x * y).sum()) for x, y in pairs)
        return total

    def hessian(self, vector: np.ndarray, structural: float = 0.0) -> np.ndarray:
        """(exact Hessian + structural * J_h' J_h) v."""
        product = self.gauss_newton(vector, structural)
        for tile, _, slope, _ in self._objective.in_time(
            self._parts
        ):  # the rest is the gradient of slope . J v
            local, tangents = self._objective.local(self._vector, tile.systems), self._tangents(vector, tile)
            given = [*local[: len(tangents)], *tangents, *local[len(tangents) :]]
            self._add(product, self._objective.derived.model.linearise_tangent(given, tile).pull(slope), tile)
        return product

    def bend(self, step: np.ndarray) -> np.ndarray:
        """J' H (f(x + step) - f(x) - J step): the gradient that the outputs' curving along `step` adds."""
        result = np.zeros(self._space.size)
        for tile, model, _, saved in self._objective.in_time(self._parts):
            straight, _ = model.push(self._tangents(step, tile))
            error = self._objective.outputs(self._vector + step, tile) - model.outputs - straight
            self._add(result, model.pull(self._curved(saved, error)), tile)
        return result

    def squared_gradients(self) -> np.ndarray:
        """The mean over examples of each example's squared gradient."""
        total = np.zeros(self._space.size)
        for tile, model, slope, _ in self._objective.in_time(self._parts):
            roots = np.sqrt(np.where(tile.shares > 0, tile.shares, 1)).astype(slope.dtype)
            rows, systems = self._rows(model.pull_each(slope / _per_example(roots, slope)), tile)
            self._space.add_rows(total, rows**2, systems)
        return total

    def sketch(
        self, rng: np.random.Generator, structural: float = 0.0
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Local rows R, with their systems, such that the mean of R'R is the Gauss-Newton matrix."""
        for tile, model, _, saved in self._objective.in_time(self._parts):
            probe = self._root_of_curvature(saved, _signs(model.outputs.shape, rng, model.outputs.dtype))
            hidden = []
            if structural:
                scale = np.sqrt(structural * tile.shares).astype(probe.dtype)
                signs = [_signs(shape, rng, probe.dtype) for shape in model.hidden_shapes()]
                hidden = [x * _per_example(scale, x) for x in signs]
            yield self._rows(model.pull_each(probe, hidden), tile)

    def _root_of_curvature(self, saved: Values, signs: np.ndarray) -> np.ndarray:
        """H^(1/2) signs, where H may couple the outputs of one step, as a softmax does."""
        diagonal = self._curved(saved, np.ones_like(signs))
        if signs.ndim == 2 or np.allclose(self._curved(saved, signs), diagonal * signs, rtol=1e-4, atol=0):
            return np.sqrt(np.maximum(diagonal, 0)) * signs
        units = np.eye(signs.shape[1], dtype=signs.dtype).reshape(
            -1, 1, signs.shape[1], *[1] * (signs.ndim - 2)
        )
        blocks = np.stack([stack(self._curved(saved, unit * np.ones_like(signs))) for unit in units], -1)
        values, vectors = np.linalg.eigh(np.nan_to_num(blocks))
        return stack((vectors @ (np.sqrt(np.maximum(values, 0)) * stack(signs))[..., None])[..., 0])

    def _curved(self, saved: Values, outputs: np.ndarray) -> np.ndarray:
        return self._objective.derived.loss_slope.push(*saved, outputs)[0]

    def _tangents(self, vector: np.ndarray, tile: Tile) -> Values:
        return self._space.local(vector, tile.systems, self._objective.precision)

    def _add(self, total: np.ndarray, local: Values, tile: Tile) -> None:
        self._space.add_rows(total, self._space.rows(local, len(tile.systems)), tile.systems)

    def _rows(self, local: Values, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        return self._space.rows(local, tile.shares.size), tile.systems.repeat(tile.shares.shape[1])


def _per_example(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), *[1] * (like.ndim - 2), -1)


def _held(hidden: Values, tile: Tile, structural: float) -> Values:
    return [x * _per_example((structural * tile.shares).astype(x.dtype), x) for x in hidden]


def _signs(shape: tuple[int, ...], rng: np.random.Generator, dtype: Any) -> np.ndarray:
    return rng.integers(0, 2, shape, np.int8).astype(dtype) * 2 - 1
