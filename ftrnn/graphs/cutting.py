"""Cut a graph in two, so that what does not change is computed once."""

from collections.abc import Iterable, Sequence

from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import graph_inputs, toposort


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
