"""Default ftrnn beside the usual tools on real logs: fitted jointly, or on sources and then adapted."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import RESULTS, Journal, Row, isolated, show, timed
from benchmarks.real import datasets
from benchmarks.real.datasets import Case
from ftrnn import DataWarning, SoftSensor

GROUPS = {"judged": datasets.JUDGED, "development": datasets.DEVELOPMENT, "single": datasets.SINGLE}
_FLEET_PEERS = (
    *("ridge, target only", "ridge, pooled + one-hot", "boosting, pooled", "boosting, pooled + one-hot"),
    *("GRU, pooled + one-hot, 3 seeds", "GRU, fine-tuned"),
)


def ours(name: str, folder: Path, adapting: bool, seed: int, jobs: int) -> Row:
    case = datasets.load(name, folder)
    model, target = SoftSensor(case.inputs, case.outputs, seed=seed), {case.target_name: case.target}
    warnings.simplefilter("ignore", DataWarning)  # these tests go beyond the target's range on purpose
    if adapting:  # several cases have the same sources, and only the adapting is timed
        model.fit(case.sources, jobs=jobs, checkpoints=RESULTS / "sources")
        times = {"seconds a member": timed(model.adapt, target, jobs=1)[1] / model.members}
    else:
        times = {"seconds": timed(model.fit, case.sources | target, jobs=jobs)[1]}
    return {**_tested(model, case), **times, **model.chosen_}


def _tested(model: SoftSensor, case: Case) -> Row:
    predictions = [model.predict(log, case.target_name, interval=0.9) for log in case.test]
    [output], bands = case.outputs, pd.concat(predictions)
    measured = pd.concat(case.test)[output]
    inside = measured.between(bands[f"{output}_lower"], bands[f"{output}_upper"])
    return {"rmse": datasets.rmse(case, predictions), "coverage": inside[measured.notna()].mean()}


def peer(name: str, folder: Path, method: str, seed: int, seconds: float) -> Row:
    from benchmarks.real import peers

    case = datasets.load(name, folder)
    if method == "GRU, same time":
        return {"rmse": datasets.rmse(case, peers.recurrent_within(case, seed, seconds)), "seconds": seconds}
    predictions, seconds = timed(peers.PEERS[method], case, seed)
    return {"rmse": datasets.rmse(case, predictions), "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument(
        "--cases", nargs="+", default=["judged", "single"], help=f"names, or {', '.join(GROUPS)}"
    )
    parser.add_argument(
        "--methods", nargs="+", default=["fit", "adapt", "peers"], choices=["fit", "adapt", "peers"]
    )
    parser.add_argument("--seeds", type=int, default=3, help="of ftrnn; the peers run with the first")
    parser.add_argument("--jobs", type=int, default=1)
    options, journal, rows = parser.parse_args(), Journal("fleets"), []

    def measure(name: str, method: str, seed: int, *work: object) -> None:
        rows.append(journal.measured({"case": name, "method": method, "seed": seed}, isolated, *work))

    for name in (name for group in options.cases for name in GROUPS.get(group, [group])):
        alone, folder = name in datasets.SINGLE, options.data_folder
        for method in (x for x in (["fit"] if alone else ["fit", "adapt"]) if x in options.methods):
            for seed in range(options.seeds):
                measure(
                    name, f"ftrnn {method}", seed, ours, name, folder, method == "adapt", seed, options.jobs
                )
        if "peers" in options.methods:
            taken = [row["seconds"] for row in rows if (row["case"], row["method"]) == (name, "ftrnn fit")]
            for method in ("ridge, target only", "GRU, same time") if alone else _FLEET_PEERS:
                measure(name, method, 0, peer, name, folder, method, 0, np.median(taken or 300))
    table = pd.DataFrame(rows).drop(columns="seed").groupby(["case", "method"], sort=False)
    show(table.median().assign(lowest=table["rmse"].min(), highest=table["rmse"].max()))


if __name__ == "__main__":
    main()
