"""What an experiment hands back, and its form as Markdown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.paper.verdicts import Claim, Headline, Outcome
from benchmarks.paper.windows import CAR, SET_UPS


class Quoted(NamedTuple):
    """A number that a paper's text gives, and ours for each draw."""

    what: str
    theirs: str
    ours: pd.Series


@dataclass(frozen=True)
class Findings:
    claims: list[Claim]
    quoted: list[Quoted] = field(default_factory=list)
    figures: dict[str, Figure] = field(default_factory=dict)
    tables: list[str] = field(default_factory=list)  # results that no verdict rests on


def verdict_table(claims: Iterable[Claim]) -> str:
    return markdown(["", "claim", "verdict"], [(x.number, x.sentence, x.verdict) for x in claims])


def headline_table(claims: Iterable[Claim]) -> str:
    set_ups = [*map(str, SET_UPS[CAR])]
    rows = [
        (claim.number, x.statement, number(x.bound, 3), *(_judged(x, set_up) for set_up in set_ups))
        for claim in claims
        if claim.tested
        for x in claim.headlines
    ]
    return markdown(["claim", "ratio", "must exceed", *set_ups], rows)


def _judged(headline: Headline, set_up: str) -> str:
    if set_up not in headline.ratios:
        return ""
    ratios = headline.ratios[set_up]
    cell = f"{number(ratios.median())}; {(ratios > headline.bound).sum()} of {len(ratios)}"
    return f"**{cell}**" if headline.outcome(set_up) is Outcome.HOLDS else cell


def quoted_table(quoted: Iterable[Quoted]) -> str:
    return markdown(["", "the thesis", "ours"], [(x.what, x.theirs, spread(x.ours)) for x in quoted])


def spread_table(title: str, rows: dict[str, pd.DataFrame]) -> str:
    """Each row is made from a table of draws, and all have the same columns."""
    columns = next(iter(rows.values())).columns
    return markdown([title, *columns], [(name, *(spread(x[c]) for c in columns)) for name, x in rows.items()])


def spread(draws: pd.Series) -> str:
    return f"{number(draws.median())} ({number(draws.min())} to {number(draws.max())})"


def number(value: float, digits: int = 2) -> str:
    """With one more digit near 1, where a ratio's side matters."""
    rounded = float(f"{value:.{digits + (0.95 < value < 1.15)}g}")
    return f"{rounded:,g}"


def markdown(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in [header, ["---"] * len(header), *rows])
