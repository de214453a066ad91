"""Arguments and flags that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Files = Annotated[list[Path], Argument(metavar="FILE...", help="Symbol files, gzipped or not.")]
File = Annotated[Path, Argument(metavar="FILE", help="A symbol file, gzipped or not.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file from `ftrnn oom fit`.")]
Seed = Annotated[int, Option(min=0, help="Seed of all random choices.")]
System = Annotated[str | None, Option(metavar="NAME", help="One system of a model of several.")]
SystemColumn = Annotated[
    str | None, Option(metavar="COLUMN", help="CSV: the row's system. Default: the model's.")
]


@dataclass(frozen=True)
class ReadingFlags:
    """By the names of the readers' arguments. A flag that is left out means the default, or the model's."""

    format: Annotated[
        str | None,
        Option(
            metavar="NAME", help="text, tokens, fasta, pautomac or csv. Default: the model's, or by name."
        ),
    ] = None
    event_column: Annotated[
        str | None, Option(metavar="COLUMN", help="CSV: the symbol. Default: event or concept:name.")
    ] = None
    case_column: Annotated[
        str | None,
        Option(metavar="COLUMN", help="CSV: the row's sequence. Default: case or case:concept:name."),
    ] = None
    action_column: Annotated[
        str | None, Option(metavar="COLUMN", help="CSV: the action taken before each observation.")
    ] = None
    lifecycle_column: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help='CSV: start, complete and the like; "" for none. Default: lifecycle:transition.',
        ),
    ] = None
    time_column: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help='CSV: orders each case; two as DATE,TIME; "" for none. Default: time:timestamp.',
        ),
    ] = None
    time_format: Annotated[
        str | None, Option(metavar="PATTERN", help="The stamps' strftime pattern, such as %Y%m%d%H%M.")
    ] = None
    time_unit: Annotated[
        str | None, Option(metavar="UNIT", help="What numeric stamps count, such as ms.")
    ] = None
    day_first: Annotated[
        bool | None,
        Option("--day-first/--month-first", help="For dates such as 01/02/2024.", show_default=False),
    ] = None
    decimal: Annotated[
        str | None, Option(metavar="MARK", help='"." or ",", for numeric stamps such as 1,234.')
    ] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of an xlsx file.")] = None
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Such as cp1252 or utf-16. Default: the model's, or utf-8.")
    ] = None
