"""Choosing the shared operators, the factors of the gains and their pull, on held-out data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ftrnn.budget import Budget
from ftrnn.oom.filtering import Stabiliser
from ftrnn.oom.learn.em import spectral_start
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.search.fitting import run_search
from ftrnn.oom.search.settings import LearnerSettings
from ftrnn.oom.search.state import SearchEndedError
from ftrnn.oom.sharing.losses import Losses, clearly_below, judge, mean_bits
from ftrnn.oom.sharing.operators import SharedOperators, Spreads, is_automaton
from ftrnn.oom.sharing.sources import Corpora, joined
from ftrnn.oom.sharing.training import Trained, train_gains, train_jointly

# Under the pull a spare state costs little, and little held-out data cannot show that one is missing.
_DIMENSIONS = (4, 8, 16, 32)
_MOST_TRAINED_CELLS = 2**12
# A start whose loss is more than this many times the pooled model's is too small for the data.
_PROMISING = 1.5
_ALL_FACTORS: Spreads = {"symbols": 0.3, "emissions": 0.3, "transitions": 0.4}
_SYMBOLS: Spreads = {"symbols": 0.6}
_TRANSITIONS: Spreads = {"transitions": 0.6}
_MOST_DOUBLINGS = 3


@dataclass(frozen=True, eq=False)
class Sharing:
    """A candidate. `start` is the automaton it was trained from, or None for gains on the pooled model."""

    start: SequenceModel | None
    trained: Trained
    losses: Losses

    def beats(self, other: "Sharing | None") -> bool:
        return other is None or mean_bits(self.losses) < mean_bits(other.losses)


class SharingSearch:
    """Its `best` candidate stands, whenever it is stopped."""

    def __init__(
        self,
        settings: LearnerSettings,
        pooled: SequenceModel,
        training: Corpora,
        held_out: Corpora,
        budget: Budget,
    ) -> None:
        self._settings, self._pooled, self._budget = settings, pooled, budget
        self._training, self._held_out = training, held_out
        self.best: Sharing | None = None

    def run(self) -> None:
        if is_automaton(self._pooled):
            self._budget.report(0, "sharing: gains on the pooled model")
            self._tune_pull(self._attempt(None, _SYMBOLS))
        leader = None
        for start in self._starts():
            candidate = self._trained(start, _ALL_FACTORS)
            # More states mean more gains for each source, so they need more than a lucky held-out loss.
            if leader is not None and not clearly_below(candidate.losses, leader.losses):
                break
            leader = self._offer(candidate)
        if leader is None:
            return
        self._budget.report(0.5, "sharing: choosing the gains and their pull")
        for spreads in (_SYMBOLS, _TRANSITIONS):
            candidate = self._attempt(leader.start, spreads)
            leader = candidate if candidate.beats(leader) else leader
        self._tune_pull(leader)

    def _starts(self) -> Iterator[SequenceModel]:
        """Automata of rising size, each from a spectral estimate of all the sources together."""
        settings, corpus = self._settings, joined(self._training)
        rng, stabiliser = np.random.default_rng(settings.seed), settings.stabiliser or Stabiliser(floor=1e-7)
        held_out = joined(self._held_out)
        to_approach = self._pooled.score(held_out).bits_per_symbol
        for dimension in _DIMENSIONS if settings.dimension is None else [self._pooled.dimension]:
            if corpus.marker * dimension**2 > _MOST_TRAINED_CELLS:
                return
            self._budget.report(0.25, f"sharing: operators of dimension {dimension}")
            self._tick()
            spectral = replace(settings, method="weighted", dimension=dimension, refine=False)
            fit = run_search(spectral, corpus, corpus, None, self._budget)
            automaton = spectral_start(fit.model, fit.futures, corpus, dimension, rng)
            start = automaton.model(corpus.alphabet, stabiliser)
            if start.score(held_out).bits_per_symbol <= _PROMISING * to_approach:
                yield start

    def _tune_pull(self, first: Sharing) -> None:
        """Double the spreads for as long as the loss falls or, failing that, halve them."""
        leader = first
        for step in (2.0, 0.5):
            for _ in range(_MOST_DOUBLINGS):
                spreads = {factor: step * x for factor, x in leader.trained.operators.spreads.items()}
                candidate = self._attempt(leader.start, spreads)
                if not candidate.beats(leader):
                    break
                leader = candidate
            if leader is not first:
                return

    def _attempt(self, start: SequenceModel | None, spreads: Spreads) -> Sharing:
        return self._offer(self._trained(start, spreads))

    def _trained(self, start: SequenceModel | None, spreads: Spreads) -> Sharing:
        self._tick()
        trained = train(start, self._pooled, spreads, self._training, self._tick)
        return Sharing(start, trained, judge(trained.model, self._held_out))

    def _offer(self, candidate: Sharing) -> Sharing:
        if candidate.beats(self.best):
            self.best = candidate
        return candidate

    def _tick(self) -> None:
        stop_if_late(self._budget)


def train(
    start: SequenceModel | None,
    pooled: SequenceModel,
    spreads: Spreads,
    corpora: Corpora,
    tick: Callable[[], None],
) -> Trained:
    if start is None:
        return train_gains(SharedOperators(pooled, spreads, trained=False), corpora, tick)
    return train_jointly(start, spreads, corpora, tick)


def stop_if_late(budget: Budget) -> None:
    if not budget.allows():
        raise SearchEndedError
