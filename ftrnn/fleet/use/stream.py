"""Step a model one row at a time, as a controller does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ftrnn import storage
from ftrnn.checks import check_count
from ftrnn.errors import InputError
from ftrnn.fleet import model_file
from ftrnn.fleet.model import Model
from ftrnn.fleet.track.log import Schedule, with_tracked_bands
from ftrnn.fleet.use.predict import half_width, input_limits
from ftrnn.fleet.use.reports import check_interval
from ftrnn.fleet.use.stream_runs import FreeRun, TrackedRun
from ftrnn.graphs.stacked import stepping
from ftrnn.nn import Architecture

Row: TypeAlias = Mapping[str, float] | pd.Series | Sequence[float] | np.ndarray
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
        The last row's inputs that lay far outside the range that the system was fitted on.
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
        first = None if first_state is None else _values(first_state, outputs, complete=not track)
        self._model, self._layout, self._arguments = (
            model,
            model.layout,
            (system, first, interval, track, delay),
        )
        self._run = (
            TrackedRun(model, system, first, bands, delay)
            if schedule
            else FreeRun(model, system, first, bands)
        )
        self._width = interval and half_width(with_tracked_bands(model) if track else model, interval)
        self._names = [name + x for name in outputs for x in (("", "_lower", "_upper") if bands else ("",))]
        self._limits, self._row = input_limits(model, system), np.full(len(model.layout.inputs), np.nan)

    def step(self, inputs: Row, measured: Row | None = None) -> dict[str, float]:
        """A soft sensor's outputs for this row, or a simulator's state after these inputs.

        With an interval, NAME_lower and NAME_upper are there too.

        Parameters
        ----------
        inputs
            A mapping by column, or values in the model's order. None may be missing.
        measured
            For a stream that tracks: this row's measurements, of which any may be missing or NaN. A
            simulator's are its state before these inputs. By default, those that the mapping `inputs` holds.
        """
        row, tracks = _values(inputs, self._layout.inputs), isinstance(self._run, TrackedRun)
        if measured is not None and not tracks:
            raise InputError(_NOT_TRACKING)
        readings = None
        if measured is not None:
            readings = self._readings(measured)
        elif tracks:
            readings = _values(
                inputs if isinstance(inputs, Mapping | pd.Series) else {}, self._layout.outputs, False
            )
        mean, spread = self._run.step(row, readings)
        self._row = row
        if self._width:
            mean = np.column_stack([mean, mean - self._width * spread, mean + self._width * spread]).ravel()
        return dict(zip(self._names, mean.tolist(), strict=True))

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
        beyond = (self._row < self._limits[0]) | (self._row > self._limits[1])
        return [name for name, flag in zip(self._layout.inputs, beyond, strict=True) if flag]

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

    def jacobians(self, inputs: Row) -> Jacobians:
        """Of the step that `step(inputs)` would take. The stream stays where it is.

        They are the networks' own, without what tracking has corrected of the parameters.

        Parameters
        ----------
        inputs
            As for `step`.
        """
        row, members = _values(inputs, self._layout.inputs)[None, :, None], len(self._model.step.weights)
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
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        model = model_file.from_stored(storage.from_bytes(saved["model_file"]), saved["kind"], saved["cell"])
        Stream.__init__(self, model, *saved["arguments"])
        if saved["state"] is not None:
            self.state = saved["state"]

    def _readings(self, measured: Row) -> np.ndarray:
        """A misspelt name would otherwise be a reading that is lost in silence."""
        names = self._layout.outputs
        if (
            isinstance(measured, Mapping | pd.Series)
            and len(measured)
            and not any(x in measured for x in names)
        ):
            raise InputError(f"the measurements hold none of: {', '.join(names)}.")
        return _values(measured, names, complete=False)


def _values(row: Any, names: Sequence[str], complete: bool = True) -> np.ndarray:
    try:
        if isinstance(row, Mapping | pd.Series):
            row = [row[name] if complete else row.get(name) for name in names]
        values = np.array(row if complete else [np.nan if pd.isna(x) else x for x in row], float)
    except KeyError as error:
        raise InputError(f"the row has no {error}. Needed: {', '.join(names)}.") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"the row must hold numbers ({error}).") from None
    if values.shape != (len(names),) or (complete and not np.isfinite(values).all()):
        raise InputError(
            f"the row needs one {'finite ' * complete}number for each of {', '.join(names)}, not {values}."
        )
    return values
