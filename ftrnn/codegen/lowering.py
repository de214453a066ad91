"""Lower a PyTensor graph to the IR, for a batch of one window."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, extra_ops, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from ftrnn.codegen.builder import Builder, Tensor
from ftrnn.codegen.elementwise import elementwise
from ftrnn.codegen.form import Routine, UnsupportedError, Vector

_IDENTITIES = (TypeCastingOp, SpecifyShape, basic.ScalarFromTensor, basic.TensorFromScalar)
# These only rearrange the elements of their first input, so they can be run on its addresses.
_REARRANGING = (
    *(DimShuffle, Reshape, JoinDims, SplitDims),
    *(basic.Alloc, basic.Split, basic.ExtractDiag, extra_ops.Repeat),
)
# Later versions of PyTensor have no separate operations for indexing the first axis by a vector.
_FIRST_AXIS_READ = getattr(subtensor, "AdvancedSubtensor1", subtensor.AdvancedSubtensor)
_FIRST_AXIS_WRITE = getattr(subtensor, "AdvancedIncSubtensor1", subtensor.AdvancedIncSubtensor)
_READS = (subtensor.Subtensor, subtensor.AdvancedSubtensor, _FIRST_AXIS_READ)
_WRITES = (subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor, _FIRST_AXIS_WRITE)


@dataclass(frozen=True)
class Static:
    """A compile-time constant, with a value for each member of the ensemble."""

    each: list[Any]


Value = Tensor | Static


class Lowering:
    """Emits the operations that compute a graph's variables from the given `values` of its inputs."""

    def __init__(self, builder: Builder, values: Mapping[Variable, Value]) -> None:
        self._builder = builder
        self._values = dict(values)

    @classmethod
    def of(
        cls,
        arguments: Mapping[Variable, Vector],
        weights: Mapping[Variable, np.ndarray],
        members: int,
        prefix: str,
    ) -> "Lowering":
        """`arguments` stand for matrices of one row. `weights` have the member as an extra first axis."""
        builder = Builder(members, prefix)
        values: dict[Variable, Value] = {
            x: builder.addresses(vector)[None] for x, vector in arguments.items()
        }
        for variable, each in weights.items():
            values[variable] = Static(list(np.broadcast_to(each, (members, *each.shape[1:]))))
        return cls(builder, values)

    def routine(self, outputs: Sequence[Variable]) -> Routine:
        return self._builder.routine(self.tensors(outputs))

    def tensors(self, outputs: Sequence[Variable]) -> list[Tensor]:
        return [self._tensor(x) for x in self._evaluated(outputs)]

    def shapes(self, outputs: Sequence[Variable]) -> list[tuple[int, ...]]:
        return [_shape(x) for x in self._evaluated(outputs)]

    def _evaluated(self, outputs: Sequence[Variable]) -> list[Value]:
        for node in toposort(outputs, blockers=list(self._values)):
            results = self._node(node, [self._value(x) for x in node.inputs])
            self._values.update(zip(node.outputs, results, strict=True))
        return [self._value(x) for x in outputs]

    def _value(self, variable: Variable) -> Value:
        is_constant = isinstance(variable, Constant)
        return Static([variable.data] * self._builder.members) if is_constant else self._values[variable]

    def _tensor(self, value: Value) -> Tensor:
        return self._builder.constants(value.each) if isinstance(value, Static) else np.asarray(value)

    def _node(self, node: Apply, inputs: list[Value]) -> Sequence[Value]:
        op = node.op
        if isinstance(op, OpFromGraph):
            inner = Lowering(self._builder, dict(zip(op.inner_inputs, inputs, strict=True)))
            return inner._evaluated(op.inner_outputs)
        if isinstance(op, HasInnerGraph) or any("complex" in getattr(x, "dtype", "") for x in node.outputs):
            raise _unsupported(node)
        if all(isinstance(x, Static) for x in inputs):
            each = [_perform(node, list(x)) for x in zip(*(x.each for x in inputs), strict=True)]  # type: ignore[union-attr]
            return [Static(list(x)) for x in zip(*each, strict=True)]
        if isinstance(op, Blockwise):
            return self._batched(node, inputs)
        if isinstance(op, Shape | Shape_i):
            return [Static(_perform(node, inputs) * self._builder.members)]
        if isinstance(op, _IDENTITIES) or (
            isinstance(op, CheckAndRaise) and all(_static_values(node, inputs[1:]))
        ):
            return inputs[:1]
        if isinstance(op, _REARRANGING):
            # Run on float64, which holds any address; the node's own type, such as int8, may not.
            moved = op.make_node(node.inputs[0].type.clone(dtype="float64")(), *node.inputs[1:])
            given = [self._tensor(inputs[0]).astype(float), *_static_values(node, inputs[1:])]
            return [x.astype(np.int64) for x in _perform(moved, given)]
        if isinstance(op, _READS):
            return [self._read(node, self._tensor(inputs[0]), inputs[1:])]
        if isinstance(op, _WRITES):
            return [self._write(node, self._tensor(inputs[0]), self._tensor(inputs[1]), inputs[2:])]
        if isinstance(op, basic.Join):  # PyTensor's versions differ in where they keep the axis
            [axis] = [op.axis] if hasattr(op, "axis") else _static_values(node, [inputs.pop(0)])
            return [np.concatenate([self._tensor(x) for x in inputs], int(axis))]
        result = self._arithmetic(node, [self._tensor(x) for x in inputs])
        if result is None:
            raise _unsupported(node)
        return [result]

    def _arithmetic(self, node: Apply, inputs: list[Tensor]) -> Tensor | None:
        op = node.op
        types = (node.inputs[0].type.dtype, node.outputs[0].type.dtype)
        if isinstance(op, basic.MakeVector):
            return np.array(inputs)
        if isinstance(op, Elemwise):
            return elementwise(self._builder, type(op.scalar_op).__name__, inputs, *types)
        if isinstance(op, CAReduce):
            return self._reduction(op, inputs[0], *types)
        if isinstance(op, Dot) and min(x.ndim for x in inputs) == 2:
            return self._builder.product(*inputs)
        return None

    def _batched(self, node: Apply, inputs: list[Value]) -> list[Tensor]:
        """The core operation, unrolled over the leading axes."""
        axes = node.op.batch_ndim(node)
        core_inputs = [x.type.clone(shape=x.type.shape[axes:])() for x in node.inputs]
        core_outputs = node.op.core_op.make_node(*core_inputs).outputs
        batch = np.broadcast_shapes(*(_shape(x)[:axes] for x in inputs))

        def item(value: Any, at: tuple[int, ...]) -> Any:
            if isinstance(value, Static):
                return Static([item(x, at) for x in value.each])
            return np.asarray(np.broadcast_to(value, batch + np.shape(value)[axes:])[at])

        results = []
        for at in np.ndindex(batch):
            values = {x: item(value, at) for x, value in zip(core_inputs, inputs, strict=True)}
            results.append(Lowering(self._builder, values).tensors(core_outputs))
        return [np.reshape(each, batch + each[0].shape) for each in zip(*results, strict=True)]

    def _reduction(self, op: CAReduce, tensor: Tensor, given: str, dtype: str) -> Tensor | None:
        axes = range(tensor.ndim) if op.axis is None else op.axis
        moved = np.moveaxis(tensor, axes, range(len(axes)))
        kept = moved.shape[len(axes) :]
        rows = moved.reshape(int(np.prod(moved.shape[: len(axes)])), int(np.prod(kept)))
        if isinstance(op, Sum) and len(rows) != 1:
            return self._builder.product(np.full((1, len(rows)), self._builder.one), rows).reshape(kept)
        if dtype == "bool" and given != "bool":
            rows = self._builder.map("not_equal", rows, 0.0)
        while len(rows) > 1:
            half = len(rows) // 2
            pairs = [rows[:half], rows[half : 2 * half]]
            paired = elementwise(self._builder, type(op.scalar_op).__name__, pairs, dtype, dtype)
            if paired is None:
                return None
            rows = np.concatenate([paired, rows[2 * half :]])
        return rows.reshape(kept) if len(rows) else None

    def _read(self, node: Apply, tensor: Tensor, indices: list[Value]) -> Tensor:
        one_hot, places = self._index_options(node, tensor.shape, indices)
        options = tensor.ravel()[places].reshape(len(places), -1)
        if one_hot is not None:
            total = self._builder.product(
                np.full(one_hot.shape, self._builder.one), self._masked(one_hot, options)
            )
            options = self._nan_unless_chosen(one_hot, total)
        return options.reshape(places.shape[1:])

    def _write(self, node: Apply, tensor: Tensor, change: Tensor, indices: list[Value]) -> Tensor:
        one_hot, places = self._index_options(node, tensor.shape, indices)
        change = np.broadcast_to(change, places.shape[1:]).ravel()
        places = places.reshape(len(places), -1)
        result = tensor.flatten()
        if node.op.set_instead_of_inc:
            for at, option in enumerate(places):
                kept = result[option]
                result[option] = (
                    change if one_hot is None else self._builder.map("where", one_hot[0, at], change, kept)
                )
        else:
            change = change if one_hot is None else self._masked(one_hot, change[None]).ravel()
            result = self._incremented(node, result, places.ravel(), change)
        return (result if one_hot is None else self._nan_unless_chosen(one_hot, result)).reshape(tensor.shape)

    def _incremented(self, node: Apply, result: Tensor, places: np.ndarray, change: Tensor) -> Tensor:
        while places.size:  # an index may come more than once
            once = np.unique(places, return_index=True)[1]
            added = np.full_like(result, self._builder.zero)
            added[places[once]] = change[once]
            result = self._builder.map("add", result, added)
            places = np.delete(places, once)
            change = np.delete(change, once)
            if places.size and getattr(node.op, "ignore_duplicates", False):
                raise _unsupported(node)
        return result

    def _masked(self, one_hot: Tensor, options: Tensor) -> Tensor:
        """The chosen row, and zeros in the others. Multiplying by zero would turn an infinity into NaN."""
        mask = self._builder.product(one_hot.T, np.full((1, options.shape[1]), self._builder.one))
        return self._builder.map("where", mask, options, 0.0)

    def _nan_unless_chosen(self, one_hot: Tensor, result: Tensor) -> Tensor:
        """Generated code cannot raise, so an index out of range gives NaN."""
        in_range = self._builder.product(one_hot, np.full(one_hot.T.shape, self._builder.one))
        return self._builder.map("where", in_range[0, 0], result, np.nan)

    def _index_options(
        self, node: Apply, lengths: tuple[int, ...], indices: list[Value]
    ) -> tuple[Tensor | None, np.ndarray]:
        """A one-hot row, if the index depends on the data, and the flat positions for each of its values."""
        index: list[Any] = []
        varying = {}
        one_hot = None
        inputs = node.inputs[len(node.inputs) - len(indices) :]
        for axis, entry in enumerate(getattr(node.op, "idx_list", (0,))):
            if isinstance(entry, slice):
                ends = (entry.start, entry.stop, entry.step)
                index.append(
                    slice(*(x if x is None else _static_values(node, [indices[x]])[0] for x in ends))
                )
            elif isinstance(value := indices[entry], Static) and _is_uniform(value):
                index.append(value.each[0])
            elif (value := self._tensor(value)).size == 1 and not any(x.type.dtype == "bool" for x in inputs):
                index.append(None)
                varying[axis] = value.shape
                row = self._one_hot(value.ravel(), lengths[axis])
                one_hot = row if one_hot is None else self._builder.product(one_hot.T, row).reshape(1, -1)
            else:
                raise _unsupported(node)
        every = np.arange(np.prod(lengths, dtype=int)).reshape(lengths)
        places = []
        for choice in np.ndindex(*(lengths[axis] for axis in varying)):
            for axis, at in zip(varying, choice, strict=True):
                index[axis] = np.full(varying[axis], at)
            places.append(every[tuple(index)])
        return one_hot, np.array(places)

    def _one_hot(self, index: Tensor, length: int) -> Tensor:
        """All zeros for an index out of range."""
        f = self._builder.map
        index = f("where", f("less", index, 0.0), f("add", index, float(length)), index)
        return f("equal", index, self._builder.constant(np.arange(length)))[None]


def _shape(value: Value) -> tuple[int, ...]:
    return np.shape(value.each[0] if isinstance(value, Static) else value)


def _is_uniform(value: Static) -> bool:
    return all(np.array_equal(x, value.each[0]) for x in value.each)


def _static_values(node: Apply, values: Sequence[Value]) -> list[Any]:
    """The values of shapes and slice bounds, which must be static and the same for all members."""
    known = [x.each[0] for x in values if isinstance(x, Static) and _is_uniform(x)]
    if len(known) < len(values):
        raise _unsupported(node)
    return known


def _perform(node: Apply, inputs: list[Any]) -> list[Any]:
    cells: list[list[Any]] = [[None] for _ in node.outputs]
    with np.errstate(all="ignore"):
        node.op.perform(node, inputs, cells)
    return [cell[0] for cell in cells]


def _unsupported(node: Apply) -> UnsupportedError:
    return UnsupportedError(str(node.op).partition("{")[0])
