"""Lay the windows of all cases side by side, as the compiled loop takes them, and back."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ftrnn.codegen.time_loop import aligned, lanes_of
from ftrnn.graphs.differentiable import Values

_MAX_PADDING = 1.5
# What one more case costs, counted in windows.
_CASE_OVERHEAD = 24


@dataclass(frozen=True)
class Lanes:
    """If `uniform`, each case is padded to whole blocks, whose lanes then share their weights.

    Otherwise a block mixes cases. That suits few windows of many systems or members, such as one stream.
    """

    cases: int
    windows: int
    precision: Any
    uniform: bool

    @classmethod
    def of(cls, values: Values, precision: Any) -> "Lanes":
        """For stacked values, the last of which is a sequence."""
        cases, windows = max(map(len, values)), values[-1].shape[-1]
        whole = _padded_width(windows, precision) % lanes_of(precision) == 0
        return cls(cases, windows, precision, cases == 1 or whole)

    def widened(self, values: Values) -> "Lanes":
        """Derivatives can have many cases where the forward pass had one: each is then a direction."""
        cases = max(map(len, values), default=1)
        return replace(self, cases=cases) if cases > self.cases else self

    @cached_property
    def width(self) -> int:
        return _whole_blocks(self.windows, self.precision) if self.uniform else self.windows

    @cached_property
    def total(self) -> int:
        return _whole_blocks(self.cases * self.width, self.precision)

    def spread(self, sequence: np.ndarray, derivative: bool = False, copy: bool = False) -> np.ndarray:
        """(cases, columns, steps, windows) as (steps, columns, lanes).

        Spare lanes repeat a real window, since a step might divide by a zero; their derivatives are zero.
        """
        source = sequence.transpose(2, 1, 0, 3)
        shape = (*source.shape[:2], self.total)
        if source.shape[2] * source.shape[3] == self.total and source.flags.c_contiguous and not copy:
            return source.reshape(shape).astype(self.precision, copy=False)
        result, used = aligned(shape, self.precision), self.cases * self.width
        by_case = result[..., :used].reshape(*shape[:2], self.cases, self.width)
        by_case[..., : self.windows] = source
        if self.width > self.windows:
            by_case[..., self.windows :] = 0 if derivative else source[..., -1:]
        if self.total > used:
            result[..., used:] = 0 if derivative else source[..., -1, -1:]
        return result

    def collect(self, sequence: np.ndarray) -> np.ndarray:
        """A view that undoes `spread`."""
        by_case = sequence[..., : self.cases * self.width].reshape(
            *sequence.shape[:2], self.cases, self.width
        )
        return by_case[..., : self.windows].transpose(2, 1, 0, 3)

    def table(self, weights: Values) -> np.ndarray:
        """Stacked weights, one after the other, for each case or else for each lane."""
        sizes = [math.prod(x.shape[1:]) for x in weights]
        table, start = np.empty((max(map(len, weights), default=1), sum(sizes)), self.precision), 0
        for weight, size in zip(weights, sizes, strict=True):
            table[:, start : start + size] = weight.reshape(len(weight), size)
            start += size
        if self.uniform:
            return table
        lanes = lanes_of(self.precision)
        result = aligned((self.total // lanes, start, lanes), self.precision)
        cases = np.minimum(np.arange(self.total) // self.windows, len(table) - 1)
        result[...] = table[cases.reshape(-1, lanes)].swapaxes(1, 2)
        return result

    def groups(self, each: bool) -> int:
        return self.cases if self.uniform and not each else self.total // lanes_of(self.precision)

    def totals(self, sums: np.ndarray, each: bool) -> np.ndarray:
        """From the kernel's sums, a row for each case, or for `each` window."""
        groups, size, lanes = sums.shape
        if self.uniform and not each:
            return sums @ np.ones(lanes, sums.dtype)
        rows = sums.swapaxes(1, 2).reshape(groups * lanes, size)[: self.cases * self.width]
        rows = rows.reshape(self.cases, self.width, size)[:, : self.windows]
        return rows.reshape(self.cases * self.windows, size) if each else rows.sum(1)


def case_width(counts: np.ndarray, limit: int, precision: Any) -> int:
    """For systems with these counts of windows, the number in a case that wastes least."""
    fewest = -(-counts.max() // limit)
    widths = -(-counts.max() // np.arange(fewest, fewest + 64))
    cost = (-(-counts[:, None] // widths)).sum(0) * (widths + _CASE_OVERHEAD)
    return _padded_width(int(widths[np.argmin(cost)]), precision)


def _padded_width(windows: int, precision: Any) -> int:
    """Whole blocks, unless that wastes more than their shared weights save."""
    padded = _whole_blocks(windows, precision)
    return padded if padded <= _MAX_PADDING * windows else windows


def _whole_blocks(windows: int, precision: Any) -> int:
    return windows + -windows % lanes_of(precision)
