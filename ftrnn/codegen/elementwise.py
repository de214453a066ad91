"""PyTensor's element-wise functions, in terms of the few primitives that every printer knows."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from ftrnn.codegen.builder import Builder, Tensor

# Comparisons give 0 or 1, `where` takes its second argument where the first is not 0, and
# `maximum` and `minimum` propagate NaN. One more primitive, `fmod`, is C's exact remainder.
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
    **{name: name.lower() for name in ("Abs", "Floor", "Sqrt", "Exp", "Expm1")},
    **{name: name.lower() for name in ("Log", "Log1p", "Log2", "Log10")},
    **{name: name.lower() for name in ("Tanh", "Sigmoid", "Sin", "Cos")},
}

Apply = Callable[..., Tensor]  # `Builder.map`
_LARGEST_MULTIPLIED_POWER = 8
_ONE_IS_NEGLIGIBLE = 1e9  # from here on 1 + x * x rounds to x * x, which may overflow
# An integer result of these may overflow its type.
_MAY_OVERFLOW = ("Cast", "Add", "Sub", "Mul", "Neg", "Abs", "Sqr", "Pow")


def _sign(f: Apply, x: Tensor) -> Tensor:
    return f("where", f("less", 0.0, x), 1.0, f("where", f("less", x, 0.0), -1.0, x))


def _truncated(f: Apply, x: Tensor) -> Tensor:
    return f("multiply", _sign(f, x), f("floor", f("abs", x)))


def _rounded(f: Apply, x: Tensor, to_even: bool) -> Tensor:
    below = f("floor", x)
    rest = f("subtract", x, below)
    half = f("multiply", 0.5, below)
    tie_goes_up = f("not_equal", half, f("floor", half)) if to_even else f("less", 0.0, x)
    return f("add", below, f("where", f("equal", rest, 0.5), tie_goes_up, f("less", 0.5, rest)))


def _remainder(f: Apply, x: Tensor, y: Tensor) -> Tensor:
    """As NumPy's `%`: exact, and with the sign of the divisor."""
    rest = f("fmod", x, y)
    return f("where", _has_other_sign(f, rest, y), f("add", rest, y), rest)


def _floor_quotient(f: Apply, x: Tensor, y: Tensor) -> Tensor:
    """As NumPy's `//`. floor(x / y) is one too large where the division rounds up, as 1 / 0.1 does."""
    rest = f("fmod", x, y)
    nearly_whole = f("subtract", f("divide", f("subtract", x, rest), y), _has_other_sign(f, rest, y))
    return f("where", y, _rounded(f, nearly_whole, to_even=False), f("divide", x, y))


def _has_other_sign(f: Apply, rest: Tensor, y: Tensor) -> Tensor:
    return f("where", f("less", y, 0.0), f("less", 0.0, rest), f("less", rest, 0.0))


def _unit_sign(f: Apply, x: Tensor) -> Tensor:
    """1 at zero. CasADi differentiates these formulas, and `abs` would give them a slope of 0 there."""
    return f("where", f("less", x, 0.0), -1.0, 1.0)


def _softplus(f: Apply, x: Tensor) -> Tensor:
    negative = f("multiply", f("multiply", -1.0, _unit_sign(f, x)), x)
    return f("add", f("maximum", x, 0.0), f("log1p", f("exp", negative)))


def _log1mexp(f: Apply, x: Tensor) -> Tensor:
    """log(1 - exp(x)), by Mächler's two branches. The stabilising rewrites introduce it."""
    far = f("log1p", f("multiply", -1.0, f("exp", x)))
    near = f("log", f("multiply", -1.0, f("expm1", x)))
    return f("where", f("less", x, -math.log(2)), far, near)


def _arcsinh(f: Apply, x: Tensor) -> Tensor:
    sign = _unit_sign(f, x)
    size = f("multiply", sign, x)
    square = f("multiply", x, x)
    excess = f("divide", square, f("add", 1.0, f("sqrt", f("add", 1.0, square))))
    moderate = f("log1p", f("add", size, excess))
    large = f("add", f("log", size), math.log(2))
    return f("multiply", sign, f("where", f("less", _ONE_IS_NEGLIGIBLE, size), large, moderate))


def _sinh(f: Apply, x: Tensor) -> Tensor:
    """2 sinh(x / 2) cosh(x / 2), which overflows only where the result does."""
    up, down = (f("expm1", f("multiply", half, x)) for half in (0.5, -0.5))
    return f("multiply", f("subtract", up, down), f("add", 1.0, f("multiply", 0.5, f("add", up, down))))


def _cosh(f: Apply, x: Tensor) -> Tensor:
    """Through exp(x / 2), which overflows only where the result does."""
    up, down = (f("exp", f("multiply", half, x)) for half in (0.5, -0.5))
    return f("add", *(f("multiply", f("multiply", 0.5, root), root) for root in (up, down)))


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
    "IntDiv": _floor_quotient,
    "Mod": _remainder,
    "Softplus": _softplus,
    "Log1mexp": _log1mexp,
    "Exp2": lambda f, x: f("power", 2.0, x),
    "Tan": lambda f, x: f("divide", f("sin", x), f("cos", x)),
    "Sinh": _sinh,
    "ArcSinh": _arcsinh,
    "Cosh": _cosh,
}
# For booleans only. On integers these are bitwise, which the IR's floats cannot express.
_LOGICAL: dict[str, Callable[..., Tensor]] = {
    "AND": lambda f, x, y: f("multiply", x, y),
    "OR": lambda f, x, y: f("maximum", x, y),
    "XOR": lambda f, x, y: f("not_equal", x, y),
    "Invert": lambda f, x: f("equal", x, 0.0),
}


def elementwise(
    builder: Builder, name: str, arguments: list[Tensor], given: str, dtype: str
) -> Tensor | None:
    """The scalar operation `name`, from the type `given` to `dtype`; None if the IR lacks it."""
    result = _unbounded(builder, name, arguments, given, dtype)
    if result is not None and name in _MAY_OVERFLOW and "int" in dtype and dtype != "int64":
        return _wrapped(builder.map, result, np.iinfo(dtype))
    return result


def _wrapped(f: Apply, x: Tensor, limits: np.iinfo) -> Tensor:
    """Into the range of an integer type, as an overflow does."""
    period = 2.0**limits.bits
    periods = f("floor", f("add", f("divide", x, period), -limits.min / period))
    return f("subtract", x, f("multiply", periods, period))


def _unbounded(builder: Builder, name: str, arguments: list[Tensor], given: str, dtype: str) -> Tensor | None:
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
