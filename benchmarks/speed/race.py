"""Validation error against processor time: ftrnn, its thesis preset, and Adam, SOAP and L-BFGS-B in JAX."""

import argparse
import os
import tempfile
import time
import warnings
from dataclasses import replace
from itertools import product
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.harness import RESULTS, Journal, Row, show
from benchmarks.speed import cases, jax_peers
from benchmarks.speed.jax_peers import Run
from ftrnn import DataWarning
from ftrnn.optimize import HessianFree, Settings

PEERS = ("Adam", "SOAP", "L-BFGS-B", "thesis preset")
# A peer's rates, batches and schedules. Its search starts in the middle of each.
_GRID = ((3e-4, 0.001, 0.003, 0.01, 0.03, 0.1), (8, 32, 128, 512), tuple(jax_peers.SCHEDULES))
_NEAR = 1.05  # the clocks stop within this factor of the least error that a peer reaches
# A schedule that is stretched over a long budget makes a peer look slow, so it also gets these shares of it.
_SHARES = (1 / 15, 2 / 15, 4 / 15, 8 / 15, 1)
_ENDLESS = {"max_updates": 10**9, "patience": 10**9}
# What the estimators derive from the battery's window length.
_LONG_WINDOWS = {"gradient_batch": 64, "max_batch": 256, "validation_batch": 128, "damping": 0.03}


def hessian_free(case: cases.Case, settings: Settings, seconds: float, goal: float = 0.0) -> Run:
    """Its own validation is on its clock. It stops once it is safely below the `goal`."""
    start, parameters = case.values, case.net.parameters
    few = [x[:: len(x) // 8] for x in case.training]
    began = time.process_time()
    for data in (few, case.training):  # narrow and wide batches have their own kernels
        HessianFree(case.problem, parameters, replace(settings, max_updates=1, cg_steps=2)).fit(data)
    compiling = time.process_time() - began
    for parameter in parameters:
        parameter.set_value(start[parameter.name])
    run, loss = Run(compiling), goal * case.validation[3].sum((1, 2)).mean() / 2
    HessianFree(case.problem, parameters, settings).fit(
        case.training,
        case.validation,
        callback=lambda update: (
            run.note(lambda: case.values) or update.validation < 0.5 * loss or run.elapsed > seconds
        ),
    )
    run.note(lambda: case.values, last=True)
    return run


def tuned(case: cases.Case, peer: jax_peers.Descent, seconds: float) -> tuple[tuple, float]:
    """Each setting in turn moves along its grid while that helps. Also the seconds of the first compiling."""
    best, errors, compiling = tuple(len(x) // 2 for x in _GRID), {}, []

    def error(at: tuple[int, ...]) -> float:
        if at not in errors:
            run = peer.run(seconds, *map(getitem, _GRID, at))
            errors[at] = min(case.errors(run.snapshots[-2:]))
            compiling.append(run.compile_seconds)
        return errors[at]

    for axis, step in product(range(len(_GRID)), (-1, 1)):
        while 0 <= best[axis] + step < len(_GRID[axis]):
            moved = (*best[:axis], best[axis] + step, *best[axis + 1 :])
            if error(best) <= error(moved):
                break
            best = moved
    return tuple(map(getitem, _GRID, best)), compiling[0]


def race(name: str, method: str, seed: int, seconds: float, folder: Path | None, goal: float) -> Row:
    """Its "runs" are one for each budget, from the shortest."""
    case, row = cases.load(name, seed, folder), {}
    if method in jax_peers.DIRECTIONS:
        peer = jax_peers.Descent(case, method)
        settings, compiling = tuned(case, peer, seconds / 10)
        row = {"compile": compiling, "settings": str(settings)}
        runs = [peer.run(x * seconds, *settings) for x in _SHARES]
    elif method == "L-BFGS-B":
        runs = [jax_peers.lbfgs(case, seconds)]
    elif method == "thesis preset":
        runs = [hessian_free(case, Settings.thesis(cg_steps=case.thesis_cg_steps, **_ENDLESS), seconds)]
    else:
        own = Settings(**_ENDLESS, **(_LONG_WINDOWS if name == "battery" else {}))
        runs = [hessian_free(case, own, seconds, goal)]
    curves = [(run.seconds, np.minimum.accumulate(case.errors(run.snapshots)).tolist()) for run in runs]
    return {"compile": runs[0].compile_seconds, "error": min(x[-1] for _, x in curves), "runs": curves} | row


def _reaching(entrant: pd.Series, error: float) -> float:
    """The earliest time at which any of its runs has this error."""
    times = [
        at for seconds, errors in entrant.runs for at in np.compress(np.less_equal(errors, error), seconds)
    ]
    return min(times, default=np.inf)


def summary(entrants: pd.DataFrame) -> pd.DataFrame:
    """Medians. "sooner" is a peer's time to near its least error, over ftrnn's to the same; 0 for never."""
    rows = []
    for (name, _), group in entrants.groupby(["case", "seed"], sort=False):
        ours = group[group.method == "ftrnn"].iloc[0]
        for _, peer in group[group.method != "ftrnn"].iterrows():
            theirs, own = (_reaching(x, _NEAR * peer.error) for x in (peer, ours))
            sooner = {
                "sooner": theirs / own,
                "with compiling": (theirs + peer["compile"]) / (own + ours["compile"]),
            }
            errors = {"error": peer.error, "ftrnn's error": ours.error}
            rows.append({"case": name, "peer": peer.method, **errors, "seconds": theirs, **sooner})
    grouped = pd.DataFrame(rows).groupby(["case", "peer"], sort=False)
    return grouped.median().assign(least=grouped["sooner"].min(), most=grouped["sooner"].max())


def figure(runs: pd.DataFrame) -> Figure:
    drawn = Figure((11, 6.5), layout="constrained")
    colours = dict(zip(("ftrnn", *PEERS), ("C0", "C1", "C3", "C2", "C7"), strict=True))
    for at, (name, group) in enumerate(runs.groupby("case", sort=False)):
        axes = drawn.add_subplot(
            2, 3, at + 1, title=name, xlabel="processor seconds", ylabel="validation MSE"
        )
        for run in group.itertuples():
            label = run.method if run.seed == 0 else None
            seconds, errors = np.concatenate(run.runs, axis=1)  # the best of all its runs by each time
            curve = np.sort(seconds), np.minimum.accumulate(errors[np.argsort(seconds)])
            axes.loglog(*curve, color=colours[run.method], label=label, linewidth=1.2)
        axes.set_xlim(left=0.03)
    lines, _ = drawn.axes[0].get_legend_handles_labels()
    drawn.legend(handles=lines, loc="outside lower center", ncols=len(lines), frameon=False)
    return drawn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path, nargs="?", help="without it, the battery is left out")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=15.0, help="the longest budget")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    options, journal, rows = parser.parse_args(), Journal("race"), []
    warnings.simplefilter("ignore", DataWarning)  # a car that rests at the wall looks like a frozen sensor
    folder, seconds = options.data_folder, options.seconds
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FTRNN_CACHE_DIR"] = cache  # nobody's compiler has a cache
        for seed, name in product(range(options.seeds), [x for x in cases.NAMES if folder or x != "battery"]):
            goal = np.inf
            for method in (*options.peers, "ftrnn"):
                labels = {"case": name, "method": method, "budget": seconds, "seed": seed}
                rows.append(journal.measured(labels, race, name, method, seed, seconds, folder, goal))
                goal = min(goal, rows[-1]["error"])
    runs = pd.DataFrame(rows)
    show(summary(runs))
    show(runs.groupby("method")[["compile"]].median())
    figure(runs).savefig(RESULTS / "race.png", dpi=110)


if __name__ == "__main__":
    main()
