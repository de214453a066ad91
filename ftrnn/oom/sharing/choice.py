"""Whether a source takes the shared model, or falls back to the pooled one or its own."""

from collections.abc import Mapping

from ftrnn.oom.sharing.losses import Losses, clearly_below
from ftrnn.oom.sharing.members import Choice

# Sources whose sizes are within this factor tell each other whether that much data is enough to go alone.
_ALIKE = 2


def choose(name: str, usual: Choice, losses: Mapping[Choice, Losses], sizes: Mapping[str, int]) -> Choice:
    """One source has little held-out data, so it departs from what others show only where that is clear."""
    own = losses.get("own", {})
    if name in own:
        peers = {other: x for other, x in own.items() if 1 / _ALIKE <= sizes[other] / sizes[name] <= _ALIKE}
        usual = "own" if clearly_below(peers, losses[usual]) else usual
    judged = {choice: each[name] for choice, each in losses.items() if name in each}
    better = [choice for choice, loss in judged.items() if loss.most_behind(judged[usual]) < 0]
    return min(better, key=lambda choice: judged[choice].bits, default=usual)
