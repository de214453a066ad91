"""A recurrence's start or step, with its loop invariants hoisted. It runs compiled, or else in NumPy."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from pytensor.graph import Variable

from ftrnn.codegen.native import MachineCodeError
from ftrnn.graphs.compiled import CompiledSweep, ProgramCache
from ftrnn.graphs.dependence import dependent_on, loop_invariants
from ftrnn.graphs.differentiable import Cotangents, Differentiable, Values
from ftrnn.graphs.interpreted import InterpretedSweep, interpreted_run
from ftrnn.graphs.step_graphs import StepGraphs


class Piece:
    """`graphs` are the next `state` and then the outputs. The start has no state, and outputs the first one.

    Whatever depends on neither state nor data is computed once, and passed in as `given`: first the
    `trained` values, which depend on the `varying` parameters, and then the `untrained` ones.

    A run yields a sequence for each output, and then one for the hidden units, which are the state's first
    part. `emitted` says how many of those sequences are wanted.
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
        self.trained = [x for x in dependent_on(found, varying) if x.type.dtype.startswith("float")]
        self.untrained = [x for x in found if x not in self.trained]
        self.graphs = list(graphs)
        self.state = list(state)
        self.data = data
        self.precision = precision
        self.arguments = [*state, data]
        self.weights = [*self.trained, *self.untrained]
        self._parameters = [*varying, *fixed]
        differentiated = [*state, *self.trained, data]
        self.step_inputs = [*differentiated, *self.untrained]
        self.step_graphs = StepGraphs(graphs, differentiated, self.untrained)
        self._programs = ProgramCache(self.step_graphs, len(self.trained), self.untrained, precision, warn)

    def given(self, local: Values, system: np.ndarray) -> Values:
        return self._expand.value(*local, system)

    def run(self, given: Values, state: Values, data: np.ndarray, emitted: int) -> tuple[Values, Values]:
        """The last state, and the first `emitted` sequences."""
        if program := self._programs.fitting(given, state, data):
            with suppress(MachineCodeError):
                return program.run(given, state, data, emitted)
        return interpreted_run(self.function, given, state, data, emitted)

    def linearise(self, given: Values, state: Values, data: np.ndarray, emitted: int) -> "Sweep":
        weights = given[: len(self.trained)]
        rest = given[len(self.trained) :]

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
    """A forward sweep, saved for any number of Jacobian products.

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

    def pull(self, sequences: Values, each: bool = False, by_data: bool = False) -> Cotangents:
        """The weights' cotangents are summed over each case's windows, or given for `each` window."""
        return self._product(lambda x: x.pull(sequences, each, by_data))

    def _product(self, multiply: Callable[[CompiledSweep | InterpretedSweep], Any]) -> Any:
        try:
            return multiply(self._forward)
        except MachineCodeError:
            self._forward = self._interpreted()
            return multiply(self._forward)
