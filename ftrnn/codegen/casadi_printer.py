"""Print the IR as CasADi expressions for one member. Every vector is a column."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import casadi
from casadi import SX

from ftrnn.codegen.form import Gather, Map, Operation, Product, Routine, Vector

# CasADi knows the other primitives by our names.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "maximum": lambda x, y: casadi.if_else(casadi.logic_or(x < y, _is_nan(y)), y, x),
    "minimum": lambda x, y: casadi.if_else(casadi.logic_or(y < x, _is_nan(y)), y, x),
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": lambda x, y: casadi.logic_or(x != y, _is_nan(x)),
    "where": casadi.if_else,
    "abs": casadi.fabs,
    "log2": lambda x: casadi.log(x) / math.log(2),
    # Each branch is free of overflow on its own side, and so is its derivative.
    "sigmoid": lambda x: casadi.if_else(x < 0, casadi.exp(x) / (1 + casadi.exp(x)), 1 / (1 + casadi.exp(-x))),
}


def casadi_results(routine: Routine, arguments: Mapping[Vector, SX], member: int) -> list[SX]:
    values = {x: SX(x.values[member]) for x in routine.weights if x.values is not None} | dict(arguments)
    for operation in routine.operations:
        values[operation.result] = _expression(operation, [values[x] for x in operation.arguments])
    return [values[x] for x in routine.results]


def _is_nan(x: SX) -> SX:
    """CasADi would simplify x != x to false."""
    return casadi.logic_not(x <= casadi.inf)


def _expression(operation: Operation, arguments: list[SX]) -> SX:
    match operation:
        case Map(result=result, function=function):
            whole = (casadi.repmat(x, result.size // x.numel()) for x in arguments)
            return (_FUNCTIONS.get(function) or getattr(casadi, function))(*whole)
        case Product(inner=inner, rows=rows, columns=columns):
            # CasADi stores matrices column by column, so it sees each one transposed.
            left, right = arguments
            right = (
                right.reshape((inner, columns)).T if operation.transposed else right.reshape((columns, inner))
            )
            return casadi.vec(right @ left.reshape((inner, rows)))
        case Gather(indices=indices):
            return casadi.vec(casadi.vertcat(*arguments)[indices.tolist()])
