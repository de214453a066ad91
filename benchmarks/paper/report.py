"""What an experiment hands back, and the figures' common form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

# From fits, each with its labels, to a table of those labels and the results.
Run = Callable[[Sequence[tuple[dict[str, Any], Any]]], pd.DataFrame]


@dataclass(frozen=True)
class Claim:
    number: int
    paper: str
    ours: str
    reproduced: bool


@dataclass(frozen=True)
class Findings:
    claims: list[Claim]
    figures: dict[str, Figure] = field(default_factory=dict)


def over_restarts(table: pd.DataFrame, keys: list[str], median: bool = False) -> pd.DataFrame:
    """The test error of the restart that validates best (or the median), with the lowest and the highest."""
    errors = table.sort_values("validation").groupby(keys)["error"]
    return pd.DataFrame(
        {"error": errors.median() if median else errors.first(), "low": errors.min(), "high": errors.max()}
    )


def spread(cell: pd.Series) -> str:
    return f"{cell.error:.2g} ({cell.low:.2g} to {cell.high:.2g})"


def curves(panels: dict[str, pd.DataFrame], xlabel: str, log_x: bool = True) -> Figure:
    """Each panel is a table from `over_restarts`, indexed by curve and then by x."""
    figure = Figure((5 * len(panels), 4), layout="constrained")
    names = sorted({name for table in panels.values() for name in table.index.unique(0)})
    for at, (title, table) in enumerate(panels.items()):
        axes = figure.add_subplot(1, len(panels), at + 1, title=title, xlabel=xlabel, ylabel="test error")
        for name, rows in table.groupby(level=0):
            x = rows.index.get_level_values(1)
            colour = f"C{names.index(name)}"
            axes.plot(x, rows.error, "o-", color=colour, markersize=3, label=name)
            axes.fill_between(x, rows.low, rows.high, color=colour, alpha=0.15, linewidth=0)
        axes.set(xscale="log" if log_x else "linear", yscale="log")
        if not log_x:
            axes.locator_params(axis="x", nbins=5)
    lines = figure.axes[0].lines
    figure.legend(handles=lines, loc="outside lower center", ncols=len(lines), frameon=False)
    return figure


def markdown(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in [header, ["---"] * len(header), *rows])
