"""One fit of the thesis's chapter 4, on simulated systems."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.harness import Row
from benchmarks.paper.effort import THESIS_UPDATES, Training
from benchmarks.paper.networks import Network, architecture, joined, network
from benchmarks.paper.windows import USUAL, Role, SetUp, Simulation, simulated
from ftrnn import nn

AMPLE = 10_000  # training windows of a source
SIZES = (10_000, 5000, 2500, 1250, 625, 312, 156)  # and of a target


@dataclass(frozen=True)
class Design:
    """The thesis's settings for one experiment. Those from `cg_steps` on are for its optimiser."""

    simulation: Simulation
    hidden: int
    ranks: tuple[int, int]
    cg_steps: int
    updates: int = THESIS_UPDATES
    curvature_batch: int = 5000
    gradient_batch: int | None = None


@dataclass(frozen=True)
class Fit:
    """Train on `systems`, the last with `windows` examples. Test on `tested`, after any `transfer`."""

    design: Design
    model: str
    systems: tuple[float, ...]  # pole lengths or gravities
    windows: int
    tested: tuple[float, ...]
    draw: int
    start: int
    training: Training
    test_windows: int
    upsampled: bool = True
    penalty: float = 0.0
    transfer: int = 0  # windows to adapt on
    set_up: SetUp = USUAL

    def run(self, _: Path | None) -> Row:
        design, sizes = self.design, [*[AMPLE] * (len(self.systems) - 1), self.windows]
        net, shape = network(self.model, True), architecture(self.model, True, design.ranks)
        states = len(design.simulation.system(self.systems[0]).states)
        rng = np.random.default_rng([self.draw, self.start])
        net.start_as(nn.Simulator(states, 1, design.hidden, len(sizes), shape, rng), self.penalty)
        row = self._train(net, net.parameters, self.systems, sizes, rng)
        sources, tests = [x.get_value() for x in net.own], []
        for value in self.tested:
            adapting = {}
            if self.transfer and net.own:
                for parameter, values in zip(net.own, sources, strict=True):
                    parameter.set_value(np.repeat(values.mean(0)[None], len(values), 0))
                adapting["adapting seconds"] = self._train(net, net.own, [value], [self.transfer], rng)[
                    "seconds"
                ]
            tests.append(self._test(net, value) | adapting)
        return row | {"tests": tests}

    def _train(
        self,
        net: Network,
        parameters: list,
        systems: Sequence[float],
        sizes: Sequence[int],
        rng: np.random.Generator,
    ) -> Row:
        design, weights = self.design, [1 / size if self.upsampled else 1 for size in sizes]
        data = [
            joined(
                [
                    simulated(design.simulation, value, size // part, role, self.draw, self.set_up)
                    for value, size in zip(systems, sizes, strict=True)
                ],
                weights,
            )
            for role, part in ((Role.TRAINING, 1), (Role.VALIDATION, 2))
        ]
        limits = ("updates", "cg_steps", "curvature_batch", "gradient_batch")
        return net.train(parameters, data, self.training, rng, **{x: getattr(design, x) for x in limits})

    def _test(self, net: Network, value: float) -> Row:
        test = simulated(self.design.simulation, value, self.test_windows, Role.TEST, self.draw, self.set_up)
        predicted = net.predict(test.first, test.inputs, 0 if self.transfer else len(self.systems) - 1)
        return {"tested": value, "error": 0.5 * np.mean((predicted - test.targets) ** 2)}
