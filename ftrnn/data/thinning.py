"""Cut a log that is too long to hold into a sample of stretches, and the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ftrnn.data.episodes import Episode

# A fit holds about so many cells of a folder's logs, with so many columns counted at least. Its windows and
# its linear states take several times their memory.
_CELLS, _LEAST_COLUMNS = 16_000_000, 8
_LEAST_STEPS = 1000  # of each system
# Long stretches show slow responses, and many show the seasons.
_STRETCH_STEPS, _MOST_STRETCHES = 5000, 20
# Beside its sample, a system keeps up to so many times as much. A default fit draws no more.
_MOST_SAMPLES = 32


@dataclass(frozen=True)
class Thinned:
    """Copies, without the table's rows."""

    sample: list[Episode]
    last: int  # the one that ends the latest episode
    others: list[Episode]  # with labels, and no longer than a stretch of the sample


def steps_for_each(systems: int, columns: int) -> int:
    return max(_CELLS // max(columns, _LEAST_COLUMNS) // systems, _LEAST_STEPS)


def thinned(episodes: Sequence[Episode], most: int, latest: int, seed: int) -> Thinned:
    """The sample has up to `most` steps. One of its stretches ends the `latest` episode.

    The rest of them end at labels that are evenly spread, from a random first one.
    """
    bounds = np.cumsum([0, *map(len, episodes)])
    kept = np.full(bounds[-1], bounds[-1] <= most)
    count = int(np.clip(most // _STRETCH_STEPS, 2, _MOST_STRETCHES))
    labels = np.flatnonzero(np.concatenate([~np.isnan(x.outputs).all(1) for x in episodes]))
    shares = (np.arange(count - 1) + np.random.default_rng(seed).random()) / (count - 1)
    length = most // count
    for end in [*labels[(shares * len(labels)).astype(int)] + 1, bounds[latest + 1]]:
        start = max(end - length, 0)
        kept[start : start + length] = True
    sample, last, others = [], 0, []
    for at, episode in enumerate(episodes):
        flags = kept[bounds[at] : bounds[at + 1]]
        sample += [_copied(episode, start, end) for start, end in _runs(flags)]
        last = len(sample) - 1 if at == latest else last
        spans = [(x, min(x + length, end)) for start, end in _runs(~flags) for x in range(start, end, length)]
        others += [(episode, x, end) for x, end in spans if not np.isnan(episode.outputs[x:end]).all()]
    chosen = np.linspace(0, len(others) - 1, min(len(others), _MOST_SAMPLES * count)).astype(int)
    return Thinned(sample, last, [_copied(*others[at]) for at in chosen])


def _runs(flags: np.ndarray) -> np.ndarray:
    """(runs, 2): where each run of flags starts and ends."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def _copied(episode: Episode, start: int, end: int) -> Episode:
    """A view would keep the whole log in memory."""
    empty = {
        name: getattr(episode, name)[:0].copy() for name in ("rows", "steps", "measured", "wild", "times")
    }
    return replace(
        episode, inputs=episode.inputs[start:end].copy(), outputs=episode.outputs[start:end].copy(), **empty
    )
