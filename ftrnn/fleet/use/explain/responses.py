"""What the outputs do after a step in each input."""

from dataclasses import dataclass

import numpy as np

from ftrnn.fleet.model.system import System
from ftrnn.fleet.use.explain.point import OperatingPoint

_STEP = 1.0  # up and down, in the input's deviations
_DOUBLINGS = 4
_SETTLED = 0.01  # of the peak: the most that a response may move in its last quarter
_NEGLIGIBLE = 0.05  # of the output's largest response to a usual move of an input


@dataclass(frozen=True)
class Responses:
    """`members` is (members, outputs, inputs, steps), for each unit of the input. It changes at step 0."""

    members: np.ndarray
    spreads: np.ndarray  # of the inputs

    @property
    def steps(self) -> int:
        return self.members.shape[3]

    @property
    def mean(self) -> np.ndarray:
        return self.members.mean(0)

    @property
    def spread(self) -> np.ndarray:
        return self.members.std(0, ddof=1) if len(self.members) > 1 else np.full_like(self.mean, np.nan)

    @property
    def peaks(self) -> np.ndarray:
        return np.abs(self.mean).max(2)

    @property
    def floors(self) -> np.ndarray:
        """The peaks below which a response is negligible."""
        return _NEGLIGIBLE * (self.peaks * self.spreads).max(1, keepdims=True) / self.spreads

    @property
    def settled(self) -> np.ndarray:
        tail = self.mean[..., 3 * self.steps // 4 :]
        still = np.ptp(tail, 2) <= _SETTLED * np.maximum(self.peaks, self.floors)
        return still & np.isfinite(tail).all(2)


def step_responses(system: System, point: OperatingPoint, steps: int | None) -> Responses:
    """By default for as long as they need to settle, within a multiple of what the model was trained on."""
    chosen = system.model.hyperparameters
    shortest = 2 * (chosen.window + chosen.warmup + chosen.memory)
    for length in [steps] if steps else shortest * 2 ** np.arange(_DOUBLINGS + 1):
        responses = Responses(_stepped(system, point, int(length)), point.spreads)
        if responses.settled.all():
            break
    return responses


def held_runs(system: System, point: OperatingPoint, levels: np.ndarray, steps: int) -> np.ndarray:
    """(members, levels, rows, outputs) in the log's units, with each row of `levels` held from row 0 on.

    A soft sensor has rested at the point before that. A simulator starts from the point's state.
    """
    rest, copied = system.kind.first_of(steps, 0), system.kind.lead
    inputs = levels[:, None].repeat(rest + steps, 1)
    inputs[:, :rest] = point.inputs
    runs = np.empty(
        (len(system.dynamics.weights), len(levels), copied + rest + steps, len(system.layout.outputs))
    )
    if copied:
        runs[:, :, :copied] = point.first
    for place, outputs in system.dynamics.run_all(system.own, np.tile(point.first, (len(levels), 1)), inputs):
        runs[:, :, copied:][:, *place] = outputs[:, 0]
    runs, output_map = runs[:, :, rest : rest + steps], system.layout.output_map
    if output_map.is_plain:
        return runs
    # The model maps its members' mean, so they are shifted to lie around that.
    members = output_map.outward(runs)
    return members + (output_map.outward(runs.mean(0)) - members.mean(0))


def _stepped(system: System, point: OperatingPoint, steps: int) -> np.ndarray:
    """A step up less a step down, so that whatever the model does by itself cancels."""
    columns = []
    for at, unit in enumerate(np.eye(len(point.inputs))):
        levels = point.moved(np.outer([_STEP, -_STEP], unit))
        up, down = held_runs(system, point, levels, steps).swapaxes(0, 1)
        columns.append((up - down) / (levels[0, at] - levels[1, at]))
    return np.transpose(columns, (1, 3, 0, 2))
