"""Print plain numerical Python functions as C99, so that Numba and an export run one source.

A function may have `for` over a range, `if`, assignments, arithmetic, and calls of others like it. Its
arguments are numbers, arrays of fixed shapes, and named tuples, whose fields become constants.
"""

import ast
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ftrnn.codegen.c_printer import c_numbers

_OPERATORS: dict[type, str] = dict(
    zip(
        (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.USub, ast.And, ast.Or, ast.Not),
        ["+", "-", "*", "/", "-", "&&", "||", "!"],
        strict=True,
    )
) | {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_MATHEMATICS = {
    abs: "fabs",
    min: "fmin",
    max: "fmax",
    np.sqrt: "sqrt",
    np.exp: "exp",
    np.cos: "cos",
    np.sin: "sin",
}


@dataclass(frozen=True)
class Value:
    """A C expression. With a shape, it points to an array in row-major order."""

    text: str
    is_real: bool = True
    shape: tuple[int, ...] = ()


class CFunctions:
    """Every name at file scope starts with the `prefix`. `real` is the C type."""

    def __init__(self, prefix: str, real: str) -> None:
        self.prefix, self.real = prefix, real
        self._constants: dict[str, str] = {}
        self._functions: dict[str, str] = {}

    @property
    def source(self) -> str:
        """Of all that has been called."""
        return "\n".join([*self._constants.values(), *self._functions.values()])

    def call(self, function: Callable[..., Any], *arguments: Any) -> Value:
        """Each argument is a `Value` or a named tuple. A function is printed for its first call's shapes."""
        function = inspect.unwrap(getattr(function, "py_func", function))
        name = self.prefix + function.__name__.lstrip("_")
        if name not in self._functions:
            self._functions[name] = _Function(self, function, arguments).printed(name)
        return Value(f"{name}({', '.join(x.text for x in arguments if isinstance(x, Value))})")

    def constant(self, name: str, value: Any) -> Value:
        array = np.asarray(value)
        is_real = array.dtype.kind == "f"
        values = [*array.flat] or [0]  # C has no empty arrays
        text = c_numbers(values, self.real) if is_real else ", ".join(str(int(x)) for x in values)
        if not array.ndim:
            return Value(f"({text})" if text.startswith("-") else text, is_real)
        return _Table(self.prefix + name, is_real, array.shape, text)

    def used(self, value: Value) -> Value:
        """A table is declared only once it is read, since compilers warn of unused ones."""
        if isinstance(value, _Table):
            kind = self.real if value.is_real else "int"
            self._constants[value.text] = f"static const {kind} {value.text}[] = {{{value.values}}};"
        return value


@dataclass(frozen=True)
class _Table(Value):
    values: str = ""


class _Function:
    def __init__(self, file: CFunctions, function: Callable[..., Any], arguments: tuple) -> None:
        self._file, self._globals = (
            file,
            {**inspect.getclosurevars(function).builtins, **function.__globals__},
        )
        [self._tree] = ast.parse(inspect.getsource(function)).body
        self._returns, self._locals = function.__annotations__["return"] is not None, {}  # type: ignore[var-annotated]
        self._parameters = {
            name: Value(name, x.is_real, x.shape) if isinstance(x, Value) else x
            for name, x in zip(inspect.signature(function).parameters, arguments, strict=True)
        }

    def printed(self, name: str) -> str:
        body = [*self._block(self._tree.body)]  # type: ignore[attr-defined]
        parameters = [x for x in self._parameters.values() if isinstance(x, Value)]
        kind = self._file.real if self._returns else "void"
        head = f"static {kind} {name}({', '.join(map(self._declared, parameters))})"
        declarations = [f"    {self._declared(x)} = 0;" for x in self._locals.values()]
        return "\n".join(["", head, "{", *declarations, *body, "}"])

    def _declared(self, value: Value) -> str:
        return f"{self._file.real if value.is_real else 'int'} {'*' * bool(value.shape)}{value.text}"

    def _block(self, statements: list[ast.stmt]) -> Iterator[str]:
        return (f"    {line}" for statement in statements for line in self._lines(statement))

    def _lines(self, statement: ast.stmt) -> list[str]:
        match statement:
            case ast.Expr(ast.Constant()):
                return []
            case ast.Expr(value):
                return [f"{self._value(value).text};"]
            case ast.Return(ast.expr() as value):
                return [f"return {self._value(value).text};"]
            case ast.Assign([target], value):
                found = self._value(value)
                if isinstance(target, ast.Name) and target.id not in self._parameters:
                    self._locals.setdefault(target.id, Value(target.id, found.is_real))
                return [f"{self._value(target).text} = {found.text};"]
            case ast.AugAssign(target, operator, value):
                return [
                    f"{self._value(target).text} {_OPERATORS[type(operator)]}= {self._value(value).text};"
                ]
            case ast.If(test, body, []):
                return [f"if ({self._value(test).text} != 0) {{", *self._block(body), "}"]
            case ast.For(ast.Name(index), ast.Call(ast.Name("range"), [end]), body):
                self._locals[index] = Value(index, False)
                return [
                    f"for ({index} = 0; {index} < {self._value(end).text}; {index}++) {{",
                    *self._block(body),
                    "}",
                ]
        raise NotImplementedError(f"cannot print as C: {ast.unparse(statement)}")

    def _value(self, node: ast.expr) -> Any:
        file, suffix = self._file, "f" * (self._file.real == "float")
        match node:
            case ast.Constant(number):
                return file.constant("", number)
            case ast.Name(name):
                known = self._parameters | self._locals
                return known[name] if name in known else file.constant(name, self._globals[name])
            case ast.Attribute(ast.Name(record), field):
                return file.constant(field, getattr(self._parameters[record], field))
            case ast.Subscript(array, index):
                indices = index.elts if isinstance(index, ast.Tuple) else [index]
                return _item(file.used(self._value(array)), [self._value(x).text for x in indices])
            case ast.BinOp(left, ast.Pow(), right):
                return Value(f"pow{suffix}({self._value(left).text}, {self._value(right).text})")
            case ast.BinOp(left, operator, right):
                return self._joined(operator, [left, right])
            case ast.Compare(left, [operator], [right]):
                return Value(self._joined(operator, [left, right]).text, False)
            case ast.BoolOp(operator, operands):
                return Value(self._joined(operator, operands).text, False)
            case ast.UnaryOp(operator, operand):
                found = self._value(operand)
                return Value(f"({_OPERATORS[type(operator)]}{found.text})", found.is_real)
            case ast.IfExp(test, one, other):
                chosen, first, second = map(self._value, (test, one, other))
                return Value(
                    f"({chosen.text} ? {first.text} : {second.text})", first.is_real or second.is_real
                )
            case ast.Call(ast.Name("len"), [array]):
                return Value(str(self._value(array).shape[0]), False)
            case ast.Call(name, arguments):
                function, values = self._called(name), [self._value(x) for x in arguments]
                if function not in _MATHEMATICS:
                    return file.call(function, *values)
                return Value(f"{_MATHEMATICS[function]}{suffix}({', '.join(x.text for x in values)})")
        raise NotImplementedError(f"cannot print as C: {ast.unparse(node)}")

    def _called(self, node: Any) -> Any:
        return (
            self._globals[node.id]
            if isinstance(node, ast.Name)
            else getattr(self._called(node.value), node.attr)
        )

    def _joined(self, operator: ast.AST, operands: list[ast.expr]) -> Value:
        values = [self._value(x) for x in operands]
        is_real = any(x.is_real for x in values)
        if isinstance(operator, ast.Div) and not is_real:
            raise NotImplementedError("C would round a quotient of integers.")
        return Value(f"({f' {_OPERATORS[type(operator)]} '.join(x.text for x in values)})", is_real)


def _item(array: Value, indices: list[str]) -> Value:
    strides = [int(np.prod(array.shape[at + 1 :])) for at in range(len(indices))]
    offset = " + ".join(
        x if stride == 1 else f"{x} * {stride}" for x, stride in zip(indices, strides, strict=True)
    )
    rest = array.shape[len(indices) :]
    return Value(f"({array.text} + {offset})" if rest else f"{array.text}[{offset}]", array.is_real, rest)
