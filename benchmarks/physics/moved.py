"""Whether `monitor` names the constant that has moved, on the simulated rooms and springs."""

import argparse
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.harness import Row, show
from benchmarks.physics.constants import PLANTS, simulated
from ftrnn import DataWarning

_SOURCES, _ROWS, _ONSET = 4, 600, 300
_SHARES = (-0.2, 0.2)


def trials(plant: str, noise: str, seed: int) -> Iterator[Row]:
    """Each constant moves in turn, in one system. So does the reading's offset, and last nothing."""
    (estimator, outputs, equations), rng = PLANTS[plant], np.random.default_rng(seed)
    typical = {name: x.value for name, x in equations.constants.items()}
    own = [name for name, x in equations.constants.items() if x.per_system]
    fleet = [typical | {name: typical[name] * rng.uniform(0.8, 1.2) for name in own} for _ in range(_SOURCES)]
    logs = {str(at): simulated(plant, noise, x, _ROWS, rng) for at, x in enumerate(fleet)}
    model = estimator(["drive"], outputs, architecture=equations, members=1).fit(logs, jobs=1)
    for cause, share in ((x, share) for x in (*typical, "offset", "nothing") for share in _SHARES):
        true, step = dict(fleet[0]), share * (np.arange(_ROWS) >= _ONSET)
        if cause in true:
            true[cause] *= 1 + step
        log = simulated(plant, noise, true, _ROWS, rng)
        log[outputs[0]] += step * (cause == "offset")
        found = model.monitor({"0": log}).table.iloc[0]
        is_named = found["kind"] == (f"constant {cause}" if cause in true else cause)
        yield {
            "plant": plant,
            "moved": cause,
            "logs": 1,
            "alarms": found["alarm"],
            "named": is_named,
            "size / true": found["size"] / share if is_named else np.nan,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleets", type=int, default=5, help="of each plant and noise")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    seeds = range(options.seed, options.seed + options.fleets)
    cases = [(plant, noise, seed) for plant in PLANTS for noise in ("white", "lasting") for seed in seeds]
    table = pd.DataFrame(row for case in cases for row in trials(*case))
    sums = dict.fromkeys(["logs", "alarms", "named"], "sum")
    show(table.groupby(["plant", "moved"], sort=False).agg({**sums, "size / true": "median"}))


if __name__ == "__main__":
    main()
