"""Pickles of release 0.1 name each class by the module that then held it. These names lead to today's."""

import sys
from importlib import import_module
from types import ModuleType

# Under `ftrnn.oom`: each module that has moved, and where to.
_MOVED = {
    "corpus": "data.corpus",
    "words": "data.words",
    "formats": "data",
    "formats.pautomac": "data.pautomac",
    "hankel": "learn.hankel",
    "mlpca": "learn.element_weighted",
    "sharpening": "learn.sharpening",
    "spectral": "learn.spectral",
}
# In a module that has stayed: each class's old name, and its module and name now.
_RENAMED = {
    ("comparison", "Contender"): ("comparison", "ComparedModel"),
    ("report", "Layout"): ("data.symbol_files", "FileLayout"),
    ("stream", "Stream"): ("stream", "SymbolStream"),
}


def answer_to_old_names() -> None:
    for old, new in _MOVED.items():
        sys.modules[f"ftrnn.oom.{old}"] = _module(new)
    for (old_home, old_name), (home, name) in _RENAMED.items():
        setattr(_module(old_home), old_name, getattr(_module(home), name))


def _module(name: str) -> ModuleType:
    return import_module(f"ftrnn.oom.{name}")
