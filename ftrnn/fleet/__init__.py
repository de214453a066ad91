"""Models of fleets: shared weights, and a few parameters for each system.

Imports run downward only: from the estimators here through `use`, `track` and `learn` to `model`.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


class Pickled:
    """Holds the attributes of an object that release 0.1 pickled, until `model.format1` reads them."""


class _Moved(ModuleType):
    """A module that the pickles of a release name. It is served by the one that now has its classes."""

    def __init__(self, name: str, home: str, *classes: str) -> None:
        super().__init__(f"{__name__}.{name}")
        self._home, self._classes = home and f"{__name__}.{home}", classes

    def __getattr__(self, name: str) -> Any:
        if name not in self._classes:
            raise AttributeError(name)
        return getattr(import_module(self._home), name) if self._home else Pickled


for _module in (
    _Moved("training", "", "Recipe"),
    _Moved("network", "", "Blueprint", "Weights"),
    _Moved("stream", "use.stream", "Jacobians"),
    _Moved("kinds", "model.kinds", "SensorKind", "SimulatorKind"),
):
    sys.modules[_module.__name__] = _module
