"""Which columns of a log a model reads, and how its rows become steps."""

import math
from dataclasses import dataclass

from ftrnn.data.options import ReadOptions
from ftrnn.errors import InputError


@dataclass(frozen=True)
class Layout:
    """Without a time column each row is a step.

    A log must match the `period`, unless `resample` averages it into bins of that length. The period is in
    the time column's own unit if that holds plain numbers, and otherwise `in_seconds`.
    """

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]  # a simulator's are its states
    time_column: str | None = None
    period: float | None = None
    resample: bool = False
    in_seconds: bool = False
    system_column: str | None = None
    episode_column: str | None = None
    hold: tuple[str, ...] = ()
    changes_only: tuple[str, ...] = ()
    keep_wild: bool = False
    cells: ReadOptions = ReadOptions()

    def __post_init__(self) -> None:
        names = [*self.inputs, *self.outputs]
        if not self.outputs:
            raise InputError("name at least one column to predict.")
        for name in names:
            if names.count(name) > 1:
                raise InputError(f'column "{name}" is named twice. Each column is an input or is predicted.')
        if self.period is not None and not 0 < self.period < math.inf:
            raise InputError(f"the sampling period must be positive, not {self.period}.")
        if self.resample and (self.time_column is None or self.period is None):
            raise InputError("resampling needs a time column (--time-column) and a period.")
        if self.time_column is None and (self.cells.time_format or self.cells.time_unit):
            raise InputError("--time-format and --time-unit need a --time-column.")
        if strays := set(self.hold) - set(self.inputs):
            raise InputError(f'--hold takes inputs, and "{min(strays)}" is not one.')
        if strays := set(self.changes_only) - set(self.outputs):
            raise InputError(f'--changes-only takes outputs, and "{min(strays)}" is not one.')
