"""Thesis 4.5: the asymmetric penalty holds the target's own parameters near the source's."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

from benchmarks.paper.effort import Effort
from benchmarks.paper.figures import curves
from benchmarks.paper.report import Findings
from benchmarks.paper.runner import Labelled
from benchmarks.paper.simulations import SIZES, Fit, Setup
from benchmarks.paper.verdicts import LEEWAY, Claim, Part, paired
from benchmarks.paper.windows import CAR, CART, Simulation

PAIRS = {
    Setup(Simulation(CART, "iid", 1000), 10, (10, 2), 150): (0.5, 1.0),
    Setup(Simulation(CAR), 10, (10, 2), 100, updates=5000, curvature_batch=10_000): (0.0005, 0.0009),
}
_PENALTIES = {CART: (0, 1e-4, 1e-3, 1e-2), CAR: (0, 1e-3, 1e-2, 1e-1)}
_CART_TEST = 30_000


def _cells(name: str, effort: Effort) -> list[tuple[int, float]]:
    """Below `full`, the whole grid of penalties runs only at the sizes where it is said to help."""
    if name == CAR:
        return [*product(effort.pick(SIZES[-2:], SIZES[-2:], SIZES), _PENALTIES[CAR])]
    larger = product(
        effort.pick([1250], (10_000, 1250), SIZES[:4]), effort.pick((0, 1e-2), (0, 1e-2), _PENALTIES[CART])
    )
    return [*larger, *product([625], _PENALTIES[CART])]


def fits(effort: Effort, draw: int) -> Iterator[Labelled]:
    for setup, pair in PAIRS.items():
        name = setup.simulation.name
        test = min(effort.test_windows, _CART_TEST) if name == CART else effort.test_windows
        for (size, penalty), start in product(_cells(name, effort), range(effort.starts)):
            yield (
                {"simulation": name, "penalty": penalty, "windows": size},
                Fit(
                    setup, "FTRNN", pair, size, pair[1:], draw, start, effort.training, test, penalty=penalty
                ),
            )


def findings(table: pd.DataFrame) -> Findings:
    cart, car = (
        paired(table[table.simulation == name], ["penalty", "windows"], median=name == CART)
        for name in (CART, CAR)
    )
    panels = {
        f"{name}, by penalty": error.rename(columns=lambda x: f"{x:g}" if x else "none", level=0)
        for name, error in ((CART, cart), (CAR, car))
    }
    return Findings(
        [_cart_pole(cart), _mountain_car(car)], {"4.5": curves(panels, "training windows of the target")}
    )


def _cart_pole(error: pd.DataFrame) -> Claim:
    scarce = error.xs(625, axis=1, level="windows")
    parts = [
        Part("at 625: none / each penalty", scarce.drop(columns=0).rdiv(scarce[0], axis=0)),
        Part("at 625: each weaker penalty / 0.01", scarce[[1e-4, 1e-3]].div(scarce[1e-2], axis=0)),
        Part("above 625: 0.01 / none", (error[1e-2] / error[0]).drop(columns=625)),
    ]
    sentence = "On the cart-pole a penalty helps at 625 windows, most at 0.01, which hurts with more data."
    return Claim(5, sentence, parts)


def _mountain_car(error: pd.DataFrame) -> Claim:
    parts = []
    for size, penalty, cut in ((312, 1e-3, 0.76), (156, 1e-2, 0.83)):
        gain, title = (error[0] / error[penalty])[[size]], f"at {size}: none / {penalty:g}"
        parts += [
            Part(f"{title}, any cut", gain),
            Part(f"{title}, about {cut:.0%}", gain, 1 / (1 - cut) / LEEWAY),
        ]
    sentence = "On the car the penalty cuts the error by about 76% at 312 windows, and by about 83% at 156."
    return Claim(6, sentence, parts)
