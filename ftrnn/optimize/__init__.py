"""Hessian-free optimisation of any PyTensor graph."""

from ftrnn.optimize.hessian_free import HessianFree
from ftrnn.optimize.operator import curvature_operator
from ftrnn.optimize.problem import Problem
from ftrnn.optimize.result import Result, Stop, Update
from ftrnn.optimize.settings import Settings
from ftrnn.optimize.solver import Solution, conjugate_gradient

__all__ = [
    "HessianFree",
    "Problem",
    "Result",
    "Settings",
    "Solution",
    "Stop",
    "Update",
    "conjugate_gradient",
    "curvature_operator",
]
