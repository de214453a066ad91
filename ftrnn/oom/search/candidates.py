"""The candidates of one fit, judged on held-out data, against the clock."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.data.words import Words
from ftrnn.oom.filtering import Stabiliser
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.report import Trial
from ftrnn.oom.search.settings import LearnerSettings, first_stabiliser
from ftrnn.oom.system import Word

Progress = Callable[[float, str], None]

# In bits per symbol. A later candidate is larger or slower, so a tie goes to the earlier one.
_MARGIN = 2e-5
_STABILISER_GRIDS: dict[str, tuple[Any, ...]] = {
    "floor": (1e-7, 1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 1e-2, 2e-2),
    "tolerance": (0.001, 0.003, 0.01, 0.02, 0.03, 0.05, 0.1, 0.3, 1.0),
    "replay": (0, 1, 2, 3, 5, 8, 12),
}


class OutOfTimeError(Exception):
    """The search stops, and its best candidate so far stands."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model, its held-out loss, how to learn it again from more data, and its Hankel matrix if any."""

    model: SequenceModel
    trial: Trial
    refit: Callable[[Corpus], SequenceModel]
    words: Words | None = None
    futures: tuple[Word, ...] = ()
    singular_values: tuple[float, ...] = ()


def beats(trial: Trial, other: Trial) -> bool:
    return trial.bits < other.bits - _MARGIN


class Contest:
    """Keeps the candidate with the least loss on `judged`."""

    def __init__(
        self, settings: LearnerSettings, training: Corpus, judged: Corpus, deadline: float, progress: Progress
    ) -> None:
        self.settings, self.training, self.judged = settings, training, judged
        self.rng = np.random.default_rng(settings.seed)
        self.stabiliser = first_stabiliser(settings, training.alphabet.outcomes)
        self.trials: list[Trial] = []
        self.best: Candidate | None = None
        self.fraction_done = 0.0
        self._deadline, self._progress = deadline, progress
        self._tuned: SequenceModel | None = None

    @property
    def leader(self) -> Candidate:
        assert self.best is not None
        return self.best

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    def note(self, text: str) -> None:
        self._progress(self.fraction_done, text)

    def tick(self, note: str = "") -> None:
        """Report progress, and stop if time is up and there is something to show."""
        if note:
            self.note(note)
        if self.best is not None and self.out_of_time:
            raise OutOfTimeError

    def judge(self, model: SequenceModel, method: str, words: str) -> Trial:
        score = model.score(self.judged)
        return Trial(method, words, model.dimension, score.bits_per_symbol, score.setback_rate)

    def offer(self, candidate: Candidate) -> bool:
        better = self.best is None or beats(candidate.trial, self.best.trial)
        if better:
            self.best = candidate
        return better

    def tune_stabiliser(self) -> None:
        """Walk each of the leader's settings along its grid for as long as the loss falls."""
        if self.settings.stabiliser or self.settings.dimension or self.leader.model is self._tuned:
            return
        self.stabiliser = self.leader.model.stabiliser or self.stabiliser
        for name, grid in _STABILISER_GRIDS.items():
            now = getattr(self.stabiliser, name)
            for values in ([x for x in grid if x > now], [x for x in grid[::-1] if x < now]):
                for value in values:
                    self.tick("tuning the stabiliser")
                    if not self._try_stabiliser(replace(self.stabiliser, **{name: value})):
                        break
                if getattr(self.stabiliser, name) != now:
                    break
        self._tuned = self.leader.model

    def _try_stabiliser(self, stabiliser: Stabiliser) -> bool:
        if stabiliser.floor * self.training.alphabet.outcomes > 0.5:
            return False
        model, trial = replace(self.leader.model, stabiliser=stabiliser), self.leader.trial
        trial = self.judge(model, trial.method, trial.words)
        better = self.offer(replace(self.leader, model=model, trial=trial))
        if better:
            self.stabiliser = stabiliser
        return better
