"""The one rule that turns paired results over draws into a verdict."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import pandas as pd

AGREEMENT = 0.8  # of the draws
# What a word asks where the thesis gives no number ("rapidly", "close"), and what "about" allows.
LEEWAY = 2.0


class Outcome(StrEnum):
    HOLDS = "holds"
    FAILS = "fails"
    OPEN = "open"


class Verdict(StrEnum):
    REPRODUCED = "reproduced"
    PARTLY = "partly"
    CONTRADICTED = "contradicted"
    NOT_TESTED = "not tested"


@dataclass(frozen=True)
class Part:
    """A claim's statement that a ratio exceeds `bound`.

    `ratios` has a row for each draw, and a column for each cell that the statement covers, such as a size.
    A part that is not `like_the_paper` rests on other data or on a stopped run, and cannot fail.
    """

    statement: str
    ratios: pd.DataFrame
    bound: float = 1.0
    like_the_paper: bool = True

    @property
    def by_draw(self) -> pd.Series:
        """The median over cells, taken in logarithms so that a ratio and its inverse are treated alike."""
        return np.exp(np.log(self.ratios).median(axis=1))

    @property
    def outcome(self) -> Outcome:
        if (self.by_draw > self.bound).mean() >= AGREEMENT:
            return Outcome.HOLDS
        return Outcome.FAILS if self.like_the_paper and self._misses(self.by_draw) else Outcome.OPEN

    @property
    def exceptions(self) -> list:
        """The cells that miss the bound by themselves."""
        return [cell for cell, ratios in self.ratios.items() if self._misses(ratios)]

    def _misses(self, ratios: pd.Series) -> bool:
        return (ratios <= self.bound).mean() >= AGREEMENT


@dataclass(frozen=True)
class Claim:
    number: int
    sentence: str
    parts: list[Part]

    @property
    def verdict(self) -> Verdict:
        outcomes = {part.outcome for part in self.parts}
        if outcomes == {Outcome.HOLDS} and not any(part.exceptions for part in self.parts):
            return Verdict.REPRODUCED
        if Outcome.HOLDS in outcomes:
            return Verdict.PARTLY
        return Verdict.CONTRADICTED if Outcome.FAILS in outcomes else Verdict.NOT_TESTED

    def unlike_the_paper(self) -> "Claim":
        return replace(self, parts=[replace(part, like_the_paper=False) for part in self.parts])


def paired(table: pd.DataFrame, keys: list[str], value: str = "error", median: bool = False) -> pd.DataFrame:
    """A row for each draw and a column for each cell, from the start that validates best or the median."""
    ordered = table.sort_values("validation") if "validation" in table else table
    starts = ordered.groupby(["draw", *keys])[value]
    return (starts.median() if median else starts.first(skipna=False)).unstack(keys).sort_index(axis=1)
