"""Default models in service: sparse readings, forecasts, ageing, and what tracking costs."""

import argparse
import copy
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Journal, Row, least_seconds, show
from benchmarks.real import datasets, service_peers
from benchmarks.real import service_cases as cases
from benchmarks.real.alarm_cases import fitted_poles
from benchmarks.real.fleets import fitted_on_sources
from benchmarks.real.known_and_new import FLEETS
from benchmarks.real.service_peers import rmse
from ftrnn import DataWarning, Simulator, SoftSensor
from ftrnn.data import CartPole

# Each fleet's rows between readings, and its judged and its development case.
READINGS = {
    "turbine": ((6, 24, 168), {"judged": "turbine-first-2015", "development": "turbine-first-2014"}),
    "beijing": ((7, 25, 169), {"judged": "beijing-Dingling", "development": "beijing-Huairou"}),
}
_SPACINGS = (7, 25, 169)  # none divides a day
_EPISODES = 10


def readings(fleet: str, folder: Path, group: str, seed: int) -> Iterator[Row]:
    spacings, names = READINGS[fleet]
    case = datasets.load(names[group], folder)
    model = fitted_on_sources(case, seed)[0].adapt(case.targets, jobs=1)
    for spacing in spacings:
        yield {"case": f"a reading every {spacing}", **_tracking(model, case, spacing)}
    yield from _costs(model, case.target_name, case.test[0])


def known_and_new(fleet: str, folder: Path, group: str, seed: int) -> Iterator[Row]:
    """These fleets have no other targets to develop on, so both groups are the same."""
    for units in ("known", "new"):
        case = datasets.load(f"{fleet}-{units}", folder)
        model, _ = fitted_on_sources(case, seed)
        if case.targets:
            model.adapt(case.targets, jobs=1)
        for spacing in _SPACINGS:
            yield {"case": f"{units}, a reading every {spacing}", **_tracking(model, case, spacing)}


def _tracking(model: SoftSensor, case: datasets.Case, spacing: int) -> Row:
    """Every `spacing`-th row keeps its labels. Errors are geometric means over systems and outputs."""
    errors, inside = [], []
    for name, logs in case.tests.items():
        sparse = [log.assign(**log[case.scored].where(log.index.to_series() % spacing == 0)) for log in logs]
        tracked = [model.predict(log, name, track=True, interval=0.9) for log in sparse]
        free = [model.predict(log, name) for log in logs]
        whole, read, tracked, free = (pd.concat(x, ignore_index=True) for x in (logs, sparse, tracked, free))
        for output in (x for x in case.scored if whole[x].notna().any()):
            truth = whole[output]
            inside.append(
                truth.between(tracked[f"{output}_lower"], tracked[f"{output}_upper"])[truth.notna()]
            )
            errors.append(
                {
                    "tracked": rmse(tracked[output] - truth),
                    "bias update": service_peers.bias_update(
                        truth - free[output], read[output] - free[output]
                    ),
                    "hold the reading": rmse(read[output].ffill().shift() - truth),
                    "free run": rmse(free[output] - truth),
                }
            )
    means = np.exp(np.log(pd.DataFrame(errors).replace(0, np.nan)).mean())
    return {**means, "coverage": pd.concat(inside).mean()}


def transformers(folder: Path, group: str, seed: int) -> Iterator[Row]:
    logs, (first, last) = cases.transformers(folder), cases.DAYS[group]
    model = SoftSensor(cases.TRANSFORMER_INPUTS, ["OT"], seed=seed)
    model.fit({name: log[: cases.TRAINING_ROWS] for name, log in logs.items()}, jobs=1)
    for name, log in logs.items():
        # Forecasts are made at rows 0, 24 and so on of a table, so this one starts an hour before midnight.
        table = log[cases.DAY - 1 : last + cases.DAY]
        tracked = model.predict(table, name, track=True, horizon=cases.DAY, interval=0.9).loc[first:]
        truth = table["OT"].loc[first:]
        yield {
            "case": f"{name}, day ahead",
            "tracked": rmse(tracked["OT"] - truth),
            "coverage": truth.between(tracked["OT_lower"], tracked["OT_upper"]).mean(),
            **service_peers.day_ahead(log, first, last),
            "free run": rmse(model.predict(table, name)["OT"].loc[first:] - truth),
        }


def cells(folder: Path, group: str, seed: int) -> Iterator[Row]:
    logs, targets = cases.cells(folder), cases.CELLS[group]
    model = SoftSensor(cases.CELL_INPUTS, cases.CELL_OUTPUTS, episode_column="run", seed=seed)
    model.fit(cases.young_cells(logs, targets), jobs=1)
    model.adapt({name: logs[name].query("run == 2") for name in targets}, jobs=1)
    table = pd.DataFrame([_ageing(model, name, logs[name]) for name in targets], targets)
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    yield from table.rename_axis("case").reset_index().to_dict("records")


def _ageing(model: SoftSensor, name: str, log: pd.DataFrame) -> Row:
    """Runs 2, 12, 22 and so on are labelled. Each later one is predicted from those before it."""
    labelled, updated = log["run"] % 10 == 2, copy.deepcopy(model)
    scored = log[~labelled & (log["run"] > 12)]
    sparse = log.assign(**{x: log[x].where(labelled) for x in cases.CELL_OUTPUTS})
    found: dict[str, list[pd.DataFrame]] = {
        "frozen": [model.predict(scored, name)],
        "tracked": [model.predict(sparse, name, track=True)],
    }
    for run in range(12, log["run"].max(), 10):
        latest = {name: log[log["run"] == run]}
        models = {
            "adapted on all": copy.deepcopy(model).adapt({name: log[labelled & (log["run"] <= run)]}, jobs=1),
            "adapted on the latest": copy.deepcopy(model).adapt(latest, jobs=1),
            "updated": updated.adapt(latest, update=True, jobs=1),
        }
        for method, adapted in models.items():
            found.setdefault(method, []).append(
                adapted.predict(scored[scored["run"].between(run, run + 10)], name)
            )
    return {
        method: rmse(pd.concat(x)["voltage"][scored.index] - scored["voltage"]) for method, x in found.items()
    }


def poles(folder: Path, group: str, seed: int) -> Iterator[Row]:
    rng, states = np.random.default_rng([seed, group == "judged"]), list(CartPole.states)
    model = fitted_poles(rng, seed=seed)
    length = cases.POLE_LENGTHS[-1]
    name, sound = str(length), cases.cart_poles([length] * _EPISODES, rng)
    spread = sound[states].std()
    for horizon in (1, 50):
        found, plain = (
            model.score(sound, name, track=True, horizon=horizon),
            model.score(sound, name, horizon=horizon),
        )
        yield {
            "case": f"{horizon} ahead",
            "tracked": ((found["rmse"] ** 2).groupby("output").mean() ** 0.5 / spread).mean(),
            "coverage": found["coverage"].mean(),
            "restarted": (plain["rmse"] / spread).mean(),
        }
    yield from _costs(model, name, sound)


def _costs(model: SoftSensor | Simulator, name: str, log: pd.DataFrame) -> Iterator[Row]:
    """With a reading in every row, which costs most. Both ways must hold the log's predictions."""
    for rows in (10_000, 100_000):
        table = log.iloc[np.arange(rows) % len(log)].reset_index(drop=True)
        if "run" in table:
            table["run"] = table["run"].diff().ne(0).cumsum()
        plain, tracked = (partial(model.predict, table, name, track=x) for x in (False, True))
        seconds = [least_seconds(x, 3) for x in (plain, tracked)]
        yield {
            "case": f"{rows:,} rows",
            "time / plain": seconds[1] / seconds[0],
            "extra MB": (_peak_bytes(tracked) - _peak_bytes(plain)) / 1e6,
        }


def _peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


PARTS = {
    **{fleet: partial(readings, fleet) for fleet in READINGS},
    **{fleet: partial(known_and_new, fleet) for fleet in FLEETS},
    "transformers": transformers,
    "cells": cells,
    "poles": poles,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    parser.add_argument("--cases", default="judged", choices=["judged", "development"])
    parser.add_argument("--seeds", type=int, default=3)
    options, journal = parser.parse_args(), Journal("service")
    warnings.simplefilter("ignore", DataWarning)  # these logs leave the training range on purpose

    def measure(part: str, seed: int) -> Row:
        return {"rows": list(PARTS[part](options.data_folder, options.cases, seed))}

    for part in options.parts:
        keys = [{"part": part, "cases": options.cases, "seed": seed} for seed in range(options.seeds)]
        rows = [row for key in keys for row in journal.measured(key, measure, part, key["seed"])["rows"]]
        print(part)
        for _, alike in pd.DataFrame(rows).groupby(np.array([str(list(row)) for row in rows]), sort=False):
            by_case = alike.dropna(axis=1, how="all").groupby("case", sort=False)
            show(by_case.agg(lambda seeds: " ".join(f"{x:.4g}" for x in seeds)))


if __name__ == "__main__":
    main()
