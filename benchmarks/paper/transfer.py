"""Thesis 4.6: learn five sources, freeze what they share, and fit a new system on 156 windows."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.paper.effort import Effort
from benchmarks.paper.figures import curves
from benchmarks.paper.networks import JOINT
from benchmarks.paper.report import Findings, spread_table
from benchmarks.paper.runner import Labelled
from benchmarks.paper.simulations import AMPLE, Fit, Setup
from benchmarks.paper.verdicts import LEEWAY, Claim, Part, paired
from benchmarks.paper.windows import CAR, CART, Simulation
from ftrnn import plots

SETUPS = (
    Setup(Simulation(CART), 20, (20, 1), 150, gradient_batch=10_000),
    Setup(Simulation(CAR), 10, (3, 3), 50, gradient_batch=10_000),
)
SOURCES = {CART: (0.5, 0.6, 0.7, 0.8, 0.9), CAR: (0.001, 0.0015, 0.002, 0.0025, 0.003)}
# One below the sources, two between them and one above, all in the range that the thesis draws from.
TARGETS = {CART: (0.35, 0.55, 0.85, 1.05), CAR: (0.00075, 0.00125, 0.00275, 0.0045)}
FEW = 156
SOURCE_RNN = "RNN of a source"


def fits(effort: Effort, draw: int) -> Iterator[Labelled]:
    for setup, start in product(SETUPS, range(effort.starts)):
        name, common = setup.simulation.name, (draw, start, effort.training, effort.test_windows)
        sources, targets = SOURCES[name], TARGETS[name]
        for source in effort.pick(sources[:1], sources[::2], sources):
            labels = {"simulation": name, "model": SOURCE_RNN, "source": source}
            yield labels, Fit(setup, "RNN", (source,), AMPLE, sources, *common)
        for target in targets:
            yield {"simulation": name, "model": "RNN"}, Fit(setup, "RNN", (target,), FEW, (target,), *common)
        for model in JOINT:
            labels = {"simulation": name, "model": model}
            yield labels, Fit(setup, model, sources, AMPLE, targets, *common, transfer=FEW)


def findings(table: pd.DataFrame) -> Findings:
    ample, few = table[table.model == SOURCE_RNN], table[table.model != SOURCE_RNN]
    crossed = paired(ample, ["simulation", "source", "tested"])
    adapted = paired(few, ["simulation", "model", "tested"])
    seconds = {
        "RNN on 10,000 windows": paired(ample, ["simulation"], "seconds", median=True),
        "adapting the FTRNN": paired(
            few[few.model == "FTRNN"], ["simulation"], "adapting seconds", median=True
        ),
    }
    figures = {
        "4.6-cart-pole": plots.similarity(crossed[CART].median().unstack()),
        "4.6-car": plots.similarity(crossed[CAR].median().unstack()),
        "4.6": curves(
            {name: adapted[name] for name in SOURCES}, "the target's pole length or gravity", log_x=False
        ),
    }
    claims = [_likeness(crossed), _order(adapted), _speed(*seconds.values())]
    return Findings(claims, figures, [spread_table("processor seconds", seconds)])


def _likeness(crossed: pd.DataFrame) -> Claim:
    parts = []
    for name, sources in SOURCES.items():
        steps_apart = [abs(sources.index(x) - sources.index(y)) for x, y in crossed[name].columns]
        by_distance = crossed[name].T.groupby(np.array(steps_apart)).median().T
        growth = (by_distance / by_distance.shift(axis=1)).iloc[:, 1:]
        parts.append(Part(f"{name}: error / error one source nearer", growth))
    return Claim(7, "A source's RNN does worse on another source the more the two differ.", parts)


def _order(adapted: pd.DataFrame) -> Claim:
    pairs = (("RNN+ID", "FTRNN", 1), ("Naive", "RNN+ID", 1), ("RNN", "FTRNN", LEEWAY))
    parts = [
        Part(f"{name}: {worse} / {better}", adapted[name][worse] / adapted[name][better], bound)
        for name, (worse, better, bound) in product(SOURCES, pairs)
    ]
    sentence = (
        "Adapted on 156 windows, the FTRNN beats RNN+ID, which beats Naive, inside and outside the sources' "
        "range; an RNN cannot learn from so few."
    )
    return Claim(8, sentence, parts)


def _speed(training: pd.DataFrame, adapting: pd.DataFrame) -> Claim:
    """The thesis's figures are of its own optimiser and machine, on which an RNN took hours or days."""
    gain, parts = training / adapting, []
    for name, speed_up in ((CART, 25_000 / LEEWAY), (CAR, 5000)):
        title = f"{name}: training / adapting"
        parts += [
            Part(f"{title}, much faster", gain[[name]], LEEWAY),
            Part(f"{title}, the thesis's figure", gain[[name]], speed_up, like_the_paper=False),
        ]
    sentence = (
        "Adapting is much faster than training an RNN on ample data: about 25,000 times on the cart-pole, "
        "and over 5,000 times on the car."
    )
    return Claim(9, sentence, parts)
