"""The intermediate form as ONNX nodes. Every vector is a matrix with a row for each member."""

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
    **{x: x.title() for x in ("abs", "floor", "sqrt", "exp", "log", "tanh", "sigmoid", "sin", "cos")},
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
            case "expm1":
                return self.node("Sub", self.node("Exp", x), self.constant(1))
            case "log1p":
                return self.node("Log", self.node("Add", x, self.constant(1)))
        # ONNX Runtime has the arc tangent in single precision only.
        single = self.node("Cast", x, to=TensorProto.FLOAT)
        return self.node("Cast", self.node({"atan": "Atan"}[function], single), to=self.element)
