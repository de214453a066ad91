"""The buildings from their raw files to a scored model by commands alone, with and without `--clock`.

All buildings with electricity in 2018 are fitted on that year, and scored on 2019.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Journal, Row, processor_seconds, show
from ftrnn import InputError

INPUTS = {
    "plain": "--inputs temperature,solar,hour,weekend",
    "week": "--inputs temperature,solar,hour,weekend --clock week",
    "clock-only": "--inputs temperature,solar --clock day,week",
}
FIT = "--outputs electricity --time-column time --end 2019-01-01 --skip-unusable"
SCORE = "--start 2019-01-01 --end 2020-01-01 --skip-unusable --ridge --json"


def ftrnn(*arguments: str) -> str:
    """What the command prints. Its warnings are of the buildings that it skips, and of frozen meters."""
    done = subprocess.run([sys.executable, "-m", "ftrnn", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"ftrnn {arguments[0]} failed: {done.stderr[-1000:]}")
    return done.stdout


def measure(logs: list[str], flags: list[str]) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        model, began = str(Path(folder, "campus")), processor_seconds()
        ftrnn("fit", *logs, *FIT.split(), *flags, "--jobs", "1", "-o", model)
        seconds = processor_seconds() - began
        scores = pd.DataFrame(json.loads(ftrnn("score", model, *logs, *SCORE.split())))
    errors = np.exp(np.log(scores[["rmse", "ridge"]]).mean())
    return {"buildings": len(scores), **errors, "fit seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=list(INPUTS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--files", type=int, help="only the first so many, in name order")
    parser.add_argument("--flags", default="", help='more for the fit, as in --flags="--members 1"')
    given = parser.parse_args()
    folder = given.data_folder / "cambridge_buildings"
    if not (logs := sorted(map(str, folder.glob("*.csv.gz")))[: given.files]):
        raise InputError(f"{folder} has no .csv.gz files.")
    journal, rows = Journal("buildings"), []
    for seed in range(given.seeds):
        for name in given.inputs:
            flags = f"{INPUTS[name]} --seed {seed} {given.flags}".split()
            labels = {"inputs": name, "seed": seed, "files": len(logs), "flags": given.flags}
            rows.append(journal.measured(labels, measure, logs, flags))
    print("Geometric means over the buildings of the RMSE in kWh; medians over the seeds.")
    show(
        pd.DataFrame(rows)
        .groupby("inputs", sort=False)[["buildings", "rmse", "ridge", "fit seconds"]]
        .median()
    )


if __name__ == "__main__":
    main()
