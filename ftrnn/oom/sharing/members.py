"""What a fleet holds of each source, and of its fit. It is saved with the model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ftrnn.oom.model import SequenceModel
from ftrnn.oom.sharing.operators import Gains

Choice = Literal["shared", "pooled", "own"]


@dataclass(frozen=True, eq=False)
class Member:
    """A source uses its `own` model if it has one, the shared one if it has `gains`, and else the pooled."""

    symbols: int  # in its data
    gains: Gains | None = None
    own: SequenceModel | None = None

    @property
    def choice(self) -> Choice:
        return "own" if self.own is not None else "pooled" if self.gains is None else "shared"


@dataclass(frozen=True)
class FleetReport:
    """`held_out_bits` has the loss of the pooled model and, if it was trained, of the shared one."""

    held_out_bits: Mapping[Choice, float]
    cut_short: bool = False
    interrupted: bool = False

    @property
    def sharing_helps(self) -> bool:
        return self.held_out_bits.get("shared", math.inf) < self.held_out_bits.get("pooled", math.inf)
