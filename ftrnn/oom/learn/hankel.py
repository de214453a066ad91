"""The Hankel blocks: all that a learner sees of the data, whatever its kind."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ftrnn.oom.limits import require_room
from ftrnn.oom.system import SequentialSystem, Word


@dataclass(frozen=True, eq=False)
class Hankel:
    """Values of the word function f on pasts x (columns) and futures y (rows).

    `estimate_hankel` makes one from data, and `Hankel.exact` from a known system.

    Parameters
    ----------
    letters : tuple
        The letters z, in the order of the shifted blocks.
    futures : tuple of words
        The word of each row.
    block : ndarray (futures, pasts)
        F[y, x] = f(xy).
    shifted_blocks : sparse array (letters * futures, pasts)
        F_z[y, x] = f(xzy), one letter below another.
    past_values : ndarray (pasts,)
        f(x).
    future_values : ndarray (futures,)
        f(y), from a typical position.
    start_values : ndarray (futures,)
        f(y), from the start of a sequence.
    letter_values : ndarray (letters,)
        f(z).
    future_inflation : ndarray (futures,)
        How much rarer y is in the data than f(y), since its actions must be taken.
    sample_size : float
        The number of symbols that were counted.
    """

    letters: tuple[Hashable, ...]
    futures: tuple[Word, ...]
    block: np.ndarray
    shifted_blocks: sparse.csr_array
    past_values: np.ndarray
    future_values: np.ndarray
    start_values: np.ndarray
    letter_values: np.ndarray
    future_inflation: np.ndarray
    sample_size: float

    @classmethod
    def exact(cls, system: SequentialSystem, pasts: Sequence[Word], futures: Sequence[Word]) -> "Hankel":
        """The blocks of a known system, without noise.

        Parameters
        ----------
        system : SequentialSystem
            Gives f.
        pasts : sequence of words
            One for each column.
        futures : sequence of words
            One for each row.
        """
        tests, states = system.tests(futures), system.states(pasts).T
        return cls(
            letters=system.alphabet,
            futures=tuple(map(tuple, futures)),
            block=tests @ states,
            shifted_blocks=sparse.csr_array((tests @ system.tau @ states).reshape(-1, len(pasts))),
            past_values=system.sigma @ states,
            future_values=tests @ system.omega,
            start_values=tests @ system.omega,
            letter_values=system.sigma @ system.tau @ system.omega,
            future_inflation=np.ones(len(futures)),
            sample_size=1e9,  # nominal: it only keeps weights finite
        )

    def shifted(self, code: int) -> sparse.csr_array:
        """The block F_z of one letter.

        Parameters
        ----------
        code : int
            The letter's place in `letters`.
        """
        rows = len(self.futures)
        return self.shifted_blocks[code * rows : (code + 1) * rows]

    def dense_shifted(self) -> np.ndarray:
        """Every F_z, as an array (letters, futures, pasts)."""
        require_room(len(self.letters) * self.block.size, "the dense shifted blocks", "Use fewer words.")
        return self.shifted_blocks.toarray().reshape(-1, *self.block.shape)

    @cached_property
    def transposed_shifted(self) -> sparse.csr_matrix:
        """Every F_z transposed, one below another, as PyTensor's sparse graphs take them."""
        cells, (futures, pasts) = self.shifted_blocks.tocoo(), self.block.shape
        codes, rows = np.divmod(cells.row, futures)
        shape = (len(self.letters) * pasts, futures)
        return sparse.csr_matrix((cells.data, (codes * pasts + cells.col, rows)), shape)

    def variances(self, values: np.ndarray) -> np.ndarray:
        """The variances of estimates. A count's variance is about its mean.

        Parameters
        ----------
        values : ndarray (futures, any)
            The true values. One count is added to each, which keeps the weights of empty cells finite.
        """
        one_count = self.future_inflation[:, None] / self.sample_size
        return (abs(values) + one_count) * one_count


@dataclass(frozen=True, eq=False)
class Weights:
    """The diagonals of D_Y and D_X, which even out the noise in D_Y F D_X.

    Parameters
    ----------
    rows : ndarray (futures,)
        The diagonal of D_Y.
    columns : ndarray (pasts,)
        The diagonal of D_X. The solvers also take a PyTensor variable here.
    """

    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def uniform(cls, hankel: Hankel) -> "Weights":
        """All ones, as in plain spectral learning.

        Parameters
        ----------
        hankel : Hankel
            Gives the sizes.
        """
        return cls(np.ones_like(hankel.future_values), np.ones_like(hankel.past_values))

    @classmethod
    def inverse_deviations(cls, hankel: Hankel) -> "Weights":
        """About one over the root of each word's frequency.

        Parameters
        ----------
        hankel : Hankel
            Gives the frequencies.
        """
        rows = hankel.sample_size * hankel.variances(hankel.future_values[:, None])[:, 0]
        return cls(rows**-0.5, (abs(hankel.past_values) + 1 / hankel.sample_size) ** -0.5)

    def apply(self, block: np.ndarray) -> np.ndarray:
        """D_Y block D_X.

        Parameters
        ----------
        block : ndarray (futures, pasts)
            F, or one of the F_z.
        """
        return self.rows[:, None] * block * self.columns
