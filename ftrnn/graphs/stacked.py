"""Run a PyTensor graph as straight-line NumPy, on many independent cases at once.

This serves what lies outside the loop over time: weights, losses and penalties. Their few operations are
as fast in NumPy as compiled, and one program serves every size without waiting for PyTensor's compiler.

Every value is *stacked*: a variable of shape (a, b, ...) is held as (cases, ..., b, a). The first axis has
length 1 where all cases have the same value. The other axes are reversed so that the examples of a batch
are contiguous in memory, which lets NumPy vectorise over them however few units there are.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce, singledispatch
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
from pytensor.compile import Mode
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Constant, Op, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc, Join, ScalarFromTensor, Split, TensorFromScalar
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import All, Dot, Max, Min, Sum
from pytensor.tensor.math import Any as AnyOf
from pytensor.tensor.shape import Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import IncSubtensor, Subtensor, indices_from_subtensor

from ftrnn.graphs.dependence import is_length

Evaluator = Callable[..., Any]


def stack(array: np.ndarray) -> np.ndarray:
    """View (cases, a, b, ...) as (cases, ..., b, a). It is its own inverse."""
    return array.transpose(0, *range(array.ndim - 1, 0, -1))


def single(value: Any, precision: Any) -> np.ndarray:
    """A value that all cases share, as a stacked array."""
    array = np.asarray(value)
    return np.ascontiguousarray(array.T[None], precision if array.dtype.kind == "f" else None)


@contextmanager
def stepping() -> Iterator[None]:
    """NumPy's settings for running programs. Overflow and NaN are silent, so callers check the results."""
    with np.errstate(all="ignore"):
        # With a buffer longer than a row, NumPy copies a broadcast bias into it, at twice the cost.
        np.setbufsize(512)
        yield


def program(inputs: Sequence[Variable], outputs: Sequence[Variable], precision: Any) -> Evaluator:
    """A function from stacked `inputs` to a tuple of stacked `outputs`, with all floats in `precision`."""
    names = {variable: f"input_{index}" for index, variable in enumerate(inputs)}
    scope: dict[str, Any] = {}

    def name_of(variable: Variable) -> str:
        if variable not in names:
            if not isinstance(variable, Constant):
                raise ValueError(f"the graph needs {variable}, which is not among its inputs")
            names[variable] = f"constant_{len(names)}"
            scope[names[variable]] = _constant(variable, precision)
        return names[variable]

    lines = [f"def run({', '.join(names[variable] for variable in inputs)}):"]
    for index, node in enumerate(toposort(outputs, blockers=inputs)):
        scope[f"kernel_{index}"] = _kernel(node.op, node, precision) or _case_by_case(node, precision)
        arguments = ", ".join(map(name_of, node.inputs))
        names.update({output: f"value_{index}_{output.index}" for output in node.outputs})
        lines.append(f"    {', '.join(map(name_of, node.outputs))} = kernel_{index}({arguments})")
    lines.append(f"    return ({''.join(name_of(output) + ', ' for output in outputs)})")
    exec("\n".join(lines), scope)  # the source holds generated names only
    return scope["run"]


def _constant(constant: Constant, precision: Any) -> Any:
    data = constant.data
    return single(data, precision) if isinstance(data, np.ndarray | np.generic | int | float) else data


def _dtype(variable: Variable, precision: Any) -> np.dtype:
    return np.dtype(precision if variable.type.dtype.startswith("float") else variable.type.dtype)


def _case_by_case(node: Apply, precision: Any) -> Evaluator:
    """The fallback for an operation with no kernel: PyTensor's own implementation, once for each case."""
    if isinstance(node.op, HasInnerGraph):  # a `scan` needs a linker; compiling its derivatives takes minutes
        free = [x if isinstance(x, Constant) else x.type() for x in node.inputs]
        given = [index for index, x in enumerate(free) if not isinstance(x, Constant)]
        compiled = pytensor.function(
            [free[index] for index in given],
            node.op(*free, return_list=True),
            Mode("py", "fast_compile"),
            on_unused_input="ignore",
        )

        def perform(values: list[Any]) -> list[Any]:
            return compiled(*(values[index] for index in given))
    else:

        def perform(values: list[Any]) -> list[Any]:
            cells: list[list[Any]] = [[None] for _ in node.outputs]
            node.op.perform(node, values, cells)
            return [cell[0] for cell in cells]

    def one_case(value: Any, variable: Variable, case: int) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        return np.asarray(value[case % len(value)].T, variable.type.dtype)

    def run(*values: Any) -> Any:
        cases = max(len(value) if isinstance(value, np.ndarray) else 1 for value in values)
        results = [
            perform([one_case(*pair, case) for pair in zip(values, node.inputs, strict=True)])
            for case in range(cases)
        ]
        outputs = [
            stack(np.array(column, _dtype(output, precision)))
            for output, column in zip(node.outputs, zip(*results, strict=True), strict=True)
        ]
        return outputs[0] if len(outputs) == 1 else outputs

    return run


@singledispatch
def _kernel(op: Op, node: Apply, precision: Any) -> Evaluator | None:
    """The NumPy function that evaluates a node on stacked values, or None if there is none."""
    return None


@_kernel.register(TypeCastingOp)
@_kernel.register(SpecifyShape)
@_kernel.register(ScalarFromTensor)
@_kernel.register(TensorFromScalar)
def _unchanged(op: Op, node: Apply, precision: Any) -> Evaluator:
    return lambda value, *_: value


def _logistic(x: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x))  # NumPy's exp is vectorised; SciPy's expit is not


_ELEMENTWISE: dict[type, Evaluator] = {
    ps.Identity: lambda x: x,
    ps.Second: lambda shape, value: np.broadcast_arrays(shape, value)[1],
    ps.Sigmoid: _logistic,
    ps.Softplus: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
}


@_kernel.register(Elemwise)
def _elementwise(op: Elemwise, node: Apply, precision: Any) -> Evaluator | None:
    dtype = _dtype(node.outputs[0], precision)
    if isinstance(op.scalar_op, ps.Cast):
        return lambda x: x.astype(dtype, copy=False)
    name, arity, _ = getattr(op.scalar_op, "nfunc_spec", None) or ("", len(node.inputs), 1)
    function = _ELEMENTWISE.get(type(op.scalar_op)) or getattr(np, name, None)
    if function is None or len(node.outputs) > 1:
        return None
    kernel = function if len(node.inputs) <= arity else lambda *values: reduce(function, values)
    if dtype.kind == "f" and np.result_type(*(_dtype(x, precision) for x in node.inputs)) != dtype:
        return lambda *values: kernel(*(x.astype(dtype, copy=False) for x in values))
    return kernel


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    # Reversed axes swap the factors. NumPy's matmul leaves BLAS for an inner length of 1.
    return right * left if right.shape[-1] == left.shape[-2] == 1 else right @ left


@_kernel.register(Dot)
@_kernel.register(Blockwise)
def _dot(op: Op, node: Apply, precision: Any) -> Evaluator | None:
    if not isinstance(getattr(op, "core_op", op), Dot) or any(x.type.ndim < 2 for x in node.inputs):
        return None
    if node.outputs[0].type.ndim == 2:
        return _product
    return lambda left, right: stack(stack(left) @ stack(right))


@_kernel.register(DimShuffle)
def _shuffle(op: DimShuffle, node: Apply, precision: Any) -> Evaluator:
    ndim = node.inputs[0].type.ndim
    kept = [axis for axis in reversed(op.new_order) if axis != "x"]
    order = (0, *(ndim - axis for axis in [*kept, *op.drop]))
    index = (
        slice(None),
        *(None if axis == "x" else slice(None) for axis in reversed(op.new_order)),
        *(0 for _ in op.drop),
    )
    if not op.drop and "x" not in op.new_order:
        return lambda x: x.transpose(order)
    return lambda x: x.transpose(order)[index]


@_kernel.register(Sum)
def _sum(op: Sum, node: Apply, precision: Any) -> Evaluator:
    ndim = node.inputs[0].type.ndim
    axes = tuple(ndim - axis for axis in (range(ndim) if op.axis is None else op.axis))
    dtype = _dtype(node.outputs[0], precision)
    if dtype.kind == "f" and node.inputs[0].type.dtype.startswith("float"):
        kept = [axis for axis in range(ndim + 1) if axis not in axes]
        every = list(range(ndim + 1))
        return lambda x: np.einsum(x, every, kept)  # vectorised, unlike `sum`
    return lambda x: x.sum(axes, dtype)


@_kernel.register(Max)
@_kernel.register(Min)
@_kernel.register(All)
@_kernel.register(AnyOf)
def _reduce(op: CAReduce, node: Apply, precision: Any) -> Evaluator:
    ndim = node.inputs[0].type.ndim
    function = getattr(np, type(op).__name__.lower())
    axes = tuple(ndim - axis for axis in (range(ndim) if op.axis is None else op.axis))
    return lambda x: function(x, axes)


@_kernel.register(OpFromGraph)
def _inner_graph(op: OpFromGraph, node: Apply, precision: Any) -> Evaluator:
    inner = program(op.inner_inputs, op.inner_outputs, precision)
    return inner if len(node.outputs) > 1 else lambda *values: inner(*values)[0]


@_kernel.register(Shape)
def _shape(op: Shape, node: Apply, precision: Any) -> Evaluator:
    return lambda x: np.array([x.shape[:0:-1]], np.int64)


@_kernel.register(Shape_i)
def _length(op: Shape_i, node: Apply, precision: Any) -> Evaluator:
    return lambda x: np.array([x.shape[-1 - op.i]])


@_kernel.register(Alloc)
def _alloc(op: Alloc, node: Apply, precision: Any) -> Evaluator:
    def run(value: np.ndarray, *lengths: np.ndarray) -> np.ndarray:
        padded = value.reshape(value.shape + (1,) * (1 + len(lengths) - value.ndim))
        return np.broadcast_to(padded, (len(value), *(length[0] for length in reversed(lengths))))

    return run


def _axis(node: Apply, position: int) -> tuple[int, int] | None:
    """The stacked axis of a Join or Split, and 1 if it is an input, as in some versions of PyTensor."""
    if hasattr(node.op, "axis"):
        return -1 - node.op.axis % node.outputs[0].type.ndim, 0
    axis = node.inputs[position]
    return (-1 - int(axis.data) % node.outputs[0].type.ndim, 1) if isinstance(axis, Constant) else None


@_kernel.register(Join)
def _join(op: Join, node: Apply, precision: Any) -> Evaluator | None:
    if (found := _axis(node, 0)) is None:
        return None
    axis, skipped = found

    def run(*values: np.ndarray) -> np.ndarray:
        parts = values[skipped:]
        cases = max(map(len, parts))
        return np.concatenate([x if len(x) == cases else x.repeat(cases, 0) for x in parts], axis)

    return run


@_kernel.register(Split)
def _split(op: Split, node: Apply, precision: Any) -> Evaluator | None:
    if (found := _axis(node, 1)) is None or len(node.outputs) == 1:
        return None
    return lambda x, *rest: np.split(x, np.cumsum(rest[-1][0, :-1]), found[0])


def _indexer(op: Op, indices: Sequence[Variable]) -> Evaluator | None:
    """A function from index values to a stacked index, or None if the index may differ between cases."""
    if not all(isinstance(x, Constant) or is_length(x) for x in indices):
        return None
    return lambda values: (..., *reversed(indices_from_subtensor([int(x[0]) for x in values], op.idx_list)))


@_kernel.register(Subtensor)
def _subtensor(op: Subtensor, node: Apply, precision: Any) -> Evaluator | None:
    index = _indexer(op, node.inputs[1:])
    return None if index is None else lambda x, *values: x[index(values)]


@_kernel.register(IncSubtensor)
def _inc_subtensor(op: IncSubtensor, node: Apply, precision: Any) -> Evaluator | None:
    index = _indexer(op, node.inputs[2:])
    if index is None:
        return None

    def run(x: np.ndarray, change: np.ndarray, *values: np.ndarray) -> np.ndarray:
        result = np.array(np.broadcast_to(x, (max(len(x), len(change)), *x.shape[1:])), order="C")
        part = result[index(values)]
        change = change.reshape(change.shape + (1,) * (part.ndim - change.ndim))
        part[...] = change if op.set_instead_of_inc else part + change
        return result

    return run
