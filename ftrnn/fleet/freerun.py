"""Long free runs on held-out rows: what a model is chosen by, and what its bands are calibrated on."""

from dataclasses import dataclass

import numpy as np

from ftrnn.data.windows import Windows
from ftrnn.fleet.dataset import Dataset
from ftrnn.fleet.network import Network, Weights
from ftrnn.graphs.stacked import stack, stepping

# No standardised signal is this large.
DIVERGED = 100.0
# Steps ahead fall into bins that end at these.
HORIZONS = 2 ** np.arange(10)

_SENSOR_RUN = (250, 1000)  # scored steps, and the steps before them
_STEPS = 100_000  # simulated in one evaluation, for each member
_CASES = 1024
_STRETCHES, _STRETCH_ROWS = 20, 250  # at most, and at least


@dataclass(frozen=True)
class FreeRun:
    """One item for each scored row."""

    predicted: np.ndarray  # (members, rows, outputs), standardised
    measured: np.ndarray  # (rows, outputs), NaN where there is no label
    systems: np.ndarray
    bins: np.ndarray  # of the steps ahead; always 0 for a soft sensor


def horizon_bins(ahead: np.ndarray) -> np.ndarray:
    return np.minimum(np.searchsorted(HORIZONS, ahead), len(HORIZONS) - 1)


def free_run(network: Network, weights: Weights, data: Dataset, fold: int, steps: int = _STEPS) -> FreeRun:
    rows = data.rows(fold, held_out=True)
    # A simulator also restarts often, since its first steps after each start are few.
    frames = [(16, 0), (int(HORIZONS[-1]), 0)] if data.simulator else [_SENSOR_RUN]
    parts = []
    for length, warmup in frames:
        windows = data.windows(rows, length, warmup, tiled=True)
        chosen = _evenly(windows, steps // len(frames) // windows.steps)
        for part in np.array_split(chosen, 1 + len(chosen) * len(weights) // _CASES):
            parts.append(_run(network, weights, windows, part, data.simulator))
    predicted, *rest = zip(*parts, strict=True)
    return FreeRun(np.concatenate(predicted, 1), *map(np.concatenate, rest))


def free_run_errors(network: Network, weights: Weights, data: Dataset, fold: int) -> tuple[np.ndarray, bool]:
    """The log of the mean squared error at each horizon, or in each stretch of rows; and if it diverged."""
    run = free_run(network, weights, data, fold)
    diverged = not (np.abs(run.predicted) < DIVERGED + np.nanmax(np.abs(run.measured))).all()
    known = ~np.isnan(run.measured)
    errors = np.nan_to_num(run.predicted[0] - run.measured, nan=DIVERGED).clip(-DIVERGED, DIVERGED) * known
    shares = data.weights[run.systems]
    stretches = (shares.cumsum() / shares.sum() * min(_STRETCHES, len(shares) / _STRETCH_ROWS) - 1e-9).astype(
        int
    )
    parts = run.bins if data.simulator else stretches
    totals, counts = (np.bincount(parts, shares * x.sum(1)) for x in (errors**2, known))
    means = totals[counts > 0] / counts[counts > 0]
    return np.log(means + 1e-30), diverged


def _evenly(windows: Windows, most: int) -> np.ndarray:
    """About `most` windows, spread over each system's, and one at least for every system."""
    _, starts, counts = np.unique(windows.systems, return_index=True, return_counts=True)
    quotas = np.minimum(counts, max(1, most // len(counts)))
    picks = [
        start + np.arange(n) * count // n for start, count, n in zip(starts, counts, quotas, strict=True)
    ]
    return np.concatenate(picks)


def _run(
    network: Network, weights: Weights, windows: Windows, chosen: np.ndarray, simulator: bool
) -> tuple[np.ndarray, ...]:
    """Every pair of a member and a window is a case, so that all systems share one loop over time."""
    systems = windows.systems[chosen]

    def cases(values: np.ndarray) -> np.ndarray:
        return stack(np.concatenate([values] * len(weights))[:, None])

    with stepping():
        outputs = network.loop.outputs(
            weights.local(weights.own_of(systems)),
            np.zeros(1, np.int64),
            cases(windows.first(chosen)),
            cases(windows.inputs(chosen)),
        )
    outputs = stack(outputs).reshape(len(weights), len(chosen), windows.steps, outputs.shape[1])
    window, step = np.nonzero(windows.mask(chosen).any(2))
    bins = horizon_bins(step + 1) * simulator
    return outputs[:, window, step], windows.targets(chosen)[window, step], systems[window], bins
