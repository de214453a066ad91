"""Symbolic models: PyTensor expressions to train with `ftrnn.optimize` or to put in graphs of your own."""

from ftrnn.graphs.recurrence import Recurrence
from ftrnn.nn.architecture import Architecture
from ftrnn.nn.equations import Equations, LearnedTerm
from ftrnn.nn.files import load, save
from ftrnn.nn.gated import GRU, LSTM
from ftrnn.nn.losses import cross_entropy, log_cosh, squared_error
from ftrnn.nn.mlp import MLP
from ftrnn.nn.parameters import Constant, is_per_system, parameter
from ftrnn.nn.penalties import asymmetric, l1, l2
from ftrnn.nn.recurrent import Sensor, Simulator
from ftrnn.nn.weights import Factored, PerSystem, Shared

__all__ = [
    "GRU",
    "LSTM",
    "MLP",
    "Architecture",
    "Constant",
    "Equations",
    "Factored",
    "LearnedTerm",
    "PerSystem",
    "Recurrence",
    "Sensor",
    "Shared",
    "Simulator",
    "asymmetric",
    "cross_entropy",
    "is_per_system",
    "l1",
    "l2",
    "load",
    "log_cosh",
    "parameter",
    "save",
    "squared_error",
]
