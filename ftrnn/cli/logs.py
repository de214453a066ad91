"""LOG arguments, and the options that say how to read them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ftrnn.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from ftrnn.data.tables import ReadOptions

Logs = Annotated[
    list[str],
    typer.Argument(metavar="LOG...", help="PATH or NAME=PATH. A system is named after its file by default."),
]
System = Annotated[
    str | None, typer.Option("--system", metavar="NAME", help="The one system that all the logs belong to.")
]
SystemColumn = Annotated[
    str | None, typer.Option("--system-column", metavar="COLUMN", help="Names each row's system.")
]
TimeColumn = Annotated[
    str | None, typer.Option("--time-column", metavar="COLUMN", help="Time stamps: dates or numbers.")
]
Resample = Annotated[
    str | None,
    typer.Option("--resample", metavar="PERIOD", help="Average rows into steps such as 1s, 10min or 0.5."),
]
Rename = Annotated[
    list[str] | None, typer.Option("--rename", metavar="OLD=NEW", help="Read column OLD as NEW. Repeatable.")
]
Encoding = Annotated[str, typer.Option("--encoding", metavar="NAME", help="Such as cp1252 or utf-16.")]
Decimal = Annotated[
    str | None, typer.Option("--decimal", metavar="MARK", help='"." or ",", for numbers such as 1,234.')
]
DayFirst = Annotated[
    bool | None,
    typer.Option("--day-first/--month-first", help="For dates such as 01/02/2024.", show_default=False),
]
Sheet = Annotated[str | None, typer.Option("--sheet", metavar="NAME", help="The sheet of an xlsx file.")]


def read_options(
    *,
    encoding: str = "utf-8",
    decimal: str | None = None,
    day_first: bool | None = None,
    rename: Sequence[str] | None = None,
    sheet: str | None = None,
) -> ReadOptions:
    """Gather the values of the options above."""
    from ftrnn.data.tables import ReadOptions

    names: dict[str, str] = {}
    for pair in rename or ():
        old, _, new = (part.strip() for part in pair.rpartition("="))
        if not old or not new:
            raise InputError(f'--rename takes OLD=NEW, not "{pair}".')
        if names.setdefault(old, new) != new:
            raise InputError(f'--rename gives "{old}" two new names.')
    return ReadOptions(encoding, decimal, day_first, names, sheet)


def read_logs(
    arguments: Sequence[str],
    *,
    numbers: Sequence[str],
    optional: Sequence[str] = (),
    system: str | None = None,
    system_column: str | None = None,
    time_column: str | None = None,
    options: ReadOptions,
) -> dict[str, list[pd.DataFrame]]:
    """Each system's tables, in the order given. A table's index holds its rows' positions in the file."""
    from ftrnn.data.tables import read_table

    logs = [_name_and_path(argument) for argument in arguments]
    _check_naming(logs, system, system_column)
    text = [] if system_column is None else [system_column]
    systems: dict[str, list[pd.DataFrame]] = {}
    for name, path in logs:
        table = read_table(
            path, numbers=numbers, optional=optional, text=text, time=time_column, options=options
        )
        parts = (
            {name or system or _stem(path): table} if system_column is None else _split(table, system_column)
        )
        for owner, part in parts.items():
            systems.setdefault(owner, []).append(part)
    return systems


def is_named(argument: str) -> bool:
    return _name_and_path(argument)[0] is not None


def _name_and_path(argument: str) -> tuple[str | None, Path]:
    name, equals, path = argument.partition("=")
    if not equals or os.path.exists(argument):  # a path may hold "=" too: year=2015/log.csv
        return None, Path(argument)
    if not name.strip() or not path:
        raise InputError(f'a log is PATH or NAME=PATH, not "{argument}".')
    return name.strip(), Path(os.path.expanduser(path))  # shells leave a ~ after "unit-1=" alone


def _stem(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).stem


def _check_naming(logs: list[tuple[str | None, Path]], system: str | None, system_column: str | None) -> None:
    ways = {
        "NAME=PATH": any(name for name, _ in logs),
        "--system": system is not None,
        "--system-column": system_column is not None,
    }
    used = [way for way, is_used in ways.items() if is_used]
    if len(used) > 1:
        raise InputError(f"{used[0]} and {used[1]} both name the systems. Use one of them.")
    if system is not None and not system.strip():
        raise InputError("--system needs a name.")
    if system is None and system_column is None:
        stems: dict[str, Path] = {}
        for path in (path for name, path in logs if name is None):
            if (stem := _stem(path)) in stems:
                raise InputError(
                    f'{stems[stem]} and {path} would both be called "{stem}". Name them with NAME=PATH; '
                    "logs of one system take the same name."
                )
            stems[stem] = path


def _split(table: pd.DataFrame, system_column: str) -> dict[str, pd.DataFrame]:
    from ftrnn.data.columns import refuse_cells

    source = table.attrs["source"]
    owners = table[system_column].str.strip()
    refuse_cells(owners, owners == "", source, "names no system.")
    parts = dict(iter(table.groupby(owners, sort=False)))
    for owner, part in parts.items():
        part.attrs["source"] = f"{source} ({owner})"
    return parts
