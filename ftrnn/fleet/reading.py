"""How a model reads logs: as its options say, and later as it remembers."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import partial
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ftrnn.checks import check_choice
from ftrnn.data.clock import CYCLES, clock_recipes
from ftrnn.data.columns import find_columns, require_columns
from ftrnn.data.episodes import with_event_tags
from ftrnn.data.folders import holdings, partitions
from ftrnn.data.layout import Layout
from ftrnn.data.options import ReadOptions, as_texts
from ftrnn.data.shared import Shared
from ftrnn.data.span import Span, Stamp
from ftrnn.data.systems import for_each_system
from ftrnn.data.tables import read_table
from ftrnn.data.timing import RATE_TOLERANCE, parse_period
from ftrnn.errors import InputError
from ftrnn.fleet.logs import Logs, Named, check_system_count, joined, named
from ftrnn.fleet.partitioned import Loader, Partitioned
from ftrnn.parallel import Workers
from ftrnn.storage import StrPath

_Joined: TypeAlias = pd.DataFrame | StrPath | Shared
Join: TypeAlias = _Joined | Sequence[_Joined]


@dataclass(kw_only=True, eq=False)
class LogOptions:
    """The estimators' options about logs. `estimators` explains each."""

    time_column: str | None = None
    time_format: str | None = None
    time_unit: str | None = None
    resample: str | float | None = None
    system_column: str | None = None
    episode_column: str | None = None
    tag_column: str | None = None
    value_column: str | None = None
    missing: Sequence[str | float] | None = None
    hold: Sequence[str] | None = None
    sum: Sequence[str] | None = None
    changes_only: Sequence[str] | None = None
    keep_wild: bool = False
    file_options: Mapping[str, Any] | None = None


_OF_CELLS = [x.name for x in fields(ReadOptions)]
_OF_ROWS = [x.name for x in fields(LogOptions) if x.name not in (*_OF_CELLS, "file_options")]
_KEYS = ("system_column", "episode_column")


@dataclass(frozen=True)
class LogReader:
    """What is `given` must fit every log. The rest of the `layout` is remembered, and yields to a log."""

    layout: Layout
    given: Mapping[str, Any] = field(default_factory=dict)
    span: Span = field(default_factory=Span)
    shared: tuple[Shared, ...] = ()
    workers: Workers = field(default_factory=Workers)  # for the systems of a folder

    @classmethod
    def of(cls, inputs: tuple[str, ...], outputs: tuple[str, ...], options: LogOptions) -> "LogReader":
        given = {x.name: getattr(options, x.name) for x in fields(LogOptions)}
        return cls(Layout(inputs, outputs))._with(_flat(given))

    def with_clock(self, clock: str | Sequence[str] | None) -> "LogReader":
        asked = [name.strip() for text in as_texts(clock) for name in text.split(",")]
        for name in asked:
            check_choice("--clock", name, CYCLES)
        cycles = tuple(name for name in CYCLES if name in asked)
        inputs = *self.layout.inputs, *clock_recipes(cycles)
        return replace(self, layout=replace(self.layout, inputs=inputs, clock=cycles))

    def over(
        self, start: Stamp | None, end: Stamp | None, join: Join | None, workers: Workers | None = None
    ) -> "LogReader":
        """For one call. A model remembers none of these."""
        joins = [] if join is None else join if isinstance(join, list | tuple) else [join]
        if joins and self.layout.time_column is None:
            raise InputError("--join matches rows by their time stamps. Give --time-column.")
        return replace(
            self, span=Span(start, end), shared=tuple(map(self._shared, joins)), workers=workers or Workers()
        )

    @property
    def own_layout(self) -> Layout:
        """Of a log before the shared columns are added."""
        return self.layout.without([name for x in self.shared for name in x.columns])

    def changed(self, changes: Mapping[str, Any]) -> "LogReader":
        """For a fitted model, whose period is settled."""
        changes, period = _flat(changes), self.layout.period
        if period is None and "time_column" in changes and "resample" not in changes:
            raise InputError("the model was fitted without time stamps. Give its period with --resample.")
        reader = self._with(changes)
        if period and abs((asked := reader.layout.period or period) / period - 1) > RATE_TOLERANCE:
            raise InputError(f"the model steps every {period:g}, so it cannot run on steps of {asked:g}.")
        return replace(reader, layout=replace(reader.layout, period=period or reader.layout.period))

    def read(self, path: StrPath, need_outputs: bool) -> pd.DataFrame:
        layout = self.own_layout
        is_tagged = layout.cells.tag_column is not None
        inputs = layout.without(layout.sum if is_tagged else ()).logged
        table = self._read(
            path,
            {},
            numbers=[*inputs, *layout.outputs * need_outputs],
            optional=[*(x for x in self.layout.logged if x not in inputs), *layout.outputs],
            text=self._required,
            optional_text=[x for x in (layout.system_column, layout.episode_column) if x is not None],
        )
        return with_event_tags(table, layout)

    def _shared(self, join: Any) -> Shared:
        if isinstance(join, str | PathLike):
            # Those options describe the layout of the logs' own files.
            own_form = {"tag_column": None, "value_column": None, "names": (), "sheet": None}
            join = self._read(join, own_form, optional=self.layout.logged)
        if not isinstance(join, pd.DataFrame | Shared):
            raise InputError(f"join takes a table or a path, not a {type(join).__name__}.")
        return join if isinstance(join, Shared) else Shared.of(join, self.layout)

    def _read(self, path: StrPath, changes: dict[str, Any], **columns: Any) -> pd.DataFrame:
        # Numeric stamps stay as they are written, for the table of predictions.
        remembered = replace(self.layout.cells, time_unit=None, **changes)
        given = {name: x for name, x in self.given.items() if name in _OF_CELLS}
        plain = replace(ReadOptions(**given), missing=remembered.missing, time_unit=None, **changes)
        try:
            return read_table(path, **columns, time=self.layout.time_column, options=remembered)
        except InputError:
            if plain != remembered:  # a log in another form than the training logs
                with suppress(InputError):
                    return read_table(path, **columns, time=self.layout.time_column, options=plain)
            raise

    def systems(
        self,
        logs: Logs,
        default: Callable[[], str] | None = None,
        skip_unusable: bool = False,
        *,
        warm: bool = True,
        earlier_labels: bool = False,
    ) -> Named:
        """As `logs.named`, joined where their stamps continue, and `prepared`.

        The rows that only `warm` the state lose their labels, unless a filter needs those `earlier_labels`.
        """

        def of_system(name: str, tables: list[pd.DataFrame]) -> list[pd.DataFrame]:
            found = [table for _, table in self.prepared(tables, name, warm).values()]
            return (
                found if earlier_labels else [self.span.without_other_labels(x, self.layout) for x in found]
            )

        def of_files(name: str, tables: list[pd.DataFrame]) -> list[pd.DataFrame]:
            return of_system(name, joined(self.as_given({name: tables}), self.layout)[name])

        if self.is_partitioned(logs):
            return self.partitioned(logs, True, skip_unusable, of_files)
        systems = joined(self.as_given(logs, default), self.layout)
        return for_each_system(systems, of_system, skip_unusable)

    def is_partitioned(self, logs: Logs) -> bool:
        """Whether it is a folder whose systems can be read one by one."""
        return isinstance(logs, str | PathLike) and self.layout.system_column is not None

    def partitioned(
        self,
        folder: Any,
        need_outputs: bool,
        skip_unusable: bool,
        prepare: Callable = lambda _, tables: tables,
    ) -> Partitioned:
        column = str(self.layout.system_column)
        found = holdings(folder, column, self.layout.cells, skip_unusable)
        if not found:
            raise InputError(f"{folder} has no rows.")
        check_system_count(len(found))
        return Partitioned(
            found, Loader(partial(self.read, need_outputs=need_outputs), column, prepare), self.workers
        )

    def loaded(self, logs: Any, need_outputs: bool = True) -> Any:
        """With a folder's files as tables in memory."""
        if isinstance(logs, Mapping):
            return {name: self.loaded(x, need_outputs) for name, x in logs.items()}
        return (
            [self.read(x, need_outputs) for x in partitions(logs)]
            if isinstance(logs, str | PathLike)
            else logs
        )

    def prepared(
        self, tables: Sequence[pd.DataFrame], name: str, warm: bool
    ) -> dict[int, tuple[np.ndarray, pd.DataFrame]]:
        """By position, the tables that reach into the span: their `Span.rows`, with the shared columns."""
        found = {}
        for at, table in enumerate(tables):
            rows = self.span.rows(table, self.layout, warm)
            if len(rows) or not self.span:
                table = table if len(rows) == len(table) else table.iloc[rows]
                for shared in self.shared:
                    table = shared.added_to(table, self.layout, name)
                found[at] = rows, table
        if not found:
            raise InputError(f"{tables[0].attrs.get('source', name)} has no row {self.span}.")
        return found

    def as_given(self, logs: Logs, default: Callable[[], str] | None = None) -> Named:
        systems = named(self.loaded(logs), self.own_layout, default)
        for name, tables in systems.items():
            for table in tables:
                self.check(table, name)
        return systems

    def check(self, table: pd.DataFrame, name: str) -> None:
        source = table.attrs.get("source", name)
        found = find_columns(table.columns, self._required, source)
        require_columns(found, list(table.columns), self._required, source)

    @property
    def _required(self) -> list[str]:
        return [self.given[key] for key in _KEYS if key in self.given]

    def _with(self, changes: dict[str, Any]) -> "LogReader":
        layout = self.layout
        if unknown := changes.keys() - {*_OF_CELLS, *_OF_ROWS}:
            raise InputError(
                f"logs have no option {min(unknown)}. Choose from: {', '.join([*_OF_ROWS, *_OF_CELLS])}."
            )
        cells = {name: x for name, x in changes.items() if name in _OF_CELLS}
        rows = {name: x for name, x in changes.items() if name in _OF_ROWS}
        if {"time_format", "time_unit"} & cells.keys() or rows.get(
            "time_column", layout.time_column
        ) != layout.time_column:
            cells = {"time_format": None, "time_unit": None, **cells}
        cells["missing"] = tuple(dict.fromkeys([*layout.cells.missing, *as_texts(cells.get("missing"))]))
        rows |= {name: as_texts(rows[name]) for name in ("hold", "sum", "changes_only") if name in rows}
        if "resample" in rows:
            has_unit = str(rows["resample"]).strip()[-1:].isalpha()
            in_seconds = layout.in_seconds or has_unit
            rows |= {"period": parse_period(rows["resample"]), "resample": True, "in_seconds": in_seconds}
        return LogReader(
            replace(layout, **rows, cells=replace(layout.cells, **cells)), {**self.given, **changes}
        )


def _flat(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are set, with the file options among them."""
    flat = {**(options.get("file_options") or {})}
    flat |= {name: x for name, x in options.items() if name != "file_options" and x is not None}
    if not isinstance(flat.get("time_column", ""), str):
        flat["time_column"] = ",".join(as_texts(flat["time_column"]))
    return flat
