"""How large errors are on held-out rows: by system, by steps ahead, and against the members' spread."""

from collections.abc import Sequence

import numpy as np

from ftrnn.fleet.dataset import Dataset
from ftrnn.fleet.freerun import DIVERGED, HORIZONS, free_run
from ftrnn.fleet.model import Calibration
from ftrnn.fleet.network import Network, Weights

LEVELS = np.concatenate([np.linspace(0, 0.99, 100), [0.995, 0.998, 0.999]])

_FLEET_LABELS = 200  # a system's own errors count as much as the fleet's once it has this many labels
_STEPS = 100_000  # simulated for each member, over all folds


def calibrate(
    network: Network, weights: Weights, folds: Sequence[int], data: Dataset
) -> tuple[Calibration, np.ndarray]:
    """Also each system's error ratios. Member m did not train on `folds[m]`."""
    parts = []
    for fold in sorted(set(folds)):
        run = free_run(network, weights, data, fold, _STEPS // len(set(folds)))
        predicted = np.nan_to_num(run.predicted, nan=DIVERGED).clip(-DIVERGED, DIVERGED)
        errors = predicted[np.equal(folds, fold)].mean(0) - run.measured
        parts.append((errors**2, predicted.var(0), run.systems, run.bins))
    squares, disagreement, systems, bins = map(np.concatenate, zip(*parts, strict=True))
    disagreement[np.isnan(squares)] = np.nan

    def by_horizon(values: np.ndarray) -> np.ndarray:
        means = _means(values, bins, len(HORIZONS) if data.simulator else 1)
        return np.fmax.accumulate(means)  # errors do not fall with the horizon; this fills empty bins too

    # An output that had no held-out label is as uncertain as its own spread.
    fleet = np.nan_to_num(by_horizon(squares), nan=1.0) + 1e-20
    unexplained = np.fmax(fleet - by_horizon(disagreement), 0.25 * fleet)
    own = _means(squares / fleet[bins], systems, len(data.labels))
    ratios = blended(np.nan_to_num(own, nan=1.0), data.labels[:, None])
    scores = np.sqrt(squares / (ratios[systems] * unexplained[bins] + disagreement))
    return Calibration(fleet, unexplained, np.nanquantile(scores, LEVELS)), ratios


def blended(own: np.ndarray, labels: np.ndarray | int, expected: float = 1.0) -> np.ndarray:
    return (labels * own + _FLEET_LABELS * expected) / (labels + _FLEET_LABELS)


def _means(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """(groups, outputs), passing over NaN."""
    with np.errstate(invalid="ignore"):
        return np.transpose(
            [
                np.bincount(groups, np.nan_to_num(x), count) / np.bincount(groups, ~np.isnan(x), count)
                for x in values.T
            ]
        )
