"""Training problems that ftrnn and its peers share: data, architecture and start."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from benchmarks.real import datasets
from ftrnn import nn
from ftrnn.data import CartPole, MountainCar, simulate
from ftrnn.data.layout import Layout
from ftrnn.data.windows import Frame
from ftrnn.fleet.dataset import Dataset
from ftrnn.fleet.fit.training import standardised
from ftrnn.fleet.kinds import SENSOR, SIMULATOR, Kind
from ftrnn.fleet.logs import Named, fleet_record
from ftrnn.optimize import Problem
from ftrnn.optimize.objective import Objective

Values = dict[str, np.ndarray]

# Systems, hidden units, and the thesis's limit on CG steps.
SIMULATED = {
    "cart-pole, 2 systems": ([CartPole(0.5), CartPole(1.0)], 10, 150),
    "cart-pole, 5 systems": ([CartPole(length) for length in (0.5, 0.6, 0.7, 0.8, 0.9)], 20, 150),
    "mountain car": ([MountainCar(0.001), MountainCar(0.003)], 5, 50),
}
NOISY, NOISE = "cart-pole, with noise", 0.05  # two systems; a share of each state's deviation
NAMES = (*SIMULATED, NOISY, "battery")


@dataclass
class Case:
    """Data is first rows, inputs, targets, mask and systems, with equally many windows of each system."""

    net: nn.Sensor | nn.Simulator
    training: list[np.ndarray]
    validation: list[np.ndarray]
    thesis_cg_steps: int = 150

    @cached_property
    def problem(self) -> Problem:
        first, inputs, targets, mask, system = symbols = [pt.matrix(), *pt.tensor3s(3), pt.lvector()]
        run = nn.Recurrence(self.net.step, self.net.start, inputs, first=first, system=system)
        return Problem(symbols, run, nn.squared_error(targets, mask))

    @property
    def values(self) -> Values:
        return {parameter.name: parameter.get_value() for parameter in self.net.parameters}

    def errors(self, snapshots: list[Values]) -> list[float]:
        """The mean squared validation error, by one judge for all."""
        objective = Objective(self.problem, self.net.parameters, np.float64)
        tiles = list(objective.examples(self.validation).draw(None, np.random.default_rng(0)))
        vectors = [objective.space.pack([x[p.name] for p in self.net.parameters]) for x in snapshots]
        with np.errstate(all="ignore"):
            losses = np.nan_to_num([objective.loss(vector, tiles) for vector in vectors], nan=np.inf)
        return (2 * losses / self.validation[3].sum((1, 2)).mean()).tolist()


def load(name: str, seed: int, data_folder: Path | None = None) -> Case:
    rng = np.random.default_rng(seed)
    if name == "battery":
        real = datasets.load("battery-0C", data_folder)
        data = _windows(real.sources, Layout(real.inputs, real.outputs), SENSOR, (144, 72), (4000, 250))
        for part in data:
            part[3] /= 144
        return Case(
            nn.Sensor(2, 1, 16, 4, nn.Architecture.named("default", simulator=False), rng, memory=36), *data
        )
    systems, hidden, cg_steps = SIMULATED["cart-pole, 2 systems" if name == NOISY else name]
    logs = {str(at): simulate(system, 20_000, rng) for at, system in enumerate(systems)}
    if name == NOISY:
        logs = {key: _with_noise(each, list(systems[0].states), rng) for key, each in logs.items()}
    layout = Layout(systems[0].inputs, systems[0].states)
    factors = {"transition": nn.Factored(hidden), "drive": nn.Factored(1)}
    net = nn.Simulator(len(layout.outputs), 1, hidden, len(systems), rng=rng, **factors)
    return Case(net, *_windows(logs, layout, SIMULATOR, (10, 0), (10_000, 2500)), cg_steps)


def dataset_of(logs: Named, layout: Layout, kind: Kind) -> Dataset:
    return Dataset.of(fleet_record(logs, layout, kind)[0], dict.fromkeys(logs, 1.0), kind)


def _with_noise(logs: list[pd.DataFrame], states: list[str], rng: np.random.Generator) -> list[pd.DataFrame]:
    spread = NOISE * pd.concat(logs)[states].std()
    return [log.assign(**{x: log[x] + rng.normal(0, spread[x], len(log)) for x in states}) for log in logs]


def _windows(
    logs: Named, layout: Layout, kind: Kind, frame: tuple[int, int], counts: tuple[int, int]
) -> list[list[np.ndarray]]:
    data, parts = dataset_of(logs, layout, kind), []
    for held_out, count in zip((False, True), counts, strict=True):
        windows = data.windows(data.rows(0, held_out), Frame(*frame))
        each = [np.flatnonzero(windows.systems == system) for system in range(len(logs))]
        chosen = np.concatenate([own[np.arange(count) * len(own) // count] for own in each])
        first, inputs, outputs, _, systems = (
            np.nan_to_num(column[chosen]) for column in standardised(windows, data)
        )
        parts.append([first, inputs, outputs, windows.mask(chosen), systems])
    return parts
