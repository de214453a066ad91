"""The real cascaded tanks by the square-root law. Cross-validation on the training log picks the model."""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from benchmarks.harness import Row, show
from benchmarks.real import datasets
from ftrnn import DataWarning, SoftSensor, nn

_BRIM, _UNSCORED = 10, 50


def rates(upper: Any, y: Any, u: Any, **k: Any) -> dict[str, Any]:
    """What rises above the upper brim runs off within a row, and a share of it lands in the lower tank."""
    spill = pt.maximum(upper - _BRIM, 0) / 4
    head = pt.maximum(y - k["empty"], 1e-6)
    return {
        "upper": k["pump"] * (u - k["dead"]) - k["drain"] * pt.sqrt(upper) - spill,
        "y": k["feed"] * pt.sqrt(upper) - k["outlet"] * pt.sqrt(head) + k["caught"] * spill,
    }


def equations(offsets: bool, learned: bool) -> nn.Equations:
    """The offsets are the pump's dead voltage, and the reading of an empty lower tank."""
    flows = dict.fromkeys(["pump", "drain", "feed", "outlet"], nn.Constant(0.05, positive=True))
    zeros = dict.fromkeys(["dead", "empty"], nn.Constant(0) if offsets else 0)
    levels = dict.fromkeys(["upper_0", "y_0"], nn.Constant(5, positive=True, per_system=True))
    ranges = {"upper": (0, _BRIM), "y": (0, _BRIM), "u": (0, 7)}
    term = nn.LearnedTerm(ranges, dict.fromkeys(["upper", "y"], 0.01 if offsets else 0.05))
    return nn.Equations(
        rates,
        {**flows, "caught": nn.Constant(0.5, positive=True), **zeros, **levels},
        start={"upper": "upper_0", "y": "y_0"},
        bounds={"upper": (0, None), "y": (0, _BRIM)},
        step=4,
        learned=term if learned else None,
    )


def measure(case: datasets.Case, design: nn.Equations, seed: int, folder: Path) -> Row:
    [training], [test], began = case.target, case.test, time.process_time()
    model = SoftSensor(case.inputs, case.outputs, architecture=design, seed=seed).fit(training, jobs=1)
    seconds = time.process_time() - began
    # Each member's last validation loss is half its mean squared standardised error on its own fold.
    losses = model.history_.groupby("member")["validation"].last()
    spread = training["y"][: 4 * len(training) // 5].std(ddof=0)
    # The official protocol lets the unscored rows set the state. Only the first levels are a system's own.
    start = pd.read_csv(folder / "cascaded_tanks" / "dataBenchmark.csv", nrows=_UNSCORED)
    model.adapt({"test": start[["uVal", "yVal"]].set_axis(["u", "y"], axis=1)}, jobs=1)
    return {
        "cross-validated": spread * np.sqrt(2 * losses.mean()),
        "test": datasets.rmse(case, [model.predict(test, "system")]),
        "test, state set": datasets.rmse(case, [model.predict(test, "test")]),
        "seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    case = datasets.load("cascaded-tanks", options.data_folder)
    table = pd.DataFrame(
        {"offsets": offsets, "learned": learned}
        | measure(case, equations(offsets, learned), options.seed, options.data_folder)
        for learned in (False, True)
        for offsets in (False, True)
    )
    show(table.assign(chosen=table["cross-validated"] == table["cross-validated"].min()))


if __name__ == "__main__":
    main()
