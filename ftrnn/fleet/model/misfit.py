"""How far a system's labels are from its model, in the errors that the model expects of itself."""

from dataclasses import dataclass, replace

import numpy as np

from ftrnn.data.record import Record
from ftrnn.data.windows import Frame, Windows
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.free_run import moments
from ftrnn.fleet.model.modes import slopes


@dataclass(frozen=True)
class Stretch:
    """Free runs that follow one another and score each label once. Arrays start with (windows, steps)."""

    first: np.ndarray  # (windows, columns)
    inputs: np.ndarray
    measured: np.ndarray  # NaN where nothing is scored
    rows: np.ndarray  # of the record

    @classmethod
    def of(cls, windows: Windows, chosen: np.ndarray) -> "Stretch":
        measured = np.where(windows.mask(chosen), windows.outputs(chosen), np.nan)
        return cls(windows.first(chosen), windows.inputs(chosen), measured, windows.rows(chosen))

    @property
    def scored(self) -> np.ndarray:
        return ~np.isnan(self.measured).all(2)

    def expected(self, model: Model, system: str) -> tuple[np.ndarray, np.ndarray]:
        """The prediction, and the standard deviation of its error."""
        mean, variance = moments(for_windows(model), system, self.first, self.inputs, bands=True)
        return mean, np.sqrt(variance)


def for_windows(model: Model) -> Model:
    """The model to run a `Stretch` by."""
    return replace(model, step=model.step.of_windows)


def windows_of(model: Model, record: Record) -> Windows:
    """A sensor's are long, like its runs in service. A simulator's are short, since its errors pile up."""
    warmup = model.hyperparameters.adaptation_frame.warmup
    length = defaults.SHORT_RUN if model.kind.copied_rows else max(defaults.SENSOR_RUN[0], 2 * warmup)
    return model.kind.windows(
        model.step.widened(record), np.ones(len(record), bool), Frame(length, warmup), True
    )


def by_block(scores: np.ndarray) -> np.ndarray:
    """For each whole block of one output's errors over their expected size, the log of the mean square.

    A block's largest counts as its second largest, so that one wild reading raises no alarm.
    """
    size = defaults.ALARM_BLOCK
    squares = np.sort(np.square(scores[: len(scores) // size * size]).reshape(-1, size))
    squares[:, -1] = squares[:, -2]
    return np.log(np.nan_to_num(squares.mean(1), nan=np.inf).clip(defaults.LEAST_MISFIT, 1e12))


def along_modes(
    model: Model,
    own: np.ndarray,
    stretch: Stretch,
    scores: np.ndarray,
    expected: np.ndarray,
    modes: np.ndarray,
) -> np.ndarray:
    """(windows, 2 * modes): how far a simulator's errors in a window point along each mode, and against it.

    That shows a change in the way that the sources differ about twice as clearly as the errors' size does.
    """
    known = ~np.isnan(scores)[..., None]
    changes = slopes(for_windows(model), own, stretch.first, stretch.inputs, modes)
    changes = np.where(known, changes * (model.step.scalings.outputs.spread / expected)[..., None], 0)
    # The noise of the first state shifts a whole window, so each one's mean says nothing.
    changes -= known * changes.sum(1, keepdims=True) / np.maximum(known.sum(1, keepdims=True), 1)
    bounded = np.nan_to_num(scores).clip(-defaults.FAR_READING, defaults.FAR_READING)
    found = np.einsum("wto,wtok->wk", bounded, changes) / np.sqrt(np.square(changes).sum((1, 2)) + 1e-30)
    return np.nan_to_num(np.hstack([found, -found]))
