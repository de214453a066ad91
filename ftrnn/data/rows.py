"""A log that comes one row at a time, read by the rules of whole logs."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ftrnn.data.columns import find_columns, require_columns, time_parts
from ftrnn.data.layout import Layout
from ftrnn.data.numerals import gap_codes, gap_words, numbers_of
from ftrnn.data.stamps import seconds_of, stamps_of
from ftrnn.data.timing import LONGEST_BRIDGE
from ftrnn.errors import DataWarning, InputError

Row: TypeAlias = Mapping[str, Any] | pd.Series | Sequence[float] | np.ndarray
_SOURCE = "the row"


@dataclass
class Position:
    """What the next row is read against. It holds only plain values, so that it can be stored."""

    inputs: np.ndarray  # the last good ones; NaN before there is one
    outputs: np.ndarray  # the last readings, for those that count only when they change
    time: float = math.nan
    episode: str | None = None


@dataclass(frozen=True)
class Step:
    inputs: np.ndarray  # with the last good value in place of a wild one, or of a code for a gap
    held: np.ndarray  # flags those inputs
    skipped: int  # steps that the stamps show to be missing before this one
    begins_episode: bool
    time: float
    episode: str | None


@dataclass
class RowReader:
    layout: Layout
    wild_limits: np.ndarray  # (2, inputs)
    _keys: dict[tuple, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._codes = gap_codes(self.layout.cells.missing)
        self._logged = self.layout.logged
        self._may_lack = np.isin(self._logged, [*self.layout.hold, *self.layout.sum])
        self._is_summed = np.isin(self.layout.inputs, self.layout.sum)
        self._only_changes = np.isin(self.layout.outputs, self.layout.changes_only)

    def first_position(self) -> Position:
        return Position(np.full(len(self.layout.inputs), np.nan), np.full(len(self.layout.outputs), np.nan))

    def step(self, row: Row, last: Position) -> Step:
        time, episode = self._time(row), self._cell(row, self.layout.episode_column)
        values, is_gap = self._inputs(row, time)
        episode = last.episode if episode is None else str(episode)
        skipped = self._advance(last.time, time) - 1
        begins = skipped > LONGEST_BRIDGE or last.episode not in (None, episode)
        held = is_gap | (values < self.wild_limits[0]) | (values > self.wild_limits[1])
        inputs = np.where(held | np.isnan(values), np.where(self._is_summed, 0, last.inputs), values)
        return Step(inputs, held, max(skipped, 0), begins, time, episode)

    def inputs(self, row: Row) -> np.ndarray:
        """All of them, with none held from an earlier row."""
        values, _ = self._inputs(row, self._time(row))
        values[self._is_summed & np.isnan(values)] = 0
        self._require(values, np.zeros(len(values), bool), self.layout.inputs)
        return values

    def _inputs(self, row: Row, time: float) -> tuple[np.ndarray, np.ndarray]:
        """A row by name gets the clock's inputs from its stamp. One by position holds them itself."""
        clocked = len(self.layout.inputs) - len(self._logged)
        if not (clocked and isinstance(row, Mapping | pd.Series)):
            may_lack = np.append(self._may_lack, np.zeros(clocked, bool))
            values, is_gap = self._values(row, self.layout.inputs, required=~may_lack)
            self._require(values, is_gap | may_lack, self.layout.inputs)
            return values, is_gap
        if math.isnan(time):
            raise InputError(f'the row needs a stamp in "{self.layout.time_column}", for the model\'s clock.')
        values, is_gap = self._values(row, self._logged, required=~self._may_lack)
        self._require(values, is_gap | self._may_lack, self._logged)
        return np.append(values, self.layout.clock_at(np.array([time]))), np.pad(is_gap, (0, clocked))

    def readings(self, row: Row, last: Position) -> np.ndarray:
        """The row's outputs, with NaN where there is none."""
        values, _ = self._values(row, self.layout.outputs)
        repeated = self._only_changes & (values == last.outputs)
        last.outputs = np.where(np.isnan(values), last.outputs, values)
        return np.where(repeated, np.nan, values)

    def complete(self, row: Row, names: Sequence[str]) -> np.ndarray:
        values, _ = self._values(row, names, required=np.ones(len(names), bool))
        self._require(values, np.zeros(len(names), bool), names)
        return values

    def has_any(self, row: Row, names: Sequence[str]) -> bool:
        return isinstance(row, Mapping | pd.Series) and any(name in self._keys_of(row) for name in names)

    def _values(
        self, row: Row, names: Sequence[str], required: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """With NaN for what is absent; and flags for the cells that --missing names."""
        cells: Any = row
        if isinstance(row, Mapping | pd.Series):
            keys = self._keys_of(row)
            if required is not None and not all(name in keys for name in names):
                labels = list(row.keys())
                found = {name: labels.index(key) for name, key in keys.items()}
                require_columns(found, labels, np.compress(required, names).tolist(), _SOURCE)
            cells = [row[keys[name]] if name in keys else np.nan for name in names]
        if np.ndim(cells) != 1 or len(cells) != len(names):
            raise InputError(f"the row needs one number for each of {', '.join(names)}, not {cells}.")
        is_gap = np.zeros(len(names), bool)
        if all(isinstance(cell, Real) for cell in cells):
            values = np.array(cells, float)
        else:
            columns = [
                pd.Series([cell], name=name, dtype=object) for name, cell in zip(names, cells, strict=True)
            ]
            words = gap_words(self.layout.cells.missing) - gap_words()
            is_gap = np.array([str(cell).strip().lower() in words for cell in cells])
            values = np.concatenate(numbers_of(columns, _SOURCE, self.layout.cells.decimal, sorted(words)))
        for code in self._codes:
            is_gap |= np.abs(values - code) <= 1e-7 * abs(code)
        return np.where(is_gap, np.nan, values), is_gap

    @staticmethod
    def _require(values: np.ndarray, may_lack: np.ndarray, names: Sequence[str]) -> None:
        if not (np.isfinite(values) | (may_lack & np.isnan(values))).all():
            raise InputError(f"the row needs one finite number for each of {', '.join(names)}, not {values}.")

    def _keys_of(self, row: Mapping[str, Any] | pd.Series) -> dict[str, Any]:
        """The row's key for each of the model's columns that it has. Rows mostly come in one form."""
        labels, layout = tuple(row.keys()), self.layout
        if labels not in self._keys:
            renamed = find_columns(labels, list(layout.cells.rename), _SOURCE)
            names = [*layout.inputs, *layout.outputs, *time_parts(labels, layout.time_column)]
            found = find_columns(labels, [*names, *filter(None, [layout.episode_column])], _SOURCE)
            found |= {layout.cells.rename[old]: at for old, at in renamed.items()}
            self._keys = dict(list(self._keys.items())[-8:])
            self._keys[labels] = {name: labels[at] for name, at in found.items()}
        return self._keys[labels]

    def _cell(self, row: Row, name: str | None) -> Any:
        if name is None or not isinstance(row, Mapping | pd.Series) or name not in self._keys_of(row):
            return None
        return row[self._keys_of(row)[name]]

    def _time(self, row: Row) -> float:
        """NaN for a row without a stamp."""
        layout = self.layout
        if layout.time_column is None or not isinstance(row, Mapping | pd.Series):
            return math.nan
        cells = {name: self._cell(row, name) for name in time_parts(row.keys(), layout.time_column)}
        if isinstance(getattr(row, "name", None), datetime) and all(x is None for x in cells.values()):
            cells = {layout.time_column: row.name}  # type: ignore[union-attr]
        if any(pd.isna(cell) for cell in cells.values()):
            return math.nan
        # A table takes a millisecond to make, so the usual stamps go without.
        stamp, options = cells.get(layout.time_column), layout.cells
        if isinstance(stamp, datetime | np.datetime64):
            return pd.Timestamp(stamp).timestamp()
        if isinstance(stamp, Real) and not (options.time_format or options.time_unit):
            return float(stamp)
        try:
            return seconds_of(stamps_of(pd.DataFrame([cells]), layout.time_column, _SOURCE, options))[0]
        except InputError as error:
            warnings.warn(f"{error} It is taken as the next step.", DataWarning, stacklevel=4)
            return math.nan

    def _advance(self, before: float, now: float) -> int:
        if math.isnan(now - before) or not (period := self.layout.period):
            return 1
        if self.layout.resample:
            steps = math.floor(now / period + 1e-9) - math.floor(before / period + 1e-9)
        else:
            steps = math.floor((now - before) / period + 0.5)
        if steps < 1:
            message = (
                f"the row's stamp is not a step of {period:g} after the last. It is taken as the next step."
            )
            warnings.warn(message, DataWarning, stacklevel=4)
        return max(steps, 1)
