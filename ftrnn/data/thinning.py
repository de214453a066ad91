"""Stretches that stand in for a log too long to train on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ftrnn.data.episodes import Episode

# A fit holds about so many cells of a folder's logs, with so many columns counted at least. Its windows and
# its linear states take several times their memory.
_CELLS, _LEAST_COLUMNS = 16_000_000, 8
_LEAST_STEPS = 1000  # of each system
# Long stretches show slow responses, and many show the seasons.
_STRETCH_STEPS, _MOST_STRETCHES = 5000, 20


def steps_for_each(systems: int, columns: int) -> int:
    return max(_CELLS // max(columns, _LEAST_COLUMNS) // systems, _LEAST_STEPS)


def thinned(episodes: Sequence[Episode], most: int, latest: int, seed: int) -> tuple[list[Episode], int]:
    """Copies of up to `most` steps, without the table's rows; and the one that ends the `latest` episode.

    The other stretches end at labels that are evenly spread, from a random first one.
    """
    bounds = np.cumsum([0, *map(len, episodes)])
    kept = np.full(bounds[-1], bounds[-1] <= most)
    count = int(np.clip(most // _STRETCH_STEPS, 2, _MOST_STRETCHES))
    labels = np.flatnonzero(np.concatenate([~np.isnan(x.outputs).all(1) for x in episodes]))
    shares = (np.arange(count - 1) + np.random.default_rng(seed).random()) / (count - 1)
    for end in [*labels[(shares * len(labels)).astype(int)] + 1, bounds[latest + 1]]:
        start = max(end - most // count, 0)
        kept[start : start + most // count] = True
    pieces, last = [], 0
    for at, episode in enumerate(episodes):
        edges = np.flatnonzero(np.diff(kept[bounds[at] : bounds[at + 1]], prepend=False, append=False))
        pieces += [_copied(episode, start, end) for start, end in edges.reshape(-1, 2)]
        last = len(pieces) - 1 if at == latest else last
    return pieces, last


def _copied(episode: Episode, start: int, end: int) -> Episode:
    """A view would keep the whole log in memory."""
    empty = {
        name: getattr(episode, name)[:0].copy() for name in ("rows", "steps", "measured", "wild", "times")
    }
    return replace(
        episode, inputs=episode.inputs[start:end].copy(), outputs=episode.outputs[start:end].copy(), **empty
    )
