"""Simulated event logs: cases of a random business process, with choices, loops and parallel work."""

from collections.abc import Callable, Sequence

import numpy as np

Process = Callable[[np.random.Generator], list[str]]


def random_process(activities: Sequence[str], design: np.random.Generator) -> Process:
    """A process tree. `design` draws its shape, and the generator that it is called with draws a case."""
    if len(activities) == 1:
        return lambda rng: [activities[0]]
    cut = int(design.integers(1, len(activities)))
    first, second = (random_process(part, design) for part in (activities[:cut], activities[cut:]))
    chance = design.uniform(0.05, 0.5)

    def sequence(rng: np.random.Generator) -> list[str]:
        return first(rng) + second(rng)

    def choice(rng: np.random.Generator) -> list[str]:
        return first(rng) if rng.random() < chance else second(rng)

    def loop(rng: np.random.Generator) -> list[str]:
        return first(rng) + [
            x for _ in range(rng.geometric(1 - chance) - 1) for x in second(rng) + first(rng)
        ]

    def parallel(rng: np.random.Generator) -> list[str]:
        branches = first(rng), second(rng)
        turns = rng.permutation([0] * len(branches[0]) + [1] * len(branches[1]))
        return [branches[turn].pop(0) for turn in turns]

    return (sequence, choice, loop, parallel)[design.choice(4, p=[0.55, 0.2, 0.1, 0.15])]


def simulated_log(activities: int, cases: int, seed: int, lost: float = 0.01) -> list[list[str]]:
    """Cases of one process. As in real logs, a share of the events is `lost`."""
    rng = np.random.default_rng(seed)
    process = random_process([f"task {number}" for number in range(activities)], rng)
    return [[event for event in process(rng) if rng.random() >= lost] for _ in range(cases)]
