"""The Hankel blocks: all that a learner sees of the data, whatever its kind."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ftrnn.oom.system import SequentialSystem, Word


@dataclass(frozen=True, eq=False)
class Hankel:
    """Values of f on pasts x (columns) and futures y (rows)."""

    letters: tuple[Hashable, ...]
    futures: tuple[Word, ...]
    block: np.ndarray  # F[y, x] = f(xy)
    shifted_blocks: sparse.csr_array  # F_z[y, x] = f(xzy), one letter below another
    past_values: np.ndarray  # f(x)
    future_values: np.ndarray  # f(y), from a typical position
    start_values: np.ndarray  # f(y), from the start of a sequence
    letter_values: np.ndarray  # f(z)
    future_inflation: np.ndarray  # how much rarer y is in the data than f(y), since its actions must be taken
    sample_size: float

    @classmethod
    def exact(cls, system: SequentialSystem, pasts: Sequence[Word], futures: Sequence[Word]) -> "Hankel":
        """The blocks of a known system, without noise."""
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
        rows = len(self.futures)
        return self.shifted_blocks[code * rows : (code + 1) * rows]

    def variances(self, values: np.ndarray) -> np.ndarray:
        """Of estimates whose true values, one row per future, are these.

        A count's variance is about its mean; one added count keeps the weights of empty cells finite.
        """
        one_count = self.future_inflation[:, None] / self.sample_size
        return (abs(values) + one_count) * one_count


@dataclass(frozen=True, eq=False)
class Weights:
    """The diagonals of D_Y and D_X, which even out the noise in D_Y F D_X."""

    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def uniform(cls, hankel: Hankel) -> "Weights":
        return cls(np.ones_like(hankel.future_values), np.ones_like(hankel.past_values))

    @classmethod
    def inverse_deviations(cls, hankel: Hankel) -> "Weights":
        rows = hankel.sample_size * hankel.variances(hankel.future_values[:, None])[:, 0]
        return cls(rows**-0.5, (abs(hankel.past_values) + 1 / hankel.sample_size) ** -0.5)

    def apply(self, block: np.ndarray) -> np.ndarray:
        return self.rows[:, None] * block * self.columns
