"""A tracking stream's state from one vector, also as release 0.2 laid it out. Never change that layout."""

import numpy as np

from ftrnn.fleet.track.filter import Memory


def split(vector: np.ndarray, shapes: list[tuple[int, ...]]) -> list[np.ndarray] | None:
    """None if it has another length."""
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
    if vector.shape != (ends[-1],):
        return None
    return [x.reshape(shape) for x, shape in zip(np.split(vector, ends[:-1]), shapes, strict=True)]


def upgraded_state(vector: np.ndarray, arrays: list[np.ndarray]) -> list[np.ndarray] | None:
    """Like `arrays`, which are those of `Tracker.arrays`. None if the vector is not of that tracker."""
    saved = [np.zeros_like(x) for x in arrays]
    (networks, *rest), memory = saved[: -len(Memory._fields)], Memory(*saved[-len(Memory._fields) :])
    memory.counters[2:] = -1
    statistics, rings = memory.statistics[:, :5], [memory.readings, memory.given]
    if len(memory.mean) == 1:
        counters, estimate = memory.counters[:3], [memory.mean, memory.covariance]
        places = [
            networks,
            *rest,
            counters,
            statistics,
            *estimate,
            memory.times[:, :2],
            *rings,
            memory.signals,
        ]
    else:
        counters, estimates = np.zeros(3), [*rest, memory.mean[:, len(statistics) :], memory.covariance]
        places = [networks, counters, statistics, *estimates, memory.times[:, ::2], *rings, memory.inputs]
    if (parts := split(vector, [x.shape for x in places])) is None:
        return None
    for place, values in zip(places, parts, strict=True):
        place[...] = values
    memory.counters[:2] = counters[:2]
    return saved
