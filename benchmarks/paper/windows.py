"""The windows that chapter 4 learns from, in raw units. A smaller set is the start of a larger one."""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ftrnn.data import CartPole, MountainCar, simulate

STEPS = 10
CART, CAR = "cart-pole", "mountain car"
_WALLS = (-1.2, 0.6)


class Role(IntEnum):
    TRAINING = 0
    VALIDATION = 1
    TEST = 2


class Windows(NamedTuple):
    first: np.ndarray  # (windows, columns)
    inputs: np.ndarray  # (windows, steps, inputs)
    targets: np.ndarray  # (windows, steps, outputs)


@dataclass(frozen=True)
class Simulation:
    name: str
    policy: Literal["walk", "iid"] = "walk"
    episode: int = 500

    def system(self, value: float) -> CartPole | MountainCar:
        """From its pole length or its gravity."""
        return CartPole(value) if self.name == CART else MountainCar(value, stops_at_walls=False)

    def meets_wall(self, windows: Windows) -> np.ndarray:
        positions = np.column_stack([windows.first[:, 0], windows.targets[..., 0]])
        return np.isin(positions, _WALLS if self.name == CAR else ()).any(1)


@dataclass(frozen=True)
class SetUp:
    """Two choices that the thesis leaves open."""

    block: int | None = None  # consecutive windows from anywhere in an episode; None for all of it
    walls: bool = True  # whether windows that meet a wall are kept

    def __str__(self) -> str:
        return (f"blocks of {self.block}" if self.block else "consecutive") + ", no walls" * (not self.walls)


USUAL = SetUp()
SET_UPS = {CART: [USUAL, SetUp(5)], CAR: [SetUp(x, walls) for walls in (True, False) for x in (None, 5)]}


@lru_cache(maxsize=48)
def simulated(
    simulation: Simulation, value: float, count: int, role: Role, draw: int, set_up: SetUp = USUAL
) -> Windows:
    """No two roles, draws or systems share an episode. A test always runs along whole episodes."""
    block, drawn = None if role is Role.TEST else set_up.block, count
    while True:
        windows = _cut(
            simulation, value, drawn, np.random.default_rng([draw, role, round(value * 1e9)]), block
        )
        kept = np.flatnonzero(set_up.walls | ~simulation.meets_wall(windows))[:count]
        if len(kept) == count:
            return Windows(*(x[kept] for x in windows))
        drawn *= 2


def _cut(
    simulation: Simulation, value: float, count: int, rng: np.random.Generator, block: int | None
) -> Windows:
    (moves, places), length = rng.spawn(2), simulation.episode
    block = block or length - STEPS
    rows = -(-count // block) * length
    episodes = simulate(
        simulation.system(value), rows, moves, policy=simulation.policy, episode_length=length
    )
    starts = places.integers(0, length - STEPS - block + 1, len(episodes))
    blocks = [x.to_numpy()[at : at + block + STEPS] for x, at in zip(episodes, starts, strict=True)]
    cut = np.concatenate(sliding_window_view(np.array(blocks), STEPS + 1, 1))[:count].swapaxes(1, 2)
    return Windows(cut[:, 0, :-1], cut[:, :-1, -1:], cut[:, 1:, :-1])
