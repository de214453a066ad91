"""What a fit reports."""

from dataclasses import dataclass
from enum import Enum


class Stop(Enum):
    MAX_UPDATES = "reached the limit on updates"
    NO_IMPROVEMENT = "stopped improving"
    CONVERGED = "converged"
    TIME_LIMIT = "was cut short by the time limit"
    INTERRUPTED = "was interrupted"
    CALLBACK = "was stopped by the callback"
    NOT_FINITE = "met a value that is not finite"
    DAMPING_OVERFLOW = "found no step that lowers the loss, however damped"


@dataclass(frozen=True)
class Update:
    number: int
    seconds: float
    training: float  # loss and penalty on this update's batch, after the step
    validation: float  # loss alone; without validation data, loss and penalty on fixed training examples
    damping: float
    cg_steps: int
    step_length: float
    batch: int


@dataclass(frozen=True)
class Result:
    """The parameters are left at update `best_update` (0 is the start), whose score is `validation`."""

    stop: Stop
    best_update: int
    validation: float
    history: tuple[Update, ...]
