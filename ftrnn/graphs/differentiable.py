"""A graph with its pushforward and pullback, linearised once and then applied to many vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pytensor import gradient
from pytensor.compile import optdb
from pytensor.graph import FunctionGraph, Variable, clone_replace, graph_replace
from pytensor.graph.rewriting.db import RewriteDatabaseQuery

from ftrnn.graphs.dependence import unchanging
from ftrnn.graphs.stacked import Evaluator, program

Values = Sequence[np.ndarray]

# Simplification only: fused and in-place operations belong to PyTensor's compiled backends.
_SIMPLIFY = RewriteDatabaseQuery(
    include=["merge", "useless", "canonicalize", "stabilize", "specialize", "ShapeOpt"],
    exclude=["local_greedy_distributor", "local_mul_canonizer", "local_add_canonizer", "scan"],
)


@dataclass(frozen=True)
class Pulled:
    """What a pullback through time gives: the cotangents of the first state, the weights and the data."""

    state: Values
    weights: Values
    data: np.ndarray | None


def simplified(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> FunctionGraph:
    graph = FunctionGraph(list(inputs), list(outputs), clone=True)
    if outputs:
        optdb.query(_SIMPLIFY).rewrite(graph)
    return graph


def pushforward(
    outputs: Sequence[Variable], inputs: Sequence[Variable], tangents: Sequence[Variable]
) -> list[Variable]:
    """The R-operator, as the pullback of the pullback.

    PyTensor's `pushforward` does the same, but loses a tangent where two inputs share a gradient (a + b).
    """
    cotangents = [x.type() for x in outputs]
    pushed = pullback(pullback(outputs, inputs, cotangents), cotangents, tangents)
    shapes_only = {u: x.zeros_like() for u, x in zip(cotangents, outputs, strict=True)}
    return graph_replace(pushed, shapes_only, strict=False) if pushed else []


def pullback(
    outputs: Sequence[Variable], inputs: Sequence[Variable], cotangents: Sequence[Variable]
) -> list[Variable]:
    if not outputs or not inputs:
        return [x.zeros_like() for x in inputs]
    # Copies keep an output that is also an input, or is listed twice, apart from its twin.
    return gradient.pullback(
        [x.copy() for x in outputs], list(inputs), list(cotangents), disconnected_inputs="ignore"
    )


class Differentiable:
    """`outputs` as a function of `varying` and `fixed` inputs, on stacked values.

    - `value(*varying, *fixed)` gives the outputs.
    - `linearise(*varying, *fixed)` gives the outputs and everything else the derivatives need: `saved`.
    - `push(*saved, *tangents)` is J v, and `pull(*saved, *cotangents)` is J' u, for the varying inputs.
    """

    def __init__(
        self,
        varying: Sequence[Variable],
        fixed: Sequence[Variable],
        outputs: Sequence[Variable],
        precision: Any,
    ) -> None:
        self._inputs = [x.type() for x in [*varying, *fixed]]
        self._varying = self._inputs[: len(varying)]
        self._outputs = clone_replace(list(outputs), dict(zip([*varying, *fixed], self._inputs, strict=True)))
        self._precision = precision
        self._partial_pulls: dict[int, Evaluator] = {}

    @cached_property
    def value(self) -> Evaluator:
        graph = simplified(self._inputs, self._outputs)
        return program(graph.inputs, graph.outputs, self._precision)

    def linearise(self, *inputs: np.ndarray) -> tuple[Values, Values]:
        results = self._forward(*inputs)
        return results[: len(self._outputs)], results[len(self._outputs) :]

    @cached_property
    def push(self) -> Evaluator:
        return program(*self._stages[1], self._precision)

    @cached_property
    def pull(self) -> Evaluator:
        return program(*self._stages[2], self._precision)

    def pull_first(self, count: int) -> Evaluator:
        """`pull` for the first `count` varying inputs only."""
        if count not in self._partial_pulls:
            inputs, pulled = self._stages[2]
            self._partial_pulls[count] = program(inputs, pulled[:count], self._precision)
        return self._partial_pulls[count]

    @cached_property
    def tangent(self) -> "Differentiable":
        """The first output's J v, from the varying inputs, v and the fixed ones: for second derivatives."""
        tangents, fixed = [x.type() for x in self._varying], self._inputs[len(self._varying) :]
        pushed = pushforward(self._outputs[:1], self._varying, tangents)
        return Differentiable(self._varying, [*tangents, *fixed], pushed, self._precision)

    @cached_property
    def _forward(self) -> Evaluator:
        return program(*self._stages[0], self._precision)

    @cached_property
    def _stages(self) -> list[tuple[list[Variable], list[Variable]]]:
        """The inputs and outputs of the forward pass, the pushforward and the pullback."""
        tangents = [x.type() for x in self._varying]
        cotangents = [x.type() for x in self._outputs]
        outputs = [x.copy() for x in self._outputs]
        pushed = pushforward(outputs, self._varying, tangents)
        pulled = pullback(outputs, self._varying, cotangents)
        graph = simplified([*self._inputs, *tangents, *cotangents], [*outputs, *pushed, *pulled])

        inputs, tangents, cotangents = _sections(graph.inputs, len(self._inputs), len(tangents))
        outputs, pushed, pulled = _sections(graph.outputs, len(outputs), len(pushed))
        saved = unchanging([*pushed, *pulled], [*tangents, *cotangents])
        return [(inputs, [*outputs, *saved]), ([*saved, *tangents], pushed), ([*saved, *cotangents], pulled)]


def _sections(items: list[Variable], first: int, second: int) -> tuple[list[Variable], ...]:
    return items[:first], items[first : first + second], items[first + second :]
