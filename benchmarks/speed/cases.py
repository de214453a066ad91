"""Training problems that ftrnn and its peers share: data, architecture and start."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
from numpy.lib.stride_tricks import sliding_window_view
from pytensor.compile import SharedVariable

from benchmarks.real import datasets
from ftrnn import nn
from ftrnn.data import CartPole, MountainCar, simulate
from ftrnn.optimize import Problem

Values = dict[str, np.ndarray]

# Systems, hidden units, and the thesis's limit on CG steps.
SIMULATED = {
    "cart-pole, 2 systems": ([CartPole(0.5), CartPole(1.0)], 10, 150),
    "cart-pole, 5 systems": ([CartPole(length) for length in (0.5, 0.6, 0.7, 0.8, 0.9)], 20, 150),
    "mountain car": ([MountainCar(0.001), MountainCar(0.003)], 5, 50),
}
NOISY, NOISE = "cart-pole, with noise", 0.05  # two systems; a share of each state's deviation
NAMES = (*SIMULATED, NOISY, "battery")
_BLOCK_WINDOWS = 5  # a block of rows holds at least so many windows end to end


@dataclass
class Case:
    """Data is first rows, inputs, targets, mask and systems, with equally many windows of each system."""

    net: nn.Sensor | nn.Simulator
    training: list[np.ndarray]
    validation: list[np.ndarray]
    thesis_cg_steps: int = 150
    l2: float = 0.0  # on the `decayed` weights, for every method

    @property
    def decayed(self) -> list[SharedVariable]:
        return [x for x in self.net.parameters if x.ndim > 1 and not nn.is_per_system(x)]

    @cached_property
    def problem(self) -> Problem:
        first, inputs, targets, mask, system = symbols = [pt.matrix(), *pt.tensor3s(3), pt.lvector()]
        run = nn.Recurrence(self.net.step, self.net.start, inputs, first=first, system=system)
        penalty = self.l2 * nn.l2(self.decayed) if self.l2 else None
        return Problem(symbols, run, nn.squared_error(targets, mask), penalty=penalty)

    @property
    def values(self) -> Values:
        return {parameter.name: parameter.get_value() for parameter in self.net.parameters}

    def errors(self, snapshots: list[Values]) -> list[float]:
        """The mean squared validation error, by one judge for all."""
        losses = []
        for snapshot in (*snapshots, self.values):  # the last puts the parameters back
            for parameter in self.net.parameters:
                parameter.set_value(snapshot[parameter.name].astype(float))
            losses.append(np.nan_to_num(self._loss(*self.validation), nan=np.inf))
        return (2 * np.array(losses[:-1]) / self.validation[3].sum((1, 2)).mean()).tolist()

    @cached_property
    def _loss(self) -> Callable[..., np.ndarray]:
        problem = self.problem
        return pytensor.function(problem.inputs, problem.cost - problem.penalty, on_unused_input="ignore")


def load(name: str, seed: int, data_folder: Path | None = None) -> Case:
    rng = np.random.default_rng(seed)
    if name == "battery":
        real = datasets.load("battery-0C", data_folder)
        data = _windows(real.sources, real.inputs, real.outputs, 72 + 144, (4000, 250))
        for _, _, _, mask, _ in data:
            mask[:, :72] = 0
            mask /= 144
        net = nn.Sensor(2, 1, 16, 4, nn.Architecture.named("default", simulator=False), rng, memory=36)
        return Case(net, *data, l2=5e-5)  # the estimators' first choice; without it the case is overfitted
    systems, hidden, cg_steps = SIMULATED["cart-pole, 2 systems" if name == NOISY else name]
    logs = {str(at): simulate(system, 20_000, rng) for at, system in enumerate(systems)}
    if name == NOISY:
        logs = {key: _with_noise(each, list(systems[0].states), rng) for key, each in logs.items()}
    inputs, states = systems[0].inputs, systems[0].states
    factors = {"transition": nn.Factored(hidden), "drive": nn.Factored(1)}
    net = nn.Simulator(len(states), 1, hidden, len(systems), rng=rng, **factors)
    data = [
        [outputs[:, 0], driven[:, :-1], outputs[:, 1:], mask[:, 1:], system]
        for _, driven, outputs, mask, system in _windows(logs, inputs, states, 1 + 10, (10_000, 2500))
    ]
    return Case(net, *data, cg_steps)


def _with_noise(logs: list[pd.DataFrame], states: list[str], rng: np.random.Generator) -> list[pd.DataFrame]:
    spread = NOISE * pd.concat(logs)[states].std()
    return [log.assign(**{x: log[x] + rng.normal(0, spread[x], len(log)) for x in states}) for log in logs]


def _windows(
    logs: datasets.Logs, inputs: Sequence[str], outputs: Sequence[str], rows: int, counts: tuple[int, int]
) -> list[list[np.ndarray]]:
    """So many of each system for training, and for validation. That has every fifth block of rows."""
    columns, size = [*inputs, *outputs], max(500, _BLOCK_WINDOWS * rows)
    every = pd.concat([log[columns] for own in logs.values() for log in own])
    mean, spread = every.mean(), every.std()
    chosen: tuple[list, list] = ([], [])
    for own in logs.values():
        scaled = [((log[columns] - mean) / spread).to_numpy() for log in own]
        blocks = [x[at : at + size] for x in scaled for at in range(0, len(x) - rows + 1, size)]
        for held_out, count in enumerate(counts):
            part = [x for at, x in enumerate(blocks) if (at % 5 == 2) == held_out]
            windows = np.concatenate([sliding_window_view(x, rows, 0) for x in part]).swapaxes(1, 2)
            chosen[held_out].append(windows[np.arange(count) * len(windows) // count])
    parts = []
    for windows, count in zip(chosen, counts, strict=True):
        driven, measured = np.split(np.concatenate(windows), [len(inputs)], 2)
        systems, mask = np.arange(len(logs)).repeat(count), 1.0 * ~np.isnan(measured)
        parts.append([driven[:, 0], driven, np.nan_to_num(measured), mask, systems])
    return parts
