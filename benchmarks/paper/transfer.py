"""Thesis 4.6: learn five sources, freeze what they share, and fit a new system on 156 windows."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.paper.effort import Effort
from benchmarks.paper.figures import curves
from benchmarks.paper.networks import JOINT
from benchmarks.paper.report import Findings, Quoted
from benchmarks.paper.runner import Labelled
from benchmarks.paper.simulations import AMPLE, Design, Fit
from benchmarks.paper.verdicts import Claim, Headline, paired, typical
from benchmarks.paper.windows import CAR, CART, Simulation
from ftrnn import plots

DESIGNS = (
    Design(Simulation(CART), 20, (20, 1), 150, gradient_batch=10_000),
    Design(Simulation(CAR), 10, (3, 3), 50, gradient_batch=10_000),
)
SOURCES = {CART: (0.5, 0.6, 0.7, 0.8, 0.9), CAR: (0.001, 0.0015, 0.002, 0.0025, 0.003)}
# One below the sources, two between them and one above, all in the range that the thesis draws from.
TARGETS = {CART: (0.35, 0.55, 0.85, 1.05), CAR: (0.00075, 0.00125, 0.00275, 0.0045)}
FEW = 156
SOURCE_RNN = "RNN of a source"


def fits(effort: Effort, draw: int) -> Iterator[Labelled]:
    for design, start in product(DESIGNS, range(effort.starts)):
        name, common = design.simulation.name, (draw, start, effort.training, effort.test_windows)
        sources, targets = SOURCES[name], TARGETS[name]
        for source in effort.pick(sources[:1], sources[::2], sources):
            labels = {"simulation": name, "model": SOURCE_RNN, "source": source}
            yield labels, Fit(design, "RNN", (source,), AMPLE, sources, *common)
        for target in targets:
            yield {"simulation": name, "model": "RNN"}, Fit(design, "RNN", (target,), FEW, (target,), *common)
        for model in JOINT:
            labels = {"simulation": name, "model": model}
            yield labels, Fit(design, model, sources, AMPLE, targets, *common, transfer=FEW)


def findings(table: pd.DataFrame) -> Findings:
    ample, few = table[table.model == SOURCE_RNN], table[table.model != SOURCE_RNN]
    crossed = paired(ample, ["simulation", "source", "tested"])
    adapted = paired(few, ["simulation", "model", "tested"])
    training = paired(ample, ["simulation"], "seconds", median=True)
    adapting = paired(few[few.model == "FTRNN"], ["simulation"], "adapting seconds", median=True)
    quoted = [
        *(
            Quoted(f"{name}: training / adapting, in time", theirs, (training / adapting)[name])
            for name, theirs in ((CART, "about 25,000"), (CAR, "over 5,000"))
        ),
        Quoted("cart-pole: seconds to train an RNN", '"many hours or even days"', training[CART]),
    ]
    figures = {
        "4.6-cart-pole": plots.similarity(crossed[CART].median().unstack()),
        "4.6-car": plots.similarity(crossed[CAR].median().unstack()),
        "4.6": curves(
            {name: adapted[name] for name in SOURCES}, "the target's pole length or gravity", log_x=False
        ),
    }
    # Its figures are of the thesis's optimiser and machine.
    speed = Claim("9", "Adapting is thousands of times faster than training an RNN.", [], tested=False)
    return Findings([_likeness(crossed), _order(adapted), speed], quoted, figures)


def _likeness(crossed: pd.DataFrame) -> Claim:
    headlines = []
    for name, sources in SOURCES.items():
        steps_apart = [abs(sources.index(x) - sources.index(y)) for x, y in crossed[name].columns]
        by_distance = crossed[name].T.groupby(np.array(steps_apart)).median().T
        growth = (by_distance / by_distance.shift(axis=1)).iloc[:, 1:]
        headlines.append(Headline(f"{name}: error / error one source nearer", typical(growth)))
    return Claim("7", "A source's RNN does worse on another source the more the two differ.", headlines)


def _order(adapted: pd.DataFrame) -> Claim:
    headlines = [
        Headline(f"{name}: {worse} / {better}", typical(adapted[name][worse] / adapted[name][better]))
        for name, (worse, better) in product(SOURCES, (("RNN+ID", "FTRNN"), ("Naive", "RNN+ID")))
    ]
    return Claim("8", "Adapted to a new system, the FTRNN beats RNN+ID, which beats Naive.", headlines)
