"""Validation error against wall time: ftrnn, its thesis preset, and Adam and L-BFGS-B in JAX."""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.harness import RESULTS, Journal, Row, show, timed
from benchmarks.speed import cases, jax_peers
from benchmarks.speed.jax_peers import Run
from ftrnn.optimize import HessianFree, Settings

PEERS = ("Adam", "L-BFGS-B", "thesis preset")
_GRID = list(product((0.003, 0.01, 0.03), (32, 128), jax_peers.SCHEDULES))
_ENDLESS = {"max_updates": 10**9, "patience": 10**9}
# What the estimators derive from the battery's window length.
_LONG_WINDOWS = {"gradient_batch": 64, "max_batch": 256, "validation_batch": 128, "damping": 0.03}


def hessian_free(case: cases.Case, settings: Settings, seconds: float, goal: float = 0.0) -> Run:
    """Its own validation is on its clock. It stops once it is safely below the `goal`."""
    start, parameters = case.values, case.net.parameters
    few = [x[:: len(x) // 8] for x in case.training]
    _, compiling = timed(HessianFree(case.problem, parameters, replace(settings, max_updates=1)).fit, few)
    for parameter in parameters:
        parameter.set_value(start[parameter.name])
    run, loss = Run(compiling), goal * case.validation[3].sum((1, 2)).mean() / 2
    HessianFree(case.problem, parameters, settings).fit(
        case.training,
        case.validation,
        max_seconds=seconds,
        callback=lambda update: run.note(lambda: case.values) or update.validation < 0.5 * loss,
    )
    run.note(lambda: case.values, last=True)
    return run


def tune_adam(name: str, seconds: float, folder: Path | None) -> Row:
    case = cases.load(name, 0, folder)
    adam = jax_peers.Adam(case)
    errors = case.errors([adam.run(seconds / 30, *setting).snapshots[-1] for setting in _GRID])
    return dict(zip(("rate", "batch", "schedule"), _GRID[np.argmin(errors)], strict=True))


def race(name: str, method: str, seed: int, seconds: float, folder: Path | None, given: Row) -> Row:
    case = cases.load(name, seed, folder)
    if method == "Adam":
        run = jax_peers.Adam(case).run(seconds, given["rate"], given["batch"], given["schedule"])
    elif method == "L-BFGS-B":
        run = jax_peers.lbfgs(case, seconds)
    elif method == "thesis preset":
        run = hessian_free(case, Settings.thesis(cg_steps=case.thesis_cg_steps, **_ENDLESS), seconds)
    else:
        settings = Settings(**_ENDLESS, **(_LONG_WINDOWS if name == "battery" else {}))
        run = hessian_free(case, settings, seconds / 2, given["goal"])
    errors = np.minimum.accumulate(case.errors(run.snapshots))
    return {
        "compile": run.compile_seconds,
        "error": errors[-1],
        "seconds": run.seconds,
        "errors": errors.tolist(),
    }


def summary(runs: pd.DataFrame, seconds: float) -> pd.DataFrame:
    """Medians. "sooner" is the peers' time over ftrnn's to their error; 0 if it never got there."""
    rows = []
    for (name, _), group in runs.groupby(["case", "seed"], sort=False):
        errors, ours = group.set_index("method")["error"], group[group.method == "ftrnn"].iloc[0]

        def sooner(goal: float, ours: pd.Series = ours) -> float:
            return seconds / min(np.compress(np.less_equal(ours.errors, goal), ours.seconds), default=np.inf)

        ratios = {
            "sooner than best": sooner(errors[list(PEERS)].min()),
            "than thesis": sooner(errors[PEERS[2]]),
        }
        rows.append({"case": name, **errors, **ratios})
    table = pd.DataFrame(rows).groupby("case", sort=False)
    return table.median().assign(
        slowest=table["sooner than best"].min(), fastest=table["sooner than best"].max()
    )


def figure(runs: pd.DataFrame) -> Figure:
    drawn = Figure((9, 6.5), layout="constrained")
    colours = dict(zip(("ftrnn", *PEERS), ("C0", "C1", "C2", "C7"), strict=True))
    for at, (name, group) in enumerate(runs.groupby("case", sort=False)):
        axes = drawn.add_subplot(2, 2, at + 1, title=name, xlabel="seconds", ylabel="validation MSE")
        for run in group.itertuples():
            label = run.method if run.seed == 0 else None
            axes.loglog(run.seconds, run.errors, color=colours[run.method], label=label, linewidth=1.2)
        axes.set_xlim(left=0.1)
    lines = drawn.axes[0].lines[: len(colours)]
    drawn.legend(handles=lines, loc="outside lower center", ncols=len(lines), frameon=False)
    return drawn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path, nargs="?", help="without it, the battery is left out")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=120.0)
    options, journal, rows = parser.parse_args(), Journal("race"), []
    folder, seconds = options.data_folder, options.seconds
    for seed, name in product(range(options.seeds), cases.NAMES if folder else cases.SIMULATED):
        given = journal.measured({"case": name, "tuned for": seconds}, tune_adam, name, seconds, folder)
        for method in (*PEERS, "ftrnn"):
            labels = {"case": name, "method": method, "seed": seed, "budget": seconds}
            rows.append(journal.measured(labels, race, name, method, seed, seconds, folder, given))
            given["goal"] = min(given.get("goal", np.inf), rows[-1]["error"])
    runs = pd.DataFrame(rows)
    show(summary(runs, seconds))
    show(runs.groupby("method")[["compile"]].median())
    figure(runs).savefig(RESULTS / "race.png", dpi=110)


if __name__ == "__main__":
    main()
