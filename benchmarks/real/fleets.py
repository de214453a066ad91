"""Default ftrnn beside the usual tools on real logs: fitted jointly, or on sources and then adapted."""

import argparse
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import RESULTS, Journal, Row, isolated, show
from benchmarks.real import datasets
from benchmarks.real.datasets import Case
from ftrnn import DataWarning, SoftSensor, nn

GROUPS = {"judged": datasets.JUDGED, "development": datasets.DEVELOPMENT, "single": datasets.SINGLE}
ARCHITECTURES = {
    "rnn+id": "rnn+id",
    "ftrnn": "ftrnn",
    "factored": replace(nn.Architecture.named("default", simulator=False), transition=nn.Factored()),
}
PEERS = ("ridge", "boosting", "gru", "pastas")
_DETERMINISTIC = ("ridge", "boosting", "pastas")
_USUAL_SECONDS = 40.0  # for a GRU, if ftrnn is not run


def ours(name: str, folder: Path, method: str, seed: int, memory: int | None) -> Row:
    case, began = datasets.load(name, folder), time.process_time()
    design = ARCHITECTURES.get(method, "default")
    model = SoftSensor(case.inputs, case.outputs, architecture=design, memory=memory, seed=seed)
    warnings.simplefilter("ignore", DataWarning)  # these tests go beyond the target's range on purpose
    if method == "adapt":  # several cases have the same sources, and only the adapting is timed
        model.fit(case.sources, jobs=1, checkpoints=RESULTS / "sources")
        began = time.process_time()
        model.adapt(case.targets, jobs=1)
    else:
        model.fit(case.sources | case.targets, jobs=1)
    seconds, factored = time.process_time() - began, "transition" in dict(model.describe())
    return {**tested(model, case), "seconds": seconds, **model.chosen_, "factored": float(factored)}


def tested(model: SoftSensor, case: Case) -> Row:
    predictions = [model.predict(x, name, interval=0.9) for name, logs in case.tests.items() for x in logs]
    output, bands = case.outputs[0], pd.concat(predictions)
    measured = pd.concat(case.test)[output]
    inside = measured.between(bands[f"{output}_lower"], bands[f"{output}_upper"])
    expected = model.expected_errors()["rmse"].xs(output, level="output")[list(case.targets)]
    promised = {"expected": np.exp(np.log(expected).mean()), "coverage": inside[measured.notna()].mean()}
    return _errors(case, predictions) | promised


def peer(name: str, folder: Path, method: str, seed: int, seconds: float) -> Row:
    from benchmarks.real import peers

    case, began = datasets.load(name, folder), time.process_time()
    predictions = peers.recurrent(case, seed, seconds) if method == "gru" else getattr(peers, method)(case)
    return {**_errors(case, predictions), "seconds": time.process_time() - began}


def _errors(case: Case, predictions: list) -> Row:
    """A single system's tests are also reported one by one."""
    each = [] if case.sources else datasets.errors(case, predictions)
    apart = {f"test {at}": float(np.sqrt(np.mean(x**2))) for at, x in enumerate(each, 1) if len(each) > 1}
    return {"rmse": datasets.rmse(case, predictions), **apart}


def main() -> None:
    parser, methods = argparse.ArgumentParser(description=__doc__), ["fit", "adapt", *ARCHITECTURES, *PEERS]
    parser.add_argument("data_folder", type=Path)
    parser.add_argument(
        "--cases", nargs="+", default=["judged", "single"], help=f"names, or {', '.join(GROUPS)}"
    )
    parser.add_argument("--methods", nargs="+", default=methods, choices=methods)
    parser.add_argument("--seeds", type=int, default=3)
    options, journal, rows = parser.parse_args(), Journal("fleets"), []

    def measure(name: str, method: str, seed: int) -> Row:
        fits = [row for row in rows if (row["case"], row["method"]) == (name, "fit")]
        if method in PEERS:
            given = float(np.median([row["seconds"] for row in fits] or _USUAL_SECONDS))
        else:  # only the default searches for linear states, so its factored twin is given the same
            given = fits[-1]["memory"] if fits and method == "factored" else None
        arguments = peer if method in PEERS else ours, name, options.data_folder, method, seed, given
        return journal.measured({"case": name, "method": method, "seed": seed}, isolated, *arguments)

    for seed in range(options.seeds):
        for name in (name for group in options.cases for name in GROUPS.get(group, [group])):
            unfit = ["adapt", *ARCHITECTURES] * (name in datasets.SINGLE) + ["pastas"] * ("wells" not in name)
            for method in options.methods:
                if method not in unfit and not (seed and method in _DETERMINISTIC):
                    rows.append(measure(name, method, seed))
    table = pd.DataFrame(rows).drop(columns="seed").groupby(["case", "method"])
    show(table.median().assign(lowest=table["rmse"].min(), highest=table["rmse"].max()))


if __name__ == "__main__":
    main()
