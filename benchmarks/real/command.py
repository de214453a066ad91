"""Turbine spread from files, through `ftrnn fit` and `ftrnn predict` with default settings."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.harness import peak_gigabytes, timed
from benchmarks.real import datasets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    case = datasets.load("turbine-spread-2015", parser.parse_args().data_folder)
    with tempfile.TemporaryDirectory() as folder:

        def ftrnn(*arguments: str) -> float:
            return timed(subprocess.run, [sys.executable, "-m", "ftrnn", *arguments], cwd=folder, check=True)[
                1
            ]

        logs = {
            f"{name}.csv": log for name, [log] in (case.sources | {case.target_name: case.target}).items()
        }
        for name, log in logs.items():
            log.to_csv(Path(folder, name), index=False)
        fitting = ftrnn("fit", *logs, "--inputs", ",".join(case.inputs), "--outputs", "NOX", "-o", "model")
        predicting = ftrnn("predict", "model", f"{case.target_name}.csv", "-o", "out.csv")
        rmse = datasets.rmse(case, [pd.read_csv(Path(folder, "out.csv"))])
    print(f"RMSE {rmse:.2f} {case.unit}; fit {fitting:.0f} s, predict {predicting:.1f} s")
    print(f"largest process: {peak_gigabytes():.2f} GB")


if __name__ == "__main__":
    main()
