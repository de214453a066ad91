"""Remifentanil in new people, by three compartments: from their age and lean mass, and with three samples."""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from benchmarks.harness import Row, show
from ftrnn import DataWarning, SoftSensor, nn

STEP = 0.1  # minutes
FIRST = {"v1": 5.0, "v2": 10.0, "v3": 5.0, "cl1": 2.5, "cl2": 2.0, "cl3": 0.1}  # litres, and those a minute
GIVEN = [2, 8, 14]  # a new person's samples that may be learned from. They are never scored.
DESCRIPTORS = ["age", "lean_mass"]
People = dict[str, pd.DataFrame]


def rates(conc: Any, fast: Any, slow: Any, rate: Any, **k: Any) -> dict[str, Any]:
    to_fast, to_slow = k["cl2"] * (conc - fast), k["cl3"] * (conc - slow)
    central = rate - k["cl1"] * conc - to_fast - to_slow
    return {"conc": central / k["v1"], "fast": to_fast / k["v2"], "slow": to_slow / k["v3"]}


COMPARTMENTS = nn.Equations(
    rates,
    {name: nn.Constant(x, per_system=True, positive=True) for name, x in FIRST.items()},
    start={"conc": 0, "fast": 0, "slow": 0},
    step=STEP,
)


def on_grid(log: pd.DataFrame) -> pd.DataFrame:
    """Each row goes to the nearest step, and the rate is held."""
    steps = log.groupby((log["time"] / STEP).round().astype(int)).agg({"rate": "last", "conc": "mean"})
    grid = steps.reindex(range(steps.index[-1] + 1))
    return grid.assign(rate=grid["rate"].ffill())


def few(log: pd.DataFrame) -> pd.DataFrame:
    return log.assign(conc=log["conc"].dropna().iloc[GIVEN])


def error(new: People, predicted: dict[str, Any]) -> float:
    """The median of |measured / predicted - 1| over all people's other samples."""
    ratios = [(log["conc"] / predicted[name])[few(log)["conc"].isna()] for name, log in new.items()]
    return float((pd.concat(ratios) - 1).abs().median())


def ours(known: People, new: People, table: pd.DataFrame) -> Row:
    model = SoftSensor(["rate"], ["conc"], architecture=COMPARTMENTS, transform={"conc": "log"})
    model.fit(known, descriptors=table.reset_index(), jobs=1)

    def judged() -> float:
        return error(new, {name: model.predict(x[["rate"]], name)["conc"] for name, x in new.items()})

    described = judged()
    model.adapt({name: few(log) for name, log in new.items()}, jobs=1)
    typical = pd.concat([model.parameters(name)["value"] for name in known], axis=1).median(axis=1)
    return {"descriptors": described, "and three samples": judged(), **typical}


def concentrations(logarithms: np.ndarray, log: pd.DataFrame) -> np.ndarray:
    """The exact solution, as the sum of the responses to each change of the rate."""
    v1, v2, v3, cl1, cl2, cl3 = np.exp(logarithms)
    flows = np.array([[-cl1 - cl2 - cl3, cl2, cl3], [cl2, -cl2, 0], [cl3, 0, -cl3]])
    poles, modes = np.linalg.eigh(flows / np.sqrt(np.outer([v1, v2, v3], [v1, v2, v3])))
    changes = np.diff(log["rate"], prepend=0)
    since = STEP * np.subtract.outer(np.arange(len(log)), np.flatnonzero(changes)).clip(0)
    return np.expm1(since[..., None] * poles) @ (modes[0] ** 2 / poles / v1) @ changes[changes != 0]


def fitted(log: pd.DataFrame, centre: np.ndarray, root: np.ndarray, noise: float) -> np.ndarray:
    """The most probable logarithms, under a prior whose precision is root.T @ root."""
    known = log["conc"].notna().to_numpy()

    def errors(x: np.ndarray) -> np.ndarray:
        misses = np.log(log["conc"].to_numpy()[known] / concentrations(x, log)[known].clip(1e-12))
        return np.append(misses / noise, root @ (x - centre))

    return least_squares(errors, centre).x


def peer(known: People, new: People, table: pd.DataFrame) -> Row:
    """SciPy fits each known person, and the logarithms are regressed on the descriptors."""
    first, design = np.log([*FIRST.values()]), table.assign(one=1.0)
    own = np.array([fitted(log, first, np.eye(len(first)), 0.1) for log in known.values()])
    pairs = zip(own, known.values(), strict=True)
    noise = np.log(pd.concat([log["conc"] / concentrations(x, log) for x, log in pairs])).std()
    plane = np.linalg.lstsq(design.loc[list(known)], own)[0]
    scatter = np.cov((own - design.loc[list(known)].to_numpy() @ plane).T)
    root = np.linalg.inv(np.linalg.cholesky(scatter))
    centres = {name: design.loc[name].to_numpy() @ plane for name in new}
    adapted = {name: fitted(few(log), centres[name], root, noise) for name, log in new.items()}
    errors = (error(new, {x: concentrations(y[x], new[x]) for x in new}) for y in (centres, adapted))
    typical = dict(zip(FIRST, np.exp(np.median(own, 0)), strict=True))
    return {"descriptors": next(errors), "and three samples": next(errors), **typical}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--first-new", type=int, default=1, help="every fourth person from this index is new")
    options = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    folder = options.data_folder / "remifentanil"
    table = pd.read_csv(folder / "descriptors.csv", index_col="unit")[DESCRIPTORS].sort_index()
    people = {name: on_grid(pd.read_csv(folder / f"{name}.csv.gz")) for name in table.index}
    new = {name: people[name] for name in table.index[options.first_new :: 4]}
    known, rows = {name: log for name, log in people.items() if name not in new}, {}
    for name, method in {"SciPy": peer, "ftrnn": ours}.items():
        began = time.process_time()
        rows[name] = method(known, new, table) | {"seconds": time.process_time() - began}
    show(pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
