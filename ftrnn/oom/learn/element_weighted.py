"""Learning with a weight for every cell of the Hankel blocks (maximum likelihood PCA)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ftrnn.checks import check_choice, check_count
from ftrnn.oom.learn import equations
from ftrnn.oom.learn.hankel import Hankel
from ftrnn.oom.learn.spectral import SOLVERS, Solver, Spectral, Subspace
from ftrnn.oom.limits import require_room
from ftrnn.oom.system import SequentialSystem

# In TLS the n shifted blocks would outvote A and make it nearly singular; this is the slides' lambda squared.
_TRUST_IN_A = 100.0


@dataclass(frozen=True, eq=False)
class LowRank:
    basis: np.ndarray  # (rows, d), orthonormal
    coordinates: np.ndarray  # (d, columns)
    precisions: np.ndarray  # of each coordinate
    costs: tuple[float, ...]  # the weighted squared error after each sweep


def weighted_low_rank(
    matrix: np.ndarray, weights: np.ndarray, basis: np.ndarray, max_sweeps: int = 100, tolerance: float = 1e-5
) -> LowRank:
    """Minimise sum(weights * (basis @ coordinates - matrix)**2) by alternating regressions."""
    costs: list[float] = []
    while True:
        basis = equations.svd(basis)[0]
        coordinates, precisions = equations.weighted_coordinates(basis, matrix, weights)
        costs.append(float(np.sum(weights * (basis @ coordinates - matrix) ** 2)))
        if len(costs) >= max_sweeps or (len(costs) > 1 and costs[-1] >= (1 - tolerance) * costs[-2]):
            return LowRank(basis, coordinates, precisions, tuple(costs))
        basis = equations.weighted_coordinates(coordinates.T, matrix.T, weights.T)[0].T


@dataclass(frozen=True)
class ElementWeighted:
    """Weighted low-rank approximation, then weighted regression row by row ("ls") or weighted TLS.

    Variances come from the row/column weighted fit. Those from the counts themselves would favour cells
    that happen to be low, and bias every value downward.

    Parameters
    ----------
    solver : {"ls", "tls"}
        Least squares, or total least squares.
    max_sweeps : int
        The most rounds of alternating regressions.
    """

    solver: Solver = "ls"
    max_sweeps: int = 100

    def __post_init__(self) -> None:
        check_choice("solver", self.solver, SOLVERS)
        check_count("max_sweeps", self.max_sweeps, 1, 10**6)

    def subspace(self, hankel: Hankel, most: int | None = None) -> Subspace:
        """The row/column weighted SVD, from which the regressions start.

        Parameters
        ----------
        hankel : Hankel
            The blocks.
        most : int, optional
            The largest dimension that will be asked for, as in `Subspace.of`.
        """
        return Spectral().subspace(hankel, most)

    def learn(self, hankel: Hankel, dimension: int) -> SequentialSystem:
        """Learn one system, with a weight for every cell.

        Parameters
        ----------
        hankel : Hankel
            The blocks.
        dimension : int
            It is capped at the numerical rank.
        """
        return next(self.systems(hankel, self.subspace(hankel, dimension), [dimension]))

    def systems(
        self, hankel: Hankel, subspace: Subspace, dimensions: Sequence[int]
    ) -> Iterator[SequentialSystem]:
        """One system for each dimension. Each is a fit of its own.

        Parameters
        ----------
        hankel : Hankel
            The blocks.
        subspace : Subspace
            From `subspace`.
        dimensions : sequence of int
            In rising order.
        """
        for pilot in Spectral().systems(hankel, subspace, dimensions):
            d, letters, words = pilot.dimension, len(hankel.letters), max(hankel.block.shape)
            widest = max(words, letters * d if self.solver == "tls" else 0)
            require_room(
                4 * d * max(d * widest, letters * words),
                f"element-wise weights at dimension {d}",
                "Lower the dimension (--dimension), or use fewer words (--words).",
            )
            yield self._learn(hankel, subspace, pilot)

    def _learn(self, hankel: Hankel, subspace: Subspace, pilot: SequentialSystem) -> SequentialSystem:
        # The work is done on D_Y F D_X, where the regressions are well conditioned.
        d, scale = pilot.dimension, subspace.weights
        tests = subspace.left[:, :d] / scale.rows[:, None]
        states = subspace.characteriser(d) @ hankel.block
        squared_scale = scale.apply(np.ones_like(hankel.block)) ** 2

        def weights(expected: np.ndarray) -> np.ndarray:
            return 1 / (hankel.variances(expected) * squared_scale)

        fit = weighted_low_rank(
            scale.apply(hankel.block), weights(tests @ states), subspace.left[:, :d], self.max_sweeps
        )
        shifted = [
            equations.weighted_coordinates(
                fit.basis, scale.apply(hankel.shifted(code).toarray()), weights(tests @ tau @ states)
            )
            for code, tau in enumerate(pilot.tau)
        ]
        targets = np.vstack([*(block for block, _ in shifted), hankel.past_values * scale.columns])
        precisions = np.vstack([*(p for _, p in shifted), np.full(len(scale.columns), hankel.sample_size)])
        solution = self._solve(fit, targets, precisions)
        omega = fit.basis.T @ (scale.rows * hankel.start_values)  # the row weights are its inverse deviations
        return SequentialSystem(hankel.letters, solution[-1], solution[:-1].reshape(-1, d, d), omega)

    def _solve(self, fit: LowRank, targets: np.ndarray, precisions: np.ndarray) -> np.ndarray:
        """The matrix [tau_1; ...; tau_n; sigma] that takes the coordinates A to the targets."""
        d = len(fit.coordinates)
        groups = [slice(first, first + 8 * d) for first in range(0, len(targets), 8 * d)]
        regress = equations.weighted_coordinates
        solution = np.vstack([regress(fit.coordinates.T, targets[g].T, precisions[g].T)[0].T for g in groups])
        if self.solver == "ls":
            return solution
        stack = weighted_low_rank(
            np.vstack([fit.coordinates, targets]),
            np.vstack([_TRUST_IN_A * fit.precisions, precisions]),
            np.vstack([np.eye(d), solution]),
            self.max_sweeps,
        )
        return stack.basis[d:] @ equations.pseudo_inverse(stack.basis[:d])
