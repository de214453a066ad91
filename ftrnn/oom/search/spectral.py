"""Candidates from the SVD: growing sets of words, each weighting, and rising dimensions."""

import numpy as np

from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.data.words import FrequentWords, Words
from ftrnn.oom.learn.counting import estimate_hankel
from ftrnn.oom.learn.hankel import Hankel
from ftrnn.oom.learn.spectral import typical_state
from ftrnn.oom.limits import TooLargeError
from ftrnn.oom.model import SequenceModel, assemble
from ftrnn.oom.report import Trial
from ftrnn.oom.search.candidates import Candidate, Contest, beats
from ftrnn.oom.search.settings import Learner, dimension_grid, learners, word_choices
from ftrnn.oom.system import SequentialSystem


def enter_spectral_models(contest: Contest) -> None:
    choices = word_choices(contest.settings, contest.training)
    for number, words in enumerate(choices):
        count = words.count if isinstance(words, FrequentWords) else 0
        if contest.best and count > max(512, 64 * contest.best.model.dimension):
            break  # a small system gains little from a large matrix, whose SVD is the main cost
        contest.fraction_done = 0.5 * number / len(choices)
        contest.tick(f"counting words: {words}")
        try:
            hankel = estimate_hankel(contest.training, words)
            for name, learner in learners(contest.settings).items():
                _sweep(contest, name, learner, words, hankel)
        except TooLargeError:
            if contest.best is None:
                raise
            break
        if contest.leader.words is words:
            contest.tune_stabiliser()
        elif number >= 2 and contest.leader.words is not choices[number - 1]:
            break  # two larger sets in a row have lost


def stabilised(contest: Contest, system: SequentialSystem, hankel: Hankel) -> SequenceModel:
    return assemble(contest.training.alphabet, system, typical_state(system, hankel), contest.stabiliser)


def _sweep(contest: Contest, name: str, learner: Learner, words: Words, hankel: Hankel) -> None:
    """Try rising dimensions from one SVD. The curve has several dips, so it is followed past the best."""
    contest.tick(f"{name}: decomposing")
    subspace, best = learner.subspace(hankel), None
    spectrum, threshold = tuple(subspace.singular_values.tolist()), subspace.threshold_dimension()
    if contest.settings.dimension == "threshold":
        dimensions = [threshold]
    else:
        dimensions = dimension_grid(contest.settings, len(hankel.letters), subspace.rank)

    def attempt(system: SequentialSystem) -> Trial:
        model, dimension = stabilised(contest, system, hankel), system.dimension

        def refit(corpus: Corpus) -> SequenceModel:
            larger = estimate_hankel(corpus, words)
            contest.tick()
            return stabilised(contest, learner.learn(larger, dimension), larger)

        trial = contest.judge(model, name, str(words))
        contest.trials.append(trial)
        contest.offer(Candidate(model, trial, refit, words, hankel.futures, spectrum))
        contest.tick(f"{name}, {words}, dimension {dimension}: {trial.bits:.4f} bits")
        return trial

    for trial in map(attempt, learner.systems(hankel, subspace, dimensions)):
        best = trial if best is None or beats(trial, best) else best
        if trial.dimension >= max(3 * best.dimension, 24, 2 * threshold):
            break
    if contest.leader.trial is best and best.dimension != dimensions[-1]:
        for system in learner.systems(hankel, subspace, _neighbours(best.dimension, dimensions)):
            attempt(system)


def _neighbours(dimension: int, grid: list[int]) -> list[int]:
    """Up to four dimensions between this one and those beside it on the grid."""
    index = grid.index(dimension)
    lower, upper = grid[max(index - 1, 0)], grid[index + 1]
    between = np.r_[np.linspace(lower, dimension, 4), np.linspace(dimension, upper, 4)]
    return sorted(set(between.round().astype(int).tolist()) - set(grid))
