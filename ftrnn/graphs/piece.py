"""The start or the step of a recurrence, cut from its weights, and run along a sequence."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from pytensor.graph import Variable

from ftrnn.codegen.native import MachineCodeError
from ftrnn.graphs.compiled import CompiledSweep, Programs
from ftrnn.graphs.dependence import depending, loop_invariants
from ftrnn.graphs.differentiable import Differentiable, Pulled, Values
from ftrnn.graphs.interpreted import InterpretedSweep, interpreted_run
from ftrnn.graphs.step_graphs import StepGraphs


class Piece:
    """`graphs` are the next `state` and then the outputs; the start has no state, and outputs the first.

    All that depends on neither state nor data is computed outside the loop over time, and is *given*:
    first the weights that depend on the `varying` parameters, then the rest. A piece *emits* a sequence
    for each output, and then one for the first part of its state.
    """

    def __init__(
        self,
        graphs: Sequence[Variable],
        state: Sequence[Variable],
        data: Variable,
        varying: Sequence[Variable],
        fixed: Sequence[Variable],
        precision: Any,
        warn: Callable[[str], None],
    ) -> None:
        found = loop_invariants(graphs, [*state, data])
        self.trained = [x for x in depending(found, varying) if x.type.dtype.startswith("float")]
        self.untrained = [x for x in found if x not in self.trained]
        self.graphs, self.state, self.data, self.precision = list(graphs), list(state), data, precision
        self.arguments, self.weights = [*state, data], [*self.trained, *self.untrained]
        self._parameters = [*varying, *fixed]
        differentiated = [*state, *self.trained, data]
        self.step_inputs = [*differentiated, *self.untrained]
        self.step_graphs = StepGraphs(graphs, differentiated, self.untrained)
        self._programs = Programs(self.step_graphs, len(self.trained), self.untrained, precision, warn)

    def given(self, local: Values, system: np.ndarray) -> Values:
        return self._expand.value(*local, system)

    def run(self, given: Values, state: Values, data: np.ndarray, emitted: int) -> tuple[Values, Values]:
        """The last state, and so many of the emitted sequences."""
        if program := self._programs.fitting(given, state, data):
            with suppress(MachineCodeError):
                return program.run(given, state, data, emitted)
        return interpreted_run(self.function, given, state, data, emitted)

    def linearise(self, given: Values, state: Values, data: np.ndarray, emitted: int) -> "Sweep":
        weights, rest = given[: len(self.trained)], given[len(self.trained) :]

        def interpreted() -> InterpretedSweep:
            return InterpretedSweep(self._by_all, self._by_weights, weights, rest, state, data, emitted)

        if (program := self._programs.fitting(given, state, data)) and program.differentiable:
            with suppress(MachineCodeError):
                return Sweep(CompiledSweep(program, given, state, data, emitted), interpreted)
        return Sweep(interpreted(), interpreted)

    @cached_property
    def function(self) -> Differentiable:
        """One step in NumPy, of the state, the given values and a row."""
        return Differentiable([], [*self.state, *self.weights, self.data], self.graphs, self.precision)

    @cached_property
    def by_state_and_data(self) -> Differentiable:
        return Differentiable(self.arguments, self.weights, self.graphs, self.precision)

    @cached_property
    def _by_all(self) -> Differentiable:
        return Differentiable(
            [*self.state, *self.trained, self.data], self.untrained, self.graphs, self.precision
        )

    @cached_property
    def _by_weights(self) -> Differentiable:
        return Differentiable(self.trained, [*self.untrained, *self.arguments], self.graphs, self.precision)

    @cached_property
    def _expand(self) -> Differentiable:
        return Differentiable([], self._parameters, self.weights, self.precision)


class Sweep:
    """One forward pass, kept for any number of products with its Jacobian.

    A product's loop is compiled when it is first used. If that fails, the pass is repeated in NumPy.
    """

    def __init__(
        self, forward: CompiledSweep | InterpretedSweep, interpreted: Callable[[], InterpretedSweep]
    ) -> None:
        self._forward, self._interpreted = forward, interpreted
        self.sequences = forward.sequences

    def push(self, weights: Values, state: Values, data: np.ndarray | None, emitted: int) -> Values:
        """The tangents of the sequences, from those of the trained weights, the first state and the data."""
        return self._product(lambda x: x.push(weights, state, data, emitted))

    def pull(self, sequences: Values, each: bool = False, by_data: bool = False) -> Pulled:
        """The weights' cotangents are summed over the windows of a case, unless `each` window is a case."""
        return self._product(lambda x: x.pull(sequences, each, by_data))

    def _product(self, multiply: Callable[[CompiledSweep | InterpretedSweep], Any]) -> Any:
        try:
            return multiply(self._forward)
        except MachineCodeError:
            self._forward = self._interpreted()
            return multiply(self._forward)
