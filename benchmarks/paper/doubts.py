"""Why claims fail: their cells again, each time with one suspected cause removed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Row
from benchmarks.paper import multitask, penalty, turbine
from benchmarks.paper.effort import Effort
from benchmarks.paper.networks import network
from benchmarks.paper.report import Run, markdown, over_restarts, spread
from benchmarks.paper.simulations import Fit, examples

_LONGER = 600  # updates
_SCARCE = 199  # training windows of the turbine's target


@dataclass(frozen=True)
class AwayFromWalls:
    """A mountain car's fit, tested on the windows in which it meets no wall."""

    fit: Fit

    def run(self, folder: Path | None) -> Row:
        fit, row = self.fit, self.fit.run(folder)
        first, actions, targets = examples(fit.setup, fit.tested[0], fit.setup.test, 2)
        predicted = network(fit.model, True).predict(first, actions, len(fit.systems) - 1)
        positions = targets[..., 0]
        free = ~np.isin(positions, [positions.min(), positions.max()]).any(1)
        return row | {"errors": [0.5 * np.mean((predicted - targets)[free] ** 2)], "free": free.mean()}


def tables(run: Run, effort: Effort, with_turbine: bool) -> Iterator[str]:
    walls = run(
        [
            (labels, AwayFromWalls(fit))
            for labels, fit in multitask.fits(effort)
            if labels["simulation"] == "mountain car" and labels["upsampled"]
        ]
    )
    title = f"4.4 mountain car, on the {walls.free.mean():.1%} of test windows without a wall"
    yield _table(title, over_restarts(walls, ["windows", "model"]))

    for setup, size in ((penalty.CART, 625), (penalty.CAR, 156)):
        fits = penalty.fits(replace(effort, updates=_LONGER))
        longer = run([(labels, fit) for labels, fit in fits if (fit.setup, fit.windows) == (setup, size)])
        cells = over_restarts(longer, ["windows", "penalty"], median=setup is penalty.CART)
        yield _table(f"4.5 {setup.name}, {_LONGER} updates, by penalty", cells)

    if with_turbine:
        members = [
            ({"windows": _SCARCE, "model": model}, turbine.Member(model, 8, at, effort, _SCARCE))
            for model, at in product(("RNN", *multitask.JOINT), range(2 * effort.restarts))
        ]
        yield _table("5, ensembles of 8 units", turbine.ensembles(run(members), ["windows", "model"]))


def _table(title: str, cells: pd.DataFrame) -> str:
    table = cells.apply(spread, axis=1).unstack()
    rows = [(f"{windows:,} windows", *row) for windows, row in table.iterrows()]
    return markdown([title, *table.columns], rows)
