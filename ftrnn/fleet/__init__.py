"""Models of fleets: shared weights, and a few parameters for each system."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


class _Moved(ModuleType):
    """A module that pickles of release 0.1 name. It is served by the one that now has its classes."""

    def __init__(self, name: str, home: str, classes: dict[str, str]) -> None:
        super().__init__(f"{__name__}.{name}")
        self._home, self._classes = f"{__name__}.{home}", classes

    def __getattr__(self, name: str) -> Any:
        if name not in self._classes:
            raise AttributeError(name)
        return getattr(import_module(self._home), self._classes[name])


for _module in (
    _Moved("training", "hyperparameters", {"Recipe": "Hyperparameters"}),
    _Moved("stream", "use.stream", {"Jacobians": "Jacobians"}),
):
    sys.modules[_module.__name__] = _module
