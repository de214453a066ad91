"""What moves a stream on: the networks alone, or the filter."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from ftrnn.data.episodes import Past
from ftrnn.errors import InputError
from ftrnn.fleet.model.limits import MAX_STREAM_DELAY
from ftrnn.fleet.model.system import System


class Run(ABC):
    wild: Sequence[int] = ()  # the outputs whose readings the last step did not believe
    has_state: bool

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


class FreeRun(Run):
    """For bands, it also runs draws of the own parameters, and counts its steps."""

    def __init__(self, system: System, first: np.ndarray | None, bands: bool) -> None:
        self._system, self._bands, self._stepper = system, bands, system.stepper(bands)
        self.begin(first, None, 0)

    def begin(self, first: np.ndarray | None, past: Past | None, skipped: int) -> None:
        first = first if past is None else past.inputs[0]
        self._state = None if first is None else self._stepper.start(first, past)
        self._steps, self.has_state = past.age if past else 0, first is not None

    def step(self, row: np.ndarray, readings: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        self._state, outputs = self._stepper.step(self._state or self._stepper.start(row), row)
        self._steps, self.has_state = self._steps + 1, True
        with np.errstate(all="ignore"):
            spread = (
                np.sqrt(self._system.error_variance(outputs, np.array(self._steps))) if self._bands else row
            )
            return outputs[:, 0].mean(0), spread

    def vector(self) -> np.ndarray:
        return np.append(self._states(), [self._steps] * self._bands)

    def restore(self, vector: np.ndarray) -> None:
        if vector.shape != (shape := self.vector().shape):
            raise InputError(f"the state has the shape {shape}, not {vector.shape}.")
        if self._bands:
            vector, self._steps = vector[:-1], int(vector[-1])
        self._state, self.has_state = (
            self._stepper.split(vector.reshape(self._states().shape).swapaxes(0, 1)),
            True,
        )

    def _states(self) -> np.ndarray:
        """(cases, members, units)."""
        state = self._state or self._stepper.start(self._stepper.typical_first)
        return self._stepper.joined(state).swapaxes(0, 1)


class TrackedRun(Run):
    def __init__(self, system: System, first: np.ndarray | None, bands: bool, delay: int) -> None:
        from ftrnn.fleet.track.tracker import Tracker  # it loads Numba

        if delay > MAX_STREAM_DELAY:
            raise InputError(f"a stream's delay is at most {MAX_STREAM_DELAY:,} rows, not {delay:,}.")
        self.tracker, self._first = Tracker(system, delay, 1, delay + 1, bands), first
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
        self.tracker.restore(np.where(vector == np.inf, np.nan, vector))
        self.has_state, self._begins = True, False
