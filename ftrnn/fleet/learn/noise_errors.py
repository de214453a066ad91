"""A source's errors on held-out rows, which the noise model is learned from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.misfit import Stretch
from ftrnn.fleet.model.modes import principal_modes

_SAMPLE_STEPS = 4000  # to find the modes on
TINY = 1e-14  # keeps a variance positive


@dataclass(frozen=True)
class Errors:
    """One source's, standardised. Arrays are (windows, steps, outputs)."""

    stretch: Stretch
    own: np.ndarray  # (Q,): of the first member
    predicted: np.ndarray
    errors: np.ndarray  # NaN where nothing is scored
    scores: np.ndarray  # the errors over their expected size
    expected: np.ndarray  # that size, in the log's units


def modes_of(
    model: Model, sources: list[Errors], windows_of: Callable[[Errors], tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    found = [windows_of(x) for x in sources]
    steps = min(inputs.shape[1] for _, inputs in found)
    first = np.concatenate([first for first, _ in found])
    inputs = np.concatenate([inputs[:, :steps] for _, inputs in found])
    chosen = np.linspace(0, len(first) - 1, min(len(first), max(_SAMPLE_STEPS // steps, 1))).astype(int)
    return principal_modes(model, first[chosen], inputs[chosen])
