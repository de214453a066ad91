"""Long free runs on held-out rows, by which the search chooses."""

from dataclasses import dataclass

import numpy as np

from ftrnn.data.windows import Windows
from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.defaults import DIVERGED
from ftrnn.fleet.model.dynamics import Dynamics
from ftrnn.fleet.model.errors import horizon_bins

_CASES_AT_ONCE = 1024


@dataclass(frozen=True)
class FreeRun:
    """One item for each scored row."""

    predicted: np.ndarray  # (members, rows, outputs), standardised
    measured: np.ndarray  # (rows, outputs), NaN where there is no label
    systems: np.ndarray
    bins: np.ndarray  # of the steps ahead


def _free_run(dynamics: Dynamics, data: Dataset, fold: int) -> FreeRun:
    dynamics, data = dynamics.of_windows, data.widened(dynamics.linear)
    rows, frames, parts = data.rows(fold, held_out=True), data.kind.free_run_frames, []
    for frame in frames:
        windows = data.windows(rows, frame, tiled=True)
        chosen = _evenly(windows, defaults.FREE_RUN_STEPS // len(frames) // windows.steps)
        for part in np.array_split(chosen, 1 + len(chosen) * len(dynamics.weights) // _CASES_AT_ONCE):
            parts.append(_run(dynamics, windows, part))
    predicted, *rest = zip(*parts, strict=True)
    return FreeRun(np.concatenate(predicted, 1), *map(np.concatenate, rest))


def free_run_errors(dynamics: Dynamics, data: Dataset, fold: int) -> tuple[np.ndarray, bool]:
    """The log of the mean squared error at each horizon, or in each stretch of rows; and if it diverged."""
    run = _free_run(dynamics, data, fold)
    diverged = not (np.abs(run.predicted) < DIVERGED + np.nanmax(np.abs(run.measured))).all()
    known = ~np.isnan(run.measured)
    errors = np.nan_to_num(run.predicted[0] - run.measured, nan=DIVERGED).clip(-DIVERGED, DIVERGED) * known
    shares, parts = data.weights[run.systems], run.bins
    if len(data.kind.horizons) == 1:
        stretches = min(defaults.STRETCHES, len(shares) / defaults.STRETCH_ROWS)
        parts = (shares.cumsum() / shares.sum() * stretches - 1e-9).astype(int)
    totals, counts = (np.bincount(parts, shares * x.sum(1)) for x in (errors**2, known))
    return np.log(totals[counts > 0] / counts[counts > 0] + 1e-30), diverged


def _evenly(windows: Windows, most: int) -> np.ndarray:
    """About `most` windows, spread over each system's, and one at least for every system."""
    _, starts, counts = np.unique(windows.systems, return_index=True, return_counts=True)
    quotas = np.minimum(counts, max(1, most // len(counts)))
    picks = [
        start + np.arange(n) * count // n for start, count, n in zip(starts, counts, quotas, strict=True)
    ]
    return np.concatenate(picks)


def _run(dynamics: Dynamics, windows: Windows, chosen: np.ndarray) -> tuple[np.ndarray, ...]:
    systems, scaling = windows.systems[chosen], dynamics.scalings.outputs
    outputs = dynamics.run_each(
        dynamics.weights.own_of(systems), windows.first(chosen), windows.inputs(chosen)
    )
    window, ahead = np.nonzero(windows.mask(chosen).any(2))
    with np.errstate(all="ignore"):  # a divergence is what the caller looks for
        predicted = scaling.apply(outputs[:, window, ahead])
    measured = scaling.apply(windows.outputs(chosen)[window, ahead])
    return predicted, measured, systems[window], horizon_bins(dynamics.spec.kind.horizons, ahead + 1)
