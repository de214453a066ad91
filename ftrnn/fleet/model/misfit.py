"""How far a system's labels are from its model, in the errors that the model expects of itself."""

from dataclasses import dataclass

import numpy as np

from ftrnn.data.windows import Windows
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.system import System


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


def by_block(scores: np.ndarray) -> np.ndarray:
    """For each whole block of one output's errors over their expected size, the log of the mean square.

    A block's largest counts as its second largest, so that one wild reading raises no alarm.
    """
    size = defaults.ALARM_BLOCK
    squares = np.sort(np.square(scores[: len(scores) // size * size]).reshape(-1, size))
    squares[:, -1] = squares[:, -2]
    return np.log(np.nan_to_num(squares.mean(1), nan=np.inf).clip(defaults.LEAST_MISFIT, 1e12))


def along_modes(
    system: System, stretch: Stretch, scores: np.ndarray, expected: np.ndarray, modes: np.ndarray
) -> np.ndarray:
    """(windows, 2 * modes): the score test of each window's errors along each mode, and against it.

    For a simulator, that shows a change in the way that the sources differ about twice as clearly as the
    errors' size does.
    """
    if not len(modes):
        return np.zeros((len(scores), 0))
    known = ~np.isnan(scores)[..., None]
    changes = np.where(known, system.jacobian(stretch.first, stretch.inputs, modes) / expected[..., None], 0)
    # The noise of the first state shifts a whole window, so each one's mean says nothing.
    changes -= known * changes.sum(1, keepdims=True) / np.maximum(known.sum(1, keepdims=True), 1)
    bounded = np.nan_to_num(scores).clip(-defaults.OUTLIER, defaults.OUTLIER)
    # Errors that are merely large point along every mode a little, and their size is watched apart.
    bounded /= np.sqrt(
        np.square(bounded).sum((1, 2), keepdims=True) / np.maximum(known.sum((1, 2))[..., None], 1)
    ).clip(1)
    found = np.einsum("wto,wtok->wk", bounded, changes) / np.sqrt(np.square(changes).sum((1, 2)) + 1e-30)
    return np.nan_to_num(np.hstack([found, -found]))
