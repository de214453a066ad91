"""Register a recurrence's operations with PyTensor's backends: two rewrites, and a callback for Numba.

Importing this module does so. No graph without those operations is affected.
"""

import weakref
from itertools import compress, count
from typing import Any

import numba
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph, graph_replace
from pytensor.graph.rewriting.basic import node_rewriter, out2in
from pytensor.link.numba.dispatch.basic import get_numba_type, numba_funcify
from pytensor.tensor import TensorVariable

from ftrnn.graphs.differentiable import pullback
from ftrnn.graphs.evaluation import Evaluation
from ftrnn.graphs.ops import PullRecurrence, PushRecurrence, RecurrenceOp, RunRecurrence, tangent_arguments
from ftrnn.graphs.scans import Scanned, with_static_shape


@node_rewriter([RecurrenceOp])
def _without_unused_outputs(fgraph: FunctionGraph, node: Apply) -> list[TensorVariable] | None:
    op = node.op
    used = [bool(fgraph.clients[x]) for x in node.outputs]
    if isinstance(op, RunRecurrence):
        pruned: RecurrenceOp = RunRecurrence(op.evaluation, hidden=used[1], keep=used[2])
    elif isinstance(op, PushRecurrence):
        pruned = PushRecurrence(op.evaluation, given=op.given, hidden=used[1])
    else:
        pruned = PullRecurrence(op.evaluation, by_data=any(used[:2]))
    return None if pruned == op else pruned(*node.inputs)


@node_rewriter([RecurrenceOp])
def _as_scan(fgraph: FunctionGraph, node: Apply) -> list[TensorVariable]:
    """For JAX, which cannot call back into Python."""
    op = node.op
    inputs = [with_static_shape(x) for x in node.inputs]
    arguments = inputs[: op.count]
    if isinstance(op, RunRecurrence):
        return [*_scanned(op.evaluation, arguments).sequences, pt.constant(0, dtype="int64")]
    if isinstance(op, PushRecurrence):
        augmented = tangent_arguments(op.evaluation, arguments, op.tangents(inputs))
        return _scanned(op.evaluation.tangent, augmented).sequences
    # Differentiate by fresh variables, since one argument may depend on another.
    free = [x.type() for x in inputs]
    varying = list(compress(free, op.evaluation.is_varying))
    pairs = list(zip(_scanned(op.evaluation, free[: op.count]).sequences, free[op.count + 1 :], strict=False))
    pulled = pullback([x for x, _ in pairs], varying, [pt.specify_shape(u, x.type.shape) for x, u in pairs])
    pulled = [x.astype(like.dtype) for x, like in zip(pulled, varying, strict=True)]
    return graph_replace(pulled, dict(zip(free, inputs, strict=True)), strict=False)


def _scanned(evaluation: Evaluation, arguments: list[TensorVariable]) -> Scanned:
    parameters = dict(zip(evaluation.parameters, map(with_static_shape, arguments[3:]), strict=True))
    system, first, inputs = arguments[:3]
    return Scanned(evaluation.trace, system, first, inputs, parameters)


optdb.register("recurrence_as_scan", out2in(_as_scan), "jax", position=0.05)
optdb.register("recurrence_outputs", out2in(_without_unused_outputs), "fast_run", "fast_compile", position=48)

# Numba's code finds a node by its key. It would pickle the node itself, and a copy lacks the cached pass.
_nodes: weakref.WeakValueDictionary[int, Apply] = weakref.WeakValueDictionary()
_keys = count()


def _perform(key: int, inputs: tuple) -> tuple:
    node = _nodes[key]
    cells: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, list(inputs), cells)
    return tuple(cell[0] for cell in cells)


@numba_funcify.register(RecurrenceOp)
def _for_numba(op: RecurrenceOp, node: Apply, **_: Any) -> Any:
    key = next(_keys)
    types = numba.types.Tuple([get_numba_type(x.type) for x in node.outputs])
    # PyTensor drops the nodes of inner graphs once they are compiled, but keeps their operation's evaluation.
    detached = op.make_node(*(x.type() for x in node.inputs))
    op.evaluation.numba_nodes.append(detached)
    _nodes[key] = detached

    @numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
    def perform(*inputs: Any) -> tuple:
        with numba.objmode(results=types):
            results = _perform(key, inputs)
        return results

    return perform
