"""Print the IR as ONNX nodes. Every vector is a matrix with a row for each member."""

import math
from collections.abc import Iterable
from itertools import count
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ftrnn.codegen.form import Gather, Map, Operation, Product

_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "maximum": "Max",
    "minimum": "Min",
    **{x: x.title() for x in ("abs", "floor", "sqrt", "exp", "log", "tanh", "sin")},
}
_COMPARISONS = {"less": "Less", "less_equal": "LessOrEqual", "equal": "Equal"}


class OnnxPrinter:
    """Collects `nodes` and `constants`. Its methods take and give the names of values."""

    def __init__(self, precision: Any) -> None:
        self.precision = np.dtype(precision)
        self.element = helper.np_dtype_to_tensor_dtype(self.precision)
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._names = (f"t{at}" for at in count())

    def node(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or next(self._names)
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, value: Any, name: str = "", dtype: Any = None) -> str:
        name = name or next(self._names)
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype or self.precision), name))
        return name

    def integers(self, values: Any) -> str:
        return self.constant(values, dtype=np.int64)

    def reshaped(self, value: str, *shape: int, name: str = "") -> str:
        return self.node("Reshape", value, self.integers(shape), name=name)

    def write(self, operations: Iterable[Operation]) -> None:
        for operation in operations:
            self.node("Identity", self._expression(operation), name=operation.result.name)

    def _expression(self, operation: Operation) -> str:
        names = [x.name for x in operation.arguments]
        match operation:
            case Map(function=function):
                return self._applied(function, *names)
            case Product(inner=inner, rows=rows, columns=columns):
                if operation.transposed:
                    right = self.node(
                        "Transpose", self.reshaped(names[1], -1, columns, inner), perm=[0, 2, 1]
                    )
                else:
                    right = self.reshaped(names[1], -1, inner, columns)
                product = self.node("MatMul", self.reshaped(names[0], -1, rows, inner), right)
                return self.reshaped(product, -1, rows * columns)
            case Gather(indices=indices):
                return self.node(
                    "Gather", self.node("Concat", *names, axis=1), self.integers(indices), axis=1
                )

    def _applied(self, function: str, x: str, *others: str) -> str:
        if function in _OPERATORS:
            return self.node(_OPERATORS[function], x, *others)
        if function in _COMPARISONS:
            return self.node("Cast", self.node(_COMPARISONS[function], x, *others), to=self.element)
        match function:
            case "not_equal":
                return self.node("Sub", self.constant(1), self._applied("equal", x, *others))
            case "where":
                return self.node("Where", self.node("Equal", x, self.constant(0)), *reversed(others))
            case "fmod":
                return self.node("Mod", x, *others, fmod=1)
            case "log2" | "log10":
                return self.node("Div", self.node("Log", x), self.constant(math.log(int(function[3:]))))
        composed = {
            "sigmoid": self._sigmoid,
            "expm1": self._expm1,
            "log1p": self._log1p,
            "atan": self._atan,
            "cos": self._cos,
        }
        return composed[function](x)

    def _sigmoid(self, x: str) -> str:
        """ONNX Runtime's own rounds small results to zero."""
        one = self.constant(1)
        return self.node("Div", one, self.node("Add", one, self.node("Exp", self.node("Neg", x))))

    def _expm1(self, x: str) -> str:
        """Near zero, exp(x) - 1 cancels, and the equal tanh(x / 2) (exp(x) + 1) does not."""
        tanh = self.node("Tanh", self.node("Mul", x, self.constant(0.5)))
        return self.node("Mul", tanh, self.node("Add", self.node("Exp", x), self.constant(1)))

    def _log1p(self, x: str) -> str:
        """Kahan's formula: the factor x / ((1 + x) - 1) undoes the rounding of 1 + x."""
        one = self.constant(1)
        total = self.node("Add", x, one)
        corrected = self.node(
            "Mul", self.node("Log", total), self.node("Div", x, self.node("Sub", total, one))
        )
        is_x = self.node("Or", self.node("Equal", total, one), self.node("Equal", x, self.constant(np.inf)))
        return self.node("Where", is_x, x, corrected)

    def _cos(self, x: str) -> str:
        """As 1 - 2 sin(x / 2) ** 2, since ONNX Runtime 1.21 has `Cos` in single precision only."""
        if self.precision == np.float32:
            return self.node("Cos", x)
        sin = self.node("Sin", self.node("Mul", x, self.constant(0.5)))
        return self.node("Sub", self.constant(1), self.node("Mul", self.node("Add", sin, sin), sin))

    def _atan(self, x: str) -> str:
        """ONNX Runtime has it in single precision only. One Newton step gives the other digits."""
        if self.precision == np.float32:
            return self.node("Atan", x)
        angle = self.node(
            "Cast", self.node("Atan", self.node("Cast", x, to=TensorProto.FLOAT)), to=self.element
        )
        finite = self.node("Max", self.node("Min", x, self.constant(1e300)), self.constant(-1e300))
        sin = self.node("Sin", angle)
        cos = self._cos(angle)
        residual = self.node("Sub", self.node("Mul", finite, cos), sin)
        slope = self.node("Add", self.node("Mul", finite, sin), cos)
        return self.node("Add", angle, self.node("Div", residual, slope))
