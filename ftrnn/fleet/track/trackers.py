"""A filter with all that it remembers. Logs and streams both feed one, so they give the same values."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from ftrnn.data.episodes import Past
from ftrnn.errors import InputError
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.default_noise import noise_of
from ftrnn.fleet.model.dynamics import ANY_SYSTEM
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.modes import first_member
from ftrnn.fleet.track import sensor_filter, simulator_filter
from ftrnn.fleet.track.compiled_step import CompiledStep, Sizes
from ftrnn.fleet.track.readings import Rules, first_habits
from ftrnn.fleet.track.sensor_filter import ROWS, TAKEN
from ftrnn.graphs.differentiable import Values
from ftrnn.graphs.stacked import stack, stepping


@dataclass(frozen=True)
class Tracked:
    """For some rows, in the log's units. A simulator's are of the row after each."""

    mean: np.ndarray  # (rows, outputs)
    error: np.ndarray  # the mean size of its error
    wild: np.ndarray  # (readings, 2): the row, counted from the tracker's first, and the output


class Tracker(ABC):
    """Its memory is a few arrays, whose sizes depend only on how many rows may wait for their turn."""

    memory: Any
    _work: np.ndarray

    def __init__(
        self, model: Model, system: str, delay: int, horizon: int, most_rows: int, bands: bool
    ) -> None:
        self._model, self._noise, self._own = model, noise_of(model, system), model.own_of(system)
        self._schedule, self._bands = (float(delay), float(horizon)), bands
        self._ring = min(delay + horizon, most_rows) + 1
        # Errors of one forecast are much alike, so bands take in several forecasts.
        self._rules = Rules(
            band_memory=float(defaults.MISS_MEMORY + defaults.BAND_FORECASTS * (horizon + delay - 1))
        )
        self._habits = first_habits(model.systems[system].error_ratio, self._rules)
        self._loop, self._scaling = model.step.loop, model.step.scalings.outputs
        self._members, self._outputs = len(self._own), len(model.layout.outputs)
        self._local = model.step.local(self._own)
        self._starting = self._loop.start.given(self._local, ANY_SYSTEM)
        self._typical = model.kind.first_of(*model.step.scalings).mean[None, :, None]
        self.sizes = [x.shape[1] for x in self._loop.start.function.value(*self._starting, self._typical)]
        self._prepare()

    @property
    def rows(self) -> int:
        return int(self.memory.counters[ROWS])

    @property
    def next_clock(self) -> float:
        return self.memory.times[(self.rows - 1) % self._ring, 0] + 1 if self.rows else 0.0

    def advance(
        self,
        clock: np.ndarray,
        inputs: np.ndarray,
        readings: np.ndarray,
        begins: bool,
        past: Past | None = None,
    ) -> Tracked:
        """Through consecutive steps of an episode, which the first of them `begins` or not."""
        first, self._past = int(self.memory.counters[TAKEN]), past
        found = np.empty((len(inputs), 2, self._outputs))
        wild = np.zeros((self.rows - first + len(inputs), self._outputs), bool)
        inputs, readings = (np.array(x, float, order="C") for x in (inputs, readings))
        self._run(
            begins, np.column_stack([clock, np.zeros(len(clock))]), inputs, readings, found, wild, self._work
        )
        return Tracked(found[:, 0], found[:, 1], np.argwhere(wild) + np.array([first, 0]))

    def report(self, readings: np.ndarray, age: int) -> None:
        """Add readings to the row that lies so many before the last."""
        waiting = self.rows - int(self.memory.counters[TAKEN])
        if not 0 <= age < waiting:
            raise InputError(
                f"a reading from {age} rows ago is too late: this stream waits for {waiting} rows."
            )
        slot = self.memory.readings[(self.rows - 1 - age) % self._ring]
        np.copyto(slot, self._scaling.apply(readings), where=~np.isnan(readings))

    def restore(self, saved: list[np.ndarray]) -> None:
        """From copies of `arrays`. Compiled code checks no index, so the counters are checked here."""
        rows, taken, _ = counters = saved[-len(self.memory)]
        if not (np.isfinite(counters).all() and 0 <= taken <= rows < min(taken + self._ring, 2**53)):
            raise InputError("this is not the state of a stream that tracks in the same way.")
        self.memory.counters[:] = counters
        for array, values in zip(self.arrays, saved, strict=True):
            array[...] = values

    @property
    @abstractmethod
    def arrays(self) -> list[np.ndarray]:
        """Views of all that changes. The first is the networks' state, (members, units)."""

    @abstractmethod
    def _prepare(self) -> None: ...

    @abstractmethod
    def _run(self, begins: bool, times: np.ndarray, *rest: np.ndarray) -> None: ...

    def _compiled(self, directions: np.ndarray) -> CompiledStep:
        """With the pushforward along each (Q,) direction of the first member's own parameters."""
        loop, member, tangents = self._loop, first_member(self._model.step), []
        if directions.size:
            _, saved = loop.expand.linearise(*member.local(self._own[:1]), ANY_SYSTEM)
            parts = (np.ascontiguousarray(stack(x)) for x in member.weights.split(directions))
            tangents = list(loop.expand.push(*saved, *parts))
        self._start_tangents, tangents = (
            tangents[: len(loop.start.trained)],
            tangents[len(loop.start.trained) :],
        )
        sizes = Sizes(self.sizes, len(self._model.layout.inputs), [self._outputs])
        given = loop.step.given(self._local, ANY_SYSTEM)
        return CompiledStep(loop.step, given, self._members, sizes, tangents, len(directions))

    def _rings(self, *shapes: tuple[int, ...]) -> list[np.ndarray]:
        common = (2,), (self._outputs,), (2, self._outputs)
        return [np.zeros((self._ring, *shape)) for shape in (*common, *shapes)]


class SensorTracker(Tracker):
    def _prepare(self) -> None:
        noise, size = self._noise, len(self._noise.latent.rates)
        self._step, self._modes = self._compiled(noise.modes), len(noise.modes)
        parts = self._scaling.mean, self._scaling.spread, noise.trust, noise.white, noise.centres
        self._constants = sensor_filter.SensorModel(
            self._members, *(np.array(x, float, order="C") for x in parts)
        )
        self._work = np.empty((3, size))
        rings = self._rings((self._outputs, 2 + self._modes))
        self.memory = sensor_filter.SensorMemory(
            np.array([0.0, 0, -1]), self._habits, np.zeros(size), np.eye(size), *rings
        )

    @property
    def arrays(self) -> list[np.ndarray]:
        states = self._step.forward.state[:, : self._members].T, self._step.pushed.state[:, : self._modes]
        return [*states, *self.memory]

    def _run(self, begins: bool, times: np.ndarray, *rest: np.ndarray) -> None:
        clock, age = self.memory.times[(self.rows - 1) % self._ring]
        # What fades quickly does not carry from one episode into the next.
        times[:, 1] = times[:, 0] + age - clock + begins * defaults.EPISODE_BREAK
        if begins:
            self._start(rest[0][0, None, :, None])
        steps = self._step.forward, self._step.pushed
        sensor_filter.run(
            *steps,
            self._constants,
            self._noise.latent,
            self._rules,
            self.memory,
            self._schedule,
            times,
            *rest,
            self._bands,
        )
        self._step.raise_faults()

    def _start(self, first: np.ndarray) -> None:
        start, parts, (state, changes) = self._loop.start, len(self.sizes), self.arrays[:2]
        with stepping():
            started = self._model.step.start(self._local, first[..., 0], self._past)
            state[...], changes[...] = _joined(started, self._members)[..., 0], 0
            if self._start_tangents and self._past is None:
                run = start.linearise([x[:1] for x in self._starting], [], first[..., None], parts)
                changes[...] = _joined(run.push(self._start_tangents, [], None, parts), self._modes)[
                    ..., 0, 0
                ].T


class SimulatorTracker(Tracker):
    def _prepare(self) -> None:
        noise, states, members, units = self._noise, self._outputs, self._members, sum(self.sizes)
        directions = np.vstack([np.zeros((states, noise.modes.shape[1])), noise.modes])
        self._start = CompiledStep(
            self._loop.start, self._starting, members, Sizes([], states, self.sizes), [], 0
        )
        self._step = self._compiled(directions)
        kept, size = np.exp(-noise.latent.rates), len(noise.latent.rates)
        parts = self._scaling.mean, self._scaling.spread, noise.white, noise.shocks, kept, self._lifts()
        self._constants = simulator_filter.SimulatorModel(*(np.array(x, float, order="C") for x in parts))
        self._work = np.empty((2, states, states + size))
        beliefs = (np.zeros((2, *shape)) for shape in [(), (units, members), (states, members), (size,)])
        covariance, rings = (
            np.array([np.eye(states + size)] * 2),
            self._rings((len(self._model.layout.inputs),)),
        )
        self.memory = simulator_filter.SimulatorMemory(
            np.array([0.0, 0, -1]), self._habits, *[*beliefs, covariance, *rings]
        )

    def _lifts(self) -> np.ndarray:
        """How a change of the standardised states reaches the networks: as their start would carry it."""
        function, states = self._loop.start.by_state_and_data, self._outputs
        with stepping():
            _, saved = function.linearise(np.tile(self._typical, (self._members, 1, states)), *self._starting)
            parts = function.push(*saved, np.tile(np.diag(self._scaling.spread), (self._members, 1, 1)))
        # A network that keeps the states themselves is corrected there alone. Its units read them next.
        copies = [x.shape[1] == states and np.allclose(x, np.eye(states)) for x in parts]
        return _joined(
            [x * (copy or not any(copies)) for x, copy in zip(parts, copies, strict=True)], self._members
        )

    @property
    def arrays(self) -> list[np.ndarray]:
        ahead = self.rows > self.memory.counters[TAKEN]
        return [self.memory.hidden[int(ahead)].T, *self.memory]

    def _run(self, begins: bool, times: np.ndarray, *rest: np.ndarray) -> None:
        memory = self.memory
        if begins:  # the last row's inputs led nowhere
            memory.times[(self.rows - 1) % self._ring, 1] = 1
            memory.started[int(self.rows > memory.counters[TAKEN]) :] = 0
            memory.given[self.rows % self._ring] = 0
        steps = simulator_filter.Steps(self._start.forward, self._step.forward, self._step.pushed)
        simulator_filter.run(
            steps,
            self._constants,
            self._noise.latent,
            self._rules,
            memory,
            self._schedule,
            times,
            *rest,
            self._bands,
        )
        self._start.raise_faults()
        self._step.raise_faults()


def _joined(parts: Values, members: int) -> np.ndarray:
    return np.concatenate([np.broadcast_to(x, (members, *x.shape[1:])) for x in parts], 1)


def tracker_of(model: Model, system: str, delay: int, horizon: int, most_rows: int, bands: bool) -> Tracker:
    kind = SimulatorTracker if model.kind.copied_rows else SensorTracker
    return kind(model, system, delay, horizon, most_rows, bands)
