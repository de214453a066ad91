"""Splitting a long table by the system or the episode that each row names, and working through them."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ftrnn.data.columns import find_columns, listed, loosely, refuse_cells
from ftrnn.data.numerals import TEXT
from ftrnn.data.row_kinds import SUMMARY
from ftrnn.errors import DataWarning, InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_UNSEEN = {
    **dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x3000], " "),
    0x200B: "",
    0x2060: "",
    0xFEFF: "",
}


def tidy_name(name: str) -> str:
    """Without the kinds of blank that cannot be told apart by eye."""
    return name.translate(_UNSEEN).strip()


def tidy_names(names: pd.Series) -> pd.Series:
    text = names.astype(TEXT).fillna("")
    return text.map({name: tidy_name(name) for name in text.unique()}).astype(TEXT)


def rows_by_name(table: pd.DataFrame, column: str | None, noun: str, source: str) -> dict[str, np.ndarray]:
    """The positions of each name's rows, in order of appearance. Empty if the table has no such column."""
    if column is None or not (found := find_columns(table.columns, [column], source)):
        return {}
    names = tidy_names(table.iloc[:, found[column]])
    refuse_cells(names, names == "", source, f"names no {noun}.")
    codes, distinct = names.factorize()
    sums = [at for at, name in enumerate(distinct) if any(map(SUMMARY.fullmatch, name.split()))]
    lone = np.isin(codes, sums) & (np.bincount(codes)[codes] == 1)
    refuse_cells(names, lone, source, "sums up the rows above it. Remove the row.")
    spellings: dict[str, str] = {}
    for name in distinct:
        if (other := spellings.setdefault(loosely(name), name)) != name:
            message = f'{source}: "{other}" and "{name}" look alike, and count as two {noun}s.'
            warnings.warn(f"{message} If they are one, spell them the same.", DataWarning, stacklevel=2)
    parts = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    return dict(zip(distinct, parts, strict=False))


def part_of(table: pd.DataFrame, rows: np.ndarray, name: str) -> pd.DataFrame:
    """Those rows, with their labels, and a source that messages can name."""
    part = table.iloc[rows]
    part.attrs["source"] = f"{table.attrs['source']} ({name})" if "source" in table.attrs else name
    return part


class Unread(Mapping[str, Any]):
    """Systems whose logs are read only as they are worked on."""

    rows: dict[str, int]

    @abstractmethod
    def outcomes(self, work: Callable[[str, Any], Any]) -> Iterator[tuple[str, Any]]:
        """Each one's name, with its result or its `InputError`. The work may run in another process."""


def for_each_system(
    systems: Mapping[str, Item], work: Callable[[str, Item], Result], skip_unusable: bool
) -> dict[str, Result]:
    """One system's bad input stops the others only until the user agrees to go on without it."""
    return dict(system_by_system(systems, work, skip_unusable))


def system_by_system(
    systems: Mapping[str, Item], work: Callable[[str, Item], Result], skip_unusable: bool
) -> Iterator[tuple[str, Result]]:
    """As `for_each_system`, giving each result as it comes. Faults are raised at the end."""

    def outcomes() -> Iterator[tuple[str, Any]]:
        for name, item in systems.items():
            try:
                yield name, work(name, item)
            except InputError as error:
                yield name, error

    faults = {}
    for name, outcome in systems.outcomes(work) if isinstance(systems, Unread) else outcomes():
        if isinstance(outcome, InputError):
            faults[name] = outcome
        else:
            yield name, outcome
    if faults and len(faults) == len(systems):
        raise next(iter(faults.values()))
    if faults and not skip_unusable:
        name, fault = next(iter(faults.items()))
        raise InputError(f'system "{name}": {fault} To go on without {listed(faults)}, give --skip-unusable.')
    for name, fault in faults.items():
        warnings.warn(f'skipped system "{name}": {fault}', DataWarning, stacklevel=4)
