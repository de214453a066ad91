"""Thesis 4.4: one well-observed system and a little-observed one, learned together."""

from itertools import product

import pandas as pd

from benchmarks.paper.effort import Effort
from benchmarks.paper.report import Claim, Findings, Run, curves, over_restarts, spread
from benchmarks.paper.simulations import Fit, Setup

PAIRS = {
    Setup("cart-pole", 10, (10, 1), 150): (0.5, 1.0),
    Setup("mountain car", 5, (5, 1), 50): (0.001, 0.003),
}
SIZES = (10_000, 5000, 2500, 1250, 625, 312, 156)
JOINT = ("Naive", "RNN+ID", "FTRNN")


def fits(effort: Effort) -> list[tuple[dict, Fit]]:
    variants = [("RNN", True), *product(JOINT, (True, False))]
    return [
        (
            {"simulation": setup.name, "model": model, "upsampled": upsampled, "windows": size},
            Fit(
                setup,
                model,
                pair[model == "RNN" :],
                size,
                pair[1:],
                restart,
                effort,
                upsampled or size == SIZES[0],
            ),
        )
        for (setup, pair), (model, upsampled), size, restart in product(
            PAIRS.items(), variants, SIZES if effort.whole else (2500, 1250, 156), range(effort.restarts)
        )
    ]


def checked(effort: Effort) -> dict[str, list[Fit]]:
    cell = {"simulation": "cart-pole", "model": "FTRNN", "upsampled": True, "windows": 1250}
    return {"4.4, cart-pole FTRNN, 1,250 windows": [fit for labels, fit in fits(effort) if labels == cell]}


def findings(run: Run, effort: Effort) -> Findings:
    best = over_restarts(run(fits(effort)), ["simulation", "upsampled", "model", "windows"])
    cart, car = (best.loc[setup.name, True] for setup in PAIRS)
    figures = {
        f"4.{number}": curves(
            {f"{name}, upsampled": best.loc[name, True], f"{name}, not upsampled": best.loc[name, False]},
            "training windows of the target",
        )
        for number, name in ((4, "cart-pole"), (5, "mountain car"))
    }
    return Findings([_lowest(best), _cart_pole(cart), _mountain_car(car), _upsampling(best)], figures)


def _lowest(best: pd.DataFrame) -> Claim:
    winners = best.xs(True, level="upsampled").error.unstack("model")[list(JOINT)].idxmin(axis=1) == "FTRNN"
    cells = [f"{name} {spread(best.loc[name, True, 'FTRNN', 156])}" for name in best.index.unique(0)]
    ours = f"lowest in {winners.sum()} of {len(winners)} cells; at 156: {', '.join(cells)}"
    return Claim(1, "4.4: the FTRNN is the best joint model at every size", ours, winners.all())


def _cart_pole(cells: pd.DataFrame) -> Claim:
    error = cells.error.unstack("model")
    degrades = error.RNN[156] / error.RNN[1250]
    naive, with_id = (error.Naive < error.RNN).loc[:625], error["RNN+ID"] < error.Naive
    ours = (
        f"the RNN is {degrades:.3g} times worse at 156 than at 1,250, with {spread(cells.loc['RNN', 156])}; "
        f"Naive beats it at {naive.sum()} of {len(naive)} sizes; RNN+ID beats Naive at {with_id.sum()} of "
        f"{len(with_id)}"
    )
    paper = (
        "4.4 cart-pole: the RNN degrades fast (here: 10 times) below 1,250; Naive beats it up to 625; "
        "RNN+ID beats Naive"
    )
    return Claim(2, paper, ours, degrades > 10 and naive.all() and with_id.all())


def _mountain_car(cells: pd.DataFrame) -> Claim:
    error = cells.error.unstack("model")
    gain = error.RNN[156] / error.FTRNN[156]
    naive = (error.Naive / error.drop(columns="Naive").max(axis=1)).median()
    wins = error.index[error["RNN+ID"] < error.RNN].tolist()
    ours = (
        f"{gain:.3g} times, the RNN at {spread(cells.loc['RNN', 156])}; Naive is {naive:.3g} times the "
        "next worst "
        f"(median over sizes); RNN+ID beats the RNN at {wins or 'no size'}"
    )
    paper = (
        "4.4 mountain car: at 156 the FTRNN is over 10 times better than the RNN; Naive is orders of "
        "magnitude (here: 100 times) worse; RNN+ID beats the RNN only at 156"
    )
    return Claim(3, paper, ours, gain > 10 and naive > 100 and wins == [156])


def _upsampling(best: pd.DataFrame) -> Claim:
    error = best.error.unstack("upsampled").dropna().query(f"windows < {SIZES[0]}")
    ratios = (error[False] / error[True]).groupby(["simulation", "model"])
    medians, lows, highs = ratios.median(), ratios.min(), ratios.max()
    cells = [
        f"{' '.join(key)} {medians[key]:.2g} ({lows[key]:.2g} to {highs[key]:.2g})" for key in medians.index
    ]
    ours = f"error without over error with, median over sizes: {', '.join(cells)}"
    return Claim(4, "4.4: upsampling the target helps every model", ours, (medians > 1).all())
