"""Hessian-free optimisation of any PyTensor graph."""

from ftrnn.optimize.hessian_free import HessianFree
from ftrnn.optimize.problem import Problem
from ftrnn.optimize.result import Result, Stop, Update
from ftrnn.optimize.settings import Settings

__all__ = ["HessianFree", "Problem", "Result", "Settings", "Stop", "Update"]
