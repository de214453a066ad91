"""A graph with its pushforward and pullback, linearised once and then applied to many vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pytensor import gradient
from pytensor.graph import Variable, clone_replace, graph_replace

from ftrnn.graphs.broadcasts import Found, RuntimeBroadcasts
from ftrnn.graphs.dependence import independent_subgraphs
from ftrnn.graphs.rewrites import has_unstable_gradient, simplified, stabilised
from ftrnn.graphs.stacked import Evaluator, program, stack

Values = Sequence[np.ndarray]


@dataclass(frozen=True)
class Cotangents:
    """The result of backpropagation through time, for the initial state, the weights and the data."""

    state: Values
    weights: Values
    data: np.ndarray | None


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
    # PyTensor needs distinct variables, and an output may also be an input, or be listed twice.
    return gradient.pullback(
        [x.copy() for x in outputs], list(inputs), list(cotangents), disconnected_inputs="ignore"
    )


class Differentiable:
    """`outputs` as a function of `varying` and `fixed` inputs, on stacked values.

    Derivatives are with respect to the varying inputs. `saved` holds the intermediate results that they need.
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
        # The graph has one variant for each set of runtime broadcasts. Nearly always that set is empty.
        self._variants: list[_Variant] = []
        self._index_by_broadcasts: dict[Found, int] = {}
        self._index_by_shapes: dict[tuple, int] = {}

    def value(self, *inputs: np.ndarray) -> Any:
        """The outputs, from the varying inputs and then the fixed ones."""
        return self._variants[self._variant_index(inputs)].value(*inputs)

    def linearise(self, *inputs: np.ndarray) -> tuple[Values, Values]:
        """The outputs and `saved`, whose first entry names the variant."""
        index = self._variant_index(inputs)
        count = len(self._outputs)
        results = self._variants[index].forward(*inputs)
        return results[:count], (np.array([index]), *results[count:])

    def push(self, *arguments: np.ndarray) -> Any:
        """J v, from `saved` and then the tangents v."""
        return self._variants[arguments[0][0]].push(*arguments[1:])

    def pull(self, *arguments: np.ndarray, count: int | None = None) -> Any:
        """J' u, from `saved` and then the cotangents u. With `count`, for only so many of the inputs."""
        return self._variants[arguments[0][0]].pull(count)(*arguments[1:])

    @cached_property
    def tangent(self) -> "Differentiable":
        """For second derivatives: the first output's J v. Its inputs are the varying ones, v and the rest."""
        tangents = [x.type() for x in self._varying]
        fixed = self._inputs[len(self._varying) :]
        pushed = pushforward(self._broadcasts.with_full_tangents()[:1], self._varying, tangents)
        return Differentiable(self._varying, [*tangents, *fixed], pushed, self._precision)

    @cached_property
    def _broadcasts(self) -> RuntimeBroadcasts:
        return RuntimeBroadcasts(self._inputs, self._outputs)

    @cached_property
    def _probe(self) -> Evaluator:
        return program(self._inputs, self._broadcasts.probes, self._precision)

    def _variant_index(self, inputs: Values) -> int:
        shapes = tuple([x.shape for x in inputs])
        if shapes not in self._index_by_shapes:
            with np.errstate(all="ignore"):
                probed = self._probe(*(x[:1] for x in inputs))
            found = self._broadcasts.find([stack(x).shape[1:] for x in probed])
            if found not in self._index_by_broadcasts:
                variant = _Variant(
                    self._inputs, self._varying, self._broadcasts.declared(found), self._precision
                )
                self._variants.append(variant)
                self._index_by_broadcasts[found] = self._variants.index(variant)
            self._index_by_shapes[shapes] = self._index_by_broadcasts[found]
        return self._index_by_shapes[shapes]


class _Variant:
    """The NumPy programs of a graph whose broadcasts are all declared. Each is built on first use."""

    def __init__(
        self, inputs: list[Variable], varying: list[Variable], outputs: list[Variable], precision: Any
    ) -> None:
        self._inputs = inputs
        self._varying = varying
        self._outputs = outputs
        self._precision = precision
        self._pulls: dict[int | None, Evaluator] = {}

    @cached_property
    def value(self) -> Evaluator:
        return program(self._inputs, simplified(self._inputs, self._outputs), self._precision)

    @cached_property
    def forward(self) -> Evaluator:
        return program(*self._stages[0], self._precision)

    @cached_property
    def push(self) -> Evaluator:
        return program(*self._stages[1], self._precision)

    def pull(self, count: int | None) -> Evaluator:
        if count not in self._pulls:
            inputs, pulled = self._stages[2]
            self._pulls[count] = program(inputs, pulled[:count], self._precision)
        return self._pulls[count]

    @cached_property
    def _stages(self) -> list[tuple[list[Variable], list[Variable]]]:
        """The inputs and outputs of the forward pass, the pushforward and the pullback."""
        inputs = self._inputs
        is_unstable = has_unstable_gradient(self._outputs)
        outputs = [x.copy() for x in (stabilised(inputs, self._outputs) if is_unstable else self._outputs)]
        tangents = [x.type() for x in self._varying]
        cotangents = [x.type() for x in outputs]
        pushed = pushforward(outputs, self._varying, tangents)
        pulled = pullback(outputs, self._varying, cotangents)
        graphs = simplified(
            [*inputs, *tangents, *cotangents], [*outputs, *pushed, *pulled], cancel=is_unstable
        )
        outputs, pushed, pulled = _sections(graphs, len(outputs), len(pushed))
        saved = independent_subgraphs([*pushed, *pulled], [*tangents, *cotangents])
        return [(inputs, [*outputs, *saved]), ([*saved, *tangents], pushed), ([*saved, *cotangents], pulled)]


def _sections(items: list[Variable], first: int, second: int) -> tuple[list[Variable], ...]:
    return items[:first], items[first : first + second], items[first + second :]
