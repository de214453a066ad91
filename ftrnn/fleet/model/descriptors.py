"""Predict a system's own parameters from numbers that describe it, such as a rating or a temperature."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy.spatial.distance import cdist

from ftrnn.fleet.model import defaults

_SHUFFLES = 60


@dataclass(frozen=True)
class Regression:
    """A Gaussian process's mean: a plane in the descriptors, and a smooth departure from it."""

    centre: np.ndarray  # (descriptors,)
    scale: np.ndarray  # (descriptors,): 0 for one that does not help
    curve: np.ndarray  # (2,): the departure's variance and length
    points: np.ndarray  # (sources, descriptors), centred and scaled
    weights: np.ndarray  # (1 + sources, values): a constant, and each point's part
    misses: np.ndarray  # (sources, values): what the others fail to predict of each

    @classmethod
    def fit(cls, descriptors: np.ndarray, values: np.ndarray, effects: np.ndarray) -> "Regression":
        """Each has a row for each source. The `effects` of its values are what errors are measured in.

        A few sources take descriptors up one by one, while those clearly help to predict a source left out.
        """
        centre, spread = descriptors.mean(0), descriptors.std(0)
        standard = (descriptors - centre) / np.where(spread > 0, spread, np.inf)
        effects, used = effects - effects.mean(0), (spread > 0) & (len(values) >= defaults.MANY_SOURCES)
        gram = effects @ effects.T
        while (taken := _next_helpful(standard, used, gram)) is not None:
            used[taken] = True
        points = standard * used
        scale = used / np.where(spread > 0, spread, 1)
        return cls(centre, scale, np.array(defaults.CURVE), points, *_solved(points, values, gram))

    def misses_without(self, source: int, values: np.ndarray) -> np.ndarray:
        """Those of the other sources, had this one never been seen. With it, theirs mirror its own."""
        points, values = np.delete(self.points, source, 0), np.delete(values - values.mean(0), source, 0)
        return _solved(points, values, values @ values.T)[1]

    def __call__(self, descriptors: np.ndarray) -> np.ndarray:
        point = ((descriptors - self.centre) * self.scale)[None]
        return self.weights[0] + _kernel(point, self.points, *self.curve)[0] @ self.weights[1:]


@dataclass(frozen=True)
class Descriptors:
    """What a model has learned of them."""

    columns: tuple[str, ...]
    own: Regression  # of all members' own parameters
    level: Regression | None = None  # of the outputs' means, if the sources have units of their own
    size: Regression | None = None  # of the logarithms of those units' factors
    trial_errors: np.ndarray | None = None  # as `Prior` has them, under the described prior

    @property
    def used(self) -> np.ndarray:
        return np.any([x.scale for x in (self.own, self.level, self.size) if x is not None], 0)

    @property
    def ranges(self) -> np.ndarray:
        """(2, descriptors): the sources' least and greatest, of those that are used; otherwise NaN."""
        found = np.full((2, len(self.columns)), np.nan)
        for x in filter(None, (self.own, self.level, self.size)):
            values = x.centre[x.scale > 0] + x.points[:, x.scale > 0] / x.scale[x.scale > 0]
            found[:, x.scale > 0] = values.min(0), values.max(0)
        return found

    def far(self, descriptors: np.ndarray) -> np.ndarray:
        low, high = self.ranges
        margin = defaults.RANGE_MARGIN * (high - low)
        return (descriptors < low - margin) | (descriptors > high + margin)

    def sources_for(self, descriptors: np.ndarray, members: int) -> np.ndarray:
        """(members, sources, Q): the sources as they would be if they had these descriptors."""
        moved = self.own(descriptors) + self.own.misses - self.own.misses.mean(0)
        return moved.reshape(len(moved), members, -1).swapaxes(0, 1)


def _solved(points: np.ndarray, values: np.ndarray, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the misses."""
    inverse = _inverse(points, _scatters(points)[_errors(points, gram).argmin()])
    weights = inverse[:, 1:] @ values
    return weights, weights[1:] / inverse.diagonal()[1:, None]


def _next_helpful(standard: np.ndarray, used: np.ndarray, gram: np.ndarray) -> int | None:
    """Among few sources a useless descriptor often fits by chance, so it must beat its own shuffles."""

    def with_each(loss: Callable[[np.ndarray, np.ndarray], np.ndarray], order: Sequence[int]) -> np.ndarray:
        tried = (np.column_stack([standard[:, used], standard[order, at]]) for at in np.flatnonzero(~used))
        return np.array([loss(points, gram).min() for points in tried])

    if used.all() or not used.sum() + 3 <= len(gram) < defaults.MANY_SOURCES:
        return None
    before, errors = _errors(standard[:, used], gram).min(), with_each(_errors, range(len(gram)))
    if not errors.min() < before * (1 - 1e-9):
        return None
    best = errors.argmin()
    if errors[best] > defaults.SURE_DESCRIPTOR * before:
        # Left-out errors are mostly those of the outermost source, so they tell orders apart poorly.
        to_beat = with_each(_unlikeliness, range(len(gram)))[best] - 1e-6
        lucky = [with_each(_unlikeliness, order).min() < to_beat for order in _shuffles(len(gram))]
        if np.mean(lucky) > defaults.DESCRIPTOR_LUCK:
            return None
    return int(np.flatnonzero(~used)[best])


def _shuffles(count: int) -> list[Sequence[int]]:
    if math.factorial(count) <= _SHUFFLES:
        return list(map(list, permutations(range(count))))
    rng = np.random.default_rng(0)
    return [rng.permutation(count).tolist() for _ in range(_SHUFFLES)]


def _unlikeliness(points: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """For each scatter, the negative log-likelihood at the best overall variance, but for constants."""
    inverses = np.array([_inverse(points, scatter) for scatter in _scatters(points)])
    return np.log((inverses[:, 1:, 1:] * gram).sum((1, 2))) - np.linalg.slogdet(inverses)[1] / (len(gram) - 1)


def _errors(points: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """The sum of squared errors on sources left out in turn, for each scatter."""
    inverses = np.array([_inverse(points, scatter)[1:, 1:] for scatter in _scatters(points)])
    misses = inverses / inverses.diagonal(0, 1, 2)[..., None]
    return ((misses @ gram) * misses).sum((1, 2))


def _scatters(points: np.ndarray) -> tuple[float, ...]:
    return defaults.SCATTERS if len(points) >= defaults.MANY_SOURCES else defaults.SCATTERS[:3]


def _inverse(points: np.ndarray, scatter: float) -> np.ndarray:
    """Of the kernel's matrix, bordered with ones so that the constant is free."""
    bordered = np.ones((len(points) + 1,) * 2)
    bordered[0, 0], bordered[1:, 1:] = (
        0,
        _kernel(points, points, *defaults.CURVE) + scatter * np.eye(len(points)),
    )
    return np.linalg.inv(bordered)


def _kernel(left: np.ndarray, right: np.ndarray, variance: float, length: float) -> np.ndarray:
    distances = cdist(left, right, "sqeuclidean")
    return left @ right.T + variance * np.exp(-distances / (2 * length**2))
