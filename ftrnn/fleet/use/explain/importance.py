"""How much of each output's movement is lost when one input is held at the operating point."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ftrnn.data.episodes import Episode
from ftrnn.fleet.model.system import System
from ftrnn.fleet.use.explain.point import OperatingPoint
from ftrnn.fleet.use.explain.residuals import predicted
from ftrnn.fleet.use.explain.responses import held_runs

_TRIALS = 128


def importances(system: System, point: OperatingPoint, episodes: Sequence[Episode]) -> np.ndarray:
    """(outputs, inputs): shares that sum to 1. Without a log, the inputs step to random levels."""
    window = system.model.hyperparameters.window
    levels = point.moved(np.random.default_rng(0).standard_normal((_TRIALS, len(point.inputs))))

    def on_the_log(held: np.ndarray) -> np.ndarray:
        changed = (replace(x, inputs=np.where(held, point.inputs, x.inputs)) for x in episodes)
        return system.layout.output_map.outward(
            np.concatenate([predicted(system, x, window) for x in changed])
        )

    def on_steps(held: np.ndarray) -> np.ndarray:
        steps = 2 * window + system.model.hyperparameters.memory
        return np.concatenate(held_runs(system, point, np.where(held, point.inputs, levels), steps).mean(0))

    return _shares(on_the_log if episodes else on_steps, len(point.inputs))


def _shares(run: Callable[[np.ndarray], np.ndarray], inputs: int) -> np.ndarray:
    whole = run(np.zeros(inputs, bool))
    sizes = np.sqrt([np.nansum((run(held) - whole) ** 2, 0) for held in np.eye(inputs, dtype=bool)]).T
    return sizes / sizes.sum(1, keepdims=True)
