"""A recurrence as PyTensor's `scan`, for JAX mode."""

import pytensor
from pytensor.graph import graph_replace, vectorize_graph
from pytensor.tensor import TensorVariable

from ftrnn.graphs.dependence import unchanging
from ftrnn.graphs.trace import Trace, own_rows


class Scanned:
    """The weights are formed outside the loop, for each window if each has a `system`."""

    def __init__(
        self, trace: Trace, system: TensorVariable, first: TensorVariable, inputs: TensorVariable
    ) -> None:
        self._trace, self._batched = trace, system.ndim > 0
        self._step = [*trace.stepped, trace.output]
        self._weights = unchanging(self._step, [trace.row, *trace.state])
        # PyTensor's own way to take a row for each window has a gradient that JAX cannot compile.
        of_system = {row: variable[system] for variable, rows in own_rows(trace).items() for row in rows}
        of_system[trace.system] = system.astype("int64")
        started = self._on_batch(trace.started, {trace.first: first}, of_system)
        formed = self._on_batch(self._weights, {}, of_system) if self._weights else []
        traces = pytensor.scan(
            self._advance, inputs.swapaxes(0, 1), [*started, None], formed, return_updates=False
        )
        self.sequences = [traces[-1].swapaxes(0, 1), traces[0].swapaxes(0, 1)]

    def _advance(self, *values: TensorVariable) -> list[TensorVariable]:
        """Of a row, the state and the weights."""
        rows = dict(zip([self._trace.row, *self._trace.state], values, strict=False))
        return self._on_batch(self._step, rows, dict(zip(self._weights, values[len(rows) :], strict=True)))

    def _on_batch(self, graphs: list[TensorVariable], rows: dict, given: dict) -> list[TensorVariable]:
        if not self._batched:
            return graph_replace(graphs, rows | given, strict=False)
        alone = {placeholder: value[:, None] for placeholder, value in rows.items()}
        return [x[:, 0] if rows else x for x in vectorize_graph(graphs, alone | given)]
