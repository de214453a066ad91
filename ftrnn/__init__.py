"""Learn models of dynamical systems from little data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ftrnn.errors import DataWarning, InputError, ModelFileError

if TYPE_CHECKING:
    from ftrnn.fleet.comparison import compare
    from ftrnn.fleet.estimators import Simulator, SoftSensor
    from ftrnn.loading import load

__version__ = "0.2.0"
__all__ = ["DataWarning", "InputError", "ModelFileError", "Simulator", "SoftSensor", "compare", "load"]

# Imported on first use, so that the command starts at once.
_HOMES = {
    "Simulator": "ftrnn.fleet.estimators",
    "SoftSensor": "ftrnn.fleet.estimators",
    "compare": "ftrnn.fleet.comparison",
    "load": "ftrnn.loading",
}
_MODULES = ("data", "nn", "oom", "optimize", "plots")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"ftrnn.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'ftrnn' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
