"""A recurrence as three PyTensor operations: its run, its pushforward and its pullback.

The derivatives of each are built from the same three, so derivatives of any order use the compiled loop.
The run returns a token, with which the other two look up its cached forward pass.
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
    """Its first inputs are the `Evaluation`'s arguments. Outputs that a switch turns off are empty arrays."""

    def __init__(self, evaluation: Evaluation, **switches: Any) -> None:
        self.evaluation = evaluation
        self.count = len(evaluation.is_varying)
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
        """These derivatives for the varying arguments, and "disconnected" for the others."""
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
        return self._by_argument(
            _pull(self.evaluation, [*inputs, outputs[2]], _output_cotangents(outputs, cotangents))
        )

    def pushforward(self, inputs: Variables, outputs: Variables, tangents: Variables) -> list[Variable]:
        pushed = _push(self.evaluation, [*inputs, outputs[2]], _or_none(self._varying(tangents)))
        return [*pushed, disconnected_type()]


class PushRecurrence(RecurrenceOp):
    """J v, for outputs and hidden units. Its inputs are the arguments, the token and nonzero tangents."""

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
        point = inputs[: self.count + 1]
        given = _output_cotangents(outputs, cotangents)
        second_order = _hessian_product(self.evaluation, point, self.tangents(inputs), given)
        pulled = compress(_pull(self.evaluation, point, given), self.given)
        return [*self._by_argument(second_order), disconnected_type(), *pulled]

    def pushforward(self, inputs: Variables, outputs: Variables, tangents: Variables) -> list[Variable]:
        evaluation = self.evaluation
        point = inputs[: self.count + 1]
        of_arguments = _or_none(self._varying(tangents))
        of_vectors = _or_none(self.tangents(tangents))
        augmented = tangent_arguments(evaluation, point, self.tangents(inputs))
        data = tangent_arguments(evaluation, self._with_data_tangents(point, of_arguments), of_vectors)[1:3]
        token = RunRecurrence(evaluation.tangent)(*augmented)[2]
        return _push(evaluation.tangent, [*augmented, token], [*data, *of_arguments[2:], *of_vectors[2:]])

    def _with_data_tangents(self, point: Variables, of_arguments: Tangents) -> list[TensorVariable]:
        """The arguments, with the data replaced by its tangents."""
        data = [
            x.zeros_like() if tangent is None else tangent
            for x, tangent in zip(point[1:3], of_arguments, strict=False)
        ]
        return [point[0], *data, *point[3:]]


class PullRecurrence(RecurrenceOp):
    """J' u, for each varying argument. Its inputs are the arguments, the token and the cotangents u."""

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
        point = inputs[: self.count + 1]
        given = inputs[self.count + 1 :]
        tangents = _or_none(cotangents)
        second_order = _hessian_product(self.evaluation, point, tangents, given)
        pushed = _push(self.evaluation, point, tangents)
        return [*self._by_argument(second_order), disconnected_type(), *pushed[: len(given)]]

    def pushforward(self, inputs: Variables, outputs: Variables, tangents: Variables) -> list[Variable]:
        point = inputs[: self.count + 1]
        given = inputs[self.count + 1 :]
        of_vectors = _or_none(tangents[self.count + 1 :])
        of_vectors = [
            x.zeros_like() if change is None else change for x, change in zip(given, of_vectors, strict=True)
        ]
        # The Hessian is symmetric, so its pullback serves as its pushforward.
        second_order = _hessian_product(self.evaluation, point, _or_none(self._varying(tangents)), given)
        return [x + y for x, y in zip(second_order, _pull(self.evaluation, point, of_vectors), strict=True)]


def tangent_arguments(
    evaluation: Evaluation, arguments: Variables, tangents: Tangents
) -> list[TensorVariable]:
    """The arguments of `evaluation.tangent`."""
    arguments = arguments[: len(evaluation.is_varying)]
    pairs = zip(compress(arguments, evaluation.is_varying), tangents, strict=True)
    filled = [x.zeros_like() if tangent is None else tangent.astype(x.dtype) for x, tangent in pairs]
    data = [_interleaved(x, change) for x, change in zip(arguments[1:3], filled, strict=False)]
    return [arguments[0], *data, *arguments[3:], *filled[2:]]


def _interleaved(even: TensorVariable, odd: TensorVariable) -> TensorVariable:
    """Unlike two halves, alternating columns can be sliced apart without a length, which JAX needs static."""
    return pt.concatenate([even, odd], even.ndim - 1)[..., ::2].set(even)[..., 1::2].set(odd)


def _push(evaluation: Evaluation, point: Variables, tangents: Tangents) -> list[TensorVariable]:
    """Here and below, `point` is the arguments followed by the token."""
    op = PushRecurrence(evaluation, given=tuple(x is not None for x in tangents))
    return op(*point, *(pt.as_tensor(x) for x in tangents if x is not None))


def _pull(evaluation: Evaluation, point: Variables, cotangents: Variables) -> list[TensorVariable]:
    return PullRecurrence(evaluation)(*point, *cotangents)


def _hessian_product(
    evaluation: Evaluation, point: Variables, tangents: Tangents, cotangents: Variables
) -> list[TensorVariable]:
    """The Hessian-vector product: the gradient of u . J v with respect to the varying arguments."""
    augmented = tangent_arguments(evaluation, point, tangents)
    token = RunRecurrence(evaluation.tangent)(*augmented)[2]
    first, inputs, *parameters = _pull(evaluation.tangent, [*augmented, token], cotangents)
    return [
        first[:, ::2],
        inputs[:, :, ::2],
        *parameters[: len(evaluation.varying)],
    ]


def _or_none(derivatives: Sequence[Variable | None]) -> list[TensorVariable | None]:
    return [None if x is None or isinstance(x.type, DisconnectedType) else x for x in derivatives]


def _output_cotangents(outputs: Variables, cotangents: Variables) -> list[TensorVariable]:
    of_outputs, of_hidden = _or_none(cotangents[:2])
    return [
        outputs[0].zeros_like() if of_outputs is None else of_outputs,
        *([] if of_hidden is None else [of_hidden]),
    ]
