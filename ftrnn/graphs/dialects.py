"""Write lowered routines as source code: NumPy over all members at once, or loops over one member."""

import textwrap
from collections.abc import Iterable, Iterator

from ftrnn.errors import InputError
from ftrnn.graphs.lowering import Gather, Map, Operation, Product, Vector

_OPERATORS = {
    "Add": "+",
    "Sub": "-",
    "Mul": "*",
    "TrueDiv": "/",
    "GT": ">",
    "LT": "<",
    "GE": ">=",
    "LE": "<=",
}
# Functions that NumPy and C call alike, but for {m}, which is NumPy's prefix.
_FORMULAS = {
    **{name: f"{{m}}{name.lower()}({{0}})" for name in ("Tanh", "Exp", "Log", "Log1p", "Sqrt", "Sin", "Cos")},
    "Abs": "{m}fabs({0})",
    "Maximum": "{m}fmax({0}, {1})",
    "Minimum": "{m}fmin({0}, {1})",
    "Neg": "-{0}",
    "Sqr": "{0} * {0}",
    "Reciprocal": "1.0 / {0}",
    "Sigmoid": "0.5 * {m}tanh(0.5 * {0}) + 0.5",
    "Softplus": "{m}fmax({0}, 0.0) + {m}log1p({m}exp(-{m}fabs({0})))",
    "Cast": "1.0 * {0}",
    "Identity": "{0}",
    "Second": "{1} + 0.0 * {0}",
}
# One element's exp is cheaper than its tanh, and the absolute error is still that of rounding.
_BY_EXP = {"Tanh": "1.0 - 2.0 / (np.exp(2.0 * {0}) + 1.0)", "Sigmoid": "1.0 / (1.0 + np.exp(-{0}))"}


def _formula(function: str, arguments: list[str], in_c: bool) -> str:
    if function in _OPERATORS:
        return f" {_OPERATORS[function]} ".join(arguments)
    if function == "Pow":
        return ("pow({}, {})" if in_c else "{} ** {}").format(*arguments)
    if function == "Switch":
        return ("{} ? {} : {}" if in_c else "np.where({}, {}, {})").format(*arguments)
    if function not in _FORMULAS:
        raise InputError(f"the cell uses {function}, which cannot be exported.")
    return _FORMULAS[function].format(*arguments, m="" if in_c else "np.")


def numbers(values: Iterable[float]) -> str:
    """Exactly, in a spelling that Python and C share."""
    return "\n".join(textwrap.wrap(", ".join(repr(float(x)) for x in values), 100, subsequent_indent="    "))


def numpy_lines(operations: Iterable[Operation]) -> Iterator[str]:
    """Every vector is a matrix with a row for each member."""
    for operation in operations:
        match operation:
            case Map(result, function, arguments):
                yield f"{result.name} = {_formula(function, [x.name for x in arguments], in_c=False)}"
            case Product(result, row, matrix):
                shaped = f"{matrix.name}.reshape(-1, {row.size}, {result.size})"
                yield f"{result.name} = ({row.name}[:, None] @ {shaped})[:, 0]"
            case Gather(result, slices):
                parts = ", ".join(f"{x.name}[:, {start}:{stop}]" for x, start, stop in slices)
                yield f"{result.name} = np.hstack([{parts}])"


def c_lines(operations: Iterable[Operation]) -> Iterator[str]:
    """Weights are indexed by the member `m` first."""
    for operation in operations:
        name, size = operation.result.name, operation.result.size
        yield f"double {name}[{size}] = {{0}};"
        match operation:
            case Map(_, function, arguments):
                formula = _formula(function, [element(x, "i") for x in arguments], in_c=True)
                yield f"for (int i = 0; i < {size}; i++) {name}[i] = {formula};"
            case Product(_, row, matrix):
                yield f"for (int k = 0; k < {row.size}; k++)"
                term = f"{element(row, 'k')} * {element(matrix, f'k * {size} + i')}"
                yield f"    for (int i = 0; i < {size}; i++) {name}[i] += {term};"
            case Gather():
                for to, x, start, length in _placed(operation):
                    copied = element(x, f"{start} + i")
                    yield f"for (int i = 0; i < {length}; i++) {name}[{to} + i] = {copied};"


def numba_lines(operations: Iterable[Operation]) -> Iterator[str]:
    """As `c_lines`, in Python, into arrays that the caller has made."""
    for operation in operations:
        name, size = operation.result.name, operation.result.size
        match operation:
            case Map(_, function, arguments):
                items = [element(x, "i") for x in arguments]
                formula = _BY_EXP.get(function, "").format(*items) or _formula(function, items, in_c=False)
                yield f"for i in range({size}): {name}[i] = {formula}"
            case Product(_, row, matrix):
                yield f"for i in range({size}): {name}[i] = 0.0"
                yield f"for k in range({row.size}):"
                term = f"{element(row, 'k')} * {element(matrix, f'k * {size} + i')}"
                yield f"    for i in range({size}): {name}[i] += {term}"
            case Gather():
                for to, x, start, length in _placed(operation):
                    yield f"for i in range({length}): {name}[{to} + i] = {element(x, f'{start} + i')}"


def element(vector: Vector, index: str) -> str:
    return f"{vector.name}{'' if vector.values is None else '[m]'}[{index if vector.size > 1 else 0}]"


def _placed(gather: Gather) -> Iterator[tuple[int, Vector, int, int]]:
    to = 0
    for vector, start, stop in gather.slices:
        yield to, vector, start, stop - start
        to += stop - start
