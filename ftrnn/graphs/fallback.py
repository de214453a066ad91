"""The warning that a step runs in NumPy, since one of its operations cannot be compiled."""

import warnings
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from pytensor.graph import Variable

from ftrnn.errors import SpeedWarning

_reported: WeakKeyDictionary[Variable, set[str]] = WeakKeyDictionary()


def warn_of_fallback(variables: Sequence[Variable], cause: str) -> None:
    """Once for all the loops that share one of these `variables`, as a cell's training and prediction do."""
    is_new = not any(cause in _reported.get(x, ()) for x in variables)
    for variable in variables:
        _reported.setdefault(variable, set()).add(cause)
    if is_new:
        warnings.warn(
            f"{cause}, which cannot be compiled, so its loop runs in NumPy. "
            "That gives the same results, more slowly.",
            SpeedWarning,
            stacklevel=1,
        )
