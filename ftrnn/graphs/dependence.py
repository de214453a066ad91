"""What the parts of a graph depend on, so that what does not change is computed once."""

from collections.abc import Iterable, Sequence

from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors, graph_inputs, toposort
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i

from ftrnn.errors import InputError


def unchanging(outputs: Sequence[Variable], changing: Iterable[Variable]) -> list[Variable]:
    """The last variables on the way to `outputs` that do not depend on `changing`, constants apart."""
    dependent = set(changing)
    boundary: list[Variable] = []
    for node in toposort(outputs, blockers=list(dependent)):
        if not dependent.isdisjoint(node.inputs):
            boundary += node.inputs
            dependent.update(node.outputs)
    candidates = dict.fromkeys([*boundary, *outputs])
    return [x for x in candidates if x not in dependent and not isinstance(x, Constant)]


def shared_variables(outputs: Sequence[Variable]) -> list[SharedVariable]:
    return [x for x in graph_inputs(outputs) if isinstance(x, SharedVariable)]


def depending(candidates: Sequence[Variable], on: Iterable[Variable]) -> list[Variable]:
    roots = set(on)
    return [x for x in candidates if not roots.isdisjoint(ancestors([x]))]


def is_length(variable: Variable) -> bool:
    """Whether it follows from shapes and constants alone, and so is the same for all cases."""
    node = variable.owner
    if node is None:
        return isinstance(variable, Constant)
    return isinstance(node.op, Shape | Shape_i) or all(map(is_length, node.inputs))


def refuse_randomness(graphs: Sequence[Variable], name: str) -> None:
    if any(isinstance(x.type, RandomType) for x in ancestors(graphs)):
        raise InputError(
            f"{name} draws random numbers, so its derivatives would not match its values. "
            "Draw them beforehand, and pass them in with the data."
        )
