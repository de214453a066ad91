"""Choosing words, weighting, dimension, stabiliser and refinement on held-out data."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from ftrnn.oom.corpus import Corpus
from ftrnn.oom.estimators import estimate_hankel
from ftrnn.oom.filtering import Stabiliser
from ftrnn.oom.hankel import Hankel
from ftrnn.oom.hmm import HmmParameters, baum_welch_steps
from ftrnn.oom.limits import TooLargeError
from ftrnn.oom.model import SequenceModel, assemble
from ftrnn.oom.refinement import Automaton, expectation_maximisation, spectral_start
from ftrnn.oom.report import Trial
from ftrnn.oom.settings import (
    Learner,
    Settings,
    dimension_grid,
    first_stabiliser,
    learners,
    refines,
    word_choices,
)
from ftrnn.oom.sharpening import SuffixPasts, sharpen, sharpen_by_suffixes
from ftrnn.oom.spectral import typical_state
from ftrnn.oom.system import SequentialSystem, Word
from ftrnn.oom.words import FrequentWords, Words

Progress = Callable[[float, str], None]

# In bits per symbol. A later candidate is larger or slower, so a tie goes to the earlier one.
_MARGIN = 2e-5
_STABILISER_GRIDS = {
    "floor": (1e-7, 1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 1e-2, 2e-2),
    "tolerance": (0.001, 0.003, 0.01, 0.02, 0.03, 0.05, 0.1, 0.3, 1.0),
    "replay": (0, 1, 2, 3, 5, 8, 12),
}
# EM is budgeted in arithmetic and not in seconds, so that a fit is reproducible. See `_pass_cost`.
_EM_BUDGET = 1.6e11
_MOST_EM_STATES = 96
_SHRINK = 0.5


class OutOfTimeError(Exception):
    """The search stops, and its best candidate so far stands."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model, its held-out loss, and how to learn it again from more data."""

    model: SequenceModel
    trial: Trial
    refit: Callable[[Corpus], SequenceModel]
    singular_values: np.ndarray
    futures: tuple[Word, ...] = ()


class Search:
    """Each stage offers candidates, and the one with the least loss on `judged` is kept."""

    def __init__(
        self, settings: Settings, training: Corpus, judged: Corpus, deadline: float, progress: Progress
    ) -> None:
        self.settings, self.training, self.judged = settings, training, judged
        self.trials: list[Trial] = []
        self._deadline = deadline
        self._progress, self._done = progress, 0.0
        self._rng = np.random.default_rng(settings.seed)
        self._stabiliser = first_stabiliser(settings, training.alphabet.outcomes)
        self._tunes = settings.stabiliser is None and settings.dimension is None
        self.best: Candidate | None = None
        self._best_words: Words | None = None

    def run(self) -> None:
        if self.settings.method == "hmm":
            self._hidden_markov_models()
        else:
            self._spectral()
        if self.settings.method in ("es", "suffix-es"):
            self._sharpen()
        if refines(self.settings):
            self._refine()
        self._tune_stabiliser()

    def tick(self, note: str = "") -> None:
        """Report progress, and stop if time is up and there is something to show."""
        if note:
            self._progress(self._done, note)
        if self.best is not None and time.monotonic() > self._deadline:
            raise OutOfTimeError

    @property
    def leader(self) -> Candidate:
        assert self.best is not None
        return self.best

    def _judge(self, model: SequenceModel, method: str, words: str) -> Trial:
        score = model.score(self.judged)
        return Trial(method, words, model.dimension, score.bits_per_symbol, score.setback_rate)

    def _offer(self, candidate: Candidate) -> bool:
        better = self.best is None or candidate.trial.bits < self.best.trial.bits - _MARGIN
        if better:
            self.best = candidate
        return better

    def _spectral(self) -> None:
        choices = word_choices(self.settings, self.training)
        for number, words in enumerate(choices):
            if (
                self.best
                and isinstance(words, FrequentWords)
                and words.count > max(512, 64 * self.best.model.dimension)
            ):
                break  # a small system gains little from a large matrix, whose SVD is the main cost
            self._done = 0.5 * number / len(choices)
            self.tick(f"counting words: {words}")
            try:
                hankel = estimate_hankel(self.training, words)
                for name, learner in learners(self.settings).items():
                    self._sweep(name, learner, words, hankel)
            except TooLargeError:
                if self.best is None:
                    raise
                break
            if self._best_words is words:
                self._tune_stabiliser()
            elif number >= 2 and self._best_words is not choices[number - 1]:
                break  # two larger sets in a row have lost

    def _sweep(self, name: str, learner: Learner, words: Words, hankel: Hankel) -> None:
        """Try rising dimensions from one SVD. The curve has several dips, so it is followed well past the best."""
        self.tick(f"{name}: decomposing")
        subspace, best = learner.subspace(hankel), None
        if self.settings.dimension == "threshold":
            dimensions = [subspace.threshold_dimension()]
        else:
            dimensions = dimension_grid(self.settings, len(hankel.letters), subspace.rank)

        def attempt(system: SequentialSystem) -> Trial:
            model = self._model(system, hankel)
            self.trials.append(self._judge(model, name, str(words)))
            refit = partial(self._learn_again, learner, words, model.dimension)
            if self._offer(
                Candidate(model, self.trials[-1], refit, subspace.singular_values, hankel.futures)
            ):
                self._best_words = words
            self.tick(f"{name}, {words}, dimension {model.dimension}: {self.trials[-1].bits:.4f} bits")
            return self.trials[-1]

        for trial in map(attempt, learner.systems(hankel, subspace, dimensions)):
            best = trial if best is None or trial.bits < best.bits - _MARGIN else best
            if trial.dimension >= max(3 * best.dimension, 24, 2 * subspace.threshold_dimension()):
                break
        if len(dimensions) > 1 and self.leader.trial is best:
            for system in learner.systems(hankel, subspace, _neighbours(best.dimension, dimensions)):
                attempt(system)

    def _model(self, system: SequentialSystem, hankel: Hankel) -> SequenceModel:
        return assemble(self.training.alphabet, system, typical_state(system, hankel), self._stabiliser)

    def _learn_again(self, learner: Learner, words: Words, dimension: int, corpus: Corpus) -> SequenceModel:
        hankel = estimate_hankel(corpus, words)
        self.tick()
        return self._model(learner.learn(hankel, dimension), hankel)

    def _tune_stabiliser(self) -> None:
        """Walk each setting along its grid for as long as the loss falls."""
        if not self._tunes:
            return
        self._stabiliser = self.leader.model.stabiliser or self._stabiliser
        for name, grid in _STABILISER_GRIDS.items():
            now = getattr(self._stabiliser, name)
            for values in ([x for x in grid if x > now], [x for x in grid[::-1] if x < now]):
                for value in values:
                    self.tick("tuning the stabiliser")
                    if not self._try_stabiliser(replace(self._stabiliser, **{name: value})):
                        break
                if getattr(self._stabiliser, name) != now:
                    break

    def _try_stabiliser(self, stabiliser: Stabiliser) -> bool:
        if stabiliser.floor * self.training.alphabet.outcomes > 0.5:
            return False
        model, trial = replace(self.leader.model, stabiliser=stabiliser), self.leader.trial
        better = self._offer(
            replace(self.leader, model=model, trial=self._judge(model, trial.method, trial.words))
        )
        if better:
            self._stabiliser = stabiliser
        return better

    def _sharpen(self) -> None:
        """Rounds do not improve steadily, so the best is kept, and that may be the start."""
        start = self.leader

        def refit(rounds: int, corpus: Corpus) -> SequenceModel:
            return deque(islice(self._sharpened(start.refit(corpus), corpus), rounds), maxlen=1)[0]

        for rounds, model in enumerate(
            islice(self._sharpened(start.model, self.training), self.settings.rounds), 1
        ):
            self._done = 0.5 + 0.4 * rounds / self.settings.rounds
            self.trials.append(
                self._judge(model, f"{self.settings.method}, round {rounds}", start.trial.words)
            )
            self._offer(replace(start, model=model, trial=self.trials[-1], refit=partial(refit, rounds)))
            self.tick(f"sharpening, round {rounds}: {self.trials[-1].bits:.4f} bits")

    def _sharpened(self, model: SequenceModel, corpus: Corpus) -> Iterator[SequenceModel]:
        if self.settings.method == "suffix-es":
            # The count rises with the data, which bounds the number of pasts and so the memory.
            pasts = SuffixPasts(min_count=max(5, corpus.size * max(model.dimension, 128) >> 24)).assign(
                corpus
            )
            while True:
                yield (model := sharpen_by_suffixes(model, corpus, pasts, self.tick))
        assert self._best_words is not None
        hankel = estimate_hankel(corpus, self._best_words)
        while True:
            yield (model := self._model(sharpen(hankel, model.process), hankel))

    def _refine(self) -> None:
        """Race automata of several sizes, run the winner on, and then prune it.

        A nonnegative model often needs more states than the rank, and spare ones smooth EM's path.
        """
        start, budget = self.leader, _EM_BUDGET
        most = min(_MOST_EM_STATES, math.isqrt(2**22 // self.training.marker))
        sizes = dict.fromkeys(
            min(math.ceil(factor * start.model.dimension), most) for factor in (2, 1, 3, 1.5)
        )
        race = []
        for states in sizes:
            passes = min(80, int((budget - _EM_BUDGET / 3) / self._pass_cost(states)))
            if passes < 30 and (race or not self.settings.refine):
                continue
            self._done = 1 - 0.5 * budget / _EM_BUDGET
            automaton = spectral_start(start.model, start.futures, self.training, states, self._rng)
            race.append(self._climb(start, automaton, max(passes, 30), shrink=0))
            budget -= passes * self._pass_cost(states)
        if race:
            _, automaton = min(race, key=lambda result: result[0].bits)
            passes = int(budget / self._pass_cost(len(automaton.start)))
            _, automaton = self._climb(start, automaton, min(max(passes * 2 // 3, 10), 600), shrink=0)
            self._climb(start, automaton, min(max(passes // 3, 10), 200), shrink=_SHRINK)

    def _pass_cost(self, states: int) -> int:
        return self.training.size * states * (states + 24) + 100 * self.training.marker * states**2

    def _climb(
        self, start: Candidate, automaton: Automaton, passes: int, shrink: float
    ) -> tuple[Trial, Automaton]:
        """Run EM while held-out data improves, and return its best point."""
        alphabet, method = self.training.alphabet, f"{start.trial.method}, refined by EM"
        stabiliser = self.settings.stabiliser or Stabiliser(floor=1e-7)

        def refit(reached: Automaton, corpus: Corpus) -> SequenceModel:
            for step in islice(expectation_maximisation(reached, corpus, shrink), 12):
                reached = step
                self.tick()
            return reached.model(alphabet, stabiliser)

        best, best_at = None, 0
        for number, reached in enumerate(
            islice(expectation_maximisation(automaton, self.training, shrink), passes), 1
        ):
            if number in (2, 5, passes) or number % 10 == 0:
                model = reached.model(alphabet, stabiliser)
                trial = self._judge(model, method, start.trial.words)
                if best is None or trial.bits < best[0].bits - _MARGIN:
                    best, best_at = (trial, reached), number
                    self._offer(replace(start, model=model, trial=trial, refit=partial(refit, reached)))
                if number >= 2 * best_at + 40:
                    break
            self.tick(f"refining with {len(reached.start)} states, pass {number}")
        assert best is not None
        self.trials.append(best[0])
        return best

    def _hidden_markov_models(self) -> None:
        letters, best_states = self.training.marker, 1
        grid = dimension_grid(self.settings, letters, rank=2**12)
        for states in (
            grid if len(grid) == 1 else [size for size in grid if size in (1, 2, 3, 5, 8, 12, 19, 30, 48)]
        ):
            if len(grid) > 1 and (states > 4 * best_states + 8 or 100 * self._pass_cost(states) > _EM_BUDGET):
                break
            self._done = states / grid[-1]
            start = HmmParameters.random(states, letters, self._rng)
            if self._baum_welch(start):
                best_states = states

    def _baum_welch(self, start: HmmParameters) -> bool:
        """Run to convergence, and offer what was reached even if the clock cuts that short."""
        alphabet, stabiliser = self.training.alphabet, self.settings.stabiliser or Stabiliser(floor=1e-6)

        def converge(reached: HmmParameters, corpus: Corpus, iterations: int) -> HmmParameters:
            for number, step in enumerate(islice(baum_welch_steps(reached, corpus), iterations), 1):
                self._progress(self._done, f"Baum-Welch with {len(step.start)} states, iteration {number}")
                reached = step
                if time.monotonic() > self._deadline:
                    break
            return reached

        fitted = converge(start, self.training, 200)
        model = fitted.automaton().model(alphabet, stabiliser)
        self.trials.append(self._judge(model, "hmm", "none"))

        def refit(corpus: Corpus) -> SequenceModel:
            return converge(fitted, corpus, 10).automaton().model(alphabet, stabiliser)

        better = self._offer(Candidate(model, self.trials[-1], refit, np.zeros(0)))
        self.tick()
        return better


def _neighbours(dimension: int, grid: list[int]) -> list[int]:
    """Up to four dimensions between this one and those beside it on the grid."""
    index = grid.index(dimension)
    lower, upper = grid[max(index - 1, 0)], grid[min(index + 1, len(grid) - 1)]
    between = np.r_[np.linspace(lower, dimension, 4), np.linspace(dimension, upper, 4)]
    return sorted(set(between.round().astype(int).tolist()) - set(grid))
