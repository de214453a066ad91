"""Thesis chapter 5: a soft sensor for a gas turbine's NOx, on public data in place of the thesis's."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

from benchmarks.paper.effort import Effort
from benchmarks.paper.figures import curves
from benchmarks.paper.networks import JOINT
from benchmarks.paper.report import Findings, Quoted, spread_table
from benchmarks.paper.runner import Labelled
from benchmarks.paper.soft_sensors import TARGET_WINDOWS, WARMUP, Ensemble, Regression
from benchmarks.paper.verdicts import Claim, paired

_LAGS = {"ridge": 1, "multi-step ridge": WARMUP}
_NETWORKS = ("RNN", *JOINT)
_SCARCE = 199  # training windows: a sixteenth of the thesis's


def fits(effort: Effort, draw: int) -> Iterator[Labelled]:
    sizes = effort.pick([8], (5, 8), (5, 8, 10, 20))
    cells = [
        *product(("linear RNN", *_NETWORKS), sizes, [TARGET_WINDOWS]),
        *product(_NETWORKS, [8], [_SCARCE]),
    ]
    for model, hidden, windows in cells:
        ensemble = Ensemble(model, hidden, windows, draw, effort.members, effort.training)
        yield {"model": model, "hidden": hidden, "windows": windows}, ensemble
    for (model, lags), hidden in product(_LAGS.items(), sizes):
        yield {"model": model, "hidden": hidden, "windows": TARGET_WINDOWS}, Regression(lags, draw)


def findings(table: pd.DataFrame) -> Findings:
    errors = paired(table, ["windows", "model", "hidden"])
    error, linear = errors[TARGET_WINDOWS], [*_LAGS, "linear RNN"]
    quoted = [
        Quoted(f"turbine: RNN / {x}", "about 10", (error["RNN"] / error[x]).median(axis=1))
        for x in ("FTRNN", "RNN+ID")
    ]
    sentence = "On a gas turbine, the FTRNN and RNN+ID are about 10 times better than the RNN."
    panels = {"linear models": error[linear], "networks": error[list(_NETWORKS)]}
    by_size = {
        f"{x:,} windows": errors[x].xs(8, axis=1, level="hidden")[list(_NETWORKS)]
        for x in (TARGET_WINDOWS, _SCARCE)
    }
    return Findings(
        [Claim("10", sentence, [], tested=False)],  # its data is private
        quoted,
        {"5": curves(panels, "hidden units", log_x=False, log_y=False)},
        [spread_table("8 hidden units", by_size)],
    )
