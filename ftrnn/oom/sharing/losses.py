"""The held-out losses of several sources, and their comparison."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from ftrnn.oom.model import SequenceModel
from ftrnn.oom.search.candidates import Judgement
from ftrnn.oom.sharing.sources import Corpora

Losses = Mapping[str, Judgement]  # of each source that has held-out data


def judge(model: Callable[[str], SequenceModel], held_out: Corpora) -> Losses:
    scores = {name: model(name).score(corpus) for name, corpus in held_out.items() if corpus.size}
    return {name: Judgement(x.bits_per_symbol, x.setback_rate, x.surprisals) for name, x in scores.items()}


def mean_bits(losses: Losses) -> float:
    return _together(losses, losses).bits


def clearly_below(losses: Losses, other: Losses) -> bool:
    """By more than a standard error, over the sources that `losses` has."""
    excess, error = _together(losses, losses).excess(_together(other, losses))
    return excess + error < 0


def _together(losses: Losses, names: Iterable[str]) -> Judgement:
    surprisals = np.concatenate([losses[name].surprisals for name in names])
    return Judgement(float(surprisals.mean()), 0.0, surprisals)
