"""How much work a run of the suite does."""

import math
from dataclasses import dataclass

from ftrnn.optimize import Settings


@dataclass(frozen=True)
class Effort:
    """`whole` keeps the paper's data sizes and grids; without it, only their ends are run."""

    whole: bool
    restarts: int
    updates: int
    thesis_optimizer: bool = False
    seconds: float = math.inf  # for one fit

    def settings(self, updates: int = 10_000, **thesis: int) -> Settings:
        """From the limits that the paper gives an experiment."""
        if self.thesis_optimizer:
            return Settings.thesis(max_updates=min(updates, self.updates), **thesis)
        return Settings(
            max_updates=min(updates, self.updates), patience=50, max_batch=2000, validation_batch=2000
        )


PROFILES = {
    "quick": Effort(whole=False, restarts=2, updates=60),
    "standard": Effort(whole=True, restarts=5, updates=120),
    "full": Effort(whole=True, restarts=5, updates=10_000, thesis_optimizer=True),
}
# One cell of each experiment is also run with the paper's optimiser, against the clock.
CHECK = Effort(whole=True, restarts=1, updates=10_000, thesis_optimizer=True, seconds=45)
