"""A tracking stream's state from one vector, also as release 0.2 laid it out. Never change that layout."""

import numpy as np

from ftrnn.fleet.track.filter import ENDS, READ_AT, Memory
from ftrnn.fleet.track.kalman import NOISE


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
    counters, times, statistics = (
        np.zeros(3),
        np.zeros_like(memory.times),
        np.zeros((len(memory.statistics), 5)),
    )
    if is_simulator := len(memory.mean) > 1:
        estimates, ring = [*rest, memory.mean[:, len(statistics) :], memory.covariance], memory.inputs
    else:
        estimates, ring = [memory.mean, memory.covariance], memory.signals
    places = [networks, *([] if is_simulator else rest), counters, statistics, *estimates, times]
    places += [memory.readings, memory.given, ring]
    if (parts := split(vector, [x.shape for x in places])) is None:
        return None
    for place, values in zip(places, parts, strict=True):
        place[...] = values
    memory.statistics[:, :NOISE], memory.statistics[:, NOISE] = statistics[:, :NOISE], 1
    memory.counters[:], memory.times[...] = [*counters[:2], -1, -1], times
    if not is_simulator:  # its readings were dated by a second clock, which ran ahead
        clock, ahead = times[int(np.nan_to_num(counters[0] - 1) % len(times))]
        memory.counters[READ_AT], memory.times[:, ENDS] = (
            max(counters[2] - ahead + clock, min(counters[2], 0)),
            0,
        )
    return saved
