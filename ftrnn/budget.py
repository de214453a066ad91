"""How long a job may run, how far it has come, and whether it was cut short."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from ftrnn.errors import InputError

Progress = Callable[[float, str], None]  # the share that is done, and a note
Result = TypeVar("Result")


@dataclass(frozen=True)
class Deadline:
    """A moment on the wall clock, which worker processes share."""

    at: float = math.inf

    @property
    def seconds_left(self) -> float:
        return self.at - time.time()

    @property
    def passed(self) -> bool:
        return self.seconds_left <= 0


class Budget:
    """The clock of one job. It starts when the budget is made."""

    def __init__(self, max_seconds: float | None = None, progress: Progress | None = None) -> None:
        if max_seconds is not None and not max_seconds > 0:
            raise InputError(f"max_seconds (--max-seconds) must be positive, not {max_seconds}.")
        self.seconds = math.inf if max_seconds is None else max_seconds
        self.interrupted = self.ran_out = False
        self._began, self._progress = time.time(), progress

    def deadline(self, share: float = 1.0) -> Deadline:
        """When this share of the budget is spent."""
        return Deadline(self._began + share * self.seconds)

    @property
    def remaining(self) -> float | None:
        """What is left, as the `max_seconds` of a part of the job."""
        return None if math.isinf(self.seconds) else max(self.deadline().seconds_left, 1e-3)

    def allows(self, share: float = 1.0) -> bool:
        """Whether more work may start within this share. If not, the job counts as cut short."""
        late = self.deadline(share).passed
        self.ran_out |= late
        return not (late or self.interrupted)

    @property
    def cut_short(self) -> bool:
        return self.interrupted or self.ran_out

    @property
    def reason(self) -> str:
        return "was interrupted" if self.interrupted else "reached its time limit"

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Ctrl-C leaves the block, and the job goes on to keep what it has."""
        try:
            yield
        except KeyboardInterrupt:
            self.interrupted = True

    def insist(self, work: Callable[[], Result]) -> Result:
        """Work without which there is nothing to keep. It restarts after Ctrl-C; a second one gives up."""
        with self.interruptible():
            return work()
        return work()

    def report(self, done: float, note: str) -> None:
        if self._progress is not None:
            self._progress(done, note)
