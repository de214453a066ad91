"""The state of one search: its data, its clock, and the candidates that lead."""

import math
import time
from dataclasses import replace
from functools import cache

import numpy as np

from ftrnn.budget import Budget
from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.filtering import Filter
from ftrnn.oom.limits import TooLargeError
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.report import Trial
from ftrnn.oom.scores import score_corpus
from ftrnn.oom.search.candidates import Candidate, Judgement, simplest, still_in_reach
from ftrnn.oom.search.settings import LearnerSettings, first_stabiliser

# From this dimension on, scoring costs more than learning, and the search spends it sparingly.
LARGE = 150
# A large model is judged on as many symbols as these products allow, but at least on so many.
_PRODUCTS_TO_JUDGE, _LEAST_JUDGED = 2**31, 2**12
# A step may end this many seconds late, so that even the shortest budget gives a small model.
_GRACE = 1.0


class SearchEndedError(Exception):
    """Time is up. The search stops, and its best candidate so far stands."""


class Search:
    def __init__(self, settings: LearnerSettings, training: Corpus, judged: Corpus, budget: Budget) -> None:
        self.settings, self.training, self.judged, self.budget = settings, training, judged, budget
        self.rng = np.random.default_rng(settings.seed)
        self.stabiliser = first_stabiliser(settings, training.alphabet.outcomes)
        self.trials: list[Trial] = []
        self.best: Candidate | None = None
        self.safe: Candidate | None = None  # see `simplest`
        self.thresholds: list[int] = []  # the dimension that each weighted spectrum suggests
        self.fraction_done = 0.0
        self._in_reach: list[Candidate] = []

    @property
    def leader(self) -> Candidate:
        """The candidate with the least held-out loss, once there is one."""
        assert self.best is not None
        return self.best

    def judge(self, model: SequenceModel, in_full: bool = False) -> Judgement:
        """The loss of a model judged in part is the leader's, plus their difference on that part."""
        # Single precision halves the memory traffic that bounds a large model's speed.
        dtype = np.float32 if model.dimension >= LARGE else np.float64
        filter_ = Filter(model.process, model.alphabet.outcomes, model.typical_state, model.stabiliser, dtype)
        affordable = max(int(_PRODUCTS_TO_JUDGE / (filter_.work + 1)), _LEAST_JUDGED)
        score = score_corpus(filter_, self.judged if in_full else self.judged.beginning(affordable))
        loss = Judgement(score.bits_per_symbol, score.setback_rate, score.surprisals)
        if len(score.surprisals) < self.judged.size and self.best is not None:
            return replace(loss, bits=self.best.loss.bits + loss.excess(self.best.loss)[0])
        return loss

    def enter(self, candidate: Candidate) -> None:
        """Offer a candidate, and list it in the report."""
        self.trials.append(candidate.trial)
        self.offer(candidate)

    def offer(self, candidate: Candidate) -> None:
        if self.best is None or candidate.loss.beats(self.best.loss):
            self.best = candidate
        self._in_reach = still_in_reach([*self._in_reach, candidate], self.best)

    def simplest(self) -> Candidate:
        """The smallest candidate that is as good as the leader, as far as the held-out data can tell."""
        threshold = max(self.thresholds, default=math.inf)
        return simplest(self._in_reach, self.leader, self.safe, self.training.size, threshold)

    def settle(self) -> None:
        """Make the simplest candidate the leader, and drop the rest."""
        self.best = self.simplest()
        self.safe, self._in_reach = None, [self.best]

    def note(self, text: str) -> None:
        self.budget.report(self.fraction_done, text)

    def tick(self, note: str = "") -> None:
        """Report progress, and stop if time is up and there is something to show."""
        if note:
            self.note(note)
        if self.best is not None and not self.budget.allows():
            raise SearchEndedError

    def afford(self, operations: float, what: str) -> None:
        """Before a step that cannot be stopped: if it would overrun the budget, stop or refuse."""
        if math.isinf(self.budget.seconds):
            return
        seconds = operations / _operations_a_second()
        if seconds <= max(self.budget.deadline().seconds_left, 0) + _GRACE:
            return
        if self.best is not None:
            raise SearchEndedError
        raise TooLargeError(
            f"{what} would take about {seconds:,.0f} s, which is more than the time limit (--max-seconds) "
            "leaves. Raise it, or lower the dimension (--dimension) or the number of words (--words)."
        )


@cache
def _operations_a_second() -> float:
    """Of a matrix product on this machine, which is the unit of every estimate."""
    matrix = np.ones((768, 768))
    matrix[:64] @ matrix  # the first product starts the threads
    began = time.perf_counter()
    matrix @ matrix
    return 2 * len(matrix) ** 3 / (time.perf_counter() - began)
