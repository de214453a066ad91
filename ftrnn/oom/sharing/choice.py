"""Whether a source takes the shared model, or falls back to the pooled one or its own."""

from collections.abc import Mapping

import numpy as np

from ftrnn.oom.search.candidates import Judgement
from ftrnn.oom.sharing.members import Choice
from ftrnn.oom.sharing.search import Losses

# Sources whose sizes are within this factor tell each other whether that much data is enough to go alone.
_ALIKE = 2


def choose(name: str, usual: Choice, losses: Mapping[Choice, Losses], sizes: Mapping[str, int]) -> Choice:
    """One source has little held-out data, so it departs from what others show only where that is clear."""
    own = losses.get("own", {})
    if name in own:
        peers = [other for other in own if 1 / _ALIKE <= sizes[other] / sizes[name] <= _ALIKE]
        excess, error = _together(own, peers).excess(_together(losses[usual], peers))
        usual = "own" if excess + error < 0 else usual
    judged = {choice: each[name] for choice, each in losses.items() if name in each}
    better = [choice for choice, loss in judged.items() if loss.most_behind(judged[usual]) < 0]
    return min(better, key=lambda choice: judged[choice].bits, default=usual)


def _together(losses: Losses, names: list[str]) -> Judgement:
    surprisals = np.concatenate([losses[name].surprisals for name in names])
    return Judgement(float(surprisals.mean()), 0.0, surprisals)
