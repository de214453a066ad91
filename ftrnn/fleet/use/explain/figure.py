"""An explanation, drawn. Users' names are never read as mathtext."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_MOST_OUTPUTS, _MOST_INPUTS = 6, 6
_MODEL, _RESIDUAL, _CHANCE = "#1f6fb4", "#303030", "#a8a8a8"


def figure(effects: pd.DataFrame, responses: pd.DataFrame, residuals: pd.DataFrame, unit: str) -> Figure:
    """For each of the first outputs, a row of its most important inputs; with a log, a second row."""
    outputs, with_log = effects["output"].unique()[:_MOST_OUTPUTS], bool(len(residuals))
    width, height = min(effects["input"].nunique(), _MOST_INPUTS) + with_log, 1 + with_log
    drawn = Figure((0.5 + 2.8 * width, 2.4 * height * len(outputs)), layout="constrained")
    grid = drawn.subplots(height * len(outputs), width, squeeze=False)
    curves, correlations = responses.groupby(["output", "input"]), residuals.groupby(["output", "signal"])
    for output, panels in zip(outputs, np.split(grid, len(outputs)), strict=True):
        inputs = effects.loc[effects["output"] == output, "input"][:_MOST_INPUTS].tolist()
        for axes, name in zip(panels[0], inputs, strict=False):
            _response(axes, curves.get_group((output, name)))
            _label(axes, f"{output} for a unit step in {name}", unit)
        for axes, name in zip(panels[-1], [*inputs, output], strict=True) if with_log else ():
            if (output, name) in correlations.groups:
                _correlation(axes, correlations.get_group((output, name)))
                _label(axes, f"residual of {output} and {'itself' if name == output else name}", "lag, steps")
    for axes in grid.flat:
        axes.set_visible(axes.has_data())
    return drawn


def _response(axes: Axes, curve: pd.DataFrame) -> None:
    values = curve["response"].where(curve["response"].abs() < 1e100)
    moving = np.flatnonzero(~((values - values.iloc[-1]).abs() <= 0.02 * values.abs().max()))
    shown = slice(0, 10 + 3 * moving.max(initial=0) // 2)
    time, values, spread = (x.to_numpy()[shown] for x in (curve["time"], values, curve["spread"]))
    axes.fill_between(time, values - spread, values + spread, color=_MODEL, alpha=0.22, linewidth=0)
    axes.plot(time, values, color=_MODEL)


def _correlation(axes: Axes, rows: pd.DataFrame) -> None:
    axes.fill_between(rows["lag"], -rows["chance"], rows["chance"], color=_CHANCE, alpha=0.4, linewidth=0)
    axes.plot(rows["lag"], rows["correlation"], ".", color=_RESIDUAL)


def _label(axes: Axes, title: str, unit: str) -> None:
    title, unit = ("".join(x if x.isprintable() else " " for x in text) for text in (title, unit))
    axes.set_title(textwrap.fill(title, 34, max_lines=3), fontsize=9, parse_math=False)
    axes.set_xlabel(unit[:34], fontsize=9, parse_math=False)
    axes.locator_params("x", nbins=4)
    axes.axhline(0, color=_CHANCE, linewidth=0.8, zorder=0)
    axes.spines[["top", "right"]].set_visible(False)
