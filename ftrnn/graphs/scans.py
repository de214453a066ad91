"""A recurrence as PyTensor's `scan`, for JAX mode.

JAX needs every length at compile time, also in a gradient. So every known length goes into the types.
"""

from collections.abc import Mapping, Sequence

import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import infer_static_shape

from ftrnn.graphs.broadcasts import rebuilt
from ftrnn.graphs.dependence import loop_invariants
from ftrnn.graphs.trace import Trace, own_rows

Replacements = Mapping[TensorVariable, TensorVariable]


def with_static_shape(variable: TensorVariable) -> TensorVariable:
    """A shared variable is taken to keep the shape that it has."""
    if None not in variable.type.shape:
        return variable
    if isinstance(variable, SharedVariable):
        return pt.specify_shape(variable, variable.get_value(borrow=True).shape)
    return pt.specify_shape(variable, infer_static_shape(tuple(variable.shape))[1])


class Scanned:
    """`sequences` are the outputs and the hidden units. The weights are formed outside the loop."""

    def __init__(
        self,
        trace: Trace,
        system: TensorVariable,
        first: TensorVariable,
        inputs: TensorVariable,
        parameters: Replacements | None = None,
    ) -> None:
        """`system` may have an index for each window. `parameters` replace those of the trace."""
        self._trace = trace
        self._batched = system.ndim > 0
        self._step = [*trace.stepped, trace.output]
        self._weights = loop_invariants(self._step, [trace.row, *trace.state])
        given = dict(parameters or {})
        # PyTensor's own way to take a row for each window has a gradient that JAX cannot compile.
        for variable, rows in own_rows(trace).items():
            given |= dict.fromkeys(rows, given.get(variable, variable)[system])
        given[trace.system] = system.astype("int64")
        started = self._on_batch(trace.started, {trace.first: with_static_shape(first)}, given)
        weights = self._on_batch(self._weights, {}, given)
        sequences = pytensor.scan(
            self._advance,
            with_static_shape(inputs).swapaxes(0, 1),
            [*map(with_static_shape, started), None],
            [with_static_shape(x) if isinstance(x, TensorVariable) else x for x in weights],
            return_updates=False,
        )
        self.sequences = [sequences[-1].swapaxes(0, 1), sequences[0].swapaxes(0, 1)]

    def _advance(self, *values: TensorVariable) -> list[TensorVariable]:
        """From a row, the state and the weights."""
        rows = dict(zip([self._trace.row, *self._trace.state], values, strict=False))
        weights = dict(zip(self._weights, values[len(rows) :], strict=True))
        *state, output = self._on_batch(self._step, rows, weights)
        state = [before.type.filter_variable(x) for x, before in zip(state, values[1:], strict=False)]
        return [*state, output]

    def _on_batch(
        self, graphs: Sequence[TensorVariable], rows: Replacements, given: Replacements
    ) -> list[TensorVariable]:
        if not self._batched or not graphs:
            return rebuilt(list(toposort(graphs, blockers=[*rows, *given])), graphs, {**rows, **given})
        alone = {placeholder: value[:, None] for placeholder, value in rows.items()}
        return [x[:, 0] if rows else x for x in vectorize_graph(graphs, {**alone, **given})]
