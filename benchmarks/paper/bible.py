"""Thon and Jaeger's slides: plain, weighted and sharpened spectral learning, on the Bible in 27 symbols."""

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
from benchmarks.paper.verdicts import Claim, Headline, paired, typical
from ftrnn.oom import SequenceModel
from ftrnn.oom.stages import Corpus, estimate_hankel, sharpen

_STRETCH = 750_000  # symbols: the text has five such, one for each draw
_ROUNDS = 3  # "few iterations"


@dataclass(frozen=True)
class Learning:
    learner: str
    symbols: int
    draw: int

    def run(self, folder: Path) -> Row:
        bible = Bible.read(folder)
        text = bible.learnable[self.draw * _STRETCH :][: self.symbols]
        if self.learner == "sharpened":
            model = _sharpened(text, bible.validation)
        else:
            model = LEARNERS[self.learner].fit(text, validation=bible.validation)
        return {"stopped": False, "tests": [{"error": model.score(bible.test).bits_per_symbol}]}


def _sharpened(text: str, validation: str) -> SequenceModel:
    """The last round from the plain estimate. The method "es" would start from weights, and may keep that."""
    learner = LEARNERS["spectral"]
    start = learner.fit(text, validation=validation)
    system = start.system
    hankel = estimate_hankel(Corpus.of(text, learner.kind, learner.symbols), learner.words)
    for _ in range(_ROUNDS):
        system = sharpen(hankel, system)
    return SequenceModel(start.alphabet, system, system.omega, learner.stabiliser)


def fits(effort: Effort, draw: int) -> Iterator[Labelled]:
    lengths = effort.pick([10**4], [10**4, 10**5], [10**4, 10**5, _STRETCH])
    for learner, symbols in product(("spectral", "weighted", "sharpened"), lengths):
        yield {"model": learner, "symbols": symbols}, Learning(learner, symbols, draw)


def findings(table: pd.DataFrame) -> Findings:
    bits = paired(table, ["model", "symbols"])
    weighted, sharpened = (
        Headline(f"test bits: spectral / {name}", typical(bits["spectral"] / bits[name]))
        for name in ("weighted", "sharpened")
    )
    rows = {name: bits[name].rename(columns="{:,} symbols".format) for name in bits.columns.unique(0)}
    claims = [
        Claim("11", "Weights can improve the spectral learner.", [weighted]),
        Claim("12", "Efficiency sharpening gives good results after few iterations.", [sharpened]),
    ]
    return Findings(claims, tables=[spread_table("test bits", rows)])
