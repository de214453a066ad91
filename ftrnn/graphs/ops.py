"""A recurrence as three PyTensor operations: its run, its pushforward and its pullback.

The derivative of each is made of the three again, so derivatives of any order take the compiled loop.
The run gives a token, by which the other two find its forward pass and need not repeat it.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply, Op, Variable
from pytensor.tensor import TensorVariable

from ftrnn.graphs.evaluation import Evaluation
from ftrnn.graphs.stacked import stepping

Variables = Sequence[TensorVariable]
Tangents = Sequence[TensorVariable | None]  # one for each varying argument; None is zero


class RecurrenceOp(Op):
    """Its first inputs are the `Evaluation`'s arguments. An output that is switched off is left empty."""

    def __init__(self, evaluation: Evaluation, **switches: Any) -> None:
        self.evaluation, self.count = evaluation, len(evaluation.is_varying)
        for name, value in switches.items():
            setattr(self, name, value)

    def __init_subclass__(cls) -> None:
        cls.__str__ = lambda self: cls.__name__  # type: ignore[method-assign]

    def evaluate(self, inputs: list[np.ndarray]) -> Sequence[np.ndarray | int | None]:
        raise NotImplementedError

    def perform(self, node: Apply, inputs: list[Any], output_storage: list[list[Any]]) -> None:
        with stepping():
            results = self.evaluate([np.asarray(x) for x in inputs])
        for variable, cell, result in zip(node.outputs, output_storage, results, strict=True):
            empty = [length or 0 for length in variable.type.shape]
            cell[0] = np.asarray(np.zeros(empty) if result is None else result, variable.dtype)

    def do_constant_folding(self, fgraph: Any, node: Apply) -> bool:
        return False

    def _sequences(self) -> list[TensorVariable]:
        trace = self.evaluation.trace
        return [pt.tensor3(dtype=x.dtype) for x in (trace.output, trace.state[0])]

    def _varying(self, values: Sequence[Any]) -> list[Any]:
        return list(compress(values, self.evaluation.is_varying))

    def _by_argument(self, values: Variables) -> list[Variable]:
        """From one value for each varying argument."""
        each = iter(values)
        return [next(each) if varies else disconnected_type() for varies in self.evaluation.is_varying]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        floats = [[x.dtype.startswith("float") for x in xs] for xs in (node.inputs, node.outputs)]
        return [[a and b for b in floats[1]] for a in floats[0]]


class RunRecurrence(RecurrenceOp):
    """The outputs, the hidden units and the token."""

    __props__ = ("evaluation", "hidden", "keep")
    hidden = keep = True

    def make_node(self, *arguments: TensorVariable) -> Apply:
        return Apply(self, list(arguments), [*self._sequences(), pt.lscalar("token")])

    def evaluate(self, inputs: list[np.ndarray]) -> Sequence[np.ndarray | int | None]:
        evaluation = self.evaluation
        results, token = (
            evaluation.keep(inputs, self.hidden) if self.keep else (evaluation.run(inputs, self.hidden), 0)
        )
        return results[0], results[1] if self.hidden else None, token

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> list[Variable]:
        return self._by_argument(_pull(self.evaluation, [*inputs, outputs[2]], _given(outputs, cotangents)))

    def pushforward(self, inputs: Variables, outputs: Variables, tangents: Variables) -> list[Variable]:
        pushed = _push(self.evaluation, [*inputs, outputs[2]], _or_none(self._varying(tangents)))
        return [*pushed, disconnected_type()]


class PushRecurrence(RecurrenceOp):
    """J v, for outputs and hidden units. After the arguments come the token and the `given` tangents."""

    __props__ = ("evaluation", "given", "hidden")
    given: tuple[bool, ...]
    hidden = True

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, list(inputs), self._sequences())

    def tangents(self, inputs: Sequence[Any]) -> list[Any]:
        each = iter(inputs[self.count + 1 :])
        return [next(each) if given else None for given in self.given]

    def evaluate(self, inputs: list[np.ndarray]) -> Sequence[np.ndarray | None]:
        kept = self.evaluation.linearised(inputs[: self.count], int(inputs[self.count]))
        results = kept.push(self.tangents(inputs), self.hidden)
        return results[0], results[1] if self.hidden else None

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> list[Variable]:
        point, given = inputs[: self.count + 1], _given(outputs, cotangents)
        curved = _second(self.evaluation, point, self.tangents(inputs), given)
        pulled = compress(_pull(self.evaluation, point, given), self.given)
        return [*self._by_argument(curved), disconnected_type(), *pulled]

    def pushforward(self, inputs: Variables, outputs: Variables, tangents: Variables) -> list[Variable]:
        evaluation, point = self.evaluation, inputs[: self.count + 1]
        moves, changes = _or_none(self._varying(tangents)), _or_none(self.tangents(tangents))
        doubled = tangent_arguments(evaluation, point, self.tangents(inputs))
        data = tangent_arguments(evaluation, self._filled(point, moves), changes)[1:3]
        token = RunRecurrence(evaluation.tangent)(*doubled)[2]
        return _push(evaluation.tangent, [*doubled, token], [*data, *moves[2:], *changes[2:]])

    def _filled(self, point: Variables, moves: Tangents) -> list[TensorVariable]:
        """The arguments, with the data's moves in place of the data."""
        data = [x.zeros_like() if move is None else move for x, move in zip(point[1:3], moves, strict=False)]
        return [point[0], *data, *point[3:]]


class PullRecurrence(RecurrenceOp):
    """J' u, for each varying argument. After the token comes u, of the outputs and any hidden units."""

    __props__ = ("evaluation", "by_data")
    by_data = True

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, list(inputs), [x.type() for x in self._varying(inputs)])

    def evaluate(self, inputs: list[np.ndarray]) -> Sequence[np.ndarray | None]:
        kept = self.evaluation.linearised(inputs[: self.count], int(inputs[self.count]))
        return kept.pull(inputs[self.count + 1 :], self.by_data)

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return self._varying(arguments[-1])

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> list[Variable]:
        point, given, tangents = inputs[: self.count + 1], inputs[self.count + 1 :], _or_none(cotangents)
        curved, pushed = (
            _second(self.evaluation, point, tangents, given),
            _push(self.evaluation, point, tangents),
        )
        return [*self._by_argument(curved), disconnected_type(), *pushed[: len(given)]]

    def pushforward(self, inputs: Variables, outputs: Variables, tangents: Variables) -> list[Variable]:
        point, given = inputs[: self.count + 1], inputs[self.count + 1 :]
        changes = _or_none(tangents[self.count + 1 :])
        changes = [
            x.zeros_like() if change is None else change for x, change in zip(given, changes, strict=True)
        ]
        # The matrix of second derivatives is symmetric.
        curved = _second(self.evaluation, point, _or_none(self._varying(tangents)), given)
        return [x + y for x, y in zip(curved, _pull(self.evaluation, point, changes), strict=True)]


def tangent_arguments(
    evaluation: Evaluation, arguments: Variables, tangents: Tangents
) -> list[TensorVariable]:
    """Those of `evaluation.tangent`."""
    arguments = arguments[: len(evaluation.is_varying)]
    pairs = zip(compress(arguments, evaluation.is_varying), tangents, strict=True)
    filled = [x.zeros_like() if tangent is None else tangent.astype(x.dtype) for x, tangent in pairs]
    data = [_interleaved(x, change) for x, change in zip(arguments[1:3], filled, strict=False)]
    return [arguments[0], *data, *arguments[3:], *filled[2:]]


def _interleaved(even: TensorVariable, odd: TensorVariable) -> TensorVariable:
    """Unlike halves, these columns can be taken apart without their number, which JAX would want fixed."""
    return pt.concatenate([even, odd], even.ndim - 1)[..., ::2].set(even)[..., 1::2].set(odd)


def _push(evaluation: Evaluation, point: Variables, tangents: Tangents) -> list[TensorVariable]:
    """A point is the arguments and the token."""
    op = PushRecurrence(evaluation, given=tuple(x is not None for x in tangents))
    return op(*point, *(pt.as_tensor(x) for x in tangents if x is not None))


def _pull(evaluation: Evaluation, point: Variables, cotangents: Variables) -> list[TensorVariable]:
    return PullRecurrence(evaluation)(*point, *cotangents)


def _second(
    evaluation: Evaluation, point: Variables, tangents: Tangents, cotangents: Variables
) -> list[TensorVariable]:
    """The gradient of u . J v by the varying arguments."""
    doubled = tangent_arguments(evaluation, point, tangents)
    token = RunRecurrence(evaluation.tangent)(*doubled)[2]
    first, inputs, *parameters = _pull(evaluation.tangent, [*doubled, token], cotangents)
    return [
        first[:, ::2],
        inputs[:, :, ::2],
        *parameters[: len(evaluation.varying)],
    ]


def _or_none(derivatives: Sequence[Variable | None]) -> list[TensorVariable | None]:
    return [None if x is None or isinstance(x.type, DisconnectedType) else x for x in derivatives]


def _given(outputs: Variables, cotangents: Variables) -> list[TensorVariable]:
    of_outputs, of_hidden = _or_none(cotangents[:2])
    return [
        outputs[0].zeros_like() if of_outputs is None else of_outputs,
        *([] if of_hidden is None else [of_hidden]),
    ]
