"""The figures' common form: the median over draws, in a band from the lowest to the highest draw."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_MODEL_COLOURS = {"FTRNN": "C0", "Naive": "C1", "RNN": "C2", "RNN+ID": "C3"}
_OTHER_COLOURS = ("black", "C4", "C9", "C8", "C6")


def curves(panels: dict[str, pd.DataFrame], xlabel: str, log_x: bool = True, log_y: bool = True) -> Figure:
    """Each panel has a row for each draw, and columns by curve and then by x."""
    figure = Figure((5 * len(panels), 4.2), layout="constrained")
    names = dict.fromkeys(name for table in panels.values() for name in table.columns.unique(0))
    others = [name for name in names if name not in _MODEL_COLOURS]
    colours = _MODEL_COLOURS | dict(zip(others, _OTHER_COLOURS, strict=False))
    every = figure.subplots(1, len(panels), sharey=not log_y)
    for axes, (title, table) in zip(every, panels.items(), strict=True):
        axes.set(title=title, xlabel=xlabel, ylabel="test error")
        axes.set(xscale="log" if log_x else "linear", yscale="log" if log_y else "linear")
        _draw(axes, table, colours)
    if not log_y:
        every[0].set_ylim(bottom=0)
    return figure


def _draw(axes: Axes, table: pd.DataFrame, colours: dict[str, str]) -> None:
    names, ticks = table.columns.unique(0), table.columns.unique(1)
    for name in names:
        draws, colour = table[name], colours[name]
        axes.plot(draws.columns, draws.median(), "o-", color=colour, markersize=4, label=name)
        if draws.shape[1] == 1:
            axes.vlines(draws.columns, draws.min(), draws.max(), colour, alpha=0.3, linewidth=6)
        axes.fill_between(draws.columns, draws.min(), draws.max(), color=colour, alpha=0.12, linewidth=0)
    axes.set_xticks(ticks, [f"{x:,g}" for x in ticks], rotation=30)
    axes.minorticks_off()
    axes.yaxis.set_major_formatter("{x:g}")
    below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.24)}
    axes.legend(**below, ncols=len(names), frameon=False, columnspacing=1)
