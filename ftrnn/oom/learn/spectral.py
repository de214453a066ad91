"""Spectral learning: one SVD of the weighted Hankel matrix gives the characteriser of every dimension."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal, get_args

import numpy as np

from ftrnn.checks import check_choice
from ftrnn.errors import InputError
from ftrnn.oom.learn import equations, solvers
from ftrnn.oom.learn.hankel import Hankel, Weights
from ftrnn.oom.learn.linear_algebra import RANK_TOLERANCE
from ftrnn.oom.system import SequentialSystem

Solver = Literal["ls", "tls"]
SOLVERS: tuple[str, ...] = get_args(Solver)

# Up to this many words, the whole SVD takes under a second.
_ALWAYS_WHOLE = 1024
# A system is solved together with those up to this many times as large.
CORNER = 5


def truncates(words: int, most: int | None) -> bool:
    """Whether a truncated SVD of so many words, for dimensions up to `most`, is worth its small error."""
    return most is not None and words > max(_ALWAYS_WHOLE, 2 * (most + equations.SPARE_VECTORS))


@dataclass(frozen=True, eq=False)
class Subspace:
    """The SVD of the weighted Hankel matrix, cut at its numerical rank. `Subspace.of` makes one.

    Parameters
    ----------
    weights : Weights
        D_Y and D_X.
    left : ndarray (futures, rank)
        The left singular vectors U.
    singular_values : ndarray (rank,)
        From the largest down.
    right : ndarray (pasts, rank) or None
        The right singular vectors V. The stacked matrix has none.
    noise : float
        The total variance of the weighted entries.
    truncated : float
        The sum of the squared singular values that were not computed.
    """

    weights: Weights
    left: np.ndarray
    singular_values: np.ndarray
    right: np.ndarray | None
    noise: float
    truncated: float = 0.0

    @classmethod
    def of(
        cls, hankel: Hankel, weights: Weights, stacked: bool = False, most: int | None = None
    ) -> "Subspace":
        """Decompose D_Y F D_X.

        Parameters
        ----------
        hankel : Hankel
            The blocks.
        weights : Weights
            D_Y and D_X.
        stacked : bool
            Decompose the wider matrix D_Y [F F_1 ... F_n] D_X instead.
        most : int, optional
            The largest dimension that will be asked for. A much larger matrix then gets a randomised SVD.
        """
        solvers.refuse_variables("Subspace.of", weights.rows, weights.columns)
        truncated = 0.0
        if stacked:
            shifted = (hankel.shifted(code).toarray() for code in range(len(hankel.letters)))
            values, left = equations.stacked_svd(weights.apply(x).T for x in chain([hankel.block], shifted))
            left, right = left.T, None
        elif most is not None and truncates(min(hankel.block.shape), most):
            weighted = weights.apply(hankel.block)
            left, values, right = equations.truncated_svd(weighted, most)
            truncated = max(float(np.vdot(weighted, weighted) - values @ values), 0.0)
        else:
            left, values, right = equations.svd(weights.apply(hankel.block))
        rank = int(np.sum(values > RANK_TOLERANCE * values.max(initial=0)))
        if not rank:
            raise InputError("no past is followed by a future in the data. Use shorter words or more data.")
        # A count's variance is its mean, and the shifted blocks together hold each count once more.
        by_row = weights.rows**2 * hankel.future_inflation / hankel.sample_size
        noise = by_row @ abs(hankel.block) @ weights.columns**2 * (1 + stacked)
        right = None if right is None else right[:rank].T
        return cls(weights, left[:, :rank], values[:rank], right, noise, truncated)

    @property
    def rank(self) -> int:
        """The number of singular values."""
        return len(self.singular_values)

    def threshold_dimension(self) -> int:
        """The least dimension that leaves out no more than noise would explain."""
        left_out = self.truncated + np.cumsum(self.singular_values[::-1] ** 2)
        return max(int(np.sum(left_out > self.noise)), 1)

    def characteriser(self, dimension: int) -> np.ndarray:
        """C = U_d' D_Y.

        Parameters
        ----------
        dimension : int
            The number of rows d, which is capped at the rank.
        """
        return self.left[:, :dimension].T * self.weights.rows


@dataclass(frozen=True)
class Spectral:
    """The spectral learner. It runs the graphs of `ftrnn.oom.graphs`, with one SVD for every dimension.

    Parameters
    ----------
    weighted : bool
        Weight rows and columns by `Weights.inverse_deviations`.
    solver : {"ls", "tls"}
        Least squares, or total least squares.
    stacked : bool
        Take the subspace of [F F_1 ... F_n], and not of F alone.

    Examples
    --------
    >>> from ftrnn.oom import WordsOfLength, stages
    >>> hankel = stages.estimate_hankel(stages.Corpus.of("aab" * 200), WordsOfLength(2))
    >>> round(stages.Spectral().learn(hankel, 3)("aa"), 2)
    0.33
    """

    weighted: bool = True
    solver: Solver = "ls"
    stacked: bool = False

    def __post_init__(self) -> None:
        check_choice("solver", self.solver, SOLVERS)

    def subspace(self, hankel: Hankel, most: int | None = None) -> Subspace:
        """Weight the Hankel matrix and decompose it.

        Parameters
        ----------
        hankel : Hankel
            The blocks.
        most : int, optional
            The largest dimension that will be asked for, as in `Subspace.of`.
        """
        weights = Weights.inverse_deviations(hankel) if self.weighted else Weights.uniform(hankel)
        return Subspace.of(hankel, weights, self.stacked, most)

    def learn(self, hankel: Hankel, dimension: int) -> SequentialSystem:
        """Learn one system.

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
        """One system for each dimension, from one SVD.

        Parameters
        ----------
        hankel : Hankel
            The blocks.
        subspace : Subspace
            Their decomposition.
        dimensions : sequence of int
            In rising order.
        """
        if self.solver == "tls" or subspace.right is None:
            solve = solvers.total_least_squares if self.solver == "tls" else solvers.least_squares
            yield from (solve(hankel, subspace.characteriser(d), subspace.weights) for d in dimensions)
            return
        # With Q = D_X V_d, C F Q is the diagonal S_d, so each system is a corner of any larger one.
        large = None
        for d in dimensions:
            if large is None or large.dimension < min(d, subspace.rank):
                size = max(other for other in dimensions if other <= CORNER * d)
                c, q = (
                    subspace.characteriser(size),
                    subspace.weights.columns[:, None] * subspace.right[:, :size],
                )
                if solvers.fits_one_graph(hankel, c):
                    large = solvers.least_squares(hankel, c, subspace.weights)
                else:
                    # A truncated subspace is no better than single precision to begin with.
                    g = (q / subspace.singular_values[:size]).astype("f4" if subspace.truncated else "f8")
                    large = solvers.letter_by_letter(hankel, c, g)
            yield SequentialSystem(large.alphabet, large.sigma[:d], large.tau[:, :d, :d], large.omega[:d])


def typical_state(system: SequentialSystem, hankel: Hankel) -> np.ndarray:
    """The state that best predicts the futures seen from a position picked at random."""
    if np.array_equal(hankel.start_values, hankel.future_values):
        return system.omega
    rows = Weights.inverse_deviations(hankel).rows
    tests = rows[:, None] * system.tests(hankel.futures)
    return equations.pseudo_inverse(tests) @ (rows * hankel.future_values)
