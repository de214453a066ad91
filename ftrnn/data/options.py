"""What a file or a table leaves open about its cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ftrnn.checks import check_choice
from ftrnn.errors import InputError

TIME_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}


@dataclass(frozen=True)
class ReadOptions:
    """How `read_table` reads a file. Each is a flag of the command, too.

    Parameters
    ----------
    encoding
        Of a text file, such as ``"cp1252"``.
    decimal
        ``"."`` or ``","``, where the cells do not show it.
    day_first
        Whether 01/02/2024 is in February, where the dates do not show it.
    rename
        Maps the file's column names to those that are asked for.
    sheet
        Of an xlsx file that has the columns on several.
    time_format
        The ``strftime`` pattern of the time stamps.
    time_unit
        What numeric stamps count: ``ns``, ``us``, ``ms``, ``s``, ``min``, ``h`` or ``d``.
    missing
        Words and numbers that stand for a missing value, such as ``["Bad", -9999]``.
    names
        The columns' names, for a file without a header.
    tag_column, value_column
        For a file with one reading in each row: the columns of the signal's name and of its value.
    """

    encoding: str = "utf-8"
    decimal: str | None = None
    day_first: bool | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    sheet: str | None = None
    time_format: str | None = None
    time_unit: str | None = None
    missing: Sequence[str | float] = ()
    names: Sequence[str] = ()
    tag_column: str | None = None
    value_column: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'the decimal mark must be "." or ",", not "{self.decimal}".')
        if self.time_unit is not None:
            check_choice("--time-unit", self.time_unit, TIME_UNITS)
        if self.time_unit and self.time_format:
            raise InputError("--time-unit is for numbers and --time-format for dates. Give one of them.")
        if (self.tag_column is None) != (self.value_column is None):
            raise InputError("--tag-column and --value-column go together.")
        for name in ("missing", "names"):
            object.__setattr__(self, name, as_texts(getattr(self, name)))


def as_texts(items: object) -> tuple[str, ...]:
    """One item may stand for a list of it."""
    if items is None:
        return ()
    return (
        tuple(map(str, items)) if hasattr(items, "__iter__") and not isinstance(items, str) else (str(items),)
    )
