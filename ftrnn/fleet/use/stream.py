"""Step a model one row at a time, as a controller does."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ftrnn import storage
from ftrnn.checks import check_count
from ftrnn.data.episodes import Past
from ftrnn.data.rows import Position, Row, RowReader, Step
from ftrnn.errors import InputError
from ftrnn.fleet.model import file as model_file
from ftrnn.fleet.model.default_noise import with_noise_model
from ftrnn.fleet.model.system import System
from ftrnn.fleet.track.log import Schedule, tracked_calibration
from ftrnn.fleet.use.reports import check_interval
from ftrnn.fleet.use.stream_runs import FreeRun, TrackedRun
from ftrnn.nn import Architecture

_NOT_TRACKING = "this stream takes no measurements. Make it with track=True."


@dataclass(frozen=True)
class Jacobians:
    """One step, linearised. The state is `Stream.state`; inputs and outputs are in the log's units.

    Parameters
    ----------
    A, B
        A small change of the next state is ``A @ state + B @ inputs``, for small changes of those.
    C, D
        That of the outputs is ``C @ state + D @ inputs``.
    """

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray


class Stream:
    """A model that is stepped row by row, and carries its state. An estimator's `stream` makes one.

    It equals `predict`. It can be pickled, and goes on from where it was in any process.

    Attributes
    ----------
    outside : list of str
        The last row's inputs that lay far outside the range that the system was fitted on. A wild one,
        such as -9999, was not used: the last good value was held in its place.
    wild : list of str
        The outputs of which the last step met a reading that it did not believe.
    """

    def __init__(
        self,
        system: System,
        first_state: Row | None = None,
        interval: float | None = None,
        track: bool = False,
        delay: int = 0,
    ) -> None:
        # A default noise model's modes may differ in sign between machines, so a pickle must hold them.
        model = with_noise_model(system.model) if track else system.model
        self._system = system = replace(system, model=model)
        check_interval(model, interval)
        schedule, outputs, bands = Schedule.of(track, delay, None), model.layout.outputs, interval is not None
        if system.measured_states and first_state is None and not track:
            raise InputError("a simulator's stream needs a first state, unless it tracks.")
        self._layout = model.layout
        self._reader = RowReader(model.layout, model.wild_limits)
        self._position, first = self._reader.first_position(), None
        if first_state is not None:
            first = self._readings(first_state) if track else self._reader.complete(first_state, outputs)
        self._arguments = system.name, first, interval, track, delay
        first = None if first is None else self._inward(first)
        self._run = TrackedRun(system, first, bands, delay) if schedule else FreeRun(system, first, bands)
        self._width = interval and (tracked_calibration(model) if track else model.calibration).half_width(
            interval
        )
        self._names = [name + x for name in outputs for x in (("", "_lower", "_upper") if bands else ("",))]
        self._limits, self._outside = system.input_limits, np.zeros(len(model.layout.inputs), bool)

    def step(self, inputs: Row, measured: Row | None = None) -> dict[str, float]:
        """A soft sensor's outputs for this row, or a simulator's state after these inputs.

        With an interval, NAME_lower and NAME_upper are there too.

        Parameters
        ----------
        inputs
            A mapping by column, or values in the model's order. It is read as a log's row is, stamp and
            episode included. An input may be missing only if the model holds it, or knows its code for a gap.
            A missing event is 0. The clock's inputs are made from a mapping's stamp.
        measured
            For a stream that tracks: this row's measurements, of which any may be missing or NaN. A
            simulator's are its state before these inputs. By default, those that the mapping `inputs` holds.
        """
        tracks, last = isinstance(self._run, TrackedRun), self._position
        if measured is not None and not tracks:
            raise InputError(_NOT_TRACKING)
        step = self._reader.step(inputs, last)
        if measured is None and tracks:
            measured = inputs if self._reader.has_any(inputs, self._layout.outputs) else {}
        readings = None if measured is None else self._inward(self._readings(measured))
        mean = spread = np.full(len(self._layout.outputs), np.nan)
        if not np.isnan(
            step.inputs
        ).any():  # as in a log, nothing is predicted before every input has a value
            self._reach(step, inputs)
            mean, spread = self._run.step(step.inputs, readings)
        self._position = Position(step.inputs, last.outputs, step.time, step.episode)
        self._outside = step.held | (step.inputs < self._limits[0]) | (step.inputs > self._limits[1])
        if self._width:
            mean = np.array([mean, mean - self._width * spread, mean + self._width * spread])
        return dict(zip(self._names, self._layout.output_map.outward(mean).T.ravel().tolist(), strict=True))

    def _reach(self, step: Step, row: Row) -> None:
        """Bring the run up to this step: from the model's bookmark, through a gap, or afresh."""
        run, held = self._run, self._position.inputs
        if not run.has_state:
            run.begin(None, self._past(step), 0)
        elif step.begins_episode:
            needs_state = self._system.measured_states and not isinstance(run, TrackedRun)
            if needs_state and not self._reader.has_any(row, self._layout.outputs):
                raise InputError("a new episode starts with this row, so it must hold the simulator's state.")
            run.begin(
                self._inward(self._reader.complete(row, self._layout.outputs)) if needs_state else None,
                None,
                step.skipped,
            )
        elif step.skipped and not np.isnan(held).any():
            for bridged in self._layout.bridge(held, self._position.time, step.skipped):
                run.step(bridged, np.full(len(self._layout.outputs), np.nan))

    def _past(self, step: Step) -> Past | None:
        bookmark = self._system.facts.bookmark
        if bookmark is None or self._system.dynamics.linear is None:
            return None
        return bookmark.past_at(step.time, step.episode, self._layout)

    def measure(self, measured: Row, age: int = 0) -> None:
        """Give a stream that tracks the measurements of a row that it has stepped already.

        Parameters
        ----------
        measured
            As for `step`.
        age
            The rows that were stepped after that one. It is at most the delay, and less for a simulator.
        """
        if not isinstance(self._run, TrackedRun):
            raise InputError(_NOT_TRACKING)
        check_count("age", age, 0, 10**12)
        self._run.tracker.report(self._inward(self._readings(measured)), age)

    @property
    def outside(self) -> list[str]:
        return [name for name, flag in zip(self._layout.inputs, self._outside, strict=True) if flag]

    @property
    def wild(self) -> list[str]:
        return [self._layout.outputs[at] for at in self._run.wild]

    @property
    def state(self) -> np.ndarray:
        """All members' states as one vector, followed by what bands and tracking remember.

        Assign a saved one, from this stream or one made in the same way, to go on from it.
        """
        if not self._run.has_state:
            raise InputError("this stream has no state before its first step.")
        return self._run.vector()

    @state.setter
    def state(self, vector: np.ndarray) -> None:
        self._run.restore(np.array(vector, float))
        self._position.time, self._position.episode = np.nan, None  # the vector does not say when it was

    def jacobians(self, inputs: Row) -> Jacobians:
        """Of the step that `step(inputs)` would take. The stream stays where it is.

        They are the networks' own, without what tracking has corrected of the parameters.

        Parameters
        ----------
        inputs
            As for `step`.
        """
        row, stepper = self._reader.inputs(inputs), self._system.stepper()
        members, units = len(self._system.own), sum(stepper.sizes)
        if self._run.has_state or self._system.measured_states:
            state = stepper.split(self.state[: members * units])
        else:
            state = stepper.start(row)
        (a, b), (c, d) = (np.split(x, [units], 2) for x in stepper.jacobians(state, row))
        slopes = self._layout.output_map.slope(stepper.step(state, row)[1][:, 0].mean(0))[:, None]
        return Jacobians(
            A=block_diag(*a),
            B=np.concatenate(b),
            C=slopes * np.concatenate(c, 1) / members,
            D=slopes * d.mean(0),
        )

    def __getstate__(self) -> dict[str, Any]:
        """It holds the model file's bytes, and no compiled code."""
        design = self._system.dynamics.spec.architecture
        return {
            "model_file": storage.to_bytes(model_file.to_stored(self._system.model, {})),
            "kind": self._system.kind,
            "cell": None if isinstance(design, Architecture) else design,
            "arguments": self._arguments,
            "state": self.state if self._run.has_state else None,
            "position": asdict(self._position),
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        model = model_file.from_stored(storage.from_bytes(saved["model_file"]), saved["kind"], saved["cell"])
        name, *arguments = saved["arguments"]
        Stream.__init__(self, System.of(model, name), *arguments)
        if saved["state"] is not None:
            self.state = saved["state"]
        if "position" in saved:
            self._position = Position(**saved["position"])

    def _readings(self, measured: Row) -> np.ndarray:
        """A misspelt name would otherwise be a reading that is lost in silence."""
        names = self._layout.outputs
        is_named = isinstance(measured, Mapping | pd.Series)
        if is_named and len(measured) and not self._reader.has_any(measured, names):
            raise InputError(f"the measurements hold none of: {', '.join(names)}.")
        return self._reader.readings(measured, self._position)

    def _inward(self, readings: np.ndarray) -> np.ndarray:
        output_map = self._layout.output_map
        if not output_map.is_plain:
            output_map.check(readings[None], "the row")
        return output_map.inward(readings)
