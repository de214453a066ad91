"""The intermediate representation (IR): straight-line code with three operations on flat vectors of floats.

Each vector is assigned once. Matrices are in row-major order. Booleans are 0 and 1, and integers are floats.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ftrnn.errors import InputError


class UnsupportedError(InputError):
    """The graph has an operation that the IR, or a target, cannot express."""

    def __init__(self, operation: str) -> None:
        super().__init__(operation)
        self.operation = operation

    def __str__(self) -> str:
        return f"the cell uses {self.operation}, which cannot be exported."


@dataclass(frozen=True, eq=False)
class Vector:
    """A constant has `values`, with a row for each member of an ensemble. Others get theirs at run time."""

    name: str
    size: int
    values: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Map:
    """An element-wise primitive of `elementwise.py`. An argument of size 1 is broadcast."""

    result: Vector
    arguments: list[Vector]
    function: str


@dataclass(frozen=True, eq=False)
class Product:
    """(rows, inner) @ (inner, columns). If `transposed`, the right factor is stored as (columns, inner)."""

    result: Vector
    arguments: list[Vector]
    inner: int
    transposed: bool = False

    @property
    def rows(self) -> int:
        return self.arguments[0].size // self.inner

    @property
    def columns(self) -> int:
        return self.arguments[1].size // self.inner


@dataclass(frozen=True)
class StridedCopy:
    """result[to + i] = source[start + stride * i], for i below `length`."""

    to: int
    source: Vector
    start: int
    stride: int
    length: int


@dataclass(frozen=True, eq=False)
class Gather:
    """concatenate(arguments)[indices]: every slice, join, transposition and repetition."""

    result: Vector
    arguments: list[Vector]
    indices: np.ndarray

    def sources(self) -> tuple[np.ndarray, np.ndarray]:
        """For each element of the result, the argument that it comes from and its index there."""
        starts = np.cumsum([0, *(x.size for x in self.arguments)])
        owners = np.searchsorted(starts, self.indices, "right") - 1
        return owners, self.indices - starts[owners]

    def copies(self) -> Iterator[StridedCopy]:
        owners, places = (x.tolist() for x in self.sources())
        to = 0
        while to < len(places):
            end = to + 1
            stride = places[end] - places[to] if end < len(places) else 0
            while end < len(places) and owners[end] == owners[to] and places[end] - places[end - 1] == stride:
                end += 1
            yield StridedCopy(to, self.arguments[owners[to]], places[to], stride, end - to)
            to = end


Operation = Map | Product | Gather


@dataclass(frozen=True)
class Routine:
    """`weights` are the constants that the operations read, or that are results themselves."""

    weights: list[Vector]
    operations: list[Operation]
    results: list[Vector]

    @classmethod
    def of(
        cls, operations: Sequence[Operation], results: Sequence[Vector], given: Collection[Vector] = ()
    ) -> "Routine":
        """Dead-code elimination: only the operations that the `results` need, beyond the `given` vectors."""
        needed, kept = dict.fromkeys(results), []
        for operation in reversed(operations):
            if operation.result in needed and operation.result not in given:
                kept.append(operation)
                needed.update(dict.fromkeys(operation.arguments))
        return cls([x for x in reversed(needed) if x.values is not None], kept[::-1], list(results))
