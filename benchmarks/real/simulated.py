"""Default simulators: transfer from 156 windows, and the coverage of bands under measurement noise."""

import argparse
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.harness import Journal, Row, show, timed
from ftrnn import DataWarning, Simulator
from ftrnn.data import CartPole, MountainCar, simulate

# Each system's class, its sources' parameter and its targets'.
FLEETS = {
    "cart-pole": (CartPole, (0.5, 0.6, 0.7, 0.8, 0.9), (0.65, 0.85, 1.0)),
    "mountain car": (MountainCar, (0.001, 0.0015, 0.002, 0.0025, 0.003), (0.00175, 0.00275, 0.0035)),
}
_HORIZON = 10
_SOURCE_ROWS, _TARGET_ROWS, _TEST_ROWS = 15_000, 156 + _HORIZON, 20_000
_NOISE = 0.02  # of each state's standard deviation over a long log


def measure(name: str, noise: float, seed: int, jobs: int) -> Row:
    return {"rows": list(_targets(name, noise, seed, jobs))}


def _targets(name: str, noise: float, seed: int, jobs: int) -> Iterator[Row]:
    (kind, sources, targets), rng = FLEETS[name], np.random.default_rng(seed)
    fleet = {str(value): simulate(kind(value), _SOURCE_ROWS, rng, noise=noise) for value in sources}
    states = list(kind.states)
    spread = pd.concat([log for logs in fleet.values() for log in logs])[states].std()

    def fitted(logs: dict, **options: object) -> Simulator:
        return Simulator(kind.inputs, states, seed=seed, **options).fit(logs, jobs=jobs)

    model, seconds = timed(fitted, fleet)
    for value in targets:
        first, *test = simulate(kind(value), _TEST_ROWS + 500, rng, noise=noise)
        few = {"new": first[:_TARGET_ROWS]}
        row = {"target": value, "fit seconds": seconds}
        row["seconds a member"] = timed(model.adapt, few, jobs=1)[1] / model.members

        def error(model: Simulator, system: str, test: list[pd.DataFrame] = test) -> float:
            return float(((model.score(test, system, horizon=_HORIZON)["rmse"] / spread) ** 2).mean())

        row["adapted"] = error(model, "new")
        if noise:
            for horizon in (_HORIZON, 100):
                bands = pd.concat([model.predict(x, "new", horizon=horizon, interval=0.9)[1:] for x in test])
                measured = pd.concat([x[1:] for x in test])
                inside = [measured[x].between(bands[f"{x}_lower"], bands[f"{x}_upper"]) for x in states]
                row[f"coverage, horizon {horizon}"] = float(np.mean(inside))
        else:
            row["target only / adapted"] = error(fitted(few), "new") / row["adapted"]
            pooled = fitted(fleet | few, architecture="pooled", **model.chosen_)
            row["pooled / adapted"] = error(pooled, "new") / row["adapted"]
            row["no prior / adapted"] = error(model.adapt(few, prior=False, jobs=1), "new") / row["adapted"]
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    options, journal = parser.parse_args(), Journal("transfer")
    warnings.simplefilter("ignore", DataWarning)  # 166 rows do not cover the range of the test
    for noise in (0.0, _NOISE):
        rows = [
            {"fleet": name, **row}
            for seed in range(options.seeds)
            for name in FLEETS
            for row in journal.measured(
                {"fleet": name, "noise": noise, "seed": seed}, measure, name, noise, seed, options.jobs
            )["rows"]
        ]
        show(pd.DataFrame(rows).groupby(["fleet", "target"]).median())


if __name__ == "__main__":
    main()
