"""A table with a row for each system: its name, then numbers that describe it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from ftrnn.data.columns import refuse_cells
from ftrnn.data.files import file_body
from ftrnn.data.header import Cells, Wanted, is_value, starts_note
from ftrnn.data.numerals import numbers_of
from ftrnn.data.options import ReadOptions
from ftrnn.data.systems import rows_by_name
from ftrnn.errors import InputError
from ftrnn.storage import StrPath

MAX_DESCRIPTORS = 50


class _EveryColumn(Wanted):
    """The header is the first row of two or more words that is no note."""

    def positions(self, labels: Cells) -> dict[str, int] | None:
        names = [str(label).strip() for label in labels]
        named = {name: at for at, name in enumerate(names) if name or not at}
        if len(named) < 2 or any(is_value(name) or starts_note(name) for name in names):
            return None
        if len(named) < 1 + sum(map(bool, names[1:])):
            raise InputError(f"{self.source} has two columns of one name.")
        return named

    def refuse(self, rows: Sequence[Cells]) -> NoReturn:
        raise InputError(
            f"{self.source} needs a header, with a column of systems and then their descriptors."
        )


def descriptor_table(given: pd.DataFrame | StrPath, options: ReadOptions) -> pd.DataFrame:
    """Finite numbers, indexed by the systems' names. A table has those in its index, or else first."""
    if isinstance(given, pd.DataFrame):
        source, point = "the descriptors", True
        table = given if isinstance(given.index, pd.RangeIndex) else given.reset_index(allow_duplicates=True)
    elif isinstance(given, str | Path):
        source, plain = str(given), ReadOptions(encoding=options.encoding)
        body = file_body(Path(given), _EveryColumn(source, None, (), (), plain, True))
        table, point = body.table, body.separator != ";"
    else:
        raise InputError(f"descriptors must be a table or a file's path, not a {type(given).__name__}.")
    if not 1 < table.shape[1] <= 1 + MAX_DESCRIPTORS or not len(table) or not table.columns.is_unique:
        raise InputError(f"{source} must name systems, and give 1 to {MAX_DESCRIPTORS} different columns.")
    names = rows_by_name(table, table.columns[0], "system", source)
    if repeated := [name for name, rows in names.items() if len(rows) > 1]:
        raise InputError(f'{source} has several rows for "{repeated[0]}".')
    columns = [table[name] for name in table.columns[1:]]
    values = numbers_of(columns, source, None, (), point_is_usual=point)
    for column, numbers in zip(columns, values, strict=True):
        refuse_cells(column, ~np.isfinite(numbers), source, "is no number. Give one, or remove the row.")
    result = pd.DataFrame(np.transpose(values), list(names), [str(column.name) for column in columns])
    result.attrs["source"] = source
    return result
