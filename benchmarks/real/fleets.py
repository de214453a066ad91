"""The scoreboard: default ftrnn beside the usual tools on real logs.

The method `fit` learns sources and targets together, and `adapt` learns the sources and then adapts. A case's
*route* is the one that its protocol states.
"""

import argparse
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import RESULTS, Journal, Row, digest, isolated, show, version
from benchmarks.real import datasets
from benchmarks.real.datasets import Case
from ftrnn import DataWarning, SoftSensor, load, nn

GROUPS = {"judged": datasets.JUDGED, "development": datasets.DEVELOPMENT, "single": datasets.SINGLE}
ARCHITECTURES = {
    "rnn+id": "rnn+id",
    "ftrnn": "ftrnn",
    "factored": replace(nn.Architecture.named("default", simulator=False), transition=nn.Factored()),
}
PEERS = ("ridge", "boosting", "gru", "pastas")
# The best of several short runs of such peers, made outside this suite and picked by their test error.
FLOORS = {
    **{"turbine-first-2015": 6.87, "turbine-spread-2015": 4.51, "battery-0C": 46, "battery-n20C": 98},
    **{"beijing-Dingling": 26.2, "wells-0": 0.574},
    **{"greenhouses-known": 2.11, "greenhouses-new": 2.44, "trips-known": 0.716, "trips-new": 0.663},
    **{"buildings-known": 10.85, "buildings-new": 6.19, "substations-known": 5.65, "substations-new": 10.3},
}
_THIRDS = ("low", "middle", "high")
_PEERS_SOURCE = ("peers.py", "gru.py", "datasets.py", "known_and_new.py")


def route(name: str) -> str:
    return "adapt" if name.endswith("-new") else "fit"


def fitted_on_sources(case: Case, seed: int) -> tuple[SoftSensor, float]:
    """With the processor seconds that it took. Several cases have the same sources, so it is stored."""
    key = digest_of_logs(case)
    path, journal = RESULTS / "sources" / f"{key}-{seed}-{version()}.ftrnn", Journal("sources")

    def fit() -> Row:
        began = time.process_time()
        model = SoftSensor(case.inputs, case.outputs, seed=seed).fit(case.sources, jobs=1)
        seconds = time.process_time() - began
        path.parent.mkdir(exist_ok=True)
        model.save(path)
        return {"seconds": seconds}

    seconds = journal.measured({"sources": key, "seed": seed}, fit)["seconds"]
    return load(path), seconds


def digest_of_logs(case: Case) -> str:
    logs = pd.concat([log for logs in case.sources.values() for log in logs])
    return f"{pd.util.hash_pandas_object(logs).sum():x}"


def ours(name: str, folder: Path, method: str, seed: int, memory: int | None) -> Row:
    case = datasets.load(name, folder)
    warnings.simplefilter("ignore", DataWarning)  # these tests go beyond the target's range on purpose
    if method == "adapt":  # only the adapting is timed
        model, _ = fitted_on_sources(case, seed)
        began = time.process_time()
        model.adapt(case.targets, jobs=1)
        seconds = time.process_time() - began
    elif method == "fit" and not case.targets:
        model, seconds = fitted_on_sources(case, seed)
    else:
        design, began = ARCHITECTURES.get(method, "default"), time.process_time()
        model = SoftSensor(case.inputs, case.outputs, architecture=design, memory=memory, seed=seed)
        model.fit(case.sources | case.targets, jobs=1)
        seconds = time.process_time() - began
    factored = "transition" in dict(model.describe())
    return {**tested(model, case), "seconds": seconds, **model.chosen_, "factored": float(factored)}


def tested(model: SoftSensor, case: Case) -> Row:
    """The bands' coverage is also given for each third of a test log's predicted levels."""
    with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
        runs = [model.predict(x, name, interval=0.9) for name, logs in case.tests.items() for x in logs]
    pairs = zip(runs, case.test, strict=True)
    labels = pd.concat(_covered(run, log[x].dropna()) for run, log in pairs for x in case.scored)
    thirds = labels.groupby("third")["inside"].mean().rename(dict(enumerate(_THIRDS)))
    expected = model.expected_errors()["rmse"].unstack().loc[list(case.tests), case.scored]
    promised = {"expected": _geometric_mean(expected.to_numpy()), "coverage": labels["inside"].mean()}
    return _errors(case, runs) | promised | thirds.to_dict() | {"warned": float(bool(caught))}


def _covered(predicted: pd.DataFrame, measured: pd.Series) -> pd.DataFrame:
    level, low, high = (predicted[f"{measured.name}{x}"][measured.index] for x in ("", "_lower", "_upper"))
    return pd.DataFrame(
        {"inside": measured.between(low, high), "third": np.ceil(3 * level.rank(pct=True)) - 1}
    )


def peer(name: str, folder: Path, method: str) -> Row:
    """In the peer's favour, its figure is that of the settings with the least test error."""
    from benchmarks.real import peers

    case, began = datasets.load(name, folder), time.process_time()
    found = {settings: _errors(case, x) for settings, x in getattr(peers, method)(case).items()}
    best = min(found, key=lambda settings: found[settings]["rmse"])
    seconds = time.process_time() - began
    return {**found[best], "tuned": found["tuned"]["rmse"], "settings": best, "seconds": seconds}


def _errors(case: Case, predictions: list) -> Row:
    """A single system's tests are also reported one by one."""
    each = [] if case.sources else datasets.errors(case, predictions)
    apart = {f"test {at}": (x**2).mean().item() ** 0.5 for at, x in enumerate(each, 1) if len(each) > 1}
    return {"rmse": datasets.rmse(case, predictions), **apart}


def _geometric_mean(values: np.ndarray | pd.Series) -> float:
    return float(np.exp(np.nanmean(np.log(values))))


def scoreboard(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each case by its route, with the medians over seeds; and then their geometric means."""
    routed = rows[rows["method"] == rows["case"].map(route)].groupby("case", sort=False)
    table = routed[["rmse", "expected", "coverage", "seconds"]].median()
    peers = rows[rows["method"].isin(PEERS)].groupby("case")["rmse"].min()
    table["our peers"], table["floor"] = peers, pd.Series(FLOORS)
    table["over the best"] = table["rmse"] / table[["our peers", "floor"]].min(axis=1)
    table["over expected"] = table["rmse"] / table.pop("expected")
    ratios = ["over the best", "over expected", "coverage", "seconds"]
    table.loc["geometric mean"] = np.exp(np.log(table[ratios].astype(float)).mean())
    return table[["rmse", "our peers", "floor", *ratios]]


def main() -> None:
    parser, methods = (
        argparse.ArgumentParser(description=__doc__),
        ["route", "fit", "adapt", *ARCHITECTURES, *PEERS],
    )
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--cases", nargs="+", default=["judged"], help=f"names, or {', '.join(GROUPS)}")
    parser.add_argument("--methods", nargs="+", default=["route", *PEERS], choices=methods)
    parser.add_argument("--seeds", type=int, default=3, help="of ftrnn")
    options, journal, rows = parser.parse_args(), Journal("fleets"), []
    of_peers = Journal("peers", of_version=digest(Path(__file__).with_name(x) for x in _PEERS_SOURCE))

    def measure(name: str, method: str, seed: int) -> Row:
        labels, given = {"case": name, "method": method, "seed": seed}, (name, options.data_folder, method)
        if method in PEERS:
            return of_peers.measured(labels, isolated, peer, *given)
        # Only the default searches for linear states, so its factored twin is given the same.
        fits = [row for row in rows if (row["case"], row["method"]) == (name, "fit")]
        memory = fits[-1]["memory"] if fits and method == "factored" else None
        return journal.measured(labels, isolated, ours, *given, seed, memory)

    for seed in range(options.seeds):
        for name in (name for group in options.cases for name in GROUPS.get(group, [group])):
            asked = dict.fromkeys(route(name) if x == "route" else x for x in options.methods)
            rows += [measure(name, x, seed) for x in asked if _applies(x, name, seed)]
    table = pd.DataFrame(rows)
    grouped = table.drop(columns="seed").groupby(["case", "method"], sort=False)
    show(
        grouped.median(numeric_only=True).assign(lowest=grouped["rmse"].min(), highest=grouped["rmse"].max())
    )
    if "coverage" in table:
        show(scoreboard(table))


def _applies(method: str, case: str, seed: int) -> bool:
    if method in PEERS:
        return not seed and (method != "pastas" or "wells" in case)
    if case in datasets.SINGLE:
        return method == "fit"
    return method == route(case) if case.endswith(("-known", "-new")) else True


if __name__ == "__main__":
    main()
