"""A step's graph and its derivatives, prepared for lowering. The compiled loop and the exports share them."""

from collections.abc import Sequence
from functools import cached_property

from pytensor.graph import Variable, clone_replace

from ftrnn.codegen.lowering import Lowering
from ftrnn.graphs.broadcasts import Found, RuntimeBroadcasts
from ftrnn.graphs.differentiable import pullback, pushforward
from ftrnn.graphs.rewrites import has_unstable_gradient, may_be_unstable, simplified, stabilised


class StepGraphs:
    """A copy of a step on its own `inputs`. Derivatives are with respect to the `varying` ones."""

    def __init__(
        self, graphs: Sequence[Variable], varying: Sequence[Variable], rest: Sequence[Variable]
    ) -> None:
        self.inputs = [x.type() for x in [*varying, *rest]]
        self._varying = self.inputs[: len(varying)]
        self._outputs = clone_replace(list(graphs), dict(zip([*varying, *rest], self.inputs, strict=True)))
        self.tangents = [x.type() for x in self._varying]
        self.cotangents = [x.type() for x in self._outputs]
        self._variants: dict[Found, StepGraphs] = {frozenset(): self}

    def for_shapes(self, lowering: Lowering) -> "StepGraphs":
        """The step with the runtime broadcasts declared that occur for the lowering's `inputs`."""
        found = self._broadcasts.find(lowering.shapes(self._broadcasts.probes))
        if found not in self._variants:
            rest = self.inputs[len(self._varying) :]
            self._variants[found] = StepGraphs(self._broadcasts.declared(found), self._varying, rest)
        return self._variants[found]

    @cached_property
    def outputs(self) -> list[Variable]:
        return self._simplified(self._primal)

    @cached_property
    def pushed(self) -> list[Variable]:
        return self._simplified(pushforward(self._primal, self._varying, self.tangents))

    @cached_property
    def pulled(self) -> list[Variable]:
        return self._simplified(pullback(self._primal, self._varying, self.cotangents))

    @cached_property
    def _broadcasts(self) -> RuntimeBroadcasts:
        return RuntimeBroadcasts(self.inputs, self._outputs)

    @cached_property
    def _primal(self) -> list[Variable]:
        return (
            stabilised(self.inputs, self._outputs) if has_unstable_gradient(self._outputs) else self._outputs
        )

    def _simplified(self, graphs: list[Variable]) -> list[Variable]:
        """Rewriting is slow and the builder simplifies too, so this is done only for stability."""
        if not may_be_unstable(self._outputs):
            return graphs
        inputs = [*self.inputs, *self.tangents, *self.cotangents]
        return simplified(inputs, graphs, cancel=has_unstable_gradient(self._outputs))
