"""What an experiment hands back, and its form as Markdown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.paper.verdicts import Claim, Outcome, Part


@dataclass(frozen=True)
class Findings:
    claims: list[Claim]
    figures: dict[str, Figure] = field(default_factory=dict)
    tables: list[str] = field(default_factory=list)  # results that no verdict rests on


def verdict_table(claims: Iterable[Claim]) -> str:
    return markdown(["", "claim", "verdict"], [(x.number, x.sentence, x.verdict) for x in claims])


def parts_table(claims: Iterable[Claim]) -> str:
    rows = [(claim.number, *part_row(part)) for claim in claims for part in claim.parts]
    return markdown(["claim", "ratio", "must exceed", "ours", "draws over it", "outcome"], rows)


def part_row(part: Part) -> tuple[str, ...]:
    ratios, outcome = part.by_draw, str(part.outcome)
    if part.outcome is Outcome.HOLDS and part.exceptions:
        outcome += f", but not at {' and '.join(f'{cell:,g}' for cell in part.exceptions)}"
    over = f"{(ratios > part.bound).sum()} of {len(ratios)}"
    return part.statement, number(part.bound, 3), spread(ratios), over, outcome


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
