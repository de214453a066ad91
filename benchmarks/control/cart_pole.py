"""A planner and a policy for a new pole, on a fleet's model that was adapted to it from 156 windows."""

import argparse
import time
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
from scipy.optimize import lsq_linear

from benchmarks.control.policy import near_rest, policy_of
from benchmarks.harness import Row, show
from ftrnn import DataWarning, Simulator
from ftrnn.data import CartPole, simulate

SOURCES, SOURCE_ROWS, TARGET_ROWS = (0.5, 0.6, 0.7, 0.8, 0.9), 15_000, 166
_HORIZON, _TOLERATED = 20, 0.01  # a tilt of so many radians costs as much as the largest force
_STARTS, _STEPS, _FALLEN = 10, 500, np.radians(12)
Planner = Callable[[np.ndarray, np.ndarray], np.ndarray]


def planner_of(model: Simulator, system: str) -> Planner:
    """That of the manual: one bounded Gauss-Newton step from the last plan. It cares for the pole alone."""
    now, plan = pt.vector(), pt.vector()
    plans = pt.tile(plan[:, None], (_HORIZON, 1, 1))
    tilts = pt.diagonal(model.graph(system)(pt.tile(now, (_HORIZON, 1)), plans)[..., 3]) / _TOLERATED
    linearised = pytensor.function(
        [now, plan], [tilts, pytensor.grad(tilts.sum(), plans)[..., 0]], "FAST_COMPILE"
    )

    def improved(state: np.ndarray, plan: np.ndarray) -> np.ndarray:
        errors, slopes = linearised(state, plan)
        matrix, goal = np.vstack([slopes, np.eye(_HORIZON)]), np.pad(slopes @ plan - errors, (0, _HORIZON))
        return lsq_linear(matrix, goal, bounds=(-1, 1), method="bvls").x

    return improved


def balance(improved: Planner, pole: CartPole, rng: np.random.Generator) -> Row:
    [state], plan = near_rest(1, rng), np.zeros(_HORIZON)
    states, began = [], time.process_time()
    while len(states) < _STEPS and abs(np.arcsin(state[3])) < _FALLEN:
        plan = improved(state, plan)
        state, plan = pole.step(state, plan[:1]), np.append(plan[1:], 0)
        states.append(state)
    return {
        "held": abs(np.arcsin(state[3])) < _FALLEN,
        "steps": len(states),
        "rms degrees": np.degrees(np.sqrt(np.mean(np.arcsin(np.array(states)[:, 3]) ** 2))),
        "cart, m": abs(state[0]),
        "ms a move": 1e3 * (time.process_time() - began) / len(states),
    }


def measure(improved: Planner, pole: CartPole) -> Row:
    rng = np.random.default_rng(0)
    improved(np.array(pole.first_state), np.zeros(_HORIZON))  # compiles
    runs = pd.DataFrame(balance(improved, pole, rng) for _ in range(_STARTS))
    return runs.median().to_dict() | {"held": runs["held"].sum()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--poles", type=float, nargs="+", default=[0.65, 1.0])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    rng = np.random.default_rng(options.seed)

    def fitted(logs: dict, **settings: object) -> Simulator:
        return Simulator(CartPole.inputs, CartPole.states, seed=options.seed, **settings).fit(logs, jobs=1)

    fleet = {str(length): simulate(CartPole(length), SOURCE_ROWS, rng) for length in SOURCES}
    model = fitted(fleet)
    pooled = fitted(fleet, architecture="pooled", **model.chosen_)
    for pole in map(CartPole, options.poles):
        few = {"new": simulate(pole, TARGET_ROWS, rng)}
        rivals = {
            "adapted": (model.adapt(few, jobs=1), "new"),
            "target only": (fitted(few), "new"),
            "pooled": (pooled, str(SOURCES[0])),
        }
        rows = {name: measure(planner_of(*rival), pole) for name, rival in rivals.items()}
        began = time.process_time()
        force = policy_of(model, list(fleet), "new", options.seed)
        print(f"the policy took {time.process_time() - began:.0f} s to train")
        rows["policy"] = measure(lambda state, _, force=force: force(state[None])[0], pole)
        show(pd.DataFrame(rows).T.rename_axis(f"pole of {pole.pole_length} m"))


if __name__ == "__main__":
    main()
