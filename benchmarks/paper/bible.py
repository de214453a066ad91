"""Thon and Jaeger's slides: the spectral learner with and without weights, on the Bible in 27 symbols."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import pandas as pd

from benchmarks.harness import Row
from benchmarks.oom.harness import Bible
from benchmarks.oom.slides import LEARNERS
from benchmarks.paper.effort import Effort
from benchmarks.paper.report import Findings, spread_table
from benchmarks.paper.runner import Labelled
from benchmarks.paper.verdicts import Claim, Part, paired

_STRETCH = 750_000  # symbols: the text has five such, one for each draw


@dataclass(frozen=True)
class Learning:
    learner: str
    symbols: int
    draw: int

    def run(self, folder: Path) -> Row:
        bible = Bible.read(folder)
        text = bible.learnable[self.draw * _STRETCH :][: self.symbols]
        model = LEARNERS[self.learner].fit(text, validation=bible.validation)
        return {"stopped": False, "tests": [{"error": model.score(bible.test).bits_per_symbol}]}


def fits(effort: Effort, draw: int) -> Iterator[Labelled]:
    lengths = effort.pick([10**4], [10**4, 10**5], [10**4, 10**5, _STRETCH])
    for learner, symbols in product(("spectral", "weighted"), lengths):
        yield {"model": learner, "symbols": symbols}, Learning(learner, symbols, draw)


def findings(table: pd.DataFrame) -> Findings:
    bits = paired(table, ["model", "symbols"])
    part = Part("test bits: spectral / weighted", bits["spectral"] / bits["weighted"])
    rows = {name: bits[name].rename(columns="{:,} symbols".format) for name in bits.columns.unique(0)}
    claim = Claim(11, "Weights can improve the spectral learner.", [part])
    return Findings([claim], tables=[spread_table("test bits", rows)])
