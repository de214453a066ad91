"""Thesis 4.5: the asymmetric penalty holds the target's own parameters near the source's."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

from benchmarks.paper.effort import Effort
from benchmarks.paper.figures import curves
from benchmarks.paper.report import Findings, Quoted
from benchmarks.paper.runner import Labelled
from benchmarks.paper.simulations import SIZES, Design, Fit
from benchmarks.paper.verdicts import LEEWAY, Claim, Headline, paired, typical
from benchmarks.paper.windows import CAR, CART, Simulation

PAIRS = {
    Design(Simulation(CART, "iid", 1000), 10, (10, 2), 150): (0.5, 1.0),
    Design(Simulation(CAR), 10, (10, 2), 100, updates=5000, curvature_batch=10_000): (0.0005, 0.0009),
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
    for design, pair in PAIRS.items():
        name = design.simulation.name
        test = min(effort.test_windows, _CART_TEST) if name == CART else effort.test_windows
        for (size, penalty), start in product(_cells(name, effort), range(effort.starts)):
            yield (
                {"simulation": name, "penalty": penalty, "windows": size},
                Fit(
                    design, "FTRNN", pair, size, pair[1:], draw, start, effort.training, test, penalty=penalty
                ),
            )


def findings(table: pd.DataFrame) -> Findings:
    """As in the thesis, the cart-pole has the median of its starts and the car has the best."""
    cart, car = (
        paired(table[table.simulation == name], ["penalty", "windows"], median=name == CART)
        for name in (CART, CAR)
    )
    scarce, cut = cart.xs(625, axis=1, level="windows"), car[0] / car[1e-2]
    helps = Headline("no penalty / each penalty", typical(scarce.drop(columns=0).rdiv(scarce[0], axis=0)))
    cuts = Headline("no penalty / 0.01", typical(cut[[156]]), 1 / (1 - 0.83) / LEEWAY)
    claims = [
        Claim("5", "On the cart-pole, the penalty helps.", [helps]),
        Claim("6", "On the car, the penalty cuts the error by about 83 %.", [cuts]),
    ]
    quoted = [
        Quoted("car: no penalty / 0.001, at 312 windows", "4.2, a cut of 76 %", car[0, 312] / car[1e-3, 312]),
        Quoted("car: no penalty / 0.01, at 156 windows", "5.9, a cut of 83 %", cut[156]),
    ]
    panels = {
        f"{name}, by penalty": error.rename(columns=lambda x: f"{x:g}" if x else "none", level=0)
        for name, error in ((CART, cart), (CAR, car))
    }
    return Findings(claims, quoted, {"4.5": curves(panels, "training windows of the target")})
