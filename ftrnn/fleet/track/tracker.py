"""The filter with all that it remembers. Logs and streams both feed one, so they give the same values."""

from dataclasses import dataclass

import numpy as np

from ftrnn.data.episodes import Past
from ftrnn.errors import InputError
from ftrnn.fleet.model.noise import FIRST_MODE, NoiseModel
from ftrnn.fleet.model.system import System
from ftrnn.fleet.track.checks import check_filter, check_shape
from ftrnn.fleet.track.feedback import Feedback, States
from ftrnn.fleet.track.filter import CLOCK, ENDS, ROWS, TAKEN, Memory, Rows, run
from ftrnn.fleet.track.kalman import STATISTICS, Rules
from ftrnn.fleet.track.networks import Networks
from ftrnn.fleet.track.state_space import noise_of, state_space
from ftrnn.fleet.track.stored_states import stored_arrays


@dataclass(frozen=True)
class Tracked:
    """For some rows, in the log's units. A simulator's are of the row after each."""

    mean: np.ndarray  # (rows, outputs)
    error: np.ndarray  # the mean size of its error
    wild: np.ndarray  # (readings, 2): the row, counted from the tracker's first, and the output


class Tracker:
    """Its memory is a few arrays, whose sizes depend only on how many rows may wait for their turn."""

    def __init__(self, system: System, delay: int, horizon: int, most_rows: int, bands: bool) -> None:
        noise, self._stepper, count = noise_of(system), system.stepper(), len(system.measured_states)
        self._scaling, self._space = system.dynamics.scalings.outputs, state_space(system, noise)
        self._ring, self._schedule = (
            min(delay + horizon, most_rows) + 1,
            (float(delay), float(horizon), bands),
        )
        self._rules = Rules()
        self._noise = noise
        directions = np.pad(noise.modes, ((count, 0), (0, 0)))
        self._start_tangents, tangents = self._stepper.weight_tangents(directions)
        self._compiled = [step := self._stepper.compiled_step(tangents, len(directions))]
        arrays = (
            np.array(x, float, order="C") for x in (self._scaling.mean, self._scaling.spread, noise.centres)
        )
        self._networks = Networks(step.forward, step.pushed, len(system.own), count, *arrays)
        self._feedback = self._with_feedback(noise, count) if count else None
        size, (outputs, modes) = len(self._space.rates), noise.centres.shape
        estimates = 2 if count else self._space.groups[-1] + 1
        by_row = [(2,), (outputs,), (2, outputs), (outputs, FIRST_MODE + modes), (len(system.layout.inputs),)]
        self._memory = Memory(
            np.array([0.0, 0, -1, -1]),
            np.zeros((outputs, STATISTICS)),
            np.zeros((estimates, size)),
            np.zeros((estimates, size, size)),
            *(np.zeros((self._ring, *shape)) for shape in by_row),
        )
        self._work = np.empty((3, size))
        check_filter(self._networks, self._feedback, self._space, self._memory)

    def _with_feedback(self, noise: NoiseModel, count: int) -> Feedback:
        self._compiled.append(start := self._stepper.compiled_start())
        by_state, latent = np.array(self._stepper.start_by_first(), order="C"), noise.latent
        members, units, _ = by_state.shape
        states = States(np.zeros(2), np.zeros((2, units, members)), np.zeros((2, count, members)), by_state)
        pushes, signals = (
            np.pad(latent.loadings, ((0, 0), (count, 0))).copy("C"),
            np.pad(latent.signals, (count, 0)),
        )
        return Feedback(
            states, start.forward, noise.shocks.copy(), pushes, signals, np.empty((2, *pushes.shape))
        )

    @property
    def rows(self) -> int:
        return int(self._memory.counters[ROWS])

    @property
    def next_clock(self) -> float:
        return self._last_times[CLOCK] + 1 if self.rows else 0.0

    @property
    def _waiting(self) -> int:
        return self.rows - int(self._memory.counters[TAKEN])

    @property
    def _last_times(self) -> np.ndarray:
        return self._memory.times[(self.rows - 1) % self._ring]

    def advance(
        self,
        clock: np.ndarray,
        inputs: np.ndarray,
        readings: np.ndarray,
        begins: bool,
        past: Past | None = None,
    ) -> Tracked:
        """Through consecutive steps of an episode, which the first of them `begins` or not."""
        memory, first = self._memory, self.rows - self._waiting
        inputs, readings = (np.array(x, float, order="C") for x in (inputs, readings))
        check_shape("inputs", inputs, len(clock), memory.inputs.shape[1])
        check_shape("readings", readings, len(clock), memory.readings.shape[1])
        times = np.zeros((len(clock), 2))
        times[:, CLOCK] = clock
        if begins:
            self._begin(inputs[0], past)
        found = np.empty((len(clock), 2, readings.shape[1]))
        wild = np.zeros((self._waiting + len(clock), readings.shape[1]), bool)
        parts = (
            self._networks,
            self._feedback,
            self._feedback and self._feedback.states,
            self._space,
            self._rules,
        )
        run(*parts, memory, Rows(times, inputs, readings, found, wild), self._schedule, self._work)
        for compiled in self._compiled:
            compiled.raise_faults()
        return Tracked(found[:, 0], found[:, 1], np.argwhere(wild) + np.array([first, 0]))

    def _begin(self, row: np.ndarray, past: Past | None) -> None:
        """Measured states start with their next reading. Without them, the networks start from the row."""
        if self._feedback:
            self._last_times[ENDS] = 1
            self._feedback.states.started[int(self._waiting > 0) :] = 0
            self._memory.given[self.rows % self._ring] = 0
            return
        state, changes = self.arrays[:2]
        state[...] = self._stepper.joined(self._stepper.start(row, past))[:, 0]
        changes[...] = (
            self._stepper.start_by_own(row, self._start_tangents)
            if self._start_tangents and past is None
            else 0
        )

    def forget_corrections(self) -> None:
        """Once the system has been fitted again, they would count twice. Errors of measured states stay."""
        self._memory.mean[:, self._networks.states :] = 0

    def report(self, readings: np.ndarray, age: int) -> None:
        """Add readings to the row that lies so many before the last."""
        if not 0 <= age < self._waiting:
            raise InputError(
                f"a reading from {age} rows ago is too late: this stream waits for {self._waiting} rows."
            )
        slot = self._memory.readings[(self.rows - 1 - age) % self._ring]
        np.copyto(slot, self._scaling.apply(readings), where=~np.isnan(readings))

    @property
    def arrays(self) -> list[np.ndarray]:
        """Views of all that changes. The first is the networks' state, (members, units)."""
        if self._feedback:
            started, hidden, values, _ = self._feedback.states
            return [hidden[int(self._waiting > 0)].T, started, hidden, values, *self._memory]
        forward, pushed, members, *_, centres = self._networks
        return [forward.state[:, :members].T, pushed.state[:, : centres.shape[1]], *self._memory]

    def restore(self, vector: np.ndarray) -> None:
        """From `arrays` end to end, as this release or an earlier one lays them out."""
        saved = stored_arrays(vector, self.arrays, None if self._feedback else self._noise)
        if saved is None:
            raise InputError(
                f"the state has the shape {(sum(x.size for x in self.arrays),)}, not {vector.shape}."
            )
        # Compiled code checks no index, so the counters are checked here.
        rows, taken, *_ = counters = saved[-len(self._memory)]
        if not (np.isfinite(counters).all() and 0 <= taken <= rows < min(taken + self._ring, 2**53)):
            raise InputError("this is not the state of a stream that tracks in the same way.")
        self._memory.counters[:] = counters
        for array, values in zip(self.arrays, saved, strict=True):
            array[...] = values
