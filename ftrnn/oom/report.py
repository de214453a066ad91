"""What a fit tried and chose. It is saved with the model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Trial:
    """One candidate, with its loss and setback rate on held-out data."""

    method: str
    words: str
    dimension: int
    bits: float
    setback_rate: float


@dataclass(frozen=True)
class Report:
    """`held_out_bits` guided the choice, so it is a little optimistic. It is none if nothing was held out."""

    method: str
    words: str
    training_symbols: int
    held_out_bits: float | None
    setback_rate: float
    singular_values: tuple[float, ...]
    trials: tuple[Trial, ...]
    cut_short: bool
    interrupted: bool = False

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Report":
        return cls(
            str(fields["method"]),
            str(fields["words"]),
            int(fields["training_symbols"]),
            None if fields["held_out_bits"] is None else float(fields["held_out_bits"]),
            float(fields["setback_rate"]),
            tuple(map(float, fields["singular_values"])),
            tuple(
                Trial(
                    str(t["method"]),
                    str(t["words"]),
                    int(t["dimension"]),
                    float(t["bits"]),
                    float(t["setback_rate"]),
                )
                for t in fields["trials"]
            ),
            bool(fields["cut_short"]),
            bool(fields.get("interrupted")),
        )
