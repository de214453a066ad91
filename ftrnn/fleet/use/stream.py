"""Step a model one row at a time, as a controller does."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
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
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.free_run import half_width, input_limits
from ftrnn.fleet.track.log import Schedule, with_tracked_bands
from ftrnn.fleet.use.reports import check_interval
from ftrnn.fleet.use.stream_runs import FreeRun, TrackedRun
from ftrnn.graphs.stacked import stepping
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
        model: Model,
        system: str,
        first_state: Row | None = None,
        interval: float | None = None,
        track: bool = False,
        delay: int = 0,
    ) -> None:
        check_interval(model, interval)
        schedule, outputs, bands = Schedule.of(track, delay, None), model.layout.outputs, interval is not None
        if model.kind.copied_rows and first_state is None and not track:
            raise InputError("a simulator's stream needs a first state, unless it tracks.")
        self._model, self._layout = model, model.layout
        self._reader = RowReader(model.layout, model.wild_limits)
        self._position, first = self._reader.first_position(), None
        if first_state is not None:
            first = self._readings(first_state) if track else self._reader.complete(first_state, outputs)
        self._arguments = system, first, interval, track, delay
        self._run = (
            TrackedRun(model, system, first, bands, delay)
            if schedule
            else FreeRun(model, system, first, bands)
        )
        self._width = interval and half_width(with_tracked_bands(model) if track else model, interval)
        self._names = [name + x for name in outputs for x in (("", "_lower", "_upper") if bands else ("",))]
        self._limits, self._outside = input_limits(model, system), np.zeros(len(model.layout.inputs), bool)

    def step(self, inputs: Row, measured: Row | None = None) -> dict[str, float]:
        """A soft sensor's outputs for this row, or a simulator's state after these inputs.

        With an interval, NAME_lower and NAME_upper are there too.

        Parameters
        ----------
        inputs
            A mapping by column, or values in the model's order. It is read as a log's row is, stamp and
            episode included. An input may be missing only if the model holds it, or knows its code for a gap.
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
        readings = None if measured is None else self._readings(measured)
        mean = spread = np.full(len(self._layout.outputs), np.nan)
        if not np.isnan(
            step.inputs
        ).any():  # as in a log, nothing is predicted before every input has a value
            self._reach(step, inputs)
            mean, spread = self._run.step(step.inputs, readings)
        self._position = Position(step.inputs, last.outputs, step.time, step.episode)
        self._outside = step.held | (step.inputs < self._limits[0]) | (step.inputs > self._limits[1])
        if self._width:
            mean = np.column_stack([mean, mean - self._width * spread, mean + self._width * spread]).ravel()
        return dict(zip(self._names, mean.tolist(), strict=True))

    def _reach(self, step: Step, row: Row) -> None:
        """Bring the run up to this step: from the model's bookmark, through a gap, or afresh."""
        run, model, held = self._run, self._model, self._position.inputs
        if not run.has_state:
            run.begin(None, self._past(step), 0)
        elif step.begins_episode:
            needs_state = model.kind.copied_rows and not isinstance(run, TrackedRun)
            if needs_state and not self._reader.has_any(row, self._layout.outputs):
                raise InputError("a new episode starts with this row, so it must hold the simulator's state.")
            run.begin(
                self._reader.complete(row, self._layout.outputs) if needs_state else None, None, step.skipped
            )
        elif not np.isnan(held).any():
            for _ in range(step.skipped):
                run.step(held, np.full(len(self._layout.outputs), np.nan))

    def _past(self, step: Step) -> Past | None:
        bookmark = self._model.systems[self._arguments[0]].bookmark
        if bookmark is None or self._model.step.linear is None:
            return None
        return bookmark.past_at(step.time, step.episode, self._layout.period)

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
        self._run.tracker.report(self._readings(measured), age)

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
        if np.shape(vector) != (shape := self._run.vector().shape):
            raise InputError(f"the state has the shape {shape}, not {np.shape(vector)}.")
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
        row, members = (
            self._reader.complete(inputs, self._layout.inputs)[None, :, None],
            len(self._model.step.weights),
        )
        point = [np.broadcast_to(x, (members, *x.shape[1:])) for x in [*self._run.networks(row), row]]
        ends = np.cumsum([x.shape[1] for x in point])
        # Each direction is a window of the batch.
        units = np.split(np.eye(ends[-1])[None].repeat(members, 0), ends[:-1], 1)
        function = self._model.step.loop.step.by_state_and_data
        with stepping():
            _, saved = function.linearise(*(x.repeat(ends[-1], 2) for x in point), *self._run.given)
            *state, outputs = function.push(*saved, *units)
        by_state, by_inputs = np.split(np.concatenate(state, 1), [ends[-2]], 2)
        shares = outputs / members
        return Jacobians(
            A=block_diag(*by_state),
            B=np.concatenate(by_inputs),
            C=np.hstack(shares[..., : ends[-2]]),
            D=shares[..., ends[-2] :].sum(0),
        )

    def __getstate__(self) -> dict[str, Any]:
        """It holds the model file's bytes, and no compiled code."""
        design = self._model.step.spec.architecture
        return {
            "model_file": storage.to_bytes(model_file.to_stored(self._model, {})),
            "kind": self._model.kind,
            "cell": None if isinstance(design, Architecture) else design,
            "arguments": self._arguments,
            "state": self.state if self._run.has_state else None,
            "position": asdict(self._position),
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        model = model_file.from_stored(storage.from_bytes(saved["model_file"]), saved["kind"], saved["cell"])
        Stream.__init__(self, model, *saved["arguments"])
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
