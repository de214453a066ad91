"""PyTensor's element-wise functions, in terms of the few primitives that every printer knows."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from ftrnn.codegen.builder import Builder, Tensor

# Comparisons give 0 or 1, `where` takes its second argument where the first is not 0, and
# `maximum` and `minimum` pass a NaN on.
PRIMITIVES = {
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "TrueDiv": "divide",
    "Pow": "power",
    "Maximum": "maximum",
    "Minimum": "minimum",
    "LT": "less",
    "LE": "less_equal",
    "EQ": "equal",
    "NEQ": "not_equal",
    "Switch": "where",
    "ArcTan": "atan",
    **{name: name.lower() for name in ("Abs", "Floor", "Sqrt", "Exp", "Expm1", "Log", "Log1p")},
    **{name: name.lower() for name in ("Tanh", "Sigmoid", "Sin", "Cos")},
}

Apply = Callable[..., Tensor]  # `Builder.map`
_LARGEST_MULTIPLIED_POWER = 8


def _sign(f: Apply, x: Tensor) -> Tensor:
    return f("where", f("less", 0.0, x), 1.0, f("where", f("less", x, 0.0), -1.0, x))


def _truncated(f: Apply, x: Tensor) -> Tensor:
    return f("multiply", _sign(f, x), f("floor", f("abs", x)))


def _rounded(f: Apply, x: Tensor, to_even: bool) -> Tensor:
    below = f("floor", x)
    rest, half = f("subtract", x, below), f("multiply", 0.5, below)
    tie_goes_up = f("not_equal", half, f("floor", half)) if to_even else f("less", 0.0, x)
    return f("add", below, f("where", f("equal", rest, 0.5), tie_goes_up, f("less", 0.5, rest)))


def _softplus(f: Apply, x: Tensor) -> Tensor:
    return f("add", f("maximum", x, 0.0), f("log1p", f("exp", f("multiply", -1.0, f("abs", x)))))


def _arcsinh(f: Apply, x: Tensor) -> Tensor:
    square = f("multiply", x, x)
    beyond = f("divide", square, f("add", 1.0, f("sqrt", f("add", 1.0, square))))
    return f("multiply", _sign(f, x), f("log1p", f("add", f("abs", x), beyond)))


def _hyperbolic(f: Apply, x: Tensor, combine: str, growth: str) -> Tensor:
    return f("multiply", 0.5, f(combine, f(growth, x), f(growth, f("multiply", -1.0, x))))


_COMPOSED: dict[str, Callable[..., Tensor]] = {
    "Identity": lambda f, x: x,
    "Second": lambda f, like, x: np.broadcast_arrays(like, x)[1],
    "Neg": lambda f, x: f("multiply", -1.0, x),
    "Sqr": lambda f, x: f("multiply", x, x),
    "Reciprocal": lambda f, x: f("divide", 1.0, x),
    "GT": lambda f, x, y: f("less", y, x),
    "GE": lambda f, x, y: f("less_equal", y, x),
    "IsNan": lambda f, x: f("not_equal", x, x),
    "IsInf": lambda f, x: f("equal", f("abs", x), math.inf),
    "Clip": lambda f, x, low, high: f(
        "where", f("less", x, low), low, f("where", f("less", high, x), high, x)
    ),
    "Sign": _sign,
    "Trunc": _truncated,
    "Ceil": lambda f, x: f("multiply", -1.0, f("floor", f("multiply", -1.0, x))),
    "RoundHalfToEven": lambda f, x: _rounded(f, x, to_even=True),
    "RoundHalfAwayFromZero": lambda f, x: _rounded(f, x, to_even=False),
    "IntDiv": lambda f, x, y: f("floor", f("divide", x, y)),
    "Mod": lambda f, x, y: f("subtract", x, f("multiply", y, f("floor", f("divide", x, y)))),
    "Softplus": _softplus,
    "Log2": lambda f, x: f("divide", f("log", x), math.log(2)),
    "Log10": lambda f, x: f("divide", f("log", x), math.log(10)),
    "Exp2": lambda f, x: f("power", 2.0, x),
    "Tan": lambda f, x: f("divide", f("sin", x), f("cos", x)),
    "Sinh": lambda f, x: _hyperbolic(f, x, "subtract", "expm1"),
    "ArcSinh": _arcsinh,
    "Cosh": lambda f, x: _hyperbolic(f, x, "add", "exp"),
}
# On integers these work bit by bit, which floats cannot.
_LOGICAL: dict[str, Callable[..., Tensor]] = {
    "AND": lambda f, x, y: f("multiply", x, y),
    "OR": lambda f, x, y: f("maximum", x, y),
    "XOR": lambda f, x, y: f("not_equal", x, y),
    "Invert": lambda f, x: f("equal", x, 0.0),
}


def elementwise(
    builder: Builder, name: str, arguments: list[Tensor], given: str, dtype: str
) -> Tensor | None:
    """The scalar operation `name`, from the type `given` to `dtype`; None if the form lacks it."""
    f = builder.map
    if name == "Cast":
        if dtype == "bool":
            return f("not_equal", arguments[0], 0.0)
        return _truncated(f, *arguments) if "float" in given and "int" in dtype else arguments[0]
    if name in ("Add", "Mul", "Maximum", "Minimum"):  # these take any number of arguments
        primitive = "maximum" if (name, dtype) == ("Add", "bool") else PRIMITIVES[name]
        return reduce(lambda x, y: f(primitive, x, y), arguments)
    if name == "Pow" and builder.number(arguments[1]) in range(_LARGEST_MULTIPLIED_POWER + 1):
        base, exponent = np.broadcast_arrays(*arguments)
        factors = [base] * round(builder.number(exponent) or 0)
        return reduce(lambda x, y: f("multiply", x, y), factors, np.full(base.shape, builder.one))
    if name in PRIMITIVES:
        return f(PRIMITIVES[name], *arguments)
    composed = _COMPOSED.get(name) or (_LOGICAL.get(name) if dtype == "bool" else None)
    return None if composed is None else composed(f, *arguments)
