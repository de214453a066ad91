"""The map between the log's units and the scale that a model learns, tracks and makes its bands on.

Readings go `inward` as they are read, and predictions `outward` as they are handed over. All that lies
between knows nothing of --transform and --bounds.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ftrnn.checks import check_choice
from ftrnn.errors import InputError

# Applies an element-wise function, by NumPy's name: to arrays, to a graph, or to the code of an export.
Apply: TypeAlias = Callable[..., Any]
Transforms: TypeAlias = tuple[tuple[str, str], ...]
Bounds: TypeAlias = tuple[tuple[str, float | None, float | None], ...]


def _in_numpy(function: str, *arguments: Any) -> Any:
    with np.errstate(all="ignore"):
        return getattr(np, function)(*arguments)


@dataclass(frozen=True)
class OutputMap:
    """Each array is (outputs,), as is the last axis of the values."""

    names: tuple[str, ...]
    roots: np.ndarray  # 1 where the square root is taken, else 0
    logs: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, names: tuple[str, ...], transforms: Transforms, bounds: Bounds) -> "OutputMap":
        for flag, given in {"--transform": transforms, "--bounds": bounds}.items():
            for name in (x[0] for x in given if x[0] not in names):
                raise InputError(f'{flag} takes outputs ({", ".join(names)}), and "{name}" is not one.')
        kinds = dict(transforms)
        for kind in kinds.values():
            check_choice("--transform", kind, ("sqrt", "log"))
        low, high = np.full(len(names), -np.inf), np.full(len(names), np.inf)
        for name, least, most in bounds:
            at = names.index(name)
            low[at] = -np.inf if least is None else least
            high[at] = np.inf if most is None else most
            if not low[at] < high[at]:
                raise InputError(f'the bounds of "{name}" must be numbers, with the lower one first.')
            if name in kinds and high[at] <= 0:
                raise InputError(
                    f'"{name}" is never negative under --transform, so its upper bound cannot be.'
                )
        roots, logs = (np.array([kinds.get(x) == kind for x in names], float) for kind in ("sqrt", "log"))
        return cls(names, roots, logs, low, high)

    @cached_property
    def is_plain(self) -> bool:
        return not (self.roots.any() or self.logs.any() or np.isfinite([self.low, self.high]).any())

    def inward(self, values: Any, apply: Apply = _in_numpy) -> Any:
        """Not finite where the transform cannot take a value."""
        for flags, function in ((self.roots, "sqrt"), (self.logs, "log")):
            if flags.any():
                # The inner choice keeps NaN out of the other outputs' derivatives.
                values = apply("where", flags, apply(function, apply("where", flags, values, 1.0)), values)
        return values

    def undone(self, values: Any, apply: Apply = _in_numpy) -> Any:
        """The inverse of `inward`, for readings, which no bound holds."""
        if self.roots.any():
            positive = apply("maximum", values, 0.0)
            values = apply("where", self.roots, apply("multiply", positive, positive), values)
        if self.logs.any():
            values = apply("where", self.logs, apply("exp", apply("where", self.logs, values, 0.0)), values)
        return values

    def outward(self, values: Any, apply: Apply = _in_numpy) -> Any:
        """It never falls, so the ends of a band map to those of a band that holds as much."""
        if self.is_plain:
            return values
        bounded = apply("minimum", apply("maximum", self.undone(values, apply), self.low), self.high)
        # A bound must not hide that a run has diverged.
        return apply("where", apply("less", apply("abs", values), math.inf), bounded, values)

    def slope(self, values: np.ndarray, bounded: bool = True) -> np.ndarray:
        """Of `outward`, or of `undone`."""
        undone = self.undone(values)
        slope = np.where(self.roots, 2 * np.maximum(values, 0), np.where(self.logs, undone, 1))
        return np.where(bounded & ((undone < self.low) | (undone > self.high)), 0, slope)

    def check(self, readings: np.ndarray, source: str, rows: Sequence[Any] | None = None) -> None:
        """Refuse (rows, outputs) that `inward` cannot take."""
        refused = ((self.roots > 0) & (readings < 0)) | ((self.logs > 0) & (readings <= 0))
        if not refused.any():
            return
        row, at = np.argwhere(refused)[0]
        name, value, count = self.names[at], readings[row, at], int(refused[:, at].sum())
        kind, needs = ("log", "above 0") if self.logs[at] else ("sqrt", "of 0 or more")
        where = "" if rows is None else f" in row {rows[row]}" + f" (and {count - 1:,} more)" * (count > 1)
        other = f"--transform {name}=sqrt" if np.nanmin(readings[:, at]) == 0 else "--bounds alone"
        raise InputError(
            f'{source}: "{name}" is {value:.10g}{where}, but --transform {name}={kind} needs values {needs}. '
            f"If that stands for a gap, give --missing {value:.10g}. Otherwise fit with {other}."
        )


def transforms_of(option: Any) -> Transforms:
    return tuple((str(name), str(kind)) for name, kind in _items("transform", option, '"sqrt"'))


def bounds_of(option: Any) -> Bounds:
    """An end that is left out, or is infinite on its own side, becomes None."""
    found = []
    for name, ends in _items("bounds", option, "(0, None)"):
        try:
            low, high = (None if x is None else float(x) for x in ([] if isinstance(ends, str) else ends))
        except (TypeError, ValueError):
            raise InputError(
                f'the bounds of "{name}" must be a pair such as (0, None), not {ends!r}.'
            ) from None
        found.append((str(name), None if low == -math.inf else low, None if high == math.inf else high))
    return tuple(found)


def _items(name: str, option: Any, example: str) -> Any:
    if not isinstance(option, Mapping | None):
        raise InputError(f'{name} must be a mapping such as {{"flow": {example}}}, not {option!r}.')
    return (option or {}).items()
