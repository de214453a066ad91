"""Parameters are shared variables, tagged as common to the fleet or as one row per system."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

import numpy as np
import pytensor
from pytensor.tensor.sharedvar import TensorSharedVariable

from ftrnn.errors import InputError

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


@dataclass(frozen=True)
class Constant:
    """A physical constant to fit, for `Equations`.

    Parameters
    ----------
    value
        Its first value, which should be of the right size.
    per_system
        Whether each system has its own. Otherwise the fleet shares one.
    positive
        Whether it must stay above zero. Its logarithm is then fitted.
    std
        A prior: the standard deviation about `value`, in the same unit. With None, the logs alone decide.
    """

    value: float
    _: KW_ONLY
    per_system: bool = False
    positive: bool = False
    std: float | None = None

    def __post_init__(self) -> None:
        if not (0 if self.positive else -math.inf) < self.value < math.inf:
            kind = "positive" if self.positive else "finite"
            raise InputError(f"a constant's first value must be {kind}, not {self.value}.")
        if self.std is not None and not 0 < self.std < math.inf:
            raise InputError(f"a constant's std must be positive, not {self.std}.")

    def parameter(self, name: str, systems: int = 1) -> Parameter:
        """The trainable array, for a cell of your own. That of a `positive` constant holds the logarithm.

        Parameters
        ----------
        name
            Its name in tables and files.
        systems
            The number of systems in the fleet.
        """
        first = math.log(self.value) if self.positive else self.value
        variable = parameter(np.full((systems,) * self.per_system, first), name, per_system=self.per_system)
        variable.tag.constant = self
        return variable
