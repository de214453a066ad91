"""What a fit reports."""

from dataclasses import dataclass
from enum import Enum


class Stop(Enum):
    """Why a fit ended. Each value completes the sentence "The fit ..."."""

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
    """One update of a fit.

    Parameters
    ----------
    number
        It counts from 1.
    seconds
        Since the fit began.
    training
        The loss and the penalty on this update's batch, after the step.
    validation
        The loss on the validation data. Without any, the cost on fixed training examples.
    damping
        For the next update.
    cg_steps
        The conjugate-gradient steps that were taken.
    step_length
        The share of the step that the line search accepted; 0 if none.
    batch
        The number of examples.
    """

    number: int
    seconds: float
    training: float
    validation: float
    damping: float
    cg_steps: int
    step_length: float
    batch: int


@dataclass(frozen=True)
class Result:
    """How a fit went.

    Parameters
    ----------
    stop
        Why it ended.
    best_update
        The update whose parameters were kept; 0 is the start.
    validation
        That update's score.
    history
        Every update.
    """

    stop: Stop
    best_update: int
    validation: float
    history: tuple[Update, ...]
