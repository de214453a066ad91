"""How a fleet model is to be learned."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from ftrnn.errors import InputError
from ftrnn.fleet.limits import MAX_HIDDEN, MAX_MEMBERS, MAX_WINDOW
from ftrnn.fleet.network import Cell
from ftrnn.nn import Architecture
from ftrnn.optimize import Settings


@dataclass(kw_only=True, eq=False)
class Options:
    """A size or penalty that is None is chosen on held-out blocks of the training logs.

    `pull` is the asymmetric penalty: it draws a system toward the sources' mean as strongly as that many
    labelled rows. Each of the `members` is the best of `restarts` fits. `optimizer` replaces the settings
    that follow from the window's length.
    """

    architecture: str | Architecture | Cell = "default"
    hidden: int | None = None
    window: int | None = None
    warmup: int | None = None
    l2: float | None = None
    pull: float | None = None
    members: int = 5
    restarts: int = 1
    updates: int | None = None
    optimizer: Settings | None = None
    time_column: str | None = None
    resample: str | float | None = None
    seed: int = 0


def check(options: Options) -> None:
    """At fit, not at construction: scikit-learn sets parameters one by one."""
    for name, low, high in (("members", 1, MAX_MEMBERS), ("restarts", 1, MAX_MEMBERS), ("seed", 0, 2**63)):
        check_count(name, getattr(options, name), low, high)
    chosen = (("hidden", 1, MAX_HIDDEN), ("window", 1, MAX_WINDOW), ("warmup", 0, MAX_WINDOW))
    for name, low, high in (*chosen, ("updates", 1, 10**7)):
        if getattr(options, name) is not None:
            check_count(name, getattr(options, name), low, high)
    for name, value in (("l2", options.l2), ("pull", options.pull)):
        if value is not None and not (isinstance(value, Real) and 0 <= value < math.inf):
            raise InputError(f"{name} must be zero or positive, not {value!r}.")
    if not isinstance(options.optimizer, Settings | None):
        raise InputError(f"optimizer must be an ftrnn.optimize.Settings, not {options.optimizer!r}.")
    if not isinstance(options.architecture, str | Architecture) and not callable(options.architecture):
        raise InputError("architecture must be a name, an Architecture or a function that builds a cell.")


def check_count(name: str, value: object, low: int, high: int) -> None:
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")
