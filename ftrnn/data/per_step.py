"""From the values of a grid's rows to one value for each of its steps."""

import numpy as np
import pandas as pd

from ftrnn.data.timing import Grid


def mean_per_step(values: np.ndarray, grid: Grid) -> np.ndarray:
    if grid.is_one_to_one:
        return values
    known = ~np.isnan(values)
    steps = grid.steps[known]
    with np.errstate(invalid="ignore"):
        return np.bincount(steps, values[known], grid.length) / np.bincount(steps, minlength=grid.length)


def held_per_step(changes: np.ndarray, grid: Grid, spans: list[slice]) -> np.ndarray:
    """An input that keeps each value until the next. In a bin, each counts for as long as it lasted."""
    known = ~np.isnan(changes)
    steps, values = grid.steps[known], changes[known]
    at_end = np.full(grid.length, np.nan)
    at_end[steps] = values
    before = np.full(len(values), np.nan)
    for span in spans:
        at_end[span] = pd.Series(at_end[span]).ffill()
        first, end = np.searchsorted(steps, [span.start, span.stop])
        before[first + 1 : end] = values[first : max(end - 1, first)]
    if grid.phases is None:
        return at_end
    # The part of a bin before a change still had the value before it.
    return at_end - np.bincount(steps, np.nan_to_num(values - before) * grid.phases[known], grid.length)


def time_per_step(times: np.ndarray, grid: Grid, period: float) -> np.ndarray:
    """That of the step's last row. Through a hole it runs on by the period."""
    steps = np.arange(grid.length)
    last = np.searchsorted(grid.steps, steps, "right") - 1
    return times[last] + period * (steps - grid.steps[last])
