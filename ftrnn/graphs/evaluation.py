"""Evaluate a recurrence and its derivatives on ordinary arrays, whose windows may be of any systems."""

import secrets
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from ftrnn.errors import InputError
from ftrnn.graphs.differentiable import Values
from ftrnn.graphs.lanes import case_width
from ftrnn.graphs.linearised import LinearisedLoop
from ftrnn.graphs.loop import Loop
from ftrnn.graphs.stacked import single, stack
from ftrnn.graphs.trace import Trace, own_rows


class Evaluation:
    """The implementation that a recurrence's PyTensor operations share.

    Its *arguments* are the system, the first row, the inputs and then the `parameters`. Derivatives are
    with respect to the first row, the inputs and the floating-point parameters.
    """

    def __init__(self, trace: Trace, parameters: Sequence[TensorVariable]) -> None:
        self.trace = trace
        self.parameters = list(parameters)
        self.varying = [x for x in parameters if x.dtype.startswith("float")]
        self.is_varying = [False, True, True, *(x in self.varying for x in parameters)]
        self.precision = np.result_type(np.float32, *(x.dtype for x in trace.graphs))
        self.numba_nodes: list[Apply] = []  # Numba's code calls these back, and holds them only weakly
        self._saved: tuple[int, SavedPass | None] = 0, None

    def __reduce__(self) -> tuple:
        return Evaluation, (self.trace, self.parameters)

    @cached_property
    def loop(self) -> Loop:
        fixed = [x for x in self.parameters if x not in self.varying]
        return Loop(self.trace, self.varying, fixed, self.precision)

    @cached_property
    def tangent(self) -> "Evaluation":
        """The tangent recurrence, whose outputs are J v.

        Its data interleaves each column with that column's tangent. Its parameters are this one's, and then
        their tangents.
        """
        trace = self.trace
        tangents = [x.type() for x in self.varying]
        data = [trace.first, trace.row]
        data_tangents = [x.type() for x in data]
        joined = [x.type() for x in data]
        interleaved: dict[TensorVariable, TensorVariable] = {}
        for value, change, both in zip(data, data_tangents, joined, strict=True):
            interleaved |= {value: both[:, ::2], change: both[:, 1::2]}
        # Differentiating by `parameter[system]`, not by the whole array, keeps the tangent per-system too.
        rows_read = own_rows(trace)
        by = list(data)
        along = list(data_tangents)
        for parameter, tangent in zip(self.varying, tangents, strict=True):
            by += rows_read.get(parameter, [parameter])
            along += (
                [tangent[trace.system]] * len(rows_read[parameter]) if parameter in rows_read else [tangent]
            )
        augmented = trace.tangent(by, along).replaced(interleaved, first=joined[0], row=joined[1])
        return Evaluation(augmented, [*self.parameters, *tangents])

    def run(self, arguments: Values, hidden: bool) -> Values:
        batch = _Batch(self, arguments)
        return [batch.unstacked(x) for x in self.loop.sequences(*batch.arguments, hidden)]

    def keep(self, arguments: Values, hidden: bool) -> tuple[Values, int]:
        """As `run`, but caches the forward pass. The token finds it in `linearised`, until the next call."""
        saved = SavedPass(self, arguments, hidden)
        self._saved = token, _ = 1 + secrets.randbits(62), saved
        return saved.sequences(), token

    def linearised(self, arguments: Values, token: int) -> "SavedPass":
        known, saved = self._saved
        return saved if saved is not None and known == token else SavedPass(self, arguments, False)


class SavedPass:
    """A forward pass with its Jacobian products, on ordinary arrays."""

    def __init__(self, evaluation: Evaluation, arguments: Values, hidden: bool) -> None:
        self._batch: _Batch = _Batch(evaluation, arguments)
        self._varying = evaluation.varying
        self._shapes = [
            x.shape for x, varies in zip(arguments, evaluation.is_varying, strict=True) if varies
        ][2:]
        self._run = LinearisedLoop(evaluation.loop, *self._batch.arguments, hidden)

    def sequences(self) -> Values:
        return [self._batch.unstacked(x) for x in [self._run.outputs, *self._run.hidden]]

    def push(self, tangents: Sequence[np.ndarray | None], hidden: bool) -> Values:
        """None is a tangent of zero."""
        batch = self._batch
        first, inputs = (None if x is None else batch.stacked(x) for x in tangents[:2])
        local = [
            batch.local(variable, np.zeros(shape) if x is None else x)
            for variable, shape, x in zip(self._varying, self._shapes, tangents[2:], strict=True)
        ]
        outputs, units = self._run.push(local, hidden, first, inputs)
        return [batch.unstacked(x) for x in [outputs, *units]]

    def pull(self, cotangents: Values, by_data: bool) -> list[np.ndarray | None]:
        batch = self._batch
        outputs, *hidden = (batch.stacked(x, once=True) for x in cotangents)
        local, data = (
            self._run.pull_with_data(outputs, hidden) if by_data else (self._run.pull(outputs, hidden), [])
        )
        whole = [batch.whole(*x) for x in zip(self._varying, self._shapes, local, strict=True)]
        return [*map(batch.unstacked, data), *whole] if by_data else [None, None, *whole]


class _Batch:
    """Windows grouped by system into cases of equal width. A short case is padded with a repeated window."""

    def __init__(self, evaluation: Evaluation, arguments: Values) -> None:
        system, first, inputs, *values = arguments
        self._own, self._precision = evaluation.loop.own, evaluation.precision
        if not inputs.shape[0] or not inputs.shape[1] or len(first) != len(inputs):
            raise InputError(
                f"inputs of the shape {inputs.shape} need a step, a window, and a first row for each."
            )
        if system.shape not in ((), (len(inputs),)):
            raise InputError(f"there are {len(inputs)} windows, but {len(system)} system indices.")
        self._sort(np.broadcast_to(system, len(inputs)))
        given = dict(zip(evaluation.parameters, values, strict=True))
        known = min((len(given[x]) for x in self._own), default=np.inf)
        if self._systems[0] < -known or self._systems[-1] >= known:
            raise InputError(f"system indices must be integers from 0 to {known - 1}.")
        in_order = [*evaluation.varying, *(x for x in given if x not in evaluation.varying)]
        local = [self.local(x, given[x]) for x in in_order]
        self.arguments: tuple[Values, np.ndarray, np.ndarray, np.ndarray]
        self.arguments = local, self._systems, self.stacked(first), self.stacked(inputs)

    def _sort(self, system: np.ndarray) -> None:
        order = np.argsort(system, kind="stable")
        systems, starts, counts = np.unique(system[order], return_index=True, return_counts=True)
        width = len(system) if len(systems) == 1 else case_width(counts, len(system), self._precision)
        cases = -(-counts // width)
        self._systems = systems.repeat(cases).astype(np.int64)
        self._places = np.empty(len(system), np.intp)
        self._places[order] = np.arange(len(system)) + ((cases.cumsum() - cases) * width - starts).repeat(
            counts
        )
        self._chosen = order[starts].repeat(cases * width)
        self._chosen[self._places] = np.arange(len(system))
        self._repeats = np.flatnonzero(self._places[self._chosen] != np.arange(len(self._chosen)))

    def stacked(self, values: np.ndarray, once: bool = False) -> np.ndarray:
        """With `once`, the padding is zero, so that it adds nothing to a sum."""
        rows = values.take(self._chosen, 0)
        if once:
            rows[self._repeats] = 0
        lanes = np.ascontiguousarray(np.moveaxis(rows, 0, -1), self._precision)
        by_case = lanes.reshape(*lanes.shape[:-1], len(self._systems), len(rows) // len(self._systems))
        return by_case.transpose(2, 1, 0, 3) if values.ndim == 3 else by_case.swapaxes(0, 1)

    def unstacked(self, values: np.ndarray) -> np.ndarray:
        by_case = np.broadcast_to(stack(values), (len(self._systems), *values.shape[:0:-1]))
        return by_case.reshape(len(self._chosen), *by_case.shape[2:]).take(self._places, 0)

    def local(self, variable: TensorVariable, value: Any) -> np.ndarray:
        if variable not in self._own:
            return single(value, self._precision)
        return np.ascontiguousarray(
            stack(value[self._systems]), self._precision if value.dtype.kind == "f" else None
        )

    def whole(self, variable: TensorVariable, shape: tuple[int, ...], local: np.ndarray) -> np.ndarray:
        """A parameter's cotangent: the sum over the cases, each added to its system's row if it has one."""
        if variable not in self._own:
            return stack(local).sum(0)
        total = np.zeros(shape, local.dtype)
        np.add.at(total, self._systems, stack(local))
        return total
