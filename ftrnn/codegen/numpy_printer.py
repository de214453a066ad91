"""Print the IR as NumPy source. Every vector is a matrix with a row for each member."""

from collections.abc import Iterable, Iterator

from ftrnn.codegen.form import Gather, Map, Operation, Product

_FORMULAS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "less": "1.0 * ({} < {})",
    "less_equal": "1.0 * ({} <= {})",
    "equal": "1.0 * ({} == {})",
    "not_equal": "1.0 * ({} != {})",
    "sigmoid": "np.exp(np.minimum({0}, 0)) / (1 + np.exp(-np.abs({0})))",
    "atan": "np.arctan({})",
}


def numpy_lines(operations: Iterable[Operation]) -> Iterator[str]:
    for operation in operations:
        yield f"{operation.result.name} = {_expression(operation)}"


def _expression(operation: Operation) -> str:
    names = [x.name for x in operation.arguments]
    match operation:
        case Map(function=function):
            return _FORMULAS.get(function, f"np.{function}({', '.join(names)})").format(*names)
        case Product(inner=inner, rows=rows, columns=columns):
            right = f"{names[1]}.reshape(-1, {inner}, {columns})"
            if operation.transposed:
                right = f"{names[1]}.reshape(-1, {columns}, {inner}).swapaxes(1, 2)"
            return f"({names[0]}.reshape(-1, {rows}, {inner}) @ {right}).reshape(-1, {rows * columns})"
        case Gather(indices=indices):
            joined = names[0] if len(names) == 1 else f"np.hstack([{', '.join(names)}])"
            first, last = indices[0], indices[-1]
            in_order = indices.tolist() == list(range(first, last + 1))
            return f"{joined}[:, {f'{first}:{last + 1}' if in_order else indices.tolist()}]"
