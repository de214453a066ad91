"""The element-wise primitives on vector registers. exp, tanh and sigmoid are inlined for speed."""

import math

import numpy as np

from ftrnn.codegen.llvm_writer import Writer

_ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_COMPARISONS = {"less": "olt", "less_equal": "ole", "equal": "oeq", "not_equal": "une"}
_INTRINSICS = {"abs": "fabs", "floor": "floor", "sqrt": "sqrt"}
# ln 2 in two parts, for Cody and Waite's range reduction. Multiples of the first are exact.
_LN2 = {32: (0.693359375, -2.12194440e-4), 64: (6.93147180369123816490e-01, 1.90821492927058770002e-10)}
# With this many terms, the Taylor series of exp is exact to rounding for |r| <= ln 2 / 2.
_TERMS = {32: 7, 64: 13}
_SATURATED = 20.0  # tanh is 1 from here on, even in double precision


def write_function(code: Writer, function: str, arguments: list[str]) -> str:
    x, *others = arguments
    if function in _ARITHMETIC:
        return _arithmetic(code, _ARITHMETIC[function], *arguments)
    if function in _COMPARISONS:
        return _select(code, _COMPARISONS[function], x, others[0], code.number(1), code.number(0))
    if function in _INTRINSICS:
        return code.intrinsic(_INTRINSICS[function], x)
    match function:
        case "where":
            return _select(code, "une", x, code.number(0), *others)
        case "maximum" | "minimum":
            y = others[0]
            return _select(
                code, "uno", y, y, y, _select(code, "olt" if function == "maximum" else "ogt", x, y, y, x)
            )
        case "exp":
            return _exp(code, x)
        case "sigmoid":
            below = _arithmetic(
                code, "fadd", _exp(code, code.value(f"fneg {code.register} {x}")), code.number(1)
            )
            return _arithmetic(code, "fdiv", code.number(1), below)
        case "tanh":
            return _tanh(code, x)
    return _lane_by_lane(code, "pow" if function == "power" else function, arguments)


def _arithmetic(code: Writer, instruction: str, left: str, right: str) -> str:
    return code.value(f"{instruction} contract {code.register} {left}, {right}")


def _select(code: Writer, comparison: str, left: str, right: str, then: str, otherwise: str) -> str:
    holds = code.value(f"fcmp {comparison} {code.register} {left}, {right}")
    return code.value(
        f"select <{code.lanes} x i1> {holds}, {code.register} {then}, {code.register} {otherwise}"
    )


def _clipped(code: Writer, x: str, low: float, high: float) -> str:
    """NaN is propagated."""
    x = _select(code, "ogt", code.number(low), x, code.number(low), x)
    return _select(code, "olt", code.number(high), x, code.number(high), x)


def _range_reduced(code: Writer, x: str, shift: int) -> tuple[str, str]:
    """Range reduction: 2 ** (k + shift) and exp(r) - 1, where x = k ln 2 + r."""
    limits = np.finfo(code.precision)
    integers = f"<{code.lanes} x i{code.bits}>"
    # Adding this constant rounds to an integer, and leaves the biased exponent in the lowest bits.
    rounder = code.number(1.5 * 2.0**limits.nmant + limits.maxexp - 1 + shift)
    rounded = code.intrinsic("fmuladd", x, code.number(1 / math.log(2)), rounder)
    whole = code.value(f"fsub {code.register} {rounded}, {rounder}")
    for part in _LN2[code.bits]:
        x = code.intrinsic("fmuladd", whole, code.number(-part), x)
    series = code.number(1 / math.factorial(_TERMS[code.bits]))
    for term in range(_TERMS[code.bits] - 1, 0, -1):
        series = code.intrinsic("fmuladd", series, x, code.number(1 / math.factorial(term)))
    bits = code.value(f"bitcast {code.register} {rounded} to {integers}")
    bits = code.value(f"shl {integers} {bits}, <{', '.join([f'i{code.bits} {limits.nmant}'] * code.lanes)}>")
    return code.value(f"bitcast {integers} {bits} to {code.register}"), _arithmetic(code, "fmul", series, x)


def _exp(code: Writer, x: str) -> str:
    """As 2 * (2 ** (k - 1) exp(r)), since 2 ** k can overflow where exp does not. Subnormals become zero."""
    limits = np.finfo(code.precision)
    half, rest = _range_reduced(
        code, _clipped(code, x, limits.minexp * math.log(2), limits.maxexp * math.log(2) + 0.3), -1
    )
    return _arithmetic(code, "fmul", code.intrinsic("fmuladd", half, rest, half), code.number(2))


def _tanh(code: Writer, x: str) -> str:
    """From exp(2x) - 1, which keeps the relative error small near zero."""
    x = _clipped(code, x, -_SATURATED, _SATURATED)
    power, rest = _range_reduced(code, _arithmetic(code, "fadd", x, x), 0)
    expm1 = code.intrinsic("fmuladd", power, rest, _arithmetic(code, "fsub", power, code.number(1)))
    return _arithmetic(code, "fdiv", expm1, _arithmetic(code, "fadd", expm1, code.number(2)))


def _lane_by_lane(code: Writer, function: str, arguments: list[str]) -> str:
    """One call of the C library's function for each lane."""
    result = "undef"
    for lane in range(code.lanes):
        numbers = [code.value(f"extractelement {code.register} {x}, i32 {lane}") for x in arguments]
        number = code.call(function + "f" * (code.bits == 32), code.scalar, *numbers)
        result = code.value(f"insertelement {code.register} {result}, {code.scalar} {number}, i32 {lane}")
    return result
