"""The Hessian-free optimiser's settings."""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

from ftrnn.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How `HessianFree` works. The defaults are the tuned path; `Settings.thesis()` follows the thesis.

    Batches count examples, and None means all of them.

    Parameters
    ----------
    max_updates
        The limit on updates.
    patience
        The fit stops after this many updates without a better score.
    curvature
        The Gauss-Newton matrix, or the exact Hessian.
    preconditioner
        "sketch" factors a sampled Gauss-Newton matrix. "kronecker" factors it roughly, one array at a time,
        and is what "sketch" turns to for a large model or fleet. "diagonal" is that of Martens (2010).
    cg_steps
        The limit on conjugate-gradient steps in an update. By default 2, or 4 with Kronecker factors.
    cg_min_progress
        Those steps end early once each lowers the quadratic by less than this share.
    warm_start
        They start from the last update's solution, times this.
    backtracking
        Whether to go back through their iterates while the true cost falls.
    geodesic
        Whether to bend each step along the curve of the outputs.
    damping
        The first multiple of the identity that is added to the curvature.
    damping_factor
        The damping rises or falls by this factor, as the quadratic foretold the cost badly or well.
    structural_damping
        The weight on changes of the hidden units, as a multiple of the damping.
    line_search_shrink
        A step that does not lower the cost enough is shortened by this factor.
    gradient_batch
        The examples of one update.
    curvature_batch
        Other examples for the curvature. With None it comes from the gradient's own forward pass.
    batch_growth
        Both batches grow by this factor whenever the score stalls.
    max_batch
        They grow no further than this.
    validation_batch
        The examples that give the score. They are drawn once.
    precision
        Of the products; solves are always double. A fit in "float32" goes on in "float64" before it
        reports that it has converged.
    averaging
        Whether a running mean of the parameters stands in for them while it scores better, as it does once
        the batches' noise outweighs their signal. Steps are then halved, and not bent.
    """

    max_updates: int = 500
    patience: int = 30
    curvature: Literal["gauss-newton", "hessian"] = "gauss-newton"
    preconditioner: Literal["sketch", "kronecker", "diagonal", "none"] = "sketch"
    cg_steps: int | None = None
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
    averaging: bool = True

    @classmethod
    def thesis(cls, **changes: Any) -> "Settings":
        """Algorithm 2.1 of Spieckermann (2015), with Martens' (2010) constants where it gives none.

        Parameters
        ----------
        **changes
            Fields to replace.
        """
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
            averaging=False,
        )
        return replace(preset, **changes)

    def __post_init__(self) -> None:
        choices = {
            "curvature": ("gauss-newton", "hessian"),
            "preconditioner": ("sketch", "kronecker", "diagonal", "none"),
            "precision": ("float32", "float64"),
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise InputError(f"{name} must be one of {', '.join(allowed)}, not {getattr(self, name)!r}.")
        counts = ("max_updates", "patience", "max_batch")
        for name in (*counts, "cg_steps", "gradient_batch", "curvature_batch", "validation_batch"):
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
