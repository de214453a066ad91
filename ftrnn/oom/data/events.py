"""Event logs: a table with a row for each event, whose cases are the sequences."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from ftrnn.data import ReadOptions, read_table
from ftrnn.data.columns import loosely
from ftrnn.data.stamps import stamps_of
from ftrnn.data.systems import rows_by_name, tidy_names
from ftrnn.errors import DataWarning, InputError
from ftrnn.oom.alphabet import Kind
from ftrnn.oom.data.symbol_files import FileLayout, SymbolFiles
from ftrnn.storage import StrPath

Candidates = Mapping[str, tuple[str, ...]]  # for a field of the layout, the names that its column may have

# The names with a colon are those of the XES standard, which process-mining tools keep when they write CSV.
LIFECYCLE = "lifecycle:transition"
USUAL_COLUMNS: Candidates = {
    "event_column": ("event", "concept:name"),
    "case_column": ("case", "case:concept:name"),
    "time_column": ("time:timestamp",),
    "lifecycle_column": (LIFECYCLE,),
}
# Such a column orders nothing unless it is named, but can show that the file is out of order.
_CLOCKS = ("time", "timestamp", "time:timestamp")
_FILE_ORDER = 'To keep the file\'s order, give --time-column "".'


def read_event_log(path: StrPath, layout: FileLayout, kind: Kind, candidates: Candidates) -> SymbolFiles:
    """Read the file once. A column in `candidates` may be absent, and the result's layout says so."""
    options = ReadOptions(
        **{name: getattr(layout, name) for name in ("encoding", "decimal", "day_first", "sheet")},
        time_format=layout.time_format,
        time_unit=layout.time_unit,
    )
    table, layout = _columns(path, layout, candidates, options)
    keys = [name for name in (layout.system_column, layout.case_column) if name]
    names = [*keys, *filter(None, [layout.action_column, layout.event_column])]
    table = _without_headers(table.assign(**{name: tidy_names(table[name]) for name in names}), names, path)
    for name in names:
        _refuse_empty(table[name] == "", name, path)
    if layout.lifecycle_column:
        events = _with_transitions(table[layout.event_column], table[layout.lifecycle_column])
        if events.equals(table[layout.event_column]):
            layout = replace(layout, lifecycle_column=None)
        table = table.assign(**{layout.event_column: events})
    if keys:  # systems may number their cases alike
        owners = table.groupby(keys, sort=False).ngroup().to_numpy()
    else:
        _warn(f"{path} is read as one sequence. To split it, give --case-column.")
        owners = np.zeros(len(table), dtype=int)
    firsts = table.iloc[np.unique(owners, return_index=True)[1]]
    cases = firsts[layout.case_column].tolist() if layout.case_column else [""] * len(firsts)
    systems = None
    if layout.system_column:
        rows_by_name(table, layout.system_column, "system", str(path))  # for its checks of the names
        systems = firsts[layout.system_column].tolist()
    rows = np.argsort(owners, kind="stable")
    if layout.time_column:
        rows = _in_time_order(rows, owners, _stamps(table, layout.time_column, path, options), path)
    else:
        _warn_if_out_of_order(table, rows, owners, path, options)
    letters = table[layout.event_column].iloc[rows].tolist()
    if layout.action_column:
        letters = list(zip(table[layout.action_column].iloc[rows].tolist(), letters, strict=True))
    ends = np.bincount(owners).cumsum().tolist()
    sequences = [letters[first:last] for first, last in zip([0, *ends], ends, strict=False)]
    return SymbolFiles(sequences, kind, layout, str(path), cases=cases, rows=rows, systems=systems)


def _columns(
    path: StrPath, layout: FileLayout, candidates: Candidates, options: ReadOptions
) -> tuple[pd.DataFrame, FileLayout]:
    roles = (
        "case_column",
        "action_column",
        "event_column",
        "time_column",
        "lifecycle_column",
        "system_column",
    )
    named = {role: name for role in roles if role not in candidates and (name := getattr(layout, role))}
    possible = [part for names in candidates.values() for name in names for part in (name, *name.split(","))]
    possible += _CLOCKS * (not layout.time_column)
    taken = {loosely(name) for name in named.values()}
    if len(taken) < len(named) or taken.intersection(candidates.get("case_column", ())):
        raise InputError("the system, case, action, event, time and lifecycle need different columns.")
    time = named.pop("time_column", None)
    taken |= {loosely(part) for part in (time or "").split(",")}
    possible = [name for name in dict.fromkeys(possible) if loosely(name) not in taken]
    try:
        table = read_table(
            path, text=list(named.values()), optional_text=possible, time=time, options=options
        )
    except InputError as error:
        # With none of the usual columns, the reader would list them all as needed.
        problem, lists_them, _ = str(error).partition(f" Needed: {', '.join(possible)}.")
        if not lists_them:
            raise
        raise InputError(f"{problem} Name its --event-column and --case-column.") from None

    def holds(name: str) -> bool:
        return name in possible and (name in table or all(part in table for part in name.split(",")))

    found = {role: next(filter(holds, names), None) for role, names in candidates.items()}
    if found.get("event_column", layout.event_column) is None:
        raise InputError(f'{path} has no column "event" or "concept:name". Name its --event-column.')
    if layout.time_column and not found.get("time_column", time):
        _warn(f'{path} has no column "{layout.time_column}", so its events are taken in the file\'s order.')
    if layout.lifecycle_column and not found.get("lifecycle_column", layout.lifecycle_column):
        _warn(f'{path} has no column "{layout.lifecycle_column}", so its events are taken as they are named.')
    return table, replace(layout, **{"time_column": time, **found})  # type: ignore[arg-type]


def _without_headers(table: pd.DataFrame, names: list[str], path: StrPath) -> pd.DataFrame:
    """Exports that were joined end to end repeat the header, which would be a case of its own."""
    repeats = np.all(
        [table[x].isin([v for v in table[x].unique() if loosely(v) == loosely(x)]) for x in names], 0
    )
    if len(names) < 2 or not repeats.any() or repeats.all():
        return table
    _warn(f"{path}: row {repeats.argmax():,} (counting from 0) repeats the header. Such rows are skipped.")
    return table[~repeats]


def _with_transitions(events: pd.Series, transitions: pd.Series) -> pd.Series:
    """As in XES, an event with no transition is complete. It keeps its name, as in a log of such alone."""
    names = tidy_names(transitions).str.casefold()
    return events.where(names.isin(["complete", ""]), events + "+" + names)


def _stamps(table: pd.DataFrame, name: str, path: StrPath, options: ReadOptions) -> np.ndarray:
    """The rank of each row's time."""
    stamps = table.get(name)
    if stamps is None or stamps.dtype.kind not in "fmM":
        try:
            stamps = stamps_of(table, name, str(path), options)
        except InputError as error:
            raise InputError(f"{error} {_FILE_ORDER}") from None
    _refuse_empty(stamps.isna(), name, path, f" {_FILE_ORDER}")
    return stamps.factorize(sort=True)[0]


def _in_time_order(rows: np.ndarray, owners: np.ndarray, times: np.ndarray, path: StrPath) -> np.ndarray:
    steps = _steps(rows, owners, times)
    if (steps >= 0).all():
        return rows
    # Equal stamps keep the file's order, which is backwards if every case runs backwards.
    backwards = (steps <= 0).all()
    rows = rows[::-1] if backwards else rows
    rows = rows[np.lexsort((times[rows], owners[rows]))]
    if ties := np.sum(_steps(rows, owners, times) == 0):
        order = (
            "taken from the bottom up, as the file runs backwards"
            if backwards
            else "kept in the file's order"
        )
        _warn(f"{path}: {ties:,} events share their time with another of their case, and are {order}.")
    return rows


def _warn_if_out_of_order(
    table: pd.DataFrame, rows: np.ndarray, owners: np.ndarray, path: StrPath, options: ReadOptions
) -> None:
    for name in table.columns.intersection(_CLOCKS):
        with suppress(InputError):  # a column that was not asked for need not hold times
            steps = _steps(rows, owners, _stamps(table, name, path, options))
            if backwards := np.sum(steps < 0):
                _warn(
                    f'{path} runs backwards in "{name}" at {backwards:,} of {len(steps):,} steps in cases. '
                    f'Events are taken in the file\'s order. To sort them, give --time-column "{name}".'
                )


def _steps(rows: np.ndarray, owners: np.ndarray, times: np.ndarray) -> np.ndarray:
    """From each event to the next of its case."""
    return np.diff(times[rows])[np.diff(owners[rows]) == 0]


def _refuse_empty(empty: pd.Series, name: str, path: StrPath, advice: str = "") -> None:
    if empty.any():
        raise InputError(f'{path}: "{name}" is empty in row {empty.idxmax():,} (counting from 0).{advice}')


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=4)
