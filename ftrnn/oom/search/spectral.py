"""Candidates from the SVD: growing sets of words, each weighting, and rising dimensions."""

import math

import numpy as np

from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.data.words import FrequentWords, Words
from ftrnn.oom.learn.assembly import assemble
from ftrnn.oom.learn.counting import estimate_hankel
from ftrnn.oom.learn.element_weighted import ElementWeighted
from ftrnn.oom.learn.hankel import Hankel
from ftrnn.oom.learn.spectral import CORNER, Spectral, truncates, typical_state
from ftrnn.oom.limits import TooLargeError
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.search.candidates import Candidate
from ftrnn.oom.search.settings import Learner, dimension_grid, learners, word_choices
from ftrnn.oom.search.stabiliser import tune_stabiliser
from ftrnn.oom.search.state import LARGE, Search
from ftrnn.oom.system import SequentialSystem

# A matrix with more words than this is decomposed only with the weighting that leads.
_COSTLY_WORDS = 1024


def enter_spectral_models(search: Search) -> None:
    choices, tried = word_choices(search.settings, search.training), learners(search.settings)
    for number, words in enumerate(choices):
        count = words.count if isinstance(words, FrequentWords) else 0
        if search.best and count > max(512, 64 * search.best.dimension):
            break  # a small system gains little from a large matrix, whose SVD is the main cost
        if search.best and count > _COSTLY_WORDS:
            tried = {search.best.method: tried[search.best.method]}
        search.fraction_done = 0.5 * number / len(choices)
        search.tick(f"counting words: {words}")
        try:
            _check_time(search, words, next(iter(tried.values())))
            hankel = estimate_hankel(search.training, words)
            for name, learner in tried.items():
                _sweep(search, name, learner, words, hankel, is_last=words is choices[-1])
        except TooLargeError:
            if search.best is None:
                raise
            break
        if search.leader.words is words and search.leader.dimension < LARGE:
            tune_stabiliser(search)
        elif number >= 2 and search.leader.words not in choices[number - 1 :]:
            break  # two larger sets in a row have lost


def stabilised(search: Search, system: SequentialSystem, hankel: Hankel) -> SequenceModel:
    return assemble(search.training.alphabet, system, typical_state(system, hankel), search.stabiliser)


def _sweep(search: Search, name: str, learner: Learner, words: Words, hankel: Hankel, is_last: bool) -> None:
    """Try rising dimensions from one SVD. The curve has several dips, so it is followed past the best."""
    search.tick(f"{name}: decomposing")
    shape, most = hankel.block.shape, _largest_dimension(search, min(hankel.block.shape))
    search.afford(_decomposing(shape, most), f"the SVD of {max(shape):,} words")
    subspace = learner.subspace(hankel, most)
    spectrum, threshold = tuple(subspace.singular_values.tolist()), subspace.threshold_dimension()
    if name != "spectral":
        search.thresholds.append(threshold)
    grid = (
        [threshold] if most is None else dimension_grid(search.settings, len(hankel.letters), subspace.rank)
    )
    if search.best and search.best.dimension >= LARGE:
        grid = [d for d in grid if 2 * d >= min(search.best.dimension, grid[-1])]

    def attempt(system: SequentialSystem) -> Candidate:
        model, dimension = stabilised(search, system, hankel), system.dimension

        def refit(corpus: Corpus) -> SequenceModel:
            _check_time(search, words, learner, dimension)
            larger = estimate_hankel(corpus, words)
            search.tick()
            return stabilised(search, learner.learn(larger, dimension), larger)

        candidate = Candidate(model, name, search.judge(model), refit, words, hankel.futures, spectrum)
        search.enter(candidate)
        search.tick(f"{name}, {words}, dimension {dimension}: {candidate.loss.bits:.4f} bits")
        return candidate

    systems, best, losses, solved = learner.systems(hankel, subspace, grid), None, 0, 0
    together = CORNER if learner in (Spectral(), Spectral(weighted=False)) else 1
    for dimension in grid:
        if dimension > solved:
            solved = max(d for d in grid if d <= together * dimension)
            search.afford(_solving(search, learner, shape, solved), f"dimension {solved:,}")
        latest = attempt(next(systems))
        best, losses = (latest, 0) if best is None or latest.loss.beats(best.loss) else (best, losses + 1)
        if dimension >= max(3 * best.dimension, 24, 2 * threshold) or (dimension >= LARGE and losses >= 3):
            break
    assert best is not None
    if search.leader is best and best.dimension != grid[-1] and (is_last or best.dimension < LARGE):
        for system in learner.systems(hankel, subspace, _neighbours(best.dimension, grid)):
            attempt(system)


def _neighbours(dimension: int, grid: list[int]) -> list[int]:
    """Up to four dimensions between this one and those beside it on the grid."""
    index = grid.index(dimension)
    lower, upper = grid[max(index - 1, 0)], grid[index + 1]
    between = np.r_[np.linspace(lower, dimension, 4), np.linspace(dimension, upper, 4)]
    return sorted(set(between.round().astype(int).tolist()) - set(grid))


def _largest_dimension(search: Search, rank: int) -> int | None:
    """None where the whole spectrum must be known first."""
    if search.settings.dimension == "threshold":
        return None
    return dimension_grid(search.settings, search.training.marker, rank)[-1]


def _check_time(search: Search, words: Words, learner: Learner, dimension: int | None = None) -> None:
    """Before counting: whether the time limit leaves room for a first system from these words."""
    if math.isinf(search.budget.seconds):
        return
    pasts, futures = words.select(search.training)
    shape = (len(futures), len(pasts))
    most = dimension or _largest_dimension(search, min(shape))
    first = most if most and (dimension or search.settings.dimension) else 1
    operations = _decomposing(shape, most) + _solving(search, learner, shape, first)
    search.afford(
        operations, f"learning from {max(shape):,} words" + f" at dimension {first:,}" * (first > 1)
    )


# These two count in the operations of a matrix product that takes as long. The factors are measured.
def _decomposing(shape: tuple[int, ...], most: int | None) -> float:
    return math.prod(shape) * (10 * most if most and truncates(min(shape), most) else 26 * min(shape))


def _solving(search: Search, learner: Learner, shape: tuple[int, ...], d: int) -> float:
    (futures, pasts), letters = shape, search.training.marker
    operations = 2 * d**2 * futures * min(letters, 8) + 5 * d * futures * pasts + 50_000 * d**2
    if learner.solver == "tls":
        operations += 4 * letters * d * pasts**2 + 26 * min(pasts, letters * d) ** 2 * pasts
    if isinstance(learner, ElementWeighted):
        operations += (100 + letters) * 4 * d**2 * futures * pasts
    return operations
