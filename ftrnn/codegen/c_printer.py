"""Print the IR as C99 for one member, `m`. Constants are indexed by the member first."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ftrnn.codegen.form import Gather, Map, Operation, Product, Vector
from ftrnn.codegen.literals import wrapped

REALS = {"float64": "double", "float32": "float"}
_NOT_FINITE = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}
# Functions and numbers end in {f} in single precision, so that nothing is promoted to double.
_FORMULAS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "power": "pow{f}({}, {})",
    "fmod": "fmod{f}({}, {})",
    "maximum": "isless({0}, {1}) || isnan({1}) ? {1} : {0}",
    "minimum": "isless({1}, {0}) || isnan({1}) ? {1} : {0}",
    "less": "isless({}, {})",
    "less_equal": "{} <= {}",
    "equal": "{} == {}",
    "not_equal": "{} != {}",
    "where": "{} != 0 ? {} : {}",
    "abs": "fabs{f}({})",
    "sigmoid": "1 / (1 + exp{f}(-{}))",
}


def c_numbers(values: Iterable[float], real: str) -> str:
    """Literals of the C type `real`, separated by commas."""
    kind, suffix = (np.float32, "f") if real == "float" else (np.float64, "")
    with np.errstate(over="ignore"):
        return wrapped(_NOT_FINITE.get(text, text + suffix) for text in map(str, map(kind, values)))


@dataclass(frozen=True)
class CPrinter:
    """`real` is the C type. Constants lie at file scope, so their names start with the `prefix`."""

    real: str = "double"
    prefix: str = ""

    def name(self, vector: Vector) -> str:
        return vector.name if vector.values is None else self.prefix + vector.name

    def element(self, vector: Vector, index: str) -> str:
        member = "" if vector.values is None else "[m]"
        return f"{self.name(vector)}{member}[{index if vector.size > 1 else 0}]"

    def lines(self, operations: Iterable[Operation]) -> Iterator[str]:
        for operation in operations:
            name, size = operation.result.name, operation.result.size
            yield f"{self.real} {name}[{size}] = {{0}};"
            match operation:
                case Map(arguments=arguments, function=function):
                    formula = _FORMULAS.get(function, function + "{f}({})")
                    elements = [self.element(x, "i") for x in arguments]
                    formula = formula.format(*elements, f="f" * (self.real == "float"))
                    yield f"{_each('i', size)} {name}[i] = {formula};"
                case Product(arguments=[left, right], inner=inner, rows=rows, columns=columns):
                    within = f"i * {inner} + k" if operation.transposed else f"k * {columns} + i"
                    row, to = (f"j * {inner} + k", f"j * {columns} + i") if rows > 1 else ("k", "i")
                    yield f"{_each('j', rows)} " * (rows > 1) + _each("k", inner)
                    term = f"{self.element(left, row)} * {self.element(right, within)}"
                    yield f"    {_each('i', columns)} {name}[{to}] += {term};"
                case Gather():
                    for copy in operation.copies():
                        index = f"{copy.start} + {f'{copy.stride} * ' * (copy.stride != 1)}i"
                        source = self.element(copy.source, index)
                        yield f"{_each('i', copy.length)} {name}[{copy.to} + i] = {source};"


def _each(index: str, count: int) -> str:
    return f"for (int {index} = 0; {index} < {count}; {index}++)"
