"""Swiss groundwater wells: a fleet whose units differ in level far more than each one moves."""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import show
from ftrnn import DataWarning, SoftSensor
from ftrnn.data import read_table

INPUTS, OUTPUT = ["precipitation", "temperature"], "depth"
Wells = dict[str, pd.DataFrame]

_SPANS = (3, 10, 30, 100, 300)  # days, of the ridge's moving means


def split(folder: Path, first_target: int) -> tuple[Wells, Wells, Wells]:
    """The sources, the targets and their tests. Every fourth well in name order is a target."""
    sources, targets, tests = {}, {}, {}
    for at, path in enumerate(sorted((folder / "swiss_wells").glob("*.csv.gz"))):
        log, name = read_table(path, numbers=[*INPUTS, OUTPUT], time="date").set_index("date"), path.name[:-7]
        if at % 4 != first_target:
            sources[name] = _labelled(log["1998":"2014"], log.loc["2000":"2014"].index)
        else:
            targets[name] = _labelled(log["2010":"2014"], log.loc["2013":"2014"].index[::14])
            tests[name] = _labelled(log["2010":"2020"], log.loc["2015":"2020"].index)
    return sources, targets, tests


def _labelled(log: pd.DataFrame, days: pd.Index) -> pd.DataFrame:
    return log.assign(**{OUTPUT: log[OUTPUT].where(log.index.isin(days))})


def error(tests: Wells, predicted: dict[str, np.ndarray]) -> float:
    """The geometric mean of the wells' RMSEs."""
    return float(
        np.exp(
            np.mean(
                [np.log(((log[OUTPUT] - predicted[name]) ** 2).mean()) / 2 for name, log in tests.items()]
            )
        )
    )


def ridge_with_a_prior(sources: Wells, targets: Wells, tests: Wells) -> dict[str, np.ndarray]:
    """On moving means of the weather. The slopes' prior is the sources' mean and covariance.

    Its strength is the one that serves the sources best when they have a target's labels.
    """

    def centred(log: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        features = np.hstack([log[INPUTS].ewm(halflife=span).mean() for span in _SPANS])
        known = log[OUTPUT].notna().to_numpy()
        features -= features[known].mean(0)
        return (
            features,
            features[known],
            (log[OUTPUT] - log[OUTPUT].mean())[known].to_numpy(),
            log[OUTPUT].mean(),
        )

    slopes = {name: np.linalg.lstsq(*centred(log)[1:3])[0] for name, log in sources.items()}

    def predict(log: pd.DataFrame, others: list[np.ndarray], strength: float) -> np.ndarray:
        every, x, y, level = centred(log)
        mean, precision = np.mean(others, 0), strength * y.var() * np.linalg.inv(np.cov(np.transpose(others)))
        return level + every @ (mean + np.linalg.solve(x.T @ x + precision, x.T @ (y - x @ mean)))

    def on_sources(strength: float) -> float:
        few = {name: _labelled(log, log.loc["2007":"2008"].index[::14]) for name, log in sources.items()}
        found = {
            name: predict(log, [x for other, x in slopes.items() if other != name], strength)
            for name, log in few.items()
        }
        return error({name: _labelled(log, log.loc["2009":].index) for name, log in sources.items()}, found)

    strength = min(np.logspace(-2, 2, 9), key=on_sources)
    logs = {name: log.assign(**{OUTPUT: targets[name][OUTPUT]}) for name, log in tests.items()}
    return {name: predict(log, list(slopes.values()), strength) for name, log in logs.items()}


def ours(sources: Wells, targets: Wells, tests: Wells, route: str, seed: int, jobs: int) -> dict[str, float]:
    model, began = SoftSensor(INPUTS, [OUTPUT], seed=seed), time.process_time()
    if route == "fit":
        model.fit(sources | targets, jobs=jobs)
    else:
        model.fit(sources, jobs=jobs).adapt(targets, jobs=jobs)
    seconds, bands = (
        time.process_time() - began,
        {name: model.predict(log, name, interval=0.9) for name, log in tests.items()},
    )
    measured, both = pd.concat(tests)[OUTPUT], pd.concat(bands)
    coverage = measured.between(both[f"{OUTPUT}_lower"], both[f"{OUTPUT}_upper"])[measured.notna()].mean()
    rmse = error(tests, {name: x[OUTPUT].to_numpy() for name, x in bands.items()})
    return {
        "rmse": rmse,
        "coverage": coverage,
        "window": model.chosen_["window"],
        "processor seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--first-target", type=int, default=0, choices=range(4), help="0 is the judged split")
    parser.add_argument("--routes", nargs="+", default=["fit", "adapt"], choices=["fit", "adapt"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    sources, targets, tests = split(arguments.data_folder, arguments.first_target)
    peers = {
        "the labels' mean": {name: log[OUTPUT].mean() for name, log in targets.items()},
        "ridge with a prior": ridge_with_a_prior(sources, targets, tests),
    }
    rows = [{"method": name, "rmse": error(tests, predicted)} for name, predicted in peers.items()]
    for seed in arguments.seeds:
        for route in arguments.routes:
            rows.append(
                {"method": route, "seed": seed, **ours(sources, targets, tests, route, seed, arguments.jobs)}
            )
            print(rows[-1], flush=True)
    show(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
