"""What a fitted model is, how it runs, and how it is stored."""

from typing import Any

from ftrnn.fleet import Pickled


def __getattr__(name: str) -> Any:
    if name in ("Model", "SystemFacts", "Calibration"):  # pickles of release 0.1 name these
        return Pickled
    raise AttributeError(name)
