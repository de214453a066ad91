"""Processor time and test error of default fits, beside those of another version of ftrnn."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import HERE, Journal, show, version
from benchmarks.real import datasets
from benchmarks.speed.trees import measured_in

CASES = ("coupled-drives", "turbine-spread-2015", "battery-0C", "beijing-Dingling", "silverbox")


def arguments_of(name: str, data_folder: Path) -> tuple:
    """Those of `measurements.fit`, but for the seed."""
    case = datasets.load(name, data_folder)
    tests = case.test[:1] if name == "silverbox" else case.test  # its multisine
    return list(case.inputs), case.outputs[0], case.sources | case.targets, case.target_name, tests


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
        table["seconds", "ratio"] = table["seconds", "other"] / table["seconds", "this"]
        table["rmse", "ratio"] = table["rmse", "this"] / table["rmse", "other"]
    show(table)


if __name__ == "__main__":
    main()
