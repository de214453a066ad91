"""Thesis 4.4: one well-observed system and a little-observed one, learned together."""

from collections.abc import Iterator, Sequence
from itertools import product

import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from benchmarks.paper.effort import Effort
from benchmarks.paper.figures import curves
from benchmarks.paper.networks import JOINT
from benchmarks.paper.report import Findings, Quoted, spread_table
from benchmarks.paper.runner import Labelled
from benchmarks.paper.simulations import SIZES, Design, Fit
from benchmarks.paper.verdicts import Claim, Headline, paired
from benchmarks.paper.windows import CAR, CART, SET_UPS, USUAL, Simulation

PAIRS = {
    Design(Simulation(CART), 10, (10, 1), 150): (0.5, 1.0),
    Design(Simulation(CAR), 5, (5, 1), 50): (0.001, 0.003),
}
# The claims are judged at the sizes that the thesis's text singles out.
JUDGED = {CART: 625, CAR: 156}
_MODELS = ("RNN", *JOINT)


def fits(effort: Effort, draw: int) -> Iterator[Labelled]:
    sizes = effort.pick((1250, 625, 156), (10_000, 1250, 625, 156), SIZES)
    for design, pair in PAIRS.items():
        name = design.simulation.name
        drawn = [*product(_MODELS, sizes, [True]), *product(JOINT, [JUDGED[name]], [False])]
        judged = [*product(_MODELS, [JUDGED[name]], [True]), ("FTRNN", JUDGED[name], False)]
        cells = [
            *product([False], [USUAL], drawn, range(effort.starts)),
            *product([True], SET_UPS[name], judged, range(effort.judged_starts)),
        ]
        for is_judged, set_up, (model, size, upsampled), start in cells:
            systems = pair if model in JOINT else pair[1:]
            common = (draw, start, effort.training, effort.test_windows)
            labels = {"simulation": name, "model": model, "windows": size, "upsampled": upsampled}
            yield (
                labels | {"judged": is_judged, "set-up": str(set_up)},
                Fit(design, model, systems, size, pair[1:], *common, upsampled=upsampled, set_up=set_up),
            )


def findings(table: pd.DataFrame) -> Findings:
    judged, unweighted, drawn, plain = (
        paired(table[(table.judged == x) & (table.upsampled == upsampled)], ["simulation", "model", by])
        for x, by in ((True, "set-up"), (False, "windows"))
        for upsampled in (True, False)
    )
    cart, car = judged[CART], judged[CAR]
    lead, lag = car["RNN"] / car["FTRNN"], car["Naive"] / _of(car, ["RNN", "RNN+ID", "FTRNN"]).max().T
    lowest = [
        Headline(
            f"{x}: the better of Naive and RNN+ID / FTRNN",
            _of(judged[x], JOINT[:2]).min().T / judged[x]["FTRNN"],
        )
        for x in JUDGED
    ]
    upsampling = [
        Headline(f"{x}: FTRNN, not upsampled / upsampled", unweighted[x]["FTRNN"] / judged[x]["FTRNN"])
        for x in JUDGED
    ]
    claims = [
        Claim("1", "The FTRNN beats the other joint models.", lowest),
        Claim(
            "2",
            "On the cart-pole, even Naive beats an RNN that has few windows.",
            [Headline("RNN / Naive", cart["RNN"] / cart["Naive"])],
        ),
        Claim(
            "3a",
            "On the car, the FTRNN is over 10 times better than the RNN.",
            [Headline("RNN / FTRNN", lead, 10)],
        ),
        Claim(
            "3b", "On the car, Naive is the worst model.", [Headline("Naive / the worst of the others", lag)]
        ),
        Claim("4", "Upsampling the target helps.", upsampling),
    ]
    usual, rnn = str(USUAL), drawn[CART]["RNN"]
    quoted = [
        Quoted("cart-pole: RNN at 625 windows / at 1,250", '"degraded rapidly"', rnn[625] / rnn[1250]),
        Quoted("car: RNN / FTRNN, at 156 windows", "over 10", lead[usual]),
        Quoted("car: Naive / the worst of the others", '"orders of magnitude"', lag[usual]),
    ]
    gains = {x: (plain[x] / drawn[x][plain[x].columns]).droplevel("windows", axis=1) for x in JUDGED}
    figure = curves({x: drawn[x] for x in JUDGED}, "training windows of the target")
    return Findings(claims, quoted, {"4.4": figure}, [spread_table("not upsampled / upsampled", gains)])


def _of(errors: pd.DataFrame, models: Sequence[str]) -> DataFrameGroupBy:
    """These models' errors, grouped by the set-up, with a column for each draw."""
    return errors[list(models)].T.groupby("set-up")
