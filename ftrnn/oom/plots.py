"""Pictures of a fit, as Matplotlib figures."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from ftrnn.errors import InputError
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.report import Report

__all__ = ["plot_fit"]


def plot_fit(model: SequenceModel) -> Figure:
    """The spectrum of the Hankel matrix and the validation curves, as far as the fit had them.

    Parameters
    ----------
    model : SequenceModel
        From `SequenceLearner.fit`, whose report holds the figures.
    """
    report = model.report
    if report is None or not (report.singular_values or report.trials):
        raise InputError("there is nothing to plot: this model has no spectrum and no held-out trials.")
    panels = [
        draw for draw, data in ((_spectrum, report.singular_values), (_validation, report.trials)) if data
    ]
    figure = Figure(figsize=(5.5 * len(panels), 4.2), layout="constrained")
    for draw, axes in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.axvline(
            model.dimension, color="0.4", linestyle=":", label=f"chosen dimension, {model.dimension}"
        )
        draw(axes, report)
        axes.grid(alpha=0.3)
        for text in axes.legend(fontsize="x-small").get_texts():
            text.set_parse_math(False)
    return figure


def _spectrum(axes: Axes, report: Report) -> None:
    values = np.array(report.singular_values)
    axes.plot(np.arange(1, len(values) + 1), values, ".-", markersize=4, label=f"words: {report.words}")
    axes.set(yscale="log", xlabel="index", ylabel="singular value", title="Spectrum of the Hankel matrix")
    axes.set_ylim(bottom=max(values[-1] / 2, values[0] * 1e-6))


def _validation(axes: Axes, report: Report) -> None:
    curves: dict[str, list[tuple[int, float]]] = {}
    for trial in report.trials:
        is_first_stage = trial.method in ("spectral", "weighted", "mlpca")
        label = f"{trial.method}, {trial.words}" if is_first_stage else trial.method
        curves.setdefault(label, []).append((trial.dimension, trial.bits))
    for label, points in curves.items():
        style = (
            "*" if "refined" in label or len(points) == 1 else ".-" if label.startswith("weighted") else ".--"
        )
        axes.plot(*zip(*sorted(points), strict=True), style, label=label)
    # Far too small or large a dimension would flatten the part that matters.
    bits = [trial.bits for trial in report.trials]
    span = max(float(np.quantile(bits, 0.8)) - min(bits), 1e-3)
    axes.set_ylim(min(bits) - 0.08 * span, min(bits) + 1.3 * span)
    axes.set(xlabel="dimension", ylabel="held-out bits per symbol", title="Validation curves")
