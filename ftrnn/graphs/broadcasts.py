"""Find the broadcasts that only the values' shapes reveal, and declare them in the graph.

PyTensor broadcasts an axis only if its type says that the length is 1, and its gradients and shape inference
rely on that. NumPy broadcasts any axis of length 1, such as that of `row[:, :1]` or of a shared variable.
Once such a *runtime broadcast* is declared, the gradient sums over it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Op, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import subtensor
from pytensor.tensor.basic import Alloc
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise

Shape = tuple[int, ...]
Found = frozenset[tuple[Apply, int, int]]  # a node, the position of its input, and that input's axis

_READ_OF_WRITE = {
    subtensor.IncSubtensor: subtensor.Subtensor,
    subtensor.AdvancedIncSubtensor: subtensor.AdvancedSubtensor,
}


@dataclass(frozen=True)
class _Candidate:
    """An axis of a node's input, which must match an axis of the `target` or be broadcast to it."""

    node: Apply
    position: int
    axis: int
    target: Variable
    target_axis: int


class RuntimeBroadcasts:
    """Those of one graph. `find` needs the shapes of the variables in `probes`."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self._outputs = list(outputs)
        self._nodes = list(toposort(outputs, blockers=inputs))
        self._candidates = [x for node in self._nodes for x in _candidates(node)]
        pairs = ((x.node.inputs[x.position], x.target) for x in self._candidates)
        self.probes = list(dict.fromkeys(variable for pair in pairs for variable in pair))

    def find(self, shapes: Sequence[Shape]) -> Found:
        shape_of = dict(zip(self.probes, shapes, strict=True))
        return frozenset(
            (x.node, x.position, x.axis)
            for x in self._candidates
            if shape_of[x.node.inputs[x.position]][x.axis] == 1 != shape_of[x.target][x.target_axis]
        )

    def declared(self, found: Found) -> list[Variable]:
        """The graph's outputs, with these broadcasts in their inputs' types."""

        def declare(node: Apply, inputs: list[Variable]) -> list[Variable]:
            for _, position, axis in (x for x in found if x[0] is node):
                inputs[position] = pt.specify_broadcastable(inputs[position], axis)
            return inputs

        return rebuilt(self._nodes, self._outputs, {}, declare)

    def with_full_tangents(self) -> list[Variable]:
        """The graph's outputs, for a pushforward that is derived before the shapes are known.

        If only `a` varies, the tangent of `a + b` has the shape of `a`. A factor of ones gives it the sum's.
        """
        sums = {x.node.outputs[0] for x in self._candidates if _passes_tangents_on(x.node.op)}

        def widened(originals: Sequence[Variable], variables: list[Variable]) -> list[Variable]:
            pairs = zip(originals, variables, strict=True)
            return [x * pt.ones_like(x) if original in sums else x for original, x in pairs]

        outputs = rebuilt(self._nodes, self._outputs, {}, lambda node, inputs: widened(node.inputs, inputs))
        return widened(self._outputs, outputs)


def rebuilt(
    nodes: Sequence[Apply],
    outputs: Sequence[Variable],
    replacements: dict[Variable, Variable],
    change_inputs: Callable[[Apply, list[Variable]], list[Variable]] = lambda _, inputs: inputs,
) -> list[Variable]:
    """Unlike `graph_replace`, this infers each node's types anew, so that static shapes propagate."""
    new = dict(replacements)
    for node in nodes:
        inputs = change_inputs(node, [new.get(x, x) for x in node.inputs])
        if inputs != node.inputs:
            new.update(zip(node.outputs, node.op.make_node(*inputs).outputs, strict=True))
    return [new.get(x, x) for x in outputs]


def _candidates(node: Apply) -> Iterator[_Candidate]:
    op = node.op
    if isinstance(op, Elemwise | Blockwise):
        for axis in range(op.batch_ndim(node) if isinstance(op, Blockwise) else node.outputs[0].ndim):
            undeclared = [at for at, x in enumerate(node.inputs) if not x.broadcastable[axis]]
            if len(undeclared) > 1:
                yield from (_Candidate(node, at, axis, node.outputs[0], axis) for at in undeclared)
    elif isinstance(op, Alloc):
        yield from _aligned_right(node, 0, node.outputs[0])
    elif type(op) in _READ_OF_WRITE:
        written = _READ_OF_WRITE[type(op)](op.idx_list)(node.inputs[0], *node.inputs[2:])
        yield from _aligned_right(node, 1, written)


def _passes_tangents_on(op: Op) -> bool:
    return isinstance(getattr(op, "scalar_op", op), ps.Add | ps.Sub | ps.Second | ps.Switch | Alloc)


def _aligned_right(node: Apply, position: int, target: Variable) -> Iterator[_Candidate]:
    value = node.inputs[position]
    for axis in range(value.ndim):
        if not value.broadcastable[axis]:
            yield _Candidate(node, position, axis, target, axis - value.ndim)
