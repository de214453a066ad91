"""The windows on which a model's errors are measured."""

from dataclasses import dataclass

import numpy as np

from ftrnn.data.windows import Windows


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
