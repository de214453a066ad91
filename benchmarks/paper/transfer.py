"""Thesis 4.6: learn five sources, freeze what they share, and fit a new system on 156 windows."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import spearmanr

from benchmarks.paper.effort import CHECK, Effort
from benchmarks.paper.multitask import JOINT
from benchmarks.paper.report import Claim, Findings, Run, curves, over_restarts, spread
from benchmarks.paper.simulations import AMPLE, Fit, Setup
from ftrnn import plots

# The sources, the range that targets are drawn from, and the paper's speed-up.
FLEETS = {
    Setup("cart-pole", 20, (20, 1), 150, gradient_batch=10_000): (
        (0.5, 0.6, 0.7, 0.8, 0.9),
        (0.3, 1.1),
        25_000,
    ),
    Setup("mountain car", 10, (3, 3), 50, gradient_batch=10_000): (
        (0.001, 0.0015, 0.002, 0.0025, 0.003),
        (0.0005, 0.005),
        5000,
    ),
}
FEW = 156


def fits(effort: Effort) -> list[tuple[dict, Fit]]:
    found = []
    for setup, (sources, (low, high), _) in FLEETS.items():
        count = 8 if effort.whole else 4  # one uniform draw in each equal part of the range
        shares = (np.arange(count) + np.random.default_rng(0).random(count)) / count
        targets = tuple((low + shares * (high - low)).round(6).tolist())
        for restart in range(effort.restarts):
            each = [
                *(("source", x, Fit(setup, "RNN", (x,), AMPLE, sources, restart, effort)) for x in sources),
                *(("RNN", 0, Fit(setup, "RNN", (x,), FEW, (x,), restart, effort)) for x in targets),
                *(
                    (x, 0, Fit(setup, x, sources, AMPLE, targets, restart, effort, transfer=FEW))
                    for x in JOINT
                ),
            ]
            found += [({"simulation": setup.name, "model": x, "source": y}, fit) for x, y, fit in each]
    return found


def checked(effort: Effort) -> dict[str, list[Fit]]:
    return {
        f"4.6, {setup.name} RNN on a source": [
            fit
            for labels, fit in fits(effort)
            if labels["simulation"] == setup.name and labels["source"] == sources[0]
        ]
        for setup, (sources, *_) in FLEETS.items()
    }


def findings(run: Run, effort: Effort) -> Findings:
    table, figures = run(fits(effort)), {}
    slow = run([({}, cell[0]) for cell in checked(CHECK).values()]).groupby(level=0).first()
    likeness, order, times = [], [], {}
    for at, (setup, (sources, *_)) in enumerate(FLEETS.items()):
        rows = table[table.simulation == setup.name]
        ample = rows[rows.model == "source"]
        matrix = over_restarts(ample, ["source", "tested"])
        few = over_restarts(rows[rows.model != "source"], ["model", "tested"])
        likeness.append(_likeness(setup.name, matrix))
        order.append(_order(setup.name, few, sources))
        adapting = np.concatenate(rows[rows.model == "FTRNN"]["adapting seconds"].tolist())
        times[setup.name] = {
            "RNN, thesis preset": slow.seconds.iloc[at],
            "RNN": ample.seconds.median(),
            "adapting": np.median(adapting),
        }
        figures[f"4.{8 + at}a"] = plots.similarity(matrix.error.unstack())
        figures[f"4.{8 + at}b"] = curves({setup.name: few}, ("pole length", "gravity")[at], log_x=False)
    claims = [
        _joined(
            7,
            "4.6: error grows with the distance between sources (here: rank correlation over 0.8)",
            likeness,
        ),
        _joined(
            8,
            "4.6: FTRNN < RNN+ID < Naive, inside and outside the sources' range; an RNN on 156 windows "
            "is useless (here: 10 times the FTRNN's error)",
            order,
        ),
        _speed(pd.DataFrame(times)),
    ]
    return Findings(claims, figures | {"4.10": _bars(pd.DataFrame(times))})


def _joined(number: int, paper: str, parts: list[tuple[str, bool]]) -> Claim:
    return Claim(number, paper, "; ".join(text for text, _ in parts), all(holds for _, holds in parts))


def _likeness(name: str, matrix: pd.DataFrame) -> tuple[str, bool]:
    distances = [round(abs(source - tested), 9) for source, tested in matrix.index]
    ranks = matrix.apply(lambda errors: spearmanr(distances, errors).statistic)
    return (
        f"{name} {ranks.error:.2f} (best and worst restarts: {ranks.low:.2f}, {ranks.high:.2f})",
        ranks.error > 0.8,
    )


def _order(name: str, few: pd.DataFrame, sources: tuple[float, ...]) -> tuple[str, bool]:
    error, medians = few.error.unstack("model"), few.groupby("model").median()
    ordered = (error["RNN+ID"] > error.FTRNN) & (error["RNN+ID"] < error.Naive)
    inside = (error.index >= min(sources)) & (error.index <= max(sources))
    counts = " and ".join(
        f"{ordered[side].sum()} of {side.sum()} {word}"
        for side, word in ((inside, "inside"), (~inside, "outside"))
    )
    cells = ", ".join(f"{model} {spread(medians.loc[model])}" for model in (*JOINT[::-1], "RNN"))
    return f"{name}: in order for {counts}, medians {cells}", ordered.all() and (
        error.RNN / error.FTRNN
    ).median() > 10


def _speed(times: pd.DataFrame) -> Claim:
    ratios = times / times.loc["adapting"]
    ours = "; ".join(
        f"{name}: {times[name].adapting:.2g} s, {ratio.RNN:.0f} times faster than the same optimiser's "
        "RNN and at least "
        f"{ratio.iloc[0]:.0f} times faster than the thesis preset's, stopped at {times[name].iloc[0]:.0f} s"
        for name, ratio in ratios.items()
    )
    holds = all(ratios[setup.name].max() >= 0.5 * paper for setup, (*_, paper) in FLEETS.items())
    return Claim(
        9,
        "4.6: adapting is 25,000 (cart-pole) and 5,000 times (mountain car) faster than an RNN on ample data",
        ours,
        holds,
    )


def _bars(times: pd.DataFrame) -> Figure:
    figure = Figure((5, 3.5), layout="constrained")
    times.T.plot.bar(ax=figure.subplots(), logy=True, rot=0, ylabel="training seconds", legend=False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
