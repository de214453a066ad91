"""The figures' common form: the median over draws, in a band from the lowest to the highest draw."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_COLOURS = {"FTRNN": "C0", "Naive": "C1", "RNN": "C2", "RNN+ID": "C3"}


def curves(panels: dict[str, pd.DataFrame], xlabel: str, log_x: bool = True) -> Figure:
    """Each panel has a row for each draw, and columns by curve and then by x."""
    figure = Figure((5 * len(panels), 4.2), layout="constrained")
    for at, (title, table) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), at, title=title, xlabel=xlabel, ylabel="test error")
        axes.set(xscale="log" if log_x else "linear", yscale="log")
        _draw(axes, table)
    return figure


def _draw(axes: Axes, table: pd.DataFrame) -> None:
    names = table.columns.unique(0)
    spare = iter(("black", "C4", "C9", "C8"))
    for name in names:
        draws, colour = table[name], _COLOURS.get(name) or next(spare)
        axes.plot(draws.columns, draws.median(), "o-", color=colour, markersize=4, label=name)
        if draws.shape[1] == 1:
            axes.vlines(draws.columns, draws.min(), draws.max(), colour, alpha=0.3, linewidth=6)
        axes.fill_between(draws.columns, draws.min(), draws.max(), color=colour, alpha=0.12, linewidth=0)
    ticks = table.columns.unique(1)
    axes.set_xticks(ticks, [f"{x:,g}" for x in ticks])
    axes.set_xticks([], minor=True)
    axes.legend(
        loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=len(names), frameon=False, columnspacing=1
    )
