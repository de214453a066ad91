"""Which columns of a log a model reads, and how its rows become steps."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ftrnn.checks import check_choice
from ftrnn.data.clock import CYCLES, clock_inputs, clock_recipes
from ftrnn.data.options import ReadOptions
from ftrnn.data.output_map import Bounds, OutputMap, Transforms
from ftrnn.errors import InputError


@dataclass(frozen=True)
class Layout:
    """Without a time column each row is a step.

    A log must match the `period`, unless `resample` averages it into bins of that length. The period is in
    the time column's own unit if that holds plain numbers, and otherwise `in_seconds`.
    """

    inputs: tuple[str, ...]  # those that are `logged`, then the clock's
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
    sum: tuple[str, ...] = ()
    clock: tuple[str, ...] = ()
    transform: Transforms = ()
    bounds: Bounds = ()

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
        for cycle in self.clock:
            check_choice("--clock", cycle, CYCLES)
        if self.clock and self.time_column is None:
            raise InputError("--clock makes inputs from the time stamps. Give --time-column.")
        if self.inputs != (*self.logged, *clock_recipes(self.clock)):
            raise InputError("the clock's inputs must come last.")
        for flag, columns in {"--hold": self.hold, "--sum": self.sum}.items():
            if strays := set(columns) - set(self.logged):
                raise InputError(f'{flag} takes inputs, and "{min(strays)}" is not one.')
        if both := set(self.hold) & set(self.sum):
            raise InputError(f'"{min(both)}" cannot be both held (--hold) and summed (--sum).')
        if strays := set(self.changes_only) - set(self.outputs):
            raise InputError(f'--changes-only takes outputs, and "{min(strays)}" is not one.')
        OutputMap.of(self.outputs, self.transform, self.bounds)  # it checks them

    @cached_property
    def output_map(self) -> OutputMap:
        return OutputMap.of(self.outputs, self.transform, self.bounds)

    @property
    def logged(self) -> tuple[str, ...]:
        """The inputs that are read from columns."""
        return self.inputs[: len(self.inputs) - len(clock_recipes(self.clock))]

    def without(self, inputs: Collection[str]) -> "Layout":
        """For a log that lacks these."""
        kept, hold, summed = (
            tuple(x for x in names if x not in inputs) for names in (self.inputs, self.hold, self.sum)
        )
        return replace(self, inputs=kept, hold=hold, sum=summed)

    def clock_at(self, times: np.ndarray) -> np.ndarray:
        """The clock's inputs. All the times in one bin have those of its start."""
        if self.resample and self.period:
            times = np.floor(times / self.period + 1e-9) * self.period
        return clock_inputs(self.clock, times)

    def bridge(self, last: np.ndarray, time: float, steps: int) -> np.ndarray:
        """The inputs of the steps without a row that follow the `last` inputs, which came at that time."""
        held = np.where(np.isin(self.logged, self.sum), 0, last[: len(self.logged)])
        times = time + (self.period or 0) * np.arange(1, steps + 1)
        return np.hstack([np.tile(held, (steps, 1)), self.clock_at(times)])
