"""The one rule that turns paired results over draws into a verdict."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from benchmarks.paper.windows import USUAL

AGREEMENT = 0.8  # of the draws
# What a word asks where the thesis gives no number ("rapidly", "close"), and what "about" allows.
LEEWAY = 2.0


class Outcome(StrEnum):
    HOLDS = "holds"
    FAILS = "fails"
    OPEN = "open"


class Verdict(StrEnum):
    REPRODUCED = "reproduced"
    DEPENDS = "depends on the set-up"
    UNDECIDED = "undecided"
    CONTRADICTED = "contradicted"
    NOT_TESTED = "not tested"


@dataclass(frozen=True)
class Headline:
    """A claim's statement that a ratio exceeds `bound`.

    `ratios` has a row for each draw, and a column for each set-up that it was run in.
    """

    statement: str
    ratios: pd.DataFrame
    bound: float = 1.0

    def outcome(self, set_up: str) -> Outcome:
        ratios = self.ratios[set_up]
        if (ratios > self.bound).mean() >= AGREEMENT:
            return Outcome.HOLDS
        return Outcome.FAILS if (ratios <= self.bound).mean() >= AGREEMENT else Outcome.OPEN


@dataclass(frozen=True)
class Claim:
    """It has a headline for each simulation that it speaks of.

    It is not `tested` on other data than the paper's, by another optimiser's times, or by a stopped run.
    """

    number: str
    sentence: str
    headlines: list[Headline]
    tested: bool = True

    @property
    def verdict(self) -> Verdict:
        if not self.tested:
            return Verdict.NOT_TESTED
        outcomes = [{x.outcome(set_up) for set_up in x.ratios} for x in self.headlines]
        if all(x == {Outcome.HOLDS} for x in outcomes):
            return Verdict.REPRODUCED
        if {Outcome.FAILS} in outcomes:
            return Verdict.CONTRADICTED
        return Verdict.DEPENDS if all(Outcome.HOLDS in x for x in outcomes) else Verdict.UNDECIDED


def typical(ratios: pd.DataFrame) -> pd.DataFrame:
    """For an experiment with one set-up: the median over its cells, alike for a ratio and its inverse."""
    return np.exp(np.log(ratios).median(axis=1)).to_frame(str(USUAL))


def paired(table: pd.DataFrame, keys: list[str], value: str = "error", median: bool = False) -> pd.DataFrame:
    """A row for each draw and a column for each cell, from the start that validates best or the median."""
    ordered = table.sort_values("validation") if "validation" in table else table
    starts = ordered.groupby(["draw", *keys])[value]
    return (starts.median() if median else starts.first(skipna=False)).unstack(keys).sort_index(axis=1)
