"""What descriptors give a new system: a battery's temperature, and a cart-pole's length."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import RESULTS, Journal, Row, show
from benchmarks.real import datasets
from benchmarks.real.fleets import tested
from ftrnn import DataWarning, Simulator, SoftSensor
from ftrnn.data import CartPole, simulate

_TEMPERATURES = pd.DataFrame({"celsius": [25, 10, 0, -10, -20]}, ["25C", "10C", "0C", "n10C", "n20C"])
_SOURCES, _TARGETS = (0.5, 0.6, 0.7, 0.8, 0.9), (0.55, 0.65, 0.85, 1.0)


def battery(name: str, folder: Path, seed: int) -> Row:
    """RMSE in mV. A descriptor that is the same for all gives the fleet's average."""
    case, row = datasets.load(name, folder), {}
    for label, table in (("temperature", _TEMPERATURES), ("average", 0 * _TEMPERATURES)):
        model = SoftSensor(case.inputs, case.outputs, seed=seed)
        model.fit(case.sources, descriptors=table, jobs=1, checkpoints=RESULTS / "sources")
        row[f"{label}, no labels"] = tested(model, case)["rmse"]
        row[f"{label}, adapted"] = tested(model.adapt(case.targets, jobs=1), case)["rmse"]
    return row


def cart_pole(seed: int) -> Row:
    """The fleet average's RMSE over the described model's, ten steps ahead and with no labels."""
    rng, states = np.random.default_rng(seed), list(CartPole.states)
    fleet = {str(length): simulate(CartPole(length), 15_000, rng) for length in _SOURCES}
    tests = {str(length): simulate(CartPole(length), 5000, rng) for length in _TARGETS}
    spread = pd.concat([log for logs in fleet.values() for log in logs])[states].std()
    lengths, errors = pd.DataFrame({"length": [*_SOURCES, *_TARGETS]}, [*fleet, *tests]), []
    for table in (0 * lengths, lengths):
        model = Simulator(CartPole.inputs, states, seed=seed)
        model.fit(fleet, descriptors=table, jobs=1, checkpoints=RESULTS / "sources")
        errors.append(((model.score(tests, horizon=10)["rmse"].unstack() / spread) ** 2).mean(axis=1) ** 0.5)
    return (errors[0] / errors[1]).add_prefix("length ").to_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--cases", nargs="+", default=["battery-n20C", "battery-0C", "cart-pole"])
    parser.add_argument("--seeds", type=int, default=3)
    options, journal = parser.parse_args(), Journal("descriptors")
    warnings.simplefilter("ignore", DataWarning)  # the tests go beyond the targets' ranges on purpose
    for name in options.cases:
        work = (cart_pole,) if name == "cart-pole" else (battery, name, options.data_folder)
        rows = [journal.measured({"case": name, "seed": seed}, *work, seed) for seed in range(options.seeds)]
        show(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
