"""LOG arguments, and the options that say how to read them."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ftrnn.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from ftrnn.fleet.methods import FleetModel

Logs = Annotated[
    list[str],
    Argument(
        metavar="LOG...",
        help="PATH or NAME=PATH: a file, or a folder of Parquet files. By default its name is the system's.",
    ),
]
_OF_FILES = ("names", "rename", "encoding", "decimal", "day_first", "sheet")
_OF_ONE_CALL = ("system", "start", "end", "join")


def _text(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, show_default=False)


@dataclass
class Reading:
    """A fitted model remembers all but `_OF_ONE_CALL`, so None is "as it was fitted"."""

    system: Annotated[str | None, _text("NAME", "The one system that all the logs belong to.")] = None
    system_column: Annotated[str | None, _text("COLUMN", "Names each row's system.")] = None
    episode_column: Annotated[str | None, _text("COLUMN", "Names each row's run or recording.")] = None
    time_column: Annotated[
        str | None, _text("COLUMN", "Time stamps: dates or numbers; or two, as DATE,TIME.")
    ] = None
    time_format: Annotated[
        str | None, _text("PATTERN", "The stamps' strftime pattern, such as %Y%m%d%H%M.")
    ] = None
    time_unit: Annotated[
        str | None, _text("UNIT", "What numeric stamps count: ns, us, ms, s, min, h or d.")
    ] = None
    resample: Annotated[str | None, _text("PERIOD", "Average rows into steps such as 1s, 10min or 0.5.")] = (
        None
    )
    start: Annotated[str | None, _text("STAMP", "Only rows from then on count; earlier ones warm up.")] = None
    end: Annotated[str | None, _text("STAMP", "Only rows before then count.")] = None
    join: Annotated[
        list[Path] | None, _text("PATH", "Inputs that all systems share, matched by time. Repeatable.")
    ] = None
    missing: Annotated[
        list[str] | None, _text("VALUE", "A word or number that stands for a gap. Repeatable.")
    ] = None
    hold: Annotated[
        list[str] | None, _text("COLUMN", "An input that is logged only when it changes. Repeatable.")
    ] = None
    sum: Annotated[
        list[str] | None, _text("COLUMN", "An input of events: summed in a step, and else 0. Repeatable.")
    ] = None
    changes_only: Annotated[
        list[str] | None, _text("COLUMN", "An output that repeats its last measurement. Repeatable.")
    ] = None
    keep_wild: Annotated[
        bool | None,
        Option(
            "--keep-wild/--drop-wild",
            help="Keep values far outside the rest of their column.",
            show_default=False,
        ),
    ] = None
    tag_column: Annotated[str | None, _text("COLUMN", "Names each row's signal, with --value-column.")] = None
    value_column: Annotated[str | None, _text("COLUMN", "Holds each row's reading, with --tag-column.")] = (
        None
    )
    names: Annotated[str | None, _text("A,B,C", "The columns of a file without a header.")] = None
    rename: Annotated[list[str] | None, _text("OLD=NEW", "Read column OLD as NEW. Repeatable.")] = None
    encoding: Annotated[str | None, _text("NAME", "Such as cp1252 or utf-16. Default: utf-8.")] = None
    decimal: Annotated[str | None, _text("MARK", '"." or ",", for numbers such as 1,234.')] = None
    day_first: Annotated[
        bool | None,
        Option("--day-first/--month-first", help="For dates such as 01/02/2024.", show_default=False),
    ] = None
    sheet: Annotated[str | None, _text("NAME", "The sheet of an xlsx file.")] = None

    def __post_init__(self) -> None:
        self._shared: Any = None

    @property
    def joined_paths(self) -> list[Path]:
        return self.join or []

    def rows(self, model: "FleetModel") -> dict[str, Any]:
        """The arguments `start`, `end` and `join` of the model's methods. Joined files are read once."""
        if self._shared is None:
            self._shared = model._reader.over(None, None, self.join).shared
        return {"start": self.start, "end": self.end, "join": self._shared}

    def read(self, model: "FleetModel", path: Any, need_outputs: bool) -> "pd.DataFrame":
        return model.read(path, need_outputs=need_outputs, join=self.rows(model)["join"])

    def given(self) -> dict[str, Any]:
        """As the arguments of `with_reading`."""
        found = asdict(self) | {
            **dict.fromkeys(_OF_ONE_CALL),
            "rename": _renames(self.rename or []),
            "names": self.names and [name.strip() for name in self.names.split(",")],
            **{key: names_in(",".join(getattr(self, key) or [])) for key in ("hold", "sum", "changes_only")},
        }
        return {name: value for name, value in found.items() if value not in (None, [], {})}

    def estimator_options(self) -> dict[str, Any]:
        given = self.given()
        files = {name: given.pop(name) for name in _OF_FILES if name in given}
        return {**given, "file_options": files or None}

    def systems(
        self,
        arguments: Sequence[str],
        model: "FleetModel",
        skip_unusable: bool = False,
        fallback: str | None = None,
        need_outputs: bool = True,
    ) -> Any:
        """Each system's tables, in the order given. A table's index holds its rows' positions in the file.

        A log that neither the user nor a system column names is `fallback`'s, or is named after its file.
        A `folder` is passed on unread.
        """
        from ftrnn.data.folders import partitions
        from ftrnn.data.systems import for_each_system
        from ftrnn.fleet.logs import by_system

        self.rows(model)  # a fault of a joined file is no system's
        if (folder := self.folder(arguments, model)) is not None:
            return folder
        files: dict[str, list[tuple[Path, bool]]] = {}
        for name, path in self.named_paths(arguments, stems_name_systems=fallback is None):
            files.setdefault(name or fallback or stem_of(path), []).append((path, name is None))

        def read(_: str, paths: list[tuple[Path, bool]]) -> list[tuple["pd.DataFrame", bool]]:
            found = (
                (x, unnamed)
                for path, unnamed in paths
                for x in (partitions(path) if path.is_dir() else [path])
            )
            return [(self.read(model, x, need_outputs), unnamed) for x, unnamed in found]

        systems: dict[str, list[pd.DataFrame]] = {}
        for name, tables in for_each_system(files, read, skip_unusable).items():
            for table, unnamed in tables:
                parts = by_system(table, model.columns().system if unnamed else None)
                for owner, part in (parts or {name: table}).items():
                    systems.setdefault(owner, []).append(part)
        return systems

    def folder(self, arguments: Sequence[str], model: "FleetModel") -> Path | None:
        """The only log, if it is a folder whose systems the model can read one by one."""
        [(name, path), *others] = self.named_paths(arguments) or [(None, Path(os.devnull))]
        return path if path.is_dir() and not (name or others) and model.columns().system else None

    def named_paths(
        self, arguments: Sequence[str], stems_name_systems: bool = False
    ) -> list[tuple[str | None, Path]]:
        """With the name that the user gave each, if any."""
        logs = [_name_and_path(argument) for argument in arguments]
        _check_naming(logs, self.system, self.system_column)
        if stems_name_systems and self.system is None and self.system_column is None:
            _check_stems([path for name, path in logs if name is None])
        return [(name or self.system, path) for name, path in logs]


def names_in(columns: str) -> list[str]:
    return [name.strip() for name in columns.split(",") if name.strip()]


def _renames(pairs: Sequence[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for pair in pairs:
        old, _, new = (part.strip() for part in pair.rpartition("="))
        if not old or not new:
            raise InputError(f'--rename takes OLD=NEW, not "{pair}".')
        if names.setdefault(old, new) != new:
            raise InputError(f'--rename gives "{old}" two new names.')
    return names


def _name_and_path(argument: str) -> tuple[str | None, Path]:
    name, equals, path = argument.partition("=")
    if not equals or os.path.exists(argument):  # a path may hold "=" too: year=2015/log.csv
        return None, Path(argument)
    if not name.strip() or not path:
        raise InputError(f'a log is PATH or NAME=PATH, not "{argument}".')
    return name.strip(), Path(os.path.expanduser(path))  # shells leave a ~ after "unit-1=" alone


def stem_of(path: Path) -> str:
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


def _check_stems(paths: list[Path]) -> None:
    stems: dict[str, Path] = {}
    for path in paths:
        if (stem := stem_of(path)) in stems:
            raise InputError(
                f'{stems[stem]} and {path} would both be called "{stem}". Name them with NAME=PATH; '
                "logs of one system take the same name."
            )
        stems[stem] = path
