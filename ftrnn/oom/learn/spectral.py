"""The learning equations, and the ways of choosing their C and Q from one SVD."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal, get_args

import numpy as np

from ftrnn.checks import check_choice
from ftrnn.errors import InputError
from ftrnn.oom.learn import equations
from ftrnn.oom.learn.hankel import Hankel, Weights
from ftrnn.oom.limits import require_operator_room
from ftrnn.oom.system import SequentialSystem

Solver = Literal["ls", "tls"]
SOLVERS: tuple[str, ...] = get_args(Solver)


def learning_equations(hankel: Hankel, c: np.ndarray, q: np.ndarray) -> SequentialSystem:
    """tau_z = C F_z Q (C F Q)^-1, for any C (d, futures) and Q (pasts, d) that make C F Q invertible."""
    if c.shape[1:] + q.shape != (*hankel.block.shape, len(c)):
        rows, columns = hankel.block.shape
        raise InputError(f"C and Q need shapes (d, {rows}) and ({columns}, d), not {c.shape} and {q.shape}.")
    require_operator_room(len(hankel.letters), len(c))
    g, sigma, omega = equations.solve_equations(c, hankel.block, q, hankel.past_values, hankel.start_values)
    tau = np.empty((len(hankel.letters), len(c), len(c)))
    for code in range(len(tau)):
        tau[code] = equations.operator(c, hankel.shifted(code) @ g)
    return SequentialSystem(hankel.letters, sigma, tau, omega)


def least_squares(hankel: Hankel, c: np.ndarray, weights: Weights) -> SequentialSystem:
    """Solve tau_z C F = C F_z by regression, with weighted columns."""
    return learning_equations(hankel, c, equations.regression(c @ hankel.block, weights.columns))


def total_least_squares(hankel: Hankel, c: np.ndarray, weights: Weights) -> SequentialSystem:
    """Solve tau_z C F = C F_z allowing errors on both sides, by one SVD of [A; f(z) A_z; f_X] D_X.

    The slides' U_z U^-1 equals the learning equations with Q = D_X V_d. Weighting A_z by f(z), and not
    by its inverse deviation, keeps the many noisy blocks from outvoting A.
    """
    shifted = (value * (c @ hankel.shifted(code)) for code, value in enumerate(hankel.letter_values))
    blocks = chain([c @ hankel.block], shifted, [hankel.past_values[None]])
    _, right = equations.stacked_svd(block * weights.columns for block in blocks)
    return learning_equations(hankel, c, weights.columns[:, None] * right[: len(c)].T)


def error_controlling(
    hankel: Hankel, c: np.ndarray, max_rounds: int = 1000, tolerance: float = 1e-12
) -> SequentialSystem:
    """Zhao, Jaeger and Thon's iteration Q = (C F)^+, C = (F Q)^+. It converges to spectral learning."""
    q = equations.pseudo_inverse(c @ hankel.block)
    for _ in range(max_rounds):
        previous, c = c, equations.pseudo_inverse(hankel.block @ q)
        q = equations.pseudo_inverse(c @ hankel.block)
        if np.linalg.norm(c - previous) <= tolerance * np.linalg.norm(c):
            break
    return learning_equations(hankel, c, q)


@dataclass(frozen=True, eq=False)
class Subspace:
    """The SVD of the weighted Hankel matrix, cut at its numerical rank."""

    weights: Weights
    left: np.ndarray  # (futures, rank)
    singular_values: np.ndarray
    right: np.ndarray | None  # (pasts, rank); none for the stacked matrix
    noise: float  # the total variance of the weighted entries

    @classmethod
    def of(cls, hankel: Hankel, weights: Weights, stacked: bool = False) -> "Subspace":
        """Decompose D_Y F D_X, or with `stacked` the wider D_Y [F F_1 ... F_n] D_X."""
        shifted = (hankel.shifted(code).toarray() for code in range(len(hankel.letters)))
        if stacked:
            blocks = chain([hankel.block], shifted)
            values, left = equations.stacked_svd(weights.apply(block).T for block in blocks)
            left, right = left.T, None
        else:
            left, values, right = equations.svd(weights.apply(hankel.block))
        rank = int(np.sum(values > equations.RANK_TOLERANCE * values[0]))
        if not rank:
            raise InputError("no past is followed by a future in the data. Use shorter words or more data.")
        variances = hankel.variances(hankel.block) - hankel.variances(np.zeros((1, 1)))
        # The shifted blocks together hold each count once more.
        noise = weights.rows**2 @ variances @ weights.columns**2 * (1 + stacked)
        return cls(weights, left[:, :rank], values[:rank], None if right is None else right[:rank].T, noise)

    @property
    def rank(self) -> int:
        return len(self.singular_values)

    def threshold_dimension(self) -> int:
        """The least dimension that leaves out no more than noise would explain."""
        left_out = np.cumsum(self.singular_values[::-1] ** 2)
        return max(int(np.sum(left_out > self.noise)), 1)

    def characteriser(self, dimension: int) -> np.ndarray:
        """C = U_d' D_Y."""
        return self.left[:, :dimension].T * self.weights.rows


@dataclass(frozen=True)
class Spectral:
    """Spectral learning: plain or row/column weighted, on F or on the stacked matrix."""

    weighted: bool = True
    solver: Solver = "ls"
    stacked: bool = False

    def __post_init__(self) -> None:
        check_choice("solver", self.solver, SOLVERS)

    def subspace(self, hankel: Hankel) -> Subspace:
        weights = Weights.inverse_deviations(hankel) if self.weighted else Weights.uniform(hankel)
        return Subspace.of(hankel, weights, self.stacked)

    def learn(self, hankel: Hankel, dimension: int) -> SequentialSystem:
        """The dimension is capped at the numerical rank."""
        return next(self.systems(hankel, self.subspace(hankel), [dimension]))

    def systems(
        self, hankel: Hankel, subspace: Subspace, dimensions: Sequence[int]
    ) -> Iterator[SequentialSystem]:
        """One system for each dimension, from one SVD."""
        if self.solver == "tls" or subspace.right is None:
            solve = total_least_squares if self.solver == "tls" else least_squares
            yield from (solve(hankel, subspace.characteriser(d), subspace.weights) for d in dimensions)
            return
        # With Q = D_X V_d, C F Q is diagonal, so each system is a corner of any larger one.
        large = None
        for d in dimensions:
            if large is None or large.dimension < min(d, subspace.rank):
                size = max(other for other in dimensions if other <= 4 * d)
                q = subspace.weights.columns[:, None] * subspace.right[:, :size]
                large = learning_equations(hankel, subspace.characteriser(size), q)
            yield SequentialSystem(large.alphabet, large.sigma[:d], large.tau[:, :d, :d], large.omega[:d])


def typical_state(system: SequentialSystem, hankel: Hankel) -> np.ndarray:
    """The state that best predicts the futures seen from a position picked at random."""
    if np.array_equal(hankel.start_values, hankel.future_values):
        return system.omega
    rows = Weights.inverse_deviations(hankel).rows
    tests = rows[:, None] * system.tests(hankel.futures)
    return equations.pseudo_inverse(tests) @ (rows * hankel.future_values)
