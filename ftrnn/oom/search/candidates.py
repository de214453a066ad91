"""One candidate of a fit, and how two are compared on held-out data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.data.words import Words
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.report import Trial
from ftrnn.oom.system import Word

# In bits per symbol. A later candidate is larger or slower, so a tie goes to the earlier one.
_MARGIN = 2e-5
# No model is preferred for its size if its loss is higher than the best by this share.
_MOST_GIVEN_UP = 0.01
# In bits: about what an event costs that a model all but rules out. Held-out data may just lack one.
_EXCEPTION = 20


@dataclass(frozen=True, eq=False)
class Judgement:
    """A model's loss. A costly model has `surprisals` for the beginning of the held-out data alone."""

    bits: float
    setback_rate: float
    surprisals: np.ndarray

    def beats(self, other: "Judgement") -> bool:
        return self.bits < other.bits - _MARGIN

    def excess(self, other: "Judgement") -> tuple[float, float]:
        """The loss over another model's on the symbols that both saw, and its standard error."""
        shared = min(len(self.surprisals), len(other.surprisals))
        losses = self.surprisals[:shared] - other.surprisals[:shared]
        return float(losses.mean()), float(losses.std() / np.sqrt(shared))

    def most_behind(self, other: "Judgement") -> float:
        """How far behind it may truly be: two standard errors more than seen, and one missed exception."""
        mean, error = self.excess(other)
        return mean + 2 * error + _EXCEPTION / len(self.surprisals)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model, its held-out loss, how to learn it again from more data, and its Hankel matrix if any."""

    model: SequenceModel
    method: str
    loss: Judgement
    refit: Callable[[Corpus], SequenceModel]
    words: Words | None = None
    futures: tuple[Word, ...] = ()
    singular_values: tuple[float, ...] = ()
    tuned: bool = False  # whether its stabiliser needs no search
    refined: bool = False  # whether it raises the likelihood, which uses data better than an SVD does

    @property
    def dimension(self) -> int:
        return self.model.dimension

    @property
    def trial(self) -> Trial:
        words = "none" if self.words is None else str(self.words)
        return Trial(self.method, words, self.dimension, self.loss.bits, self.loss.setback_rate)


def still_in_reach(candidates: Sequence[Candidate], best: Candidate) -> list[Candidate]:
    """Those that are near the best, and better than every smaller one that is as refined."""
    kept: list[Candidate] = []
    for each in sorted(candidates, key=lambda each: (each.dimension, each.loss.bits)):
        near = each.loss.bits <= (1 + _MOST_GIVEN_UP) * best.loss.bits + _MARGIN
        if near and all(each.loss.bits < other.loss.bits for other in kept if other.refined >= each.refined):
            kept.append(each)
    return kept


def simplest(
    candidates: Sequence[Candidate],
    best: Candidate,
    safe: Candidate | None,
    learnt_from: int,
    threshold: float,
) -> Candidate:
    """The smallest candidate within a standard error of the best.

    The best of dozens is often two errors ahead through luck alone. So two are allowed to a candidate that
    the singular values, which saw far more data, call large enough: one of at least the `threshold`.
    A refined model never gives way to a worse spectral estimate.

    `safe` is a mixture, which is never much worse than its best part. A little held-out data cannot show
    that of a single model, so the mixture stands unless a refined one is clearly better or no worse.
    """
    if safe is not None:
        candidates = [each for each in candidates if each.refined]
        best = min([safe, *candidates], key=lambda each: each.loss.bits)
    reference = safe if safe is not None and best.loss.most_behind(safe.loss) >= 0 else best

    def level(candidate: Candidate) -> bool:
        if reference.refined and not candidate.refined and not candidate.loss.beats(reference.loss):
            return False
        mean, error = candidate.loss.excess(reference.loss)
        # Rare large losses inflate the error. Spare parameters alone would scatter the loss by this much.
        spare = max(reference.model.process.tau.size - candidate.model.process.tau.size, 0)
        scatter = math.sqrt(spare / learnt_from / len(candidate.loss.surprisals)) / math.log(2)
        allowed = (2 if candidate.dimension >= threshold else 1) * min(error, scatter)
        behind = candidate.loss.most_behind(reference.loss) if reference is safe else mean
        return mean <= allowed and behind <= _MOST_GIVEN_UP * reference.loss.bits

    return min([reference, *filter(level, candidates)], key=lambda each: (each.dimension, each.loss.bits))
