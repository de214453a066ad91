"""A tracking stream's state from one vector, also as the releases laid it out. Never change those layouts."""

import numpy as np

from ftrnn.fleet.model.noise import Latent, NoiseModel
from ftrnn.fleet.track.filter import ENDS, READ_AT, Memory
from ftrnn.fleet.track.kalman import NOISE


def stored_arrays(
    vector: np.ndarray, arrays: list[np.ndarray], sensor_noise: NoiseModel | None
) -> list[np.ndarray] | None:
    """Like `arrays`, which are those of `Tracker.arrays`. None if the vector is not of that tracker."""
    if (saved := _split(vector, arrays)) is not None:
        return saved
    if sensor_noise is None:
        return _of_release_2(vector, arrays)
    # Earlier, a sensor's outputs were all in one group.
    count, size = len(Memory._fields), len(sensor_noise.latent.rates)
    memory = Memory(*arrays[-count:])._replace(mean=np.zeros((1, size)), covariance=np.zeros((1, size, size)))
    earlier = [*arrays[:-count], *memory]
    if (saved := _split(vector, earlier) or _of_release_2(vector, earlier)) is None:
        return None
    memory, maps = Memory(*saved[-count:]), _into_groups(sensor_noise.latent, sensor_noise.in_groups())
    # A coefficient that nothing maps to keeps its stationary variance.
    covariance = maps @ (memory.covariance - np.eye(size)) @ maps.swapaxes(1, 2) + np.eye(maps.shape[1])
    return [*saved[:-count], *memory._replace(mean=maps @ memory.mean[0], covariance=covariance)]


def _into_groups(whole: Latent, grouped: Latent) -> np.ndarray:
    """(groups, n, N): each group's coefficients from those of all outputs, for the same errors."""
    maps = np.zeros((grouped.groups[-1] + 1, len(grouped.rates), len(whole.rates)))
    for process, signal in set(zip(whole.processes, whole.signals, strict=True)):
        new, old = (
            np.flatnonzero((x.processes == process) & (x.signals == signal) & x.loadings.any(0))
            for x in (grouped, whole)
        )
        for group, found in enumerate(maps):
            rows = grouped.groups == group
            block = np.linalg.pinv(grouped.loadings[rows][:, new]) @ whole.loadings[rows][:, old]
            for half in range(1 + bool(whole.turns[old[0]])):  # of a cycle
                found[np.ix_(new + half, old + half)] = block
    return maps


def _split(vector: np.ndarray, like: list[np.ndarray]) -> list[np.ndarray] | None:
    """None if it has another length."""
    ends = np.cumsum([x.size for x in like])
    if vector.shape != (ends[-1],):
        return None
    return [x.reshape(y.shape) for x, y in zip(np.split(vector, ends[:-1]), like, strict=True)]


def _of_release_2(vector: np.ndarray, arrays: list[np.ndarray]) -> list[np.ndarray] | None:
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
    if (parts := _split(vector, places)) is None:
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
