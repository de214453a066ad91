"""What moves a stream on: the networks alone, or a filter."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ftrnn.data.episodes import Past
from ftrnn.errors import InputError
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.dynamics import ANY_SYSTEM
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.free_run import cases_of, error_variance
from ftrnn.graphs.differentiable import Values
from ftrnn.graphs.stacked import stepping


class Run(ABC):
    wild: Sequence[int] = ()  # the outputs whose readings the last step did not believe
    has_state: bool

    def __init__(self, model: Model, system: str) -> None:
        self._model, self._system, self._loop = model, system, model.step.loop
        local = model.step.local(model.own_of(system))
        self._starting, self.given = (x.given(local, ANY_SYSTEM) for x in (self._loop.start, self._loop.step))

    @abstractmethod
    def step(self, row: np.ndarray, readings: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The prediction, and the spread of its band if it has one."""

    @abstractmethod
    def begin(self, first: np.ndarray | None, past: Past | None, skipped: int) -> None:
        """Start an episode with the next step, so many steps after the last."""

    @abstractmethod
    def vector(self) -> np.ndarray:
        """It starts with the members' states."""

    @abstractmethod
    def restore(self, vector: np.ndarray) -> None: ...

    def networks(self, row: np.ndarray) -> Values:
        """The parts of the members' states, stacked, from which a step on this row would start."""
        if self.has_state:
            return self._parts(self.vector()[: len(self._model.step.weights) * sum(self._sizes)])
        if self._model.kind.copied_rows:
            raise InputError("this stream has no state before its first step.")
        return self._loop.start.function.value(*self._starting, row)

    def _parts(self, vector: np.ndarray) -> Values:
        return np.split(vector.reshape(-1, sum(self._sizes), 1), np.cumsum(self._sizes)[:-1], 1)

    @cached_property
    def _sizes(self) -> list[int]:
        typical = self._model.kind.first_of(*self._model.step.scalings).mean[None, :, None]
        return [x.shape[1] for x in self._loop.start.function.value(*self._starting, typical)]


class FreeRun(Run):
    """For bands, it also runs draws of the own parameters, and counts its steps."""

    def __init__(self, model: Model, system: str, first: np.ndarray | None, bands: bool) -> None:
        super().__init__(model, system)
        own = cases_of(model, system, bands)
        self._bands, self._cases, self._steps = bands, own.shape[:2], 0
        self._local = model.step.local(own)
        self._given_all = self._loop.step.given(self._local, ANY_SYSTEM)
        self.begin(first, None, 0)

    def begin(self, first: np.ndarray | None, past: Past | None, skipped: int) -> None:
        first = first if past is None else past.inputs[0]
        self._state = None if first is None else self._model.step.start(self._local, first[None], past)
        self._steps, self.has_state = past.age if past else 0, first is not None

    def step(self, row: np.ndarray, readings: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        row = row[None, :, None]
        with stepping():
            state = self._state or self._model.step.start(self._local, row[..., 0])
            *self._state, outputs = self._loop.step.function.value(*state, *self._given_all, row)
            self._steps, self.has_state = self._steps + 1, True
            if not self._bands:
                return outputs[..., 0].mean(0), row
            outputs = self._by_case(outputs)
            variance = error_variance(self._model, self._system, outputs, np.array(self._steps))
            return outputs[:, 0].mean(0), np.sqrt(variance)

    def vector(self) -> np.ndarray:
        parts = self._state or [np.zeros((1, size, 1)) for size in self._sizes]
        states = np.concatenate([self._by_case(x) for x in parts], 2).swapaxes(0, 1)
        return np.append(states, [self._steps] * self._bands)

    def restore(self, vector: np.ndarray) -> None:
        if self._bands:
            vector, self._steps = vector[:-1], int(vector[-1])
        self._state, self.has_state = self._parts(vector.reshape(*self._cases[::-1], -1).swapaxes(0, 1)), True

    def _by_case(self, stacked: np.ndarray) -> np.ndarray:
        """(members, cases, size)."""
        return np.broadcast_to(stacked[..., 0], (int(np.prod(self._cases)), stacked.shape[1])).reshape(
            *self._cases, -1
        )


class TrackedRun(Run):
    def __init__(self, model: Model, system: str, first: np.ndarray | None, bands: bool, delay: int) -> None:
        from ftrnn.fleet.track.trackers import tracker_of  # it loads Numba

        if delay > defaults.MAX_STREAM_DELAY:
            raise InputError(
                f"a stream's delay is at most {defaults.MAX_STREAM_DELAY:,} rows, not {delay:,}."
            )
        super().__init__(model, system)
        self.tracker, self._first = tracker_of(model, system, delay, 1, delay + 1, bands), first
        self.has_state, self._begins, self._skipped = False, True, 0
        self._past: Past | None = None

    def begin(self, first: np.ndarray | None, past: Past | None, skipped: int) -> None:
        self._begins, self._past, self._skipped = True, past, skipped

    def step(self, row: np.ndarray, readings: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        assert readings is not None
        if not self.has_state and self._first is not None:
            readings = np.where(np.isnan(readings), self._first, readings)
        clock = np.array([self.tracker.next_clock + self._skipped])
        found = self.tracker.advance(clock, row[None], readings[None], self._begins, self._past)
        self.wild, self.has_state = found.wild[:, 1].tolist(), True
        self._begins, self._skipped = False, 0
        return found.mean[0], found.error[0]

    def vector(self) -> np.ndarray:
        """An unread output is infinite here rather than NaN, so that equal states compare as equal."""
        return np.concatenate([np.where(np.isnan(x), np.inf, x).ravel() for x in self.tracker.arrays])

    def restore(self, vector: np.ndarray) -> None:
        arrays = self.tracker.arrays
        parts = np.split(np.where(vector == np.inf, np.nan, vector), np.cumsum([x.size for x in arrays])[:-1])
        self.tracker.restore([part.reshape(x.shape) for x, part in zip(arrays, parts, strict=True)])
        self.has_state, self._begins = True, False
