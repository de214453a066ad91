"""Symbolic models: PyTensor expressions to train with `ftrnn.optimize` or to put in graphs of your own."""

from ftrnn.graphs.recurrence import Recurrence
from ftrnn.nn.architecture import Architecture
from ftrnn.nn.losses import log_cosh, squared_error
from ftrnn.nn.mlp import MLP
from ftrnn.nn.parameters import is_per_system, parameter
from ftrnn.nn.penalties import asymmetric, l1, l2
from ftrnn.nn.recurrent import Sensor, Simulator
from ftrnn.nn.weights import Factored, PerSystem, Shared

__all__ = [
    "MLP",
    "Architecture",
    "Factored",
    "PerSystem",
    "Recurrence",
    "Sensor",
    "Shared",
    "Simulator",
    "asymmetric",
    "is_per_system",
    "l1",
    "l2",
    "log_cosh",
    "parameter",
    "squared_error",
]
