"""What the search tries, and everything that follows from the window."""

from dataclasses import dataclass

from ftrnn.data.windows import Frame
from ftrnn.fleet.model import defaults
from ftrnn.optimize import Settings


@dataclass(frozen=True)
class Hyperparameters:
    """A pull toward the sources' mean counts as that many labelled rows. A simulator has no warm-up."""

    hidden: int
    window: int
    warmup: int
    l2: float
    source_pull: float
    target_pull: float
    memory: int = 0  # the linear states' longest time constant; 0 for none
    factored: bool = False  # whether the search made the transition factored

    @property
    def training_frame(self) -> Frame:
        return Frame(self.window, self.warmup)

    @property
    def adaptation_frame(self) -> Frame:
        """A soft sensor is used in free run, so it gets longer to forget its start than in training."""
        return Frame(self.window, 2 * self.warmup)

    @property
    def longest_time_constant(self) -> float:
        """Leaky units start with time constants that the warm-up can just settle."""
        return self.warmup / 2

    def optimizer(self, updates: int, validation: Frame, labels: int, systems: int) -> Settings:
        """For a fleet with so many `labels` and `systems` to train on."""
        usual = max(defaults.MIN_BATCH, defaults.BATCH_LABELS // self.window)
        batch = max(min(usual, defaults.BATCH_COVER * labels // self.window), defaults.WINDOWS_AT_ONCE)
        batch = max(batch, min(systems, defaults.MAX_FLEET_BATCH * batch))
        if (block := defaults.WINDOWS_AT_ONCE * systems) <= 1.5 * batch:
            batch = max(round(batch / block), 1) * block
        return Settings(
            max_updates=updates,
            patience=max(defaults.MIN_PATIENCE, int(updates * defaults.PATIENCE_SHARE + 1e-9)),
            damping=defaults.DAMPING,
            gradient_batch=batch,
            max_batch=defaults.MAX_BATCH_GROWTH * batch,
            validation_batch=2 * batch * self.window // validation.length,
        )
