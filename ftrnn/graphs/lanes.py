"""Pack windows into the SIMD lanes of the compiled loop, and unpack the results.

A *block* is as many windows as one vector register holds.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ftrnn.codegen.time_loop import aligned, lanes_of
from ftrnn.graphs.differentiable import Values

_MAX_PADDING = 1.5
# The overhead of one more case, as a number of windows.
_CASE_OVERHEAD = 24


@dataclass(frozen=True)
class Lanes:
    """The assignment of cases and their windows to lanes.

    If `uniform`, each case is padded to whole blocks, so all lanes of a block have the same weights.
    Otherwise a block mixes cases, which suits many cases with few windows each, such as a stream's members.
    """

    cases: int
    windows: int
    precision: Any
    uniform: bool

    @classmethod
    def of(cls, values: Values, precision: Any) -> "Lanes":
        """For stacked values, the last of which is a sequence."""
        cases = max(map(len, values))
        windows = values[-1].shape[-1]
        whole = _padded_width(windows, precision) % lanes_of(precision) == 0
        return cls(cases, windows, precision, cases == 1 or whole)

    def widened(self, values: Values) -> "Lanes":
        """For derivatives in many directions, which have many cases where the forward pass had one."""
        cases = max(map(len, values), default=1)
        return replace(self, cases=cases) if cases > self.cases else self

    @cached_property
    def width(self) -> int:
        return _whole_blocks(self.windows, self.precision) if self.uniform else self.windows

    @cached_property
    def total(self) -> int:
        return _whole_blocks(self.cases * self.width, self.precision)

    def pack(self, sequence: np.ndarray, derivative: bool = False, copy: bool = False) -> np.ndarray:
        """(cases, columns, steps, windows) as (steps, columns, lanes).

        Padding repeats a real window, since a step might divide by zero. A `derivative` is padded with zeros.
        """
        source = sequence.transpose(2, 1, 0, 3)
        shape = (*source.shape[:2], self.total)
        if source.shape[2] * source.shape[3] == self.total and source.flags.c_contiguous and not copy:
            return source.reshape(shape).astype(self.precision, copy=False)
        result = aligned(shape, self.precision)
        used = self.cases * self.width
        by_case = result[..., :used].reshape(*shape[:2], self.cases, self.width)
        by_case[..., : self.windows] = source
        if self.width > self.windows:
            by_case[..., self.windows :] = 0 if derivative else source[..., -1:]
        if self.total > used:
            result[..., used:] = 0 if derivative else source[..., -1, -1:]
        return result

    def unpack(self, sequence: np.ndarray) -> np.ndarray:
        """A view that undoes `pack`."""
        by_case = sequence[..., : self.cases * self.width].reshape(
            *sequence.shape[:2], self.cases, self.width
        )
        return by_case[..., : self.windows].transpose(2, 1, 0, 3)

    def table(self, weights: Values) -> np.ndarray:
        """All weights, flattened and joined: for each case if `uniform`, and otherwise for each lane."""
        sizes = [math.prod(x.shape[1:]) for x in weights]
        table = np.empty((max(map(len, weights), default=1), sum(sizes)), self.precision)
        start = 0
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
        """Reduce the kernel's per-lane sums to a row for each case, or for `each` window."""
        groups, size, lanes = sums.shape
        if self.uniform and not each:
            return sums @ np.ones(lanes, sums.dtype)
        rows = sums.swapaxes(1, 2).reshape(groups * lanes, size)[: self.cases * self.width]
        rows = rows.reshape(self.cases, self.width, size)[:, : self.windows]
        return rows.reshape(self.cases * self.windows, size) if each else rows.sum(1)


def case_width(counts: np.ndarray, limit: int, precision: Any) -> int:
    """The number of windows in a case that costs least, for systems with these `counts` of windows."""
    fewest = -(-counts.max() // limit)
    widths = -(-counts.max() // np.arange(fewest, fewest + 64))
    cost = (-(-counts[:, None] // widths)).sum(0) * (widths + _CASE_OVERHEAD)
    return _padded_width(int(widths[np.argmin(cost)]), precision)


def _padded_width(windows: int, precision: Any) -> int:
    """Rounded up to whole blocks, unless the padding costs more than uniform weights save."""
    padded = _whole_blocks(windows, precision)
    return padded if padded <= _MAX_PADDING * windows else windows


def _whole_blocks(windows: int, precision: Any) -> int:
    return windows + -windows % lanes_of(precision)
