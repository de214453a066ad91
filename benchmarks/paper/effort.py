"""How much work a run of the suite does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from ftrnn.optimize import Settings

THESIS_UPDATES = 10_000  # a fit that a lower limit ends is a stopped run
PATIENCE = 50  # updates
T = TypeVar("T")


@dataclass(frozen=True)
class Training:
    """A fit ends when `PATIENCE` updates have lowered its best validation loss by less than `min_fall`."""

    thesis_optimizer: bool = False
    min_fall: float = 0.1
    updates: int = THESIS_UPDATES

    def settings(self, updates: int = THESIS_UPDATES, **thesis: int | None) -> Settings:
        """From the limits that the thesis gives an experiment."""
        updates = min(updates, self.updates)
        if self.thesis_optimizer:
            return Settings.thesis(max_updates=updates, **thesis)
        # Raw units are badly scaled: four CG steps get further in a second than the default two.
        return Settings(
            max_updates=updates, patience=PATIENCE, cg_steps=4, max_batch=2000, validation_batch=2000
        )

    def has_levelled(self, losses: Sequence[float]) -> bool:
        """From the validation loss after each update so far."""
        earlier = losses[:-PATIENCE]
        return bool(earlier) and min(losses) >= (1 - self.min_fall) * min(earlier)


@dataclass(frozen=True)
class Effort:
    name: str
    draws: int  # of the data
    starts: int  # from random weights, on each draw
    judged_starts: int  # likewise, where claims 1 to 4 are judged
    members: int  # of an ensemble
    test_windows: int  # at most
    training: Training

    def pick(self, quick: T, standard: T, full: T | None = None) -> T:
        """This profile's part of a grid."""
        return {"quick": quick, "standard": standard, "full": standard if full is None else full}[self.name]


PROFILES = {
    effort.name: effort
    for effort in (
        Effort("quick", 2, 1, 1, members=1, test_windows=10_000, training=Training(updates=60)),
        Effort("standard", 5, 1, 5, members=2, test_windows=30_000, training=Training()),
        Effort("full", 5, 5, 5, members=10, test_windows=100_000, training=Training(True, 0.0)),
    )
}
