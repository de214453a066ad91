"""From logs to arrays, and two simulated systems to make logs with."""

from ftrnn.data.options import ReadOptions
from ftrnn.data.simulators import CartPole, MountainCar, simulate
from ftrnn.data.tables import read_table

__all__ = ["CartPole", "MountainCar", "ReadOptions", "read_table", "simulate"]
