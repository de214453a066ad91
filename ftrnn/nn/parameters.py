"""Parameters are shared variables, tagged as common to the fleet or as one row per system."""

from typing import TypeAlias

import numpy as np
import pytensor
from pytensor.tensor.sharedvar import TensorSharedVariable

Parameter: TypeAlias = TensorSharedVariable


def parameter(value: np.ndarray, name: str, *, per_system: bool = False) -> Parameter:
    """A trainable array: a `pytensor.shared` variable of double precision.

    Parameters
    ----------
    value
        Its first value.
    name
        Its name in messages and files.
    per_system
        Whether its first axis is the system. A step then reads it as `parameter[system]`.
    """
    variable = pytensor.shared(np.array(value, np.float64), name=name)
    variable.tag.per_system = per_system
    return variable


def is_per_system(variable: Parameter) -> bool:
    """Whether a parameter has a row for each system.

    Parameters
    ----------
    variable
        A shared variable. It counts as shared by the fleet unless `parameter` tagged it otherwise.
    """
    return getattr(variable.tag, "per_system", False)
