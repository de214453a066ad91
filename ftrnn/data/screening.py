"""What a log's values give away: wild cells, stuck sensors, angles that wrap, and time running backwards."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from ftrnn.data.columns import counted, listed, loosely
from ftrnn.data.numerals import is_numeric
from ftrnn.data.options import ReadOptions
from ftrnn.data.stamps import stamps_of
from ftrnn.errors import DataWarning, InputError

# A wild value lies this many ranges of the rest beyond it. A heavy tail has values all along the way.
_WILD = 8.0
_FEW_VALUES = 10  # distinct ones, whose range says little
_SAMPLE = 2000
# Rain and doses are mostly zero, and a short log may hold one storm.
_INTERMITTENT = 3.0
# A frozen stretch matters from so many rows, and this share of the log.
_FROZEN_OUTPUT, _FROZEN_INPUT, _FROZEN_SHARE = 20, 50, 0.02
_TURN_SLACK = 0.1  # of a turn: how far a logged angle may stay from the ends of its range
_CLOCK_NAME = re.compile(r"^t$|time|date|stamp")


def wild_cells(column: np.ndarray, seen: Sequence[float] | np.ndarray = (np.nan, np.nan)) -> np.ndarray:
    """Flag the values that a wide, empty gap parts from the rest, unless they behave like the signal.

    Nor is a value wild within the range that a model has `seen`: a short log may hold just one true peak.
    """
    known = np.flatnonzero(~np.isnan(column))
    values, wild = column[known], np.zeros(len(column), bool)
    if len(values) > 2 * _SAMPLE and _sample_reaches_the_ends(values):
        return wild
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < 3:
        return wild
    usual = levels[counts.argmax()] if 2 * counts.max() > len(values) else np.nan
    gap = _WILD * (_INTERMITTENT**2 if len(values) < _FEW_VALUES else 1)
    low, high = _grown(levels, *_densest_half(levels), usual, gap)
    if (far := (values < low) | (values > high)).any():
        real = values[_like_a_signal(values, far, low, high)]
        low, high = _grown(levels, real.min(initial=low), real.max(initial=high), usual, gap)
        wild[known] = ((values < low) | (values > high)) & ~((seen[0] <= values) & (values <= seen[1]))
    return wild


def _sample_reaches_the_ends(values: np.ndarray) -> bool:
    """More values can only fill gaps, so this saves sorting a long column that has none."""
    levels = np.unique(np.append(values[:: len(values) // _SAMPLE], [values.min(), values.max()]))
    return len(levels) > _SAMPLE // 20 and _grown(levels, *_densest_half(levels), np.nan, _WILD / 2) == (
        levels[0],
        levels[-1],
    )


def _densest_half(levels: np.ndarray) -> tuple[float, float]:
    """Of the distinct values, so that a code counts once however often it comes."""
    half = max(len(levels) // 2, 1)
    first = int((levels[half:] - levels[:-half]).argmin())
    return levels[first], levels[first + half]


def _grown(levels: np.ndarray, low: float, high: float, usual: float, gap: float) -> tuple[float, float]:
    while True:
        few = np.diff(np.searchsorted(levels, [low, high]))[0] < _FEW_VALUES
        reach = gap * max(high - low, *((abs(low), abs(high)) if few else (0,)))
        below, above = (reach * _INTERMITTENT ** ((1 + few) * (end == usual)) for end in (high, low))
        inside = levels[np.searchsorted(levels, low - below) : np.searchsorted(levels, high + above, "right")]
        if (inside[0], inside[-1]) == (low, high):
            return low, high
        low, high = inside[0], inside[-1]


def _like_a_signal(values: np.ndarray, far: np.ndarray, low: float, high: float) -> np.ndarray:
    """Another operating point lasts, and has noise of its own. A machine that is off reads about zero."""
    run, size = np.cumsum(np.diff(far, prepend=False)), max(abs(low), abs(high))
    length = np.bincount(run)[run]
    off = (np.abs(values) <= size) & (length > 1) & (values * (low + high) > -0.1 * size**2)
    # A code never moves, and a spike jumps as far as it is from the rest.
    move, distance = np.abs(np.diff(values, prepend=np.nan)), np.maximum(low - values, values - high)
    drifts = (move > 0) & (move < distance / 2) & (length > 2)
    return far & (off | drifts)


def warn_of_wild(column: np.ndarray, wild: np.ndarray, name: str, rows: pd.Index, source: str) -> None:
    kept, found = column[~wild], pd.Series(column[wild]).value_counts()
    shown = listed((f"{value:.10g} ({counted(count, 'cell')})" for value, count in found.items()), 4)
    warnings.warn(
        f'{source}, column "{name}": left out {shown}, '
        f"far outside the rest ({np.nanmin(kept):.5g} to {np.nanmax(kept):.5g}); "
        f"first: row {rows[wild.argmax()]}. Give a code for a gap as --missing VALUE, "
        "or keep such values with --keep-wild.",
        DataWarning,
        stacklevel=2,
    )


def span_of_moving(extents: np.ndarray) -> np.ndarray:
    """The extent of each column over the systems in which it moves; NaN if it does in none."""
    least, most = np.swapaxes(extents, 0, 1)
    return np.array(
        [end.reduce(np.where(most > least, x, np.nan)) for end, x in ((np.fmin, least), (np.fmax, most))]
    )


def is_dead(least: np.ndarray, most: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Flag the columns that hold one value only, and a wild one beside siblings' from `low` to `high`."""
    reach = _WILD * (high - low)
    far = (least > high + reach) | (most < low - reach)
    return (least == most) & far & (high > low) & (np.abs(least) > np.maximum(np.abs(low), np.abs(high)))


def wild_limits(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """(2, columns): beyond these, a value is wild beside a known range. Zero is a machine that is off."""
    reach = np.where(high > low, _WILD * (high - low), np.inf)
    return np.array(
        [np.minimum(low - reach, -0.1 * np.abs(low)), np.maximum(high + reach, 0.1 * np.abs(high))]
    )


def warn_if_stuck(column: np.ndarray, name: str, is_output: bool, rows: pd.Index, source: str) -> None:
    """Of an output that is held between measurements, and of a column's longest frozen stretch."""
    known = np.flatnonzero(~np.isnan(column))
    values = column[known]
    if (starts := _run_starts(values)) is None:
        return
    lengths, jumps = np.diff(starts, append=len(values)), np.abs(np.diff(values[starts]))
    # A coarse sensor also repeats its values, but then moves by its smallest step.
    if is_output and len(jumps) >= 5 and np.median(lengths) >= 3 and np.median(jumps) > 3 * jumps.min():
        problem = (
            f"keeps each value for about {np.median(lengths):.0f} rows. If those are copies of one "
            f'measurement, give --changes-only "{name}".'
        )
    elif len(frozen := known[frozen_stretch(values, is_output)]):
        problem = (
            f"is frozen at {column[frozen[0]]:.10g} for {len(frozen):,} rows, from row {rows[frozen[0]]} "
            f"to row {rows[frozen[-1]]}. If the sensor was stuck or the machine was off, empty those cells."
        )
    else:
        return
    warnings.warn(f'{source}, column "{name}" {problem}', DataWarning, stacklevel=2)


def frozen_stretch(values: np.ndarray, is_output: bool) -> slice:
    """The longest run of one value. It is empty unless that is too long for a working sensor."""
    if (starts := _run_starts(values)) is None:
        return slice(0)
    lengths = np.diff(starts, append=len(values))
    at = int(lengths.argmax())
    least = _frozen_from(values, values[starts[at]], np.delete(lengths, at), is_output)
    is_frozen = lengths[at] >= max(least, _FROZEN_SHARE * len(values))
    return slice(starts[at], starts[at] + lengths[at] * is_frozen)


def _run_starts(values: np.ndarray) -> np.ndarray | None:
    """Where each run of one value starts. None if values hardly ever repeat."""
    changes = values[1:] != values[:-1]
    if not len(values) or len(values) - np.count_nonzero(changes) < _FROZEN_SHARE * len(values):
        return None
    return np.flatnonzero(np.append(True, changes))


def _frozen_from(values: np.ndarray, level: float, others: np.ndarray, is_output: bool) -> float:
    usual = np.quantile(others, 0.9) if len(others) else 1
    at_a_limit, rest = level in (values.min(), values.max()), values[values != level]
    if is_output:  # one that glides into a limit is saturated, which is how the system behaves
        saturated = at_a_limit and len(rest) and np.abs(rest - level).min() < 0.02 * np.ptp(values)
        return np.inf if saturated else max(_FROZEN_OUTPUT, 10 * usual)
    # An input may rest at zero or at a limit. Elsewhere, one that otherwise always moves is stuck.
    return np.inf if at_a_limit or level == 0 or usual > 1 else max(_FROZEN_INPUT, 5 * others.max(initial=1))


def warn_if_wrapping(column: np.ndarray, name: str, is_output: bool, rows: pd.Index, source: str) -> None:
    """Of an angle that goes round: it spans one turn, and its large jumps are of nearly a whole one."""
    low, high = np.fmin.reduce(column), np.fmax.reduce(column)
    for turn, label in ((360.0, "360"), (2 * np.pi, "2 pi")):
        starts_as_an_angle = min(abs(low), abs(low + turn / 2)) < _TURN_SLACK * turn
        if not starts_as_an_angle or abs(high - low - turn) > _TURN_SLACK * turn:
            continue
        known = np.flatnonzero(~np.isnan(column))
        jumps = np.abs(np.diff(column[known]))
        large = jumps > turn / 2
        # A switch between two levels jumps as far, but is never in between.
        between = np.abs(column[known] - (low + high) / 2) < 0.4 * turn
        if large.any() and np.median(jumps[large]) > (1 - 2 * _TURN_SLACK) * turn and between.any():
            remedy = "Unwrap it, as numpy.unwrap does, or give" if is_output else "Give"
            warnings.warn(
                f'{source}, column "{name}" jumps by {label} at row {rows[known[large.argmax() + 1]]}, as an '
                f"angle that goes round does. {remedy} its sine and its cosine in its place.",
                DataWarning,
                stacklevel=2,
            )


def warn_if_backwards(unread: pd.DataFrame, source: str) -> None:
    """`unread` holds the first rows of the columns that a model does not use."""
    for at, name in enumerate(unread.columns if len(unread) > 4 else ()):
        column = unread.iloc[:, at]
        if is_numeric(column) and not column.is_monotonic_decreasing:
            continue
        dated = column.dtype.kind in "mM" or re.match(r"\s*\d+[:/.-]\w+[:/.-]\d", str(column.iloc[0]))
        if dated or _CLOCK_NAME.search(loosely(name)):
            for day_first in (None, True):
                with suppress(InputError):
                    stamps = stamps_of(column.to_frame("t"), "t", source, ReadOptions(day_first=day_first))
                    if stamps.is_monotonic_decreasing and stamps.nunique() > 4:
                        advice = f'Rows are taken in order: reverse them, or give --time-column "{name}".'
                        warnings.warn(
                            f'{source} runs backwards in "{name}". {advice}', DataWarning, stacklevel=2
                        )
                        return
                    break
