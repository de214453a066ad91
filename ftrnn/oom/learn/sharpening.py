"""Efficiency sharpening: a model estimate supplies the C of the next, statistically better one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ftrnn.checks import check_count
from ftrnn.errors import InputError
from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.filtering import Filter
from ftrnn.oom.jit import kernel
from ftrnn.oom.learn import equations
from ftrnn.oom.learn.assembly import assemble
from ftrnn.oom.learn.hankel import Hankel, Weights
from ftrnn.oom.learn.linear_algebra import RANK_TOLERANCE
from ftrnn.oom.learn.solvers import least_squares
from ftrnn.oom.limits import MAX_WORD_LENGTH, require_room
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.system import SequentialSystem


def sharpen(hankel: Hankel, system: SequentialSystem) -> SequentialSystem:
    """One round over the Hankel matrix's futures: C = Pi' D_Y^2, where Pi has the rows sigma tau_y.

    D_Y comes from the data, since the model's own f(y) may be negative.

    Parameters
    ----------
    hankel : Hankel
        The blocks to learn from.
    system : SequentialSystem
        The estimate so far, which supplies the characteriser.
    """
    weights = Weights.inverse_deviations(hankel)
    basis, values, _ = equations.svd(weights.rows[:, None] * system.tests(hankel.futures))
    basis = basis[:, values >= RANK_TOLERANCE * values[0]]
    return least_squares(hankel, basis.T * weights.rows, weights)


@dataclass(frozen=True)
class SuffixPasts:
    """The pasts X for `sharpen_by_suffixes`: nodes of the reversed data's suffix tree, within bounds.

    Parameters
    ----------
    min_length : int
        The shortest past.
    max_length : int
        The longest past.
    min_count : int
        How often a past must occur.
    """

    min_length: int = 0
    max_length: int = 8
    min_count: int = 20

    def __post_init__(self) -> None:
        check_count("max_length", self.max_length, 0, MAX_WORD_LENGTH)
        check_count("min_length", self.min_length, 0, self.max_length)
        check_count("min_count", self.min_count, 1, 2**62)

    def assign(self, corpus: Corpus) -> np.ndarray:
        """Number each letter of the corpus by its longest past in X; -1 where it has none.

        Ids are refined one length at a time, so no tree is built. A word that ends at the same positions as
        a shorter one takes all of them over: each past that remains has continuation statistics of its own.

        Parameters
        ----------
        corpus : Corpus
            The training data.
        """
        at = corpus.positions
        ids = np.full(len(corpus.codes), -1)
        ids[at] = -1 if self.min_length else 0
        context, used = np.zeros(len(at), dtype=np.int64), 1
        for length in range(1, self.max_length + 1):
            earlier = corpus.codes[at - length]
            keys = context * (corpus.marker + 1) + earlier
            context = pd.factorize(keys)[0]
            counts = np.bincount(context)
            frequent = counts[context] >= self.min_count
            if length >= self.min_length:
                ids[at[frequent]] = used + context[frequent]
                used += len(counts)
            longer = frequent & (earlier != corpus.marker)
            at, context = at[longer], context[longer]
        ids[ids >= 0] = pd.factorize(ids[ids >= 0])[0]
        return ids


def sharpen_by_suffixes(
    model: SequenceModel, corpus: Corpus, pasts: np.ndarray, tick: Callable[[], None] = lambda: None
) -> SequenceModel:
    """One round with Y = all words, in time linear in the data and with no Hankel matrix.

    Filtering backwards with the reverse model gives b_t, the characteriser applied to all that follows t.
    Column x of C F sums b_t over the positions that `pasts` gives to x, and C F_z sums b_(t+1).

    Parameters
    ----------
    model : SequenceModel
        The estimate so far. It cannot be controlled.
    corpus : Corpus
        The training data.
    pasts : ndarray
        The past of each position, from `SuffixPasts.assign`.
    tick : callable, optional
        Called now and then. It may raise an exception to stop the round.
    """
    if corpus.alphabet.actions:
        raise InputError("suffix-es cannot reverse a controlled process. Use the method es.")
    process, at = model.process, np.flatnonzero(pasts >= 0)
    if not len(at):
        raise InputError("no past is long and frequent enough. Lower min_length or min_count.")
    visits = np.bincount(pasts[at])
    pairs = np.full(len(pasts), -1)
    occurring, pairs[at] = np.unique(
        corpus.codes[at] * np.int64(len(visits)) + pasts[at], return_inverse=True
    )
    require_room(
        (len(occurring) // 2 + 3 * len(visits)) * model.dimension,
        f"{len(visits):,} pasts at dimension {model.dimension}",
        "Lower the dimension (--dimension), or raise min_count.",
    )

    # Single precision halves the memory traffic that bounds this loop; the counts' noise dwarfs its error.
    reverse = SequentialSystem(process.alphabet, model.typical_state, process.tau.mT, process.sigma)
    backwards = Filter(reverse, corpus.alphabet.outcomes, process.sigma, model.stabiliser, np.float32)
    block, firsts = np.zeros((len(visits), model.dimension)), np.zeros((1, model.dimension))
    shifted = np.zeros((len(occurring), model.dimension), dtype=np.float32)
    # The reverse filter reaches position t holding b_(t+1).
    is_first = np.where((corpus.codes == corpus.marker) & (np.roll(corpus.codes, -1) != corpus.marker), 0, -1)
    targets = [(block, np.roll(pasts, -1)[::-1]), (shifted, pairs[::-1]), (firsts, is_first[::-1])]
    for stretch, states in backwards.states(corpus.codes[::-1].copy()):
        tick()
        for totals, rows in targets:
            _add_rows(totals, rows[stretch], states)

    g = equations.regression(block.T, visits**-0.5)
    tau = np.empty_like(process.tau)
    bounds = np.searchsorted(occurring, np.arange(corpus.marker + 1) * len(visits))
    for code, own in enumerate(map(slice, bounds, bounds[1:])):
        tau[code] = shifted[own].T @ g[occurring[own] % len(visits)]
    typical = start = block.sum(axis=0) / len(at)
    if corpus.alphabet.kind != "stationary":
        start = (firsts[0] + typical) / (np.sum(is_first == 0) + 1)
    sharpened = SequentialSystem(process.alphabet, model.typical_state, tau, start)
    return assemble(corpus.alphabet, sharpened, typical, model.stabiliser)


@kernel
def _add_rows(totals: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    for t in range(len(rows)):
        row = rows[t]
        if row >= 0:
            for i in range(values.shape[1]):
                totals[row, i] += values[t, i]
