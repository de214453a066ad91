"""Lower a graph on one row to straight-line operations on vectors, for code generators."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc, Join, Split
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import Subtensor

from ftrnn.errors import InputError

_MOVES = (Alloc, DimShuffle, Join, Reshape, SpecifyShape, Split, Subtensor, TypeCastingOp)


@dataclass(frozen=True, eq=False)
class Vector:
    """A weight, flattened and with a row for each member, has `values`. Others are computed at run time."""

    name: str
    size: int
    values: np.ndarray | None = None


@dataclass(frozen=True)
class Map:
    """`function` of each element; an argument of size 1 is repeated."""

    result: Vector
    function: str
    arguments: list[Vector]


@dataclass(frozen=True)
class Product:
    result: Vector
    row: Vector
    matrix: Vector  # (row.size, result.size)


@dataclass(frozen=True)
class Gather:
    """The concatenation of slices, each as (vector, start, stop)."""

    result: Vector
    slices: list[tuple[Vector, int, int]]


Operation = Map | Product | Gather


@dataclass(frozen=True)
class Routine:
    weights: list[Vector]
    operations: list[Operation]
    results: list[Vector]


def lower(
    outputs: Sequence[Variable],
    arguments: dict[Variable, Vector],
    weights: dict[Variable, np.ndarray],
    members: int,
    prefix: str,
) -> Routine:
    """`arguments` stand for matrices of one row. `weights` have the member as an extra first axis."""
    lowering = _Lowering(members, prefix)
    values = {x: lowering.addresses(vector).reshape(1, -1) for x, vector in arguments.items()}
    known = {x: list(np.broadcast_to(array, (members, *array.shape[1:]))) for x, array in weights.items()}

    def value_of(variable: Variable) -> np.ndarray:
        if variable not in values:
            each = [variable.data] * members if isinstance(variable, Constant) else known[variable]
            values[variable] = lowering.weight(np.array(each, float))
        return values[variable]

    for node in toposort(outputs, blockers=[*arguments, *weights]):
        known.update({x: [x.data] * members for x in node.inputs if isinstance(x, Constant)})
        if all(x in known for x in node.inputs):
            each = [_perform(node, [known[x][member] for x in node.inputs]) for member in range(members)]
            known.update(zip(node.outputs, map(list, zip(*each, strict=True)), strict=True))
        elif isinstance(node.op, Shape | Shape_i):
            known[node.outputs[0]] = _perform(node, [value_of(node.inputs[0])]) * members
        elif isinstance(node.op, _MOVES):  # moving the addresses tells where each element goes
            moved = [known[x][0] if _is_index(x) else value_of(x) for x in node.inputs]
            values.update(zip(node.outputs, _perform(node, moved), strict=True))
        else:
            values[node.outputs[0]] = lowering.computed(node, [value_of(x) for x in node.inputs])
    results = [lowering.vector(value_of(x)) for x in outputs]
    return Routine([x for x in lowering.vectors if x.values is not None], lowering.operations, results)


def _is_index(variable: Variable) -> bool:
    return not getattr(variable.type, "dtype", "").startswith(("float", "bool"))


def _perform(node: Apply, inputs: list[np.ndarray]) -> list[np.ndarray]:
    cells: list[list] = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, cells)
    return [cell[0] for cell in cells]


class _Lowering:
    """A tensor is an array of addresses: each vector has a range of them."""

    def __init__(self, members: int, prefix: str) -> None:
        self.vectors: list[Vector] = []
        self.operations: list[Operation] = []
        self._members, self._starts = members, [0]
        self._names = (f"{prefix}{at}" for at in count())

    def addresses(self, vector: Vector) -> np.ndarray:
        self.vectors.append(vector)
        self._starts.append(self._starts[-1] + vector.size)
        return np.arange(*self._starts[-2:], dtype=float)

    def weight(self, each: np.ndarray) -> np.ndarray:
        vector = Vector(next(self._names), each[0].size, each.reshape(len(each), each[0].size))
        return self.addresses(vector).reshape(each.shape[1:])

    def vector(self, addresses: np.ndarray) -> Vector:
        flat = addresses.ravel().astype(int)
        owners = np.searchsorted(self._starts, flat, "right") - 1
        breaks = np.flatnonzero((np.diff(flat) != 1) | (np.diff(owners) != 0)) + 1
        slices = [
            (self.vectors[owner], int(run[0] - self._starts[owner]), int(run[-1] + 1 - self._starts[owner]))
            for owner, run in zip(owners[[0, *breaks]], np.split(flat, breaks), strict=True)
        ]
        if len(slices) == 1 and slices[0][0].size == flat.size:
            return slices[0][0]
        self.operations.append(Gather(Vector(next(self._names), flat.size), slices))
        return self.operations[-1].result

    def computed(self, node: Apply, inputs: list[np.ndarray]) -> np.ndarray:
        op = node.op
        if isinstance(op, Elemwise) and len(node.outputs) == 1:
            shape = np.broadcast_shapes(*(x.shape for x in inputs))
            arguments = [self.vector(x if x.size == 1 else np.broadcast_to(x, shape)) for x in inputs]
            result = Vector(next(self._names), int(np.prod(shape)))
            self.operations.append(Map(result, type(op.scalar_op).__name__, arguments))
            return self.addresses(result).reshape(shape)
        if isinstance(op, Sum) and (shape := inputs[0].sum(op.axis).shape) in ((), (1,)):
            ones = self.weight(np.ones((self._members, inputs[0].size, 1)))
            return self._product(inputs[0], ones).reshape(shape)
        if (
            isinstance(getattr(op, "core_op", op), Dot)
            and inputs[0].shape[:-1] == (1,)
            and inputs[1].ndim == 2
        ):
            return self._product(*inputs)
        raise InputError(f"the cell uses {op}, which cannot be exported.")

    def _product(self, row: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        if not row.size:
            return self.weight(np.zeros((self._members, 1, matrix.shape[1])))
        result = Vector(next(self._names), matrix.shape[1])
        self.operations.append(Product(result, self.vector(row), self.vector(matrix)))
        return self.addresses(result)[None]
