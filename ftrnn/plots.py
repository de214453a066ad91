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
from matplotlib.ticker import NullFormatter

from ftrnn.errors import InputError
from ftrnn.storage import StrPath, check_writable, replacing

__all__ = ["comparison", "history", "monitoring", "prediction", "save_figure", "similarity"]

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_MODEL, _MEASURED, _ACCENT = "#1f6fb4", "#303030", "#d95f02"
_CROWDED = "#a8a8a8"  # many measured rows in black would hide the prediction
_VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
_MOST_POINTS = 4000
_MOST_READINGS = 600  # more dots would hide the prediction
_GAP = 2.5  # usual intervals between rows, beyond which a line breaks
_MOST_SYSTEMS = 8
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


def prediction(
    predicted: pd.DataFrame, measured: pd.DataFrame | None = None, *, tracked: bool = False
) -> Figure:
    """A panel for each predicted column, with its band, and with residuals where it was measured.

    Parameters
    ----------
    predicted
        The result of ``predict``. Rows are placed by its index if that holds rising numbers or dates,
        and lines break at its gaps.
    measured
        The log, which matches it row by row. If it has one column of dates, those place the rows.
    tracked
        Whether the prediction followed the measurements. Sparse ones are then marked as readings, and the
        last as "now" if a forecast follows it.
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

    dates = pd.DataFrame(measured).select_dtypes(["datetime", "datetimetz"])
    is_dated = dates.shape[1] == 1 and predicted.index.dtype.kind != "M"
    x, label = _places(pd.Index(dates.iloc[:, 0]) if is_dated else predicted.index)
    for name in names:
        axes, centre = next(panels), _floats(predicted[name])
        band = [_floats(predicted[key]) for key in (f"{name}_lower", f"{name}_upper") if key in predicted]
        _band(axes, x, band)
        _trace(axes, x, centre, _MODEL, "predicted", zorder=3)
        axes.set_ylabel(_short(name), **_VERBATIM)
        if name in labels:
            truth = _floats(labels[name])
            ink = _MEASURED if labels[name].count() < 1000 else _CROWDED
            sparse = tracked and labels[name].count() < min(
                _MOST_READINGS, np.ptp(np.flatnonzero(~np.isnan(truth))) / 2
            )
            if sparse:
                axes.plot(x, truth, "o", color=_ACCENT, markersize=3.5, label="reading", zorder=4)
            else:
                _trace(axes, x, truth, ink, "measured", zorder=1)
            below = next(panels)
            _band(below, x, [bound - centre for bound in band])
            _trace(below, x, truth - centre, ink, None, zorder=1)
            below.axhline(0, color=_MODEL, linewidth=0.8)
            below.set_ylabel("measured -\npredicted")
    _label_places(grid[-1], x, label)
    read = np.flatnonzero(pd.DataFrame(labels).notna().any(axis=1))
    if tracked and len(read) and read[-1] < len(x) - 1:
        for axes in grid:
            axes.axvline(x[read[-1]], color=_MEASURED, linestyle="--", linewidth=1, label="now")
    for axes in grid:
        _tidy(axes)
    _legend(figure, grid)
    figure.align_ylabels()
    return figure


def monitoring(table: pd.DataFrame, blocks: pd.DataFrame) -> Figure:
    """For the worst systems, the error against the expected one, and the evidence against its threshold.

    Parameters
    ----------
    table, blocks
        Those of the result of an estimator's ``monitor``.
    """
    shown = table.iloc[:_MOST_SYSTEMS]
    figure = Figure((11, 1.1 + 1.5 * len(shown)), layout="constrained")
    grid = figure.subplots(len(shown), 2, sharex="row", sharey="col", squeeze=False, width_ratios=(2, 1))
    for (left, right), (name, found) in zip(grid, shown.iterrows(), strict=True):
        own = blocks[blocks.index.get_level_values(0) == name]
        ratio, outside = _floats(own["ratio"]), own["outside"].to_numpy(bool)
        is_dated = "time" in own and own["time"].dtype.kind == "M" and own["time"].is_monotonic_increasing
        x, label = _places(pd.Index(own["time" if is_dated else "row"]))
        _trace(left, x, ratio, _MODEL, None, zorder=2)
        if outside.any():
            left.plot(x[outside], ratio[outside], ".", color=_CROWDED, label="new inputs", zorder=3)
        _trace(right, x, _floats(own["evidence"]), _MODEL, None, zorder=2)
        for axes in (left, right):
            axes.axhline(1, color=_MEASURED, linewidth=0.8)
            if found["alarm"]:
                since = pd.Timestamp(found["time"]).to_datetime64() if is_dated else found["since"]
                axes.axvline(since, color=_ACCENT, linestyle="--", label="since")
            _label_places(axes, x, label if name == shown.index[-1] else "")
            _tidy(axes)
        title = f"{_short(name)}, {_short(found['output'])}: {found['verdict']}"
        left.set_title(
            title, loc="left", fontsize=10, color=_ACCENT if found["alarm"] else _MEASURED, **_VERBATIM
        )
        left.set(yscale="log", ylabel="error /\nexpected")
        right.set(ylabel="evidence /\nthreshold")
    grid[0, 1].set_yscale("symlog", linthresh=1)
    for axes in grid[0]:
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
    grid[0, 1].set_ylim(0, 1.5 * np.fmax(blocks["evidence"][blocks.index.isin(shown.index, 0)].max(), 1))
    if len(table) > len(shown):
        figure.suptitle(f"the worst {len(shown)} of {len(table):,} systems", x=0.01, ha="left", fontsize=10)
    _legend(figure, grid[:, 0])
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


def _legend(figure: Figure, grid: np.ndarray) -> None:
    entries = {text: h for axes in grid for h, text in zip(*axes.get_legend_handles_labels(), strict=True)}
    if entries:
        figure.legend(entries.values(), entries.keys(), loc="outside upper right", ncols=5, frameon=False)


def _places(index: pd.Index) -> tuple[np.ndarray, object]:
    """Where rows lie along the axis, and its label."""
    if index.dtype.kind not in "iufM" or not index.is_monotonic_increasing:
        return np.arange(len(index)), "row"
    if index.dtype.kind == "M":
        return index.to_numpy("datetime64[us]"), index.name or "time"
    return index.to_numpy(float), index.name or "row"


def _label_places(axes: Axes, x: np.ndarray, label: object) -> None:
    if x.dtype.kind == "M":
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    axes.set_xlabel(_short(label), **_VERBATIM)


def _trace(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str, label: str | None, zorder: int) -> None:
    crowded = len(y) > _MOST_POINTS
    x, y, most = _envelope(x, y, y)
    if crowded:  # a stroke from the least to the greatest value of each stretch keeps every spike
        x, y = np.repeat(x, 2), np.column_stack([y, most]).ravel()
    known = ~np.isnan(y)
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
        style: dict[str, Any] = {"color": _MODEL, "alpha": 0.22, "linewidth": 0, "zorder": 2}
        axes.fill_between(*_envelope(x, *bounds), label="interval", **style)


def _envelope(
    x: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The place, least and greatest value of each stretch of rows, and NaN in each gap that can be seen."""
    length = 1 if len(x) <= _MOST_POINTS else math.ceil(2 * len(x) / _MOST_POINTS)
    intervals = np.diff(x).astype(float)
    usual = np.median(intervals[intervals > 0]) if intervals.any() else np.inf
    gaps = np.flatnonzero(intervals > max(_GAP, length) * usual) + 1
    starts = np.union1d(np.arange(0, len(x), length), gaps)
    breaks = np.searchsorted(starts, gaps)
    least, most = (
        np.insert(end.reduceat(y, starts), breaks, np.nan) for end, y in ((np.fmin, lower), (np.fmax, upper))
    )
    return np.insert(x[starts], breaks, x[gaps]), least, most


def _floats(values: pd.Series | pd.DataFrame) -> np.ndarray:
    floats = values.to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(floats), floats, np.nan)


def _short(name: object) -> str:
    text = "".join(char if char.isprintable() else " " for char in str(name))
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 3]}..."


def _tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
