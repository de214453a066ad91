"""A folder of Parquet files: which files it has, and which systems they hold."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ftrnn.data.columns import find_columns, listed
from ftrnn.data.header import Wanted
from ftrnn.data.options import ReadOptions
from ftrnn.data.systems import tidy_names
from ftrnn.errors import DataWarning, InputError
from ftrnn.storage import StrPath

PARQUET = (".parquet", ".pq")
_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Partition:
    """One file. The `keys` in its path, as in unit=a/, are further columns of text."""

    path: Path
    keys: dict[str, str] = field(default_factory=dict)
    only: tuple[str, list] | None = None  # a column, and its values in the rows that are to be read

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Holding:
    """One system's rows in one file."""

    partition: Partition
    rows: int


def partitions(folder: StrPath) -> list[Partition]:
    """In the order of their names, with part-2 before part-10. Names that start with . or _ are hidden."""
    import pyarrow.dataset  # it is slow to import

    root = Path(folder).absolute()
    if not root.is_dir():
        raise InputError(f"{folder} is not a folder. Read a file with the estimator's `read`.")
    paths = [Path(x) for x in pyarrow.dataset.dataset(root, pa.schema([]), "parquet").files]
    others = {x for x in paths if x.suffix.lower() not in ("", *PARQUET)}
    if len(others) == len(paths):
        raise InputError(f"{folder} is a folder without Parquet files. Name the files in it.")
    if others:
        names = listed(sorted(str(x.relative_to(root)) for x in others))
        warnings.warn(f"{folder}: only Parquet files are read, and not {names}.", DataWarning, stacklevel=2)
    return [Partition(x, _keys(x.relative_to(root))) for x in sorted(set(paths) - others, key=_naturally)]


def holdings(
    folder: StrPath, column: str, options: ReadOptions, skip_damaged: bool
) -> dict[str, list[Holding]]:
    """Each system's files, by the `column` that names it."""
    found: dict[str, list[Holding]] = {}
    for partition in partitions(folder):
        for name, holding in _held(partition, column, options, skip_damaged):
            if not name:
                raise InputError(f'{partition} has rows whose "{column}" names no system.')
            found.setdefault(name, []).append(holding)
    return found


def _held(
    partition: Partition, column: str, options: ReadOptions, skip_damaged: bool
) -> list[tuple[str, Holding]]:
    def label_among(labels: list[str]) -> str | None:
        renamed = Wanted(str(partition), None, [], [], options, False).renamed(labels)
        at = find_columns(renamed, [column], str(partition)).get(column)
        return None if at is None else labels[at]

    if (key := label_among(list(partition.keys))) is not None:
        try:
            with _opened(partition) as file:
                rows = file.metadata.num_rows
        except InputError:
            if not skip_damaged:
                raise
            rows = 1  # its system is skipped when it is read
        return [(_names(pa.array([partition.keys[key]]))[0], Holding(partition, rows))] if rows else []
    with _opened(partition) as file:
        if not file.metadata.num_rows:
            return []
        if (label := label_among(file.schema_arrow.names)) is None:
            raise InputError(f'{partition} has no column "{column}" that names its systems.')
        values, counts = pc.value_counts(file.read([label])[0]).flatten()
    return [
        (name, Holding(Partition(partition.path, partition.keys, (label, [value])), rows))
        for name, value, rows in zip(_names(values), values.to_pylist(), counts.to_pylist(), strict=True)
    ]


@contextmanager
def _opened(partition: Partition) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(partition.path) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{partition} is damaged or cannot be read ({error}).") from error


def _names(values: pa.Array) -> list[str]:
    return tidy_names(values.to_pandas(integer_object_nulls=True)).tolist()


def _keys(path: Path) -> dict[str, str]:
    """As text, where pyarrow would read unit=007 as the number 7."""
    pairs = (part.split("=", 1) for part in path.parent.parts if "=" in part)
    return {unquote(key): "" if value == _NULL else unquote(value) for key, value in pairs}


def _naturally(path: Path) -> list:
    return [int(x) if at % 2 else x for at, x in enumerate(re.split(r"(\d+)", str(path)))]
