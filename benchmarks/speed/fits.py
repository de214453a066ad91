"""Processor time and test error of default fits, beside those of another version of ftrnn."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Journal, show
from benchmarks.real import datasets
from benchmarks.speed.trees import HERE, measured_in, version

CASES = ("coupled-drives", "turbine-spread-2015", "battery-0C", "beijing-Dingling", "silverbox")
# Folder, training files, test files, and the rows that may set the state.
_SINGLE = {
    "silverbox": ("silverbox", "train.*", "test_multisine.*", 50),
    "coupled-drives": ("coupled_drives", "train_*", "test_*", 10),
}


def arguments_of(name: str, data_folder: Path) -> tuple:
    """Those of `measurements.fit`, but for the seed."""
    if name not in _SINGLE:
        case = datasets.load(name, data_folder)
        logs = case.sources | {case.target_name: case.target}
        return list(case.inputs), case.outputs[0], logs, case.target_name, case.test
    folder, *patterns, unscored = _SINGLE[name]
    training, tests = ([*map(pd.read_csv, sorted((data_folder / folder).glob(x)))] for x in patterns)
    tests = [log.assign(y=log["y"].where(log.index >= unscored)) for log in tests]
    return ["u"], "y", {name: training}, name, tests


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("other", type=Path, help="a checkout of the version to compare with")
    parser.add_argument("--cases", nargs="+", default=CASES)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--only", choices=["other", "this"], help="measure one side; the journal keeps it")
    options, journal, rows = parser.parse_args(), Journal("fits"), []
    trees = {"other": options.other, "this": HERE}
    for seed in range(options.seeds):
        for name in options.cases:
            arguments = arguments_of(name, options.data_folder)
            for side in [options.only] if options.only else trees:
                labels = {"case": name, "version": version(trees[side]), "seed": seed}
                row = journal.measured(labels, measured_in, trees[side], "fit", *arguments, seed)
                rows.append(row | {"side": side})
    logs = pd.DataFrame(rows).set_index(["case", "side"])[["seconds", "rmse"]].map(np.log)
    table = logs.groupby(["case", "side"], sort=False).mean().map(np.exp).unstack(sort=False)
    if not options.only:
        table["sooner"] = table["seconds", "other"] / table["seconds", "this"]
        table["error ratio"] = table["rmse", "this"] / table["rmse", "other"]
    show(table)


if __name__ == "__main__":
    main()
