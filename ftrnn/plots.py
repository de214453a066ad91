"""Figures of fits, predictions and comparisons. Users' names are drawn as they are, never as mathtext."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from ftrnn.errors import InputError
from ftrnn.storage import StrPath, check_writable, replacing

__all__ = ["comparison", "history", "prediction", "save_figure", "similarity"]

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_MODEL, _MEASURED, _ACCENT = "#1f6fb4", "#303030", "#d95f02"
_CROWDED = "#a8a8a8"  # many measured rows in black would hide the prediction
_VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
_MOST_POINTS = 4000
_LONGEST_NAME = 40


def history(table: pd.DataFrame) -> Figure:
    """Loss against updates. Dots mark each member's best.

    Parameters
    ----------
    table
        An estimator's ``history_``: the columns member, update, training and validation.
    """
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for at, (_, run) in enumerate(table.groupby("member", sort=False)):
        for column, colour in (("training", _MODEL), ("validation", _ACCENT)):
            known = run[np.isfinite(run[column].astype(float))]
            if len(known):
                label = None if at else column
                axes.plot(known["update"], known[column], color=colour, alpha=0.7, linewidth=1.2, label=label)
                if column == "validation":
                    best = known.iloc[known[column].argmin()]
                    label = None if at else "best"
                    axes.plot(best["update"], best[column], "o", color=colour, markersize=5, label=label)
    if (table[["training", "validation"]].astype(float) > 0).any(axis=None):
        axes.set_yscale("log")
        axes.legend(frameon=False)
    axes.set(xlabel="update", ylabel="loss")
    axes.locator_params("x", integer=True)
    _tidy(axes)
    return figure


def prediction(predicted: pd.DataFrame, measured: pd.DataFrame | None = None) -> Figure:
    """A panel for each predicted column, with its band, and with residuals where it was measured.

    Parameters
    ----------
    predicted
        The result of ``predict``. Rows are placed by its index if that holds rising numbers or dates.
    measured
        The log, which matches it row by row.
    """
    if measured is not None and len(measured) != len(predicted):
        raise InputError(f"cannot plot {len(predicted):,} predicted rows against {len(measured):,} measured.")
    bounds = {f"{name}_{side}" for name in predicted for side in ("lower", "upper")}
    names = [name for name in predicted if name not in bounds]
    if not names or not len(predicted):
        raise InputError("there are no predictions to plot.")
    labels = (
        {} if measured is None else {n: measured[n] for n in names if n in measured and measured[n].count()}
    )
    heights = [height for name in names for height in ((2.4, 1.0) if name in labels else (2.4,))]
    figure = Figure((10, 0.8 + sum(heights)), layout="constrained")
    grid = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    panels = iter(grid)

    index = predicted.index
    by_index = index.dtype.kind in "iufM" and index.is_monotonic_increasing
    x = (
        index.to_numpy("datetime64[us]" if index.dtype.kind == "M" else float)
        if by_index
        else np.arange(len(index))
    )
    for name in names:
        axes, centre = next(panels), _floats(predicted[name])
        band = [_floats(predicted[key]) for key in (f"{name}_lower", f"{name}_upper") if key in predicted]
        _band(axes, x, band)
        _trace(axes, x, centre, _MODEL, "predicted", zorder=3)
        axes.set_ylabel(_short(name), **_VERBATIM)
        if name in labels:
            truth = _floats(labels[name])
            ink = _MEASURED if labels[name].count() < 1000 else _CROWDED
            _trace(axes, x, truth, ink, "measured", zorder=1)
            below = next(panels)
            _band(below, x, [bound - centre for bound in band])
            _trace(below, x, truth - centre, ink, None, zorder=1)
            below.axhline(0, color=_MODEL, linewidth=0.8)
            below.set_ylabel("measured -\npredicted")
    grid[-1].set_xlabel(_short(index.name) if by_index and index.name else "row", **_VERBATIM)
    if x.dtype.kind == "M":
        _date_axis(grid[-1], index.name)
    for axes in grid:
        _tidy(axes)
    entries = {text: h for axes in grid for h, text in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(entries.values(), entries.keys(), loc="outside upper right", ncols=3, frameon=False)
    figure.align_ylabels()
    return figure


def comparison(table: pd.DataFrame) -> Figure:
    """Test errors as bars. The lowest for each output stands out.

    Parameters
    ----------
    table
        The ``table`` of `ftrnn.compare`: the columns model, output, rmse, low and high.
    """
    models, outputs = table["model"].unique(), table["output"].unique()
    across = min(len(outputs), 3)
    down = math.ceil(len(outputs) / across)
    figure = Figure((2.5 + 3.8 * across, down * (1 + 0.36 * len(models))), layout="constrained")
    grid = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    for axes, output in zip(grid, outputs, strict=False):
        rows = table[table["output"] == output].set_index("model").reindex(models)
        rmse, low, high = (_floats(rows[column]) for column in ("rmse", "low", "high"))
        place, best = np.arange(len(models)), np.fmin.reduce(rmse)
        # A diverged model must not flatten the others, so its bar runs off the edge.
        edge = np.fmax(rmse, high)[rmse <= 20 * (best or np.inf)].max(initial=0.0) or 1.0
        edge *= 1.3 if (rmse > edge).any() else 1.0
        colours = [_ACCENT if value == best else _MODEL for value in rmse]
        axes.barh(place, np.minimum(rmse, edge), 0.62, color=colours, alpha=0.85)
        axes.hlines(place, np.minimum(low, edge), np.minimum(high, edge), color=_MEASURED, linewidth=1.4)
        for y, value, end in zip(place, rmse, np.fmax(rmse, high), strict=True):
            text = "no result" if np.isnan(value) else f"{value:.4g}" + " (off scale)" * int(value > edge)
            at = (0 if np.isnan(value) else min(end, edge), y)
            axes.annotate(text, at, (4, 0), textcoords="offset points", va="center", fontsize=9)
        axes.set_yticks(place, map(_short, models), **_VERBATIM)
        axes.set(xlim=(0, 1.2 * edge), ylim=(len(models) - 0.5, -0.5), xlabel="test RMSE")
        axes.set_title(_short(output), **_VERBATIM)
        axes.spines[["top", "right"]].set_visible(False)
    for axes in grid[len(outputs) :]:
        axes.remove()
    return figure


def similarity(matrix: pd.DataFrame) -> Figure:
    """The error of each system's model (rows) on each system's data (columns).

    Parameters
    ----------
    matrix
        The result of an estimator's ``similarity``.
    """
    values = _floats(matrix)
    known = values[~np.isnan(values)]
    spread_widely = len(known) > 0 and known.max() > 10 * known.min() > 0
    scale = LogNorm() if spread_widely else Normalize()
    side = min(3.2 + 0.5 * max(matrix.shape), 12)
    figure = Figure((side + 1.2, side), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(values, cmap="viridis_r", norm=scale)
    figure.colorbar(image, shrink=0.8, label="error")
    every = math.ceil(max(matrix.shape) / 50)
    rows, columns = (list(map(_short, names[::every])) for names in matrix.axes)
    axes.set_yticks(range(0, values.shape[0], every), rows, **_VERBATIM)
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(0, values.shape[1], every), columns, **slant, **_VERBATIM)
    axes.set(xlabel="data of", ylabel="model of")
    if max(matrix.shape) <= 14:
        for (row, column), value in np.ndenumerate(values):
            if not np.isnan(value):
                colour = "white" if scale(value) > 0.45 else "black"
                axes.text(column, row, f"{value:.3g}", ha="center", va="center", color=colour, fontsize=8)
    return figure


def check_figure_path(path: StrPath) -> None:
    """Refuse a path that `save_figure` would refuse, before the work that would fill it."""
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise InputError(f"cannot draw {path}: end its name in one of {', '.join(_SUFFIXES)}.")
    check_writable(path)


def save_figure(figure: Figure, path: StrPath) -> None:
    """Write a figure whole, or not at all.

    Parameters
    ----------
    figure
        Any Matplotlib figure.
    path
        Its suffix gives the format: .png, .svg, .pdf or .jpg.
    """
    check_figure_path(path)
    with replacing(path) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # once per letter; the box shows it
        figure.savefig(scratch, format=Path(path).suffix[1:].lower(), dpi=130)


def _trace(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str, label: str | None, zorder: int) -> None:
    known = ~np.isnan(y)
    if len(y) > _MOST_POINTS:
        # A stroke from the least to the greatest value of each stretch keeps every spike.
        starts = _stretches(len(y))
        x = np.repeat(x[starts], 2)
        y = np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)]).ravel()
        known = np.repeat(np.add.reduceat(known, starts) > 0, 2)
    width = 1.3 if len(y) < 500 else 0.9
    axes.plot(x, y, color=colour, linewidth=width, alpha=0.85, label=label, zorder=zorder)
    # A line cannot show a value that has no neighbour.
    padded = np.pad(known, 2)
    alone = known & ~(
        (padded[1:-3] & padded[:-4]) | (padded[3:-1] & padded[4:]) | (padded[1:-3] & padded[3:-1])
    )
    axes.plot(x[alone], y[alone], ".", color=colour, markersize=3, zorder=zorder)


def _band(axes: Axes, x: np.ndarray, bounds: list[np.ndarray]) -> None:
    if len(bounds) == 2:
        starts = _stretches(len(x))
        lower, upper = np.fmin.reduceat(bounds[0], starts), np.fmax.reduceat(bounds[1], starts)
        axes.fill_between(
            x[starts], lower, upper, color=_MODEL, alpha=0.22, linewidth=0, label="interval", zorder=2
        )


def _stretches(rows: int) -> np.ndarray:
    return np.arange(0, rows, 1 if rows <= _MOST_POINTS else math.ceil(2 * rows / _MOST_POINTS))


def _date_axis(axes: Axes, name: object) -> None:
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    axes.set_xlabel(_short(name or "time"), **_VERBATIM)


def _floats(values: pd.Series | pd.DataFrame) -> np.ndarray:
    floats = values.to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(floats), floats, np.nan)


def _short(name: object) -> str:
    text = "".join(char if char.isprintable() else " " for char in str(name))
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 3]}..."


def _tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
