"""Lower a step of known sizes to three time loops: the forward pass, its pushforward and its pullback."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pytensor.graph import Variable

from ftrnn.codegen.builder import Builder, Tensor
from ftrnn.codegen.form import Gather, Map, Product, Routine, UnsupportedError, Vector
from ftrnn.codegen.lowering import Lowering, Static, Value
from ftrnn.codegen.time_loop import TimeLoop
from ftrnn.graphs.step_graphs import StepGraphs

# Recomputing these costs less than reading their results from the tape.
_RECOMPUTED = {
    "add",
    "subtract",
    "multiply",
    "where",
    "less",
    "less_equal",
    "equal",
    "not_equal",
    "maximum",
    "minimum",
}

Shape = tuple[int, ...]
Term = tuple[int, np.ndarray]  # the position of an outer product in a loop's `summed`, and indices into it


@dataclass(frozen=True)
class Sizes:
    """What a program is specialised to. Shapes have reversed axes, as stacked values do.

    `lengths` has the value of each untrained input that is an array length, and None for the others.
    """

    state: tuple[int, ...]
    trained: tuple[Shape, ...]
    columns: int
    untrained: tuple[Shape, ...]
    lengths: tuple[tuple[int, ...] | None, ...]


class LoweredStep:
    """A step and its derivatives in the IR. Raises `UnsupportedError` where that lacks an operation."""

    def __init__(self, graphs: StepGraphs, sizes: Sizes) -> None:
        self._builder = Builder()
        self._parts = len(sizes.state)
        self._shapes = [*((x, 1) for x in sizes.state), *sizes.trained, (sizes.columns, 1)]
        vectors, tensors = self._arguments(self._shapes)
        self._state = vectors[: self._parts]
        self._weights = vectors[self._parts : -1]
        self._data = vectors[-1]
        values: list[Value] = [*tensors]
        for shape, length in zip(sizes.untrained, sizes.lengths, strict=True):
            if length is None:
                [vector], [tensor] = self._arguments([shape])
                self._weights.append(vector)
            values.append(tensor if length is None else Static([np.reshape(np.array(length, int), shape).T]))
        self._graphs = graphs.for_shapes(
            Lowering(self._builder, dict(zip(graphs.inputs, values, strict=True)))
        )
        self._values = dict(zip(self._graphs.inputs, values, strict=True))
        self._results = self._lowered(self._graphs.outputs, {})
        self._result_shapes = [(x.size, 1) for x in self._results]
        self._check(self._results, [*self._shapes[: self._parts], *self._result_shapes[self._parts :]])

    def forward(self, emitted: int, recording: bool) -> TimeLoop:
        tape = self.tape if recording else []
        carried, written = self._carried_and_written(self._state, self._results, emitted)
        return TimeLoop(self._operations, self._weights, carried, [self._data], written, recorded=tape)

    def push(self, emitted: int, by_data: bool) -> TimeLoop:
        """Its weights are the forward loop's, and then the tangents of the trained ones."""
        vectors, tangents = self._arguments(self._shapes)
        if not by_data:
            tangents[-1] = np.full_like(tangents[-1], self._builder.zero)
        pushed = self._lowered(self._graphs.pushed, dict(zip(self._graphs.tangents, tangents, strict=True)))
        self._check(pushed, self._result_shapes)
        carried, written = self._carried_and_written(vectors[: self._parts], pushed, emitted)
        weights = [*self._weights, *vectors[self._parts : -1]]
        read = vectors[-1:] if by_data else []
        return TimeLoop(self._operations, weights, carried, read, written, recalled=self.tape)

    def pull(self, emitted: int, by_data: bool) -> tuple[TimeLoop, list[list[Term]]]:
        """The backward loop and, for each trained weight, the terms that add up to its cotangent."""
        state, read, pulled = self._pulled(emitted)
        carried = list(zip(state, map(self._builder.vector, pulled), strict=False))
        products: dict[tuple[Vector, Vector], int] = {}
        terms = [
            [
                (products.setdefault(pair, len(products)), indices)
                for pair, indices in self._terms(x.T.ravel())
            ]
            for x in pulled[self._parts : -1]
        ]
        written = [self._builder.vector(pulled[-1])] if by_data else []
        tape = self.tape
        loop = TimeLoop(
            self._operations, self._weights, carried, read, written, [], tape, [*products], backwards=True
        )
        return loop, terms

    @cached_property
    def tape(self) -> list[Vector]:
        """What is saved at each step: the state, the row, and the costly results that the pullback reads."""
        primal = self._builder.routine(self._results).operations
        costly = [
            x.result
            for x in primal
            if isinstance(x, Product) or (isinstance(x, Map) and x.function not in _RECOMPUTED)
        ]
        pulled = [self._builder.vector(x) for x in self._pulled(len(self._results) - self._parts)[2]]
        read = {
            x
            for operation in Routine.of(self._operations, pulled, costly).operations
            for x in operation.arguments
        }
        return [*self._state, self._data, *(x for x in costly if x in read)]

    @property
    def _operations(self) -> list:
        return list(self._builder.operations.values())

    def _pulled(self, emitted: int) -> tuple[list[Vector], list[Vector], list[Tensor]]:
        """The cotangents of the next state and of the emitted rows, and the inputs' cotangents from those."""
        vectors, cotangents = self._arguments(self._result_shapes)
        if emitted > len(vectors) - self._parts:
            [vector], [hidden] = self._arguments(self._shapes[:1])
            vectors.append(vector)
            cotangents[0] = self._builder.map("add", cotangents[0], hidden)
        pulled = self._lowered(
            self._graphs.pulled, dict(zip(self._graphs.cotangents, cotangents, strict=True))
        )
        self._check(pulled, self._shapes)
        return vectors[: self._parts], vectors[self._parts :], pulled

    def _terms(self, tensor: Tensor) -> list[tuple[tuple[Vector, Vector], np.ndarray]]:
        """A flat tensor as a sum of outer products. Over many steps, each adds up as one matrix product."""
        builder = self._builder
        if (tensor == builder.zero).all():
            return []
        vector, indices = builder.owner(tensor) or (builder.vector(tensor), np.arange(tensor.size))
        match builder.operations.get(vector):
            case Map(function="add", arguments=summands):
                return [x for y in summands for x in self._terms(builder.addresses(y)[indices % y.size])]
            case Gather(arguments=[source], indices=moved):
                return self._terms(builder.addresses(source)[moved[indices]])
            case Product(inner=1, arguments=[left, right]):
                return [((left, right), indices)]
        return [((builder.vector(builder.one), vector), indices)]

    def _carried_and_written(
        self, state: list[Vector], results: list[Tensor], emitted: int
    ) -> tuple[list[tuple[Vector, Vector]], list[Vector]]:
        vectors = [self._builder.vector(x) for x in results]
        return list(zip(state, vectors, strict=False)), [*vectors[self._parts :], vectors[0]][:emitted]

    def _arguments(self, shapes: Sequence[Shape]) -> tuple[list[Vector], list[Tensor]]:
        vectors = [self._builder.argument(math.prod(shape)) for shape in shapes]
        return vectors, [
            self._builder.addresses(x).reshape(y).T for x, y in zip(vectors, shapes, strict=True)
        ]

    def _lowered(self, graphs: list[Variable], more: dict[Variable, Tensor]) -> list[Tensor]:
        return Lowering(self._builder, self._values | more).tensors(graphs)

    @staticmethod
    def _check(tensors: list[Tensor], shapes: Sequence[Shape]) -> None:
        if [x.T.shape for x in tensors] != list(shapes):
            raise UnsupportedError("results whose shapes are not those of one window")
