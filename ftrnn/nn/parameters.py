"""Parameters are shared variables, tagged as common to the fleet or as one row per system."""

from typing import TypeAlias

import numpy as np
import pytensor
from pytensor.tensor.sharedvar import TensorSharedVariable

Parameter: TypeAlias = TensorSharedVariable


def parameter(value: np.ndarray, name: str, *, per_system: bool = False) -> Parameter:
    """A trainable array. If `per_system`, its first axis is the system: read it as `parameter[system]`."""
    variable = pytensor.shared(np.array(value, np.float64), name=name)
    variable.tag.per_system = per_system
    return variable


def is_per_system(variable: Parameter) -> bool:
    return getattr(variable.tag, "per_system", False)
