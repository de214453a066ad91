"""Stretches of logs that wait in a scratch file. It is mapped from disk when some of them are drawn."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ftrnn.data.record import Record
from ftrnn.errors import InputError


@dataclass(frozen=True)
class _Shelf:
    """Where one system's stretches are."""

    offset: int  # bytes
    bounds: np.ndarray  # as a record's
    inputs: int
    outputs: int
    digest: bytes


@dataclass(frozen=True)
class MappedRows:
    """It is false while it holds no rows. Only the path and the stretches' bounds travel to a worker."""

    path: Path
    _shelves: dict[str, _Shelf] = field(default_factory=dict)

    @classmethod
    @contextmanager
    def scratch(cls) -> Iterator["MappedRows"]:
        """Its file is removed however the block ends."""
        with tempfile.TemporaryDirectory(prefix="ftrnn-") as folder:
            yield cls(Path(folder) / "rows")

    def __bool__(self) -> bool:
        return bool(self._shelves)

    @property
    def digest(self) -> bytes:
        return b"".join(shelf.digest for shelf in self._shelves.values())

    def add(self, name: str, record: Record) -> None:
        rows = np.hstack([record.inputs, record.outputs], dtype=float).tobytes()
        try:
            with self.path.open("ab") as file:
                offset = file.tell()
                file.write(rows)
        except OSError as error:
            raise InputError(
                f"cannot write the scratch file in {self.path.parents[1]} ({error.strerror}). "
                "Free some room there, or set TMPDIR to another folder."
            ) from error
        sizes = record.inputs.shape[1], record.outputs.shape[1]
        self._shelves[name] = _Shelf(offset, record.bounds, *sizes, hashlib.sha256(rows).digest())

    def drawn(self, name: str, steps: int, rng: np.random.Generator) -> list[Record]:
        """Random stretches of one system, with about so many steps together; none if it has none."""
        if (shelf := self._shelves.get(name)) is None:
            return []
        lengths = np.diff(shelf.bounds)
        order = rng.permutation(len(lengths))
        chosen = np.sort(order[: 1 + np.searchsorted(np.cumsum(lengths[order]), steps)])
        # Pages count as this process's memory for as long as they are mapped, so the map is dropped at once.
        mapped = np.memmap(
            self.path, float, "r", shelf.offset, (shelf.bounds[-1], shelf.inputs + shelf.outputs)
        )
        rows = np.concatenate([mapped[shelf.bounds[at] : shelf.bounds[at + 1]] for at in chosen])
        bounds = np.cumsum([0, *lengths[chosen]])
        return [Record(rows[:, : shelf.inputs], rows[:, shelf.inputs :], bounds, np.zeros(len(chosen), int))]
