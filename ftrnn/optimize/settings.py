"""The Hessian-free optimiser's settings."""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

from ftrnn.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The defaults are the tuned path; `Settings.thesis()` follows Spieckermann (2015).

    Batches count examples, and None means all. Without a `curvature_batch`, the curvature comes from
    the gradient's own forward pass. `batch_growth` multiplies both batches whenever validation
    stalls, up to `max_batch`.
    """

    max_updates: int = 500
    patience: int = 30
    curvature: Literal["gauss-newton", "hessian"] = "gauss-newton"
    preconditioner: Literal["sketch", "diagonal", "none"] = "sketch"
    cg_steps: int = 2
    cg_min_progress: float = 5e-4
    warm_start: float = 0.0
    backtracking: bool = False
    geodesic: bool = True
    damping: float = 1.0
    damping_factor: float = 2.0
    structural_damping: float = 0.0
    line_search_shrink: float = 0.5
    gradient_batch: int | None = 1000
    curvature_batch: int | None = None
    batch_growth: float = 1.5
    max_batch: int = 20_000
    validation_batch: int | None = 5000
    precision: Literal["float32", "float64"] = "float32"

    @classmethod
    def thesis(cls, **changes: Any) -> "Settings":
        """Algorithm 2.1 with the thesis's settings, and Martens' (2010) constants where it gives none."""
        preset = cls(
            max_updates=10_000,
            patience=50,
            preconditioner="diagonal",
            cg_steps=150,
            warm_start=0.95,
            backtracking=True,
            geodesic=False,
            damping_factor=1.5,
            structural_damping=0.1,
            line_search_shrink=0.8,
            gradient_batch=None,
            curvature_batch=5000,
            batch_growth=1.0,
            validation_batch=None,
            precision="float64",
        )
        return replace(preset, **changes)

    def __post_init__(self) -> None:
        choices = {
            "curvature": ("gauss-newton", "hessian"),
            "preconditioner": ("sketch", "diagonal", "none"),
            "precision": ("float32", "float64"),
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise InputError(f"{name} must be one of {', '.join(allowed)}, not {getattr(self, name)!r}.")
        counts = ("max_updates", "patience", "cg_steps", "max_batch")
        for name in (*counts, "gradient_batch", "curvature_batch", "validation_batch"):
            value = getattr(self, name)
            if (value is not None or name in counts) and not (
                isinstance(value, Integral) and int(value) >= 1
            ):
                raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
        ranges = {
            "cg_min_progress": (0 <= self.cg_min_progress < 1, "from 0 to below 1"),
            "warm_start": (0 <= self.warm_start <= 1, "from 0 to 1"),
            "damping": (0 < self.damping < math.inf, "positive"),
            "damping_factor": (1 <= self.damping_factor < math.inf, "at least 1"),
            "structural_damping": (0 <= self.structural_damping < math.inf, "at least 0"),
            "line_search_shrink": (0 < self.line_search_shrink < 1, "between 0 and 1"),
            "batch_growth": (1 <= self.batch_growth < math.inf, "at least 1"),
        }
        for name, (holds, wanted) in ranges.items():
            if not holds:
                raise InputError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")
