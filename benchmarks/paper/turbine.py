"""Thesis chapter 5, on Kaya, Tufekci and Uzun's public turbine: 2011 to 2014 are sources, 2015 the target."""

from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import Ridge

from benchmarks.harness import Row
from benchmarks.paper.effort import Effort
from benchmarks.paper.multitask import JOINT
from benchmarks.paper.networks import architecture, joined, network
from benchmarks.paper.report import Claim, Findings, Run, curves, spread
from ftrnn import nn
from ftrnn.data import read_table

COLUMNS = ["AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TAT", "TEY", "CDP", "NOX"]
YEARS = (2011, 2012, 2013, 2014, 2015)
SIZES = (5, 8, 10, 20)
WARMUP, STEPS = 5, 10
_BLOCK = 120  # rows
# Blocks in turn go to training (0), validation (1) and test (2).
_SOURCE_ROLES, _TARGET_ROLES = (0, 0, 0, 1, 0), (0, 2, 0, 1, 0, 2)


@dataclass(frozen=True)
class Member:
    model: str
    hidden: int
    restart: int
    effort: Effort
    target_windows: int = 3182

    def run(self, folder: Path | None) -> Row:
        """The errors of the first predicted step on the test windows."""
        training, validation, [test] = (
            [x for x in sets if len(x[0])] for sets in _windows(folder, self.target_windows)
        )
        if self.model not in JOINT:
            training, validation = training[-1:], validation[-1:]
        if "ridge" in self.model:
            return _ridge(training[0], validation[0], test, WARMUP if self.model != "ridge" else 1)
        name = self.model.removesuffix(" RNN")
        steps = WARMUP - 1 + (5 if name == "linear" else STEPS)
        sizes = [len(part[0]) for part in training]
        weights = [*[1.0] * (len(sizes) - 1), np.mean(sizes[:-1] or sizes) / sizes[-1]]
        data = (
            joined([(x, u[:, :steps], y[:, :steps]) for x, u, y in sets], weights, WARMUP - 1)
            for sets in (training, validation)
        )
        net, design = network(name, False), architecture(name, False, [self.hidden])
        net.start_as(nn.Sensor(len(COLUMNS) - 1, 1, self.hidden, len(sizes), design, self.restart))
        row = net.train(net.parameters, *data, self.effort.settings(), self.restart, self.effort.seconds)
        return row | _tested((net.predict(*test[:2], len(sizes) - 1) - test[2])[:, WARMUP - 1, 0])


def _tested(residuals: np.ndarray) -> Row:
    return {"errors": [float(np.mean(residuals**2))], "residuals": residuals.round(4).tolist()}


def _ridge(training: tuple, validation: tuple, test: tuple, lags: int) -> Row:
    fitted, judged, tested = (
        (inputs[:, WARMUP - lags : WARMUP].reshape(len(inputs), -1), targets[:, WARMUP - 1, 0])
        for _, inputs, targets in (training, validation, test)
    )
    best = max((Ridge(alpha).fit(*fitted) for alpha in np.logspace(-3, 4, 8)), key=lambda x: x.score(*judged))
    return _tested(best.predict(tested[0]) - tested[1])


@cache
def _windows(folder: Path, target_windows: int) -> list[list[tuple[np.ndarray, ...]]]:
    """By role, then by year; standardised by the training windows."""
    length, sets = WARMUP - 1 + STEPS, [[], [], []]
    for year in YEARS:
        rows = read_table(folder / "gas_turbine_nox" / f"gt_{year}.csv", numbers=COLUMNS)[COLUMNS].to_numpy()
        blocks = rows[: len(rows) // _BLOCK * _BLOCK].reshape(-1, _BLOCK, len(COLUMNS))
        roles = np.resize(_TARGET_ROLES if year == YEARS[-1] else _SOURCE_ROLES, len(blocks))
        for role, found in enumerate(sets):
            found.append(
                sliding_window_view(blocks[roles == role], length, 1).reshape(-1, len(COLUMNS), length).mT
            )
    sets[0][-1] = sets[0][-1][:target_windows]
    seen = np.concatenate(sets[0])
    scaled = [[(x - seen.mean((0, 1))) / seen.std((0, 1)) for x in found] for found in sets]
    return [[(x[:, 0, :-1], x[..., :-1], x[..., -1:]) for x in found] for found in scaled]


def fits(effort: Effort) -> list[tuple[dict, Member]]:
    sizes, members = SIZES if effort.whole else SIZES[:2], range(2 * effort.restarts)
    cells = [
        *product(("linear RNN", "RNN", *JOINT), sizes, members),
        *product(("ridge", "multi-step ridge"), sizes, [0]),
    ]
    return [
        ({"model": model, "hidden": hidden}, Member(model, hidden, at, effort)) for model, hidden, at in cells
    ]


def checked(effort: Effort) -> dict[str, list[Member]]:
    return {
        "5, FTRNN, 8 units": [
            fit for labels, fit in fits(effort) if labels == {"model": "FTRNN", "hidden": 8}
        ]
    }


def ensembles(members: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The error of the members' mean, with the lowest and the highest member's."""
    cells = members.groupby(keys)
    error = cells.residuals.apply(lambda each: np.mean(np.mean(each.tolist(), 0) ** 2))
    return pd.DataFrame({"error": error, "low": cells.error.min(), "high": cells.error.max()})


def findings(run: Run, effort: Effort) -> Findings:
    cells = ensembles(run(fits(effort)), ["model", "hidden"])
    error, linear = cells.error.unstack("model"), ["ridge", "multi-step ridge", "linear RNN"]
    gain, wins = (
        (error.RNN / error[["FTRNN", "RNN+ID"]].max(axis=1)).median(),
        error.idxmin(axis=1) == "FTRNN",
    )
    means = cells.groupby("model").mean()
    claim = Claim(
        10,
        "5: linear models fail; FTRNN and RNN+ID are about 10 times (here: 5) better than the RNN, Naive "
        "is worse than it, and the FTRNN is best at every size",
        "ensembles (members), mean over sizes: "
        f"{', '.join(f'{name} {spread(cell)}' for name, cell in means.iterrows())}; "
        f"{gain:.2g} times better than the RNN; the FTRNN is best at {wins.sum()} of {len(wins)} sizes",
        gain > 5
        and wins.all()
        and (error.Naive > error.RNN).all()
        and means.error[linear].min() > means.error.RNN,
    )
    panels = {"5.4": {"linear models": cells.loc[linear]}, "5.5": {"networks": cells.drop(linear)}}
    return Findings(
        [claim], {key: curves(panel, "hidden units", log_x=False) for key, panel in panels.items()}
    )
