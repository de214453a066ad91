"""One fit of the thesis's chapter 4, on simulated systems."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.harness import Row
from benchmarks.paper.effort import Effort
from benchmarks.paper.networks import Network, architecture, joined, network
from ftrnn import nn
from ftrnn.data import CartPole, MountainCar, simulate

STEPS = 10
AMPLE = 10_000  # training windows of a source
_BLOCK = 26  # consecutive windows
_KINDS = {"cart-pole": CartPole, "mountain car": MountainCar}


@dataclass(frozen=True)
class Setup:
    """A row of the paper's settings."""

    name: str
    hidden: int
    ranks: tuple[int, int]
    cg_steps: int
    policy: str = "walk"
    episode: int = 500
    test: int = 100_000
    updates: int = 10_000
    curvature_batch: int = 5000
    gradient_batch: int | None = None


@dataclass(frozen=True)
class Fit:
    """Train on `systems`, the last with `windows` examples. Test on `tested`, after any `transfer`."""

    setup: Setup
    model: str
    systems: tuple[float, ...]  # pole lengths or gravities
    windows: int
    tested: tuple[float, ...]
    restart: int
    effort: Effort
    upsampled: bool = True
    penalty: float = 0.0
    transfer: int = 0  # windows to adapt on

    def run(self, _: Path | None) -> Row:
        setup, sizes = self.setup, [*[AMPLE] * (len(self.systems) - 1), self.windows]
        training, validation = (
            [
                examples(setup, value, size // part, role)
                for value, size in zip(self.systems, sizes, strict=True)
            ]
            for role, part in enumerate((1, 2))
        )
        weights = [AMPLE / size if self.upsampled else 1 for size in sizes]
        net, design = network(self.model, True), architecture(self.model, True, setup.ranks)
        states = training[0][0].shape[1]
        net.start_as(nn.Simulator(states, 1, setup.hidden, len(sizes), design, self.restart), self.penalty)
        row: Row = self._train(net, net.parameters, joined(training, weights), joined(validation, weights))
        sources, errors, seconds = [x.get_value() for x in net.own], [], []
        for value in self.tested:
            if self.transfer and net.own:
                for parameter, values in zip(net.own, sources, strict=True):
                    parameter.set_value(np.repeat(values.mean(0)[None], len(values), 0))
                few = [
                    examples(setup, value, self.transfer // part, role) for role, part in enumerate((1, 2))
                ]
                seconds.append(self._train(net, net.own, *(joined([part], [1]) for part in few))["seconds"])
            first, actions, targets = examples(
                setup, value, setup.test // (1 if self.effort.whole else 10), 2
            )
            predicted = net.predict(first, actions, 0 if self.transfer else len(sizes) - 1)
            errors.append(float(0.5 * np.mean((predicted - targets) ** 2)))
        return row | {"errors": errors, "adapting seconds": seconds}

    def _train(self, net: Network, parameters: list, *data: list[np.ndarray]) -> Row:
        limits = {
            name: getattr(self.setup, name) for name in ("cg_steps", "curvature_batch", "gradient_batch")
        }
        settings = self.effort.settings(self.setup.updates, **limits)
        return net.train(parameters, *data, settings, self.restart, self.effort.seconds)


@lru_cache(maxsize=64)
def examples(setup: Setup, value: float, count: int, role: int) -> tuple[np.ndarray, ...]:
    """First states, actions and later states. Training (role 0), validation and test share no episode."""
    rng = np.random.default_rng([role, round(value * 1e9)])
    block = _BLOCK if role < 2 else setup.episode - STEPS
    episodes = _episodes(setup, value, -(-count // block), rng)
    starts = rng.integers(0, setup.episode - STEPS - block + 1, len(episodes))
    blocks = [episode[start : start + block + STEPS] for episode, start in zip(episodes, starts, strict=True)]
    mean, spread = _scaling(setup)
    windows = np.concatenate(sliding_window_view((blocks - mean) / spread, STEPS + 1, 1))[:count].swapaxes(
        1, 2
    )
    return tuple(map(np.ascontiguousarray, (windows[:, 0, :-1], windows[:, :-1, -1:], windows[:, 1:, :-1])))


def _episodes(setup: Setup, value: float, count: int, rng: np.random.Generator) -> np.ndarray:
    system = _KINDS[setup.name](value)
    return np.array(
        simulate(system, count * setup.episode, rng, policy=setup.policy, episode_length=setup.episode)
    )


@lru_cache
def _scaling(setup: Setup) -> tuple[np.ndarray, np.ndarray]:
    """Of a separate run of the standard system, so that all of an experiment's errors have one unit."""
    standard = {"cart-pole": 0.5, "mountain car": 0.001}[setup.name]
    rows = np.concatenate(_episodes(setup, standard, 40, np.random.default_rng(3)))
    return rows.mean(0), rows.std(0)
