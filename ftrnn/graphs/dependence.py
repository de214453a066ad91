"""Dependency analysis of graphs: what is loop-invariant, what is an array's length, and what is random."""

from collections.abc import Iterable, Sequence

from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors, graph_inputs, toposort
from pytensor.tensor import TensorConstant, TensorType
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i

from ftrnn.errors import InputError


def independent_subgraphs(outputs: Sequence[Variable], changing: Iterable[Variable]) -> list[Variable]:
    """The roots of the largest subgraphs of `outputs` that do not read `changing`, except constants."""
    dependent = set(changing)
    boundary: list[Variable] = []
    for node in toposort(outputs, blockers=list(dependent)):
        if not dependent.isdisjoint(node.inputs):
            boundary += node.inputs
            dependent.update(node.outputs)
    candidates = dict.fromkeys([*boundary, *outputs])
    return [x for x in candidates if x not in dependent and not isinstance(x, Constant)]


def loop_invariants(outputs: Sequence[Variable], changing: Iterable[Variable]) -> list[Variable]:
    """What to hoist out of a loop. Literals stay, or no rewrite could see the 1 in log(1 + exp(x))."""
    return [x for x in independent_subgraphs(outputs, changing) if not _is_literal(x)]


def _is_literal(variable: Variable) -> bool:
    node = variable.owner
    if node is None:
        return isinstance(variable, TensorConstant) and variable.data.size == 1
    return isinstance(node.op, DimShuffle | Elemwise) and all(map(_is_literal, node.inputs))


def shared_variables(outputs: Sequence[Variable]) -> list[SharedVariable]:
    return [x for x in graph_inputs(outputs) if isinstance(x, SharedVariable)]


def dependent_on(candidates: Sequence[Variable], on: Iterable[Variable]) -> list[Variable]:
    roots = set(on)
    return [x for x in candidates if not roots.isdisjoint(ancestors([x]))]


def is_length(variable: Variable) -> bool:
    """Whether it is computed from shapes and constants alone, and so is the same for all cases."""
    node = variable.owner
    if node is None:
        return isinstance(variable, Constant)
    return isinstance(node.op, Shape | Shape_i) or all(map(is_length, node.inputs))


def is_random(graphs: Sequence[Variable]) -> bool:
    return any(isinstance(x.type, RandomType) for x in ancestors(graphs))


def outer_random_variables(graphs: Sequence[Variable], retraced: Sequence[Variable]) -> list[Variable]:
    """The random tensors that a traced function read but did not create: a second trace shares them."""
    shared = set(ancestors(retraced))
    read = (x for x in ancestors(graphs, blockers=shared) if x in shared)
    return [x for x in read if isinstance(x.type, TensorType) and is_random([x])]


def refuse_randomness(graphs: Sequence[Variable], name: str) -> None:
    if is_random(graphs):
        raise InputError(
            f"{name} draws random numbers, so its derivatives would not match its values. "
            "Draw them beforehand, and pass them in with the data."
        )
