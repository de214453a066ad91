"""Thesis 4.5: the asymmetric penalty holds the target's own parameters near the source's."""

from itertools import product

from benchmarks.paper.effort import Effort
from benchmarks.paper.multitask import SIZES
from benchmarks.paper.report import Claim, Findings, Run, curves, over_restarts, spread
from benchmarks.paper.simulations import Fit, Setup

CART = Setup("cart-pole", 10, (10, 2), 150, policy="iid", episode=1000, test=30_000)
CAR = Setup("mountain car", 10, (10, 2), 100, updates=5000, curvature_batch=10_000)
GRIDS = {
    CART: ((0.5, 1.0), SIZES[:5], (0, 1e-4, 1e-3, 1e-2)),
    CAR: ((0.0005, 0.0009), SIZES, (0, 1e-3, 1e-2, 1e-1)),
}


def fits(effort: Effort) -> list[tuple[dict, Fit]]:
    return [
        (
            {"simulation": setup.name, "penalty": penalty, "windows": size},
            Fit(setup, "FTRNN", pair, size, pair[1:], restart, effort, penalty=penalty),
        )
        for setup, (pair, sizes, penalties) in GRIDS.items()
        for size, penalty, restart in product(
            sizes if effort.whole else sizes[-2:], penalties, range(effort.restarts)
        )
    ]


def checked(effort: Effort) -> dict[str, list[Fit]]:
    cell = {"simulation": "mountain car", "penalty": 1e-2, "windows": 156}
    return {"4.5, mountain car, 156 windows, 1e-2": [fit for labels, fit in fits(effort) if labels == cell]}


def findings(run: Run, effort: Effort) -> Findings:
    table = run(fits(effort))
    cart, car = (
        over_restarts(table[table.simulation == setup.name], ["penalty", "windows"], median=setup is CART)
        for setup in GRIDS
    )
    error = cart.error.unstack("penalty")
    hurts = (error[1e-2] > error[0]).drop(625)
    cells = ", ".join(f"{penalty:g}: {spread(cart.loc[penalty, 625])}" for penalty in error)
    fifth = Claim(
        5,
        "4.5 cart-pole: at 625 the penalty helps, most at 1e-2; with more data it hurts",
        f"at 625, {cells}; 1e-2 hurts at {hurts.sum()} of {len(hurts)} larger sizes",
        error.loc[625].idxmin() == 1e-2 and hurts.all(),
    )
    cuts = {cell: 1 - car.error[cell] / car.error[0, cell[1]] for cell in ((1e-3, 312), (1e-2, 156))}
    sixth = Claim(
        6,
        "4.5 mountain car: the penalty cuts the error by 76 % at 312 (1e-3) and 83 % at 156 (1e-2) "
        "(here: by half at least)",
        "; ".join(
            f"{cut:.0%} at {cell[1]}, from {spread(car.loc[0, cell[1]])} to {spread(car.loc[cell])}"
            for cell, cut in cuts.items()
        ),
        min(cuts.values()) >= 0.5,
    )
    panels = {"4.6": {"cart-pole, by penalty": cart}, "4.7": {"mountain car, by penalty": car}}
    return Findings(
        [fifth, sixth], {key: curves(x, "training windows of the target") for key, x in panels.items()}
    )
