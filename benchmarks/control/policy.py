"""The manual's policy: shared weights, and four gains for each pole, trained through a fleet's models."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from ftrnn import Simulator, nn
from ftrnn.optimize import HessianFree, Problem, Settings

_READ = [0, 1, 3, 4]  # the cart's position and velocity, and the pole's sine and angular velocity
_USUAL, _TOLERATED = [1, 0.3, 0.03, 0.1], [10, 3, 0.01, 0.3]
_RUNS, _STEPS, _UPDATES = 32, (10, 40), 15


def near_rest(count: int, rng: np.random.Generator) -> np.ndarray:
    position, velocity, angle, spin = rng.uniform(-0.05, 0.05, (4, count))
    return np.column_stack([position, velocity, np.cos(angle), np.sin(angle), spin])


def policy_of(model: Simulator, sources: Sequence[str], new: str, seed: int) -> Callable[[np.ndarray], Any]:
    """Trained on the sources' models. The new pole's model then sets only its gains."""
    plant, rng = model.cell([*sources, new]), np.random.default_rng(seed)
    net = nn.MLP([4, 4, 1], output_activation="tanh", rng=rng)
    gains = nn.parameter(np.ones((len(sources) + 1, 4)), "gains", per_system=True)

    def policy(readings: Any, system: Any) -> Any:
        return net(readings[:, _READ] / _USUAL * gains[system])

    def step(state: tuple, push: Any, system: Any) -> tuple[tuple, Any]:
        force = policy(state[0], system)
        hidden, readings = plant.step(state[1:], force + push, system)
        return (readings, *hidden), pt.concatenate([readings[:, _READ] / _TOLERATED, force], 1)

    data = first, pushes, system = pt.matrix(), pt.tensor3(), pt.lvector()
    loop = nn.Recurrence(step, lambda x, at: (x, *plant.start(x, at)), pushes, first=first, system=system)
    penalty = 0.1 * nn.l2([gains - 1]) + 1e-3 * nn.l2(net.parameters)
    problem = Problem(data, loop, lambda errors: (errors**2).mean((1, 2)), penalty=penalty)

    def train(parameters: list, poles: Sequence[int], steps: int) -> None:
        systems = np.repeat(poles, _RUNS)
        runs = [near_rest(len(systems), rng), 0.3 * rng.standard_normal((len(systems), steps, 1)), systems]
        HessianFree(problem, parameters, Settings(max_updates=_UPDATES)).fit(runs)

    for steps in _STEPS:
        train([*net.parameters, gains], range(len(sources)), steps)
    train([gains], [len(sources)], _STEPS[-1])
    return pytensor.function([first], policy(first, len(sources)), "FAST_COMPILE")
