"""Tensor algebra that emits the IR.

Each vector is assigned a range of integer *addresses*, and a tensor is a NumPy array of addresses. So NumPy
itself resolves every slice, reshape and broadcast. A gather is emitted only when arithmetic needs a tensor
as one contiguous vector.
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import count

import numpy as np

from ftrnn.codegen.form import Gather, Map, Operation, Product, Routine, Vector

Tensor = np.ndarray


class Builder:
    """It merges common subexpressions, and folds the zeros and ones that derivatives are full of."""

    def __init__(self, members: int = 1, prefix: str = "v") -> None:
        self.members = members
        self.operations: dict[Vector, Operation] = {}  # by result, in order
        self._vectors: list[Vector] = []
        self._starts = [0]
        self._cache: dict[Hashable, Tensor] = {}
        self._names = (f"{prefix}{at}" for at in count())
        self.zero = self.constant(0.0)
        self.one = self.constant(1.0)

    def addresses(self, vector: Vector) -> Tensor:
        if vector not in self._cache:
            self._vectors.append(vector)
            self._starts.append(self._starts[-1] + vector.size)
            self._cache[vector] = np.arange(*self._starts[-2:])
        return self._cache[vector]

    def argument(self, size: int) -> Vector:
        return Vector(next(self._names), size)

    def constant(self, value: np.ndarray | float) -> Tensor:
        return self.constants([value] * self.members)

    def constants(self, each: Sequence[np.ndarray | float]) -> Tensor:
        """A constant with a value for each member."""
        values = np.array(each, float)
        flat = values.reshape(len(values), values[0].size)
        if (flat == flat[:, :1]).all():
            flat = flat[:, :1]
        key = flat.tobytes()
        if key not in self._cache:
            self._cache[key] = self.addresses(Vector(next(self._names), flat.shape[1], flat))
        return _shaped(self._cache[key], values.shape[1:])

    def number(self, tensor: Tensor) -> float | None:
        """The tensor's value if all its elements are the same constant, and otherwise None."""
        if not tensor.size or (tensor != tensor.flat[0]).any():
            return None
        values = self.owner(tensor)[0].values  # type: ignore[index]
        return float(values[0, 0]) if values is not None and (values == values[0, 0]).all() else None

    def owner(self, tensor: Tensor) -> tuple[Vector, Tensor] | None:
        """The vector that holds all of a tensor, and the indices into it. None if it spans several."""
        at = int(np.searchsorted(self._starts, tensor.min(), "right")) - 1
        return (self._vectors[at], tensor - self._starts[at]) if tensor.max() < self._starts[at + 1] else None

    def vector(self, tensor: Tensor) -> Vector:
        """A vector that holds the tensor in row-major order, gathered if need be."""
        if not tensor.size:
            return self.argument(0)
        if whole := self._contiguous(tensor):
            return whole
        flat = tensor.ravel()
        starts = np.array(self._starts)
        owners = np.searchsorted(starts, flat, "right") - 1
        used, which = np.unique(owners, return_inverse=True)
        sources = [self._vectors[at] for at in used]
        indices = flat - starts[owners] + np.cumsum([0, *(x.size for x in sources)])[which]
        return self.vector(
            self._emit((Gather, flat.tobytes()), flat.size, lambda x: Gather(x, sources, indices))
        )

    def map(self, function: str, *arguments: Tensor | float) -> Tensor:
        tensors = np.broadcast_arrays(*(self.constant(x) if isinstance(x, float) else x for x in arguments))
        if not tensors[0].size:
            return tensors[0]
        if (folded := self._folded(function, *tensors)) is not None:
            return folded
        vectors = [self.vector(x.flat[:1] if (x == x.flat[0]).all() else x) for x in tensors]
        size = max(x.size for x in vectors)
        return _shaped(
            self._emit((function, *vectors), size, lambda x: Map(x, vectors, function)), tensors[0].shape
        )

    def product(self, left: Tensor, right: Tensor) -> Tensor:
        """The product of two matrices."""
        rows, inner = left.shape
        columns = right.shape[1]
        if inner != len(right):
            raise ValueError(f"matrices of the shapes {left.shape} and {right.shape} cannot be multiplied.")
        if (left == self.zero).all() or (right == self.zero).all():
            return np.full((rows, columns), self.zero)
        if inner == 1 and 1 in (rows, columns):
            return self.map("multiply", left, right)
        if columns == 1 and rows > 1:
            return self.product(right.T, left.T).T
        transposed = not self._contiguous(right) and bool(self._contiguous(right.T))
        factors = [self.vector(left), self.vector(right.T if transposed else right)]
        key = (Product, *factors, inner, transposed)
        return self._emit(key, rows * columns, lambda x: Product(x, factors, inner, transposed)).reshape(
            rows, -1
        )

    def routine(self, results: Sequence[Tensor]) -> Routine:
        vectors = [self.vector(x) for x in results]
        return Routine.of(list(self.operations.values()), vectors)

    def _contiguous(self, tensor: Tensor) -> Vector | None:
        found = self.owner(tensor)
        return found[0] if found and np.array_equal(found[1].ravel(), np.arange(found[0].size)) else None

    def _emit(self, key: Hashable, size: int, operation: Callable[[Vector], Operation]) -> Tensor:
        if key not in self._cache:
            result = self.argument(size)
            self.operations[result] = operation(result)
            self._cache[key] = self.addresses(result)
        return self._cache[key]

    def _folded(self, function: str, *arguments: Tensor) -> Tensor | None:
        zeros, ones = ([x == constant for x in arguments] for constant in (self.zero, self.one))
        if function == "add" and (zeros[0] | zeros[1]).all():
            return np.where(zeros[0], arguments[1], arguments[0])
        if function == "subtract" and zeros[1].all():
            return arguments[0]
        if function in ("multiply", "divide") and (zeros[0] | ones[1]).all():
            return arguments[0]
        if function == "multiply" and (zeros[1] | ones[0]).all():
            return arguments[1]
        if function == "where" and (arguments[1] == arguments[2]).all():
            return arguments[1]
        return None


def _shaped(addresses: Tensor, shape: tuple[int, ...]) -> Tensor:
    return np.full(shape, addresses[0]) if addresses.size == 1 else addresses.reshape(shape)
