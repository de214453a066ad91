"""The estimators' options about learning. `estimators` explains each."""

from dataclasses import dataclass

from ftrnn.checks import check_choice, check_count, check_not_negative
from ftrnn.errors import InputError
from ftrnn.fleet.model.limits import MAX_HIDDEN, MAX_MEMBERS, MAX_WINDOW
from ftrnn.fleet.model.network import LOSSES, Cell
from ftrnn.nn import Architecture, Equations
from ftrnn.optimize import Settings


@dataclass(kw_only=True, eq=False)
class LearningOptions:
    architecture: str | Architecture | Equations | Cell = "default"
    hidden: int | None = None
    window: int | None = None
    warmup: int | None = None
    memory: int | None = None
    l2: float | None = None
    pull: float | None = None
    members: int = 5
    restarts: int = 1
    updates: int | None = None
    optimizer: Settings | None = None
    loss: str = "squared"
    seed: int = 0


def check(options: LearningOptions) -> None:
    """At fit, not at construction: scikit-learn sets parameters one by one."""
    for name, low, high in (("members", 1, MAX_MEMBERS), ("restarts", 1, MAX_MEMBERS), ("seed", 0, 2**63)):
        check_count(name, getattr(options, name), low, high)
    chosen = (("hidden", 1, MAX_HIDDEN), ("window", 1, MAX_WINDOW), ("warmup", 0, MAX_WINDOW))
    for name, low, high in (*chosen, ("memory", 0, 10**7), ("updates", 1, 10**7)):
        if getattr(options, name) is not None:
            check_count(name, getattr(options, name), low, high)
    for name, value in (("l2", options.l2), ("pull", options.pull)):
        if value is not None:
            check_not_negative(name, value)
    check_choice("loss", options.loss, LOSSES)
    if not isinstance(options.optimizer, Settings | None):
        raise InputError(f"optimizer must be an ftrnn.optimize.Settings, not {options.optimizer!r}.")
    if not isinstance(options.architecture, str | Architecture | Equations) and not callable(
        options.architecture
    ):
        raise InputError(
            "architecture must be a name, an Architecture, Equations or a function that builds a cell."
        )
