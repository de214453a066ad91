"""How large errors are on held-out rows: by system, by steps ahead, and against the members' spread."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.learn.held_out import HeldOut
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.errors import Calibration, error_ratio, horizon_bins


def calibrate(tables: Sequence[HeldOut], data: Dataset) -> tuple[Calibration, np.ndarray]:
    """Also each system's error ratios."""
    parts = []
    for table in tables:
        window, step = np.nonzero(table.stretch.scored & table.unseen.any(0))
        errors, members = table.errors[window, step], table.members[:, window, step]
        parts.append((errors**2, members.var(0), table.systems[window], step + 1))
    squares, disagreement, systems, ahead = map(np.concatenate, zip(*parts, strict=True))
    bins = horizon_bins(data.kind.horizons, ahead)
    disagreement[np.isnan(squares)] = np.nan

    def by_horizon(values: np.ndarray) -> np.ndarray:
        means = _means(values, bins, len(data.kind.horizons))
        return np.fmax.accumulate(means)  # errors do not fall with the horizon; this fills empty bins too

    # An output that had no held-out label is as uncertain as its own spread.
    fleet = np.nan_to_num(by_horizon(squares), nan=1.0) + 1e-20
    unexplained = np.fmax(fleet - by_horizon(disagreement), defaults.LEAST_UNEXPLAINED * fleet)
    ratios = error_ratio(_means(squares / fleet[bins], systems, len(data.labels)), data.labels[:, None], 1.0)
    scores = np.sqrt(squares / (ratios[systems] * unexplained[bins] + disagreement))
    ahead, smooth = np.arange(data.kind.horizons[-1]) + 1, partial(_at_every_step, data.kind.horizons)
    quantiles = np.nanquantile(scores, defaults.LEVELS)
    return Calibration(ahead, smooth(fleet), smooth(unexplained), defaults.LEVELS, quantiles), ratios


def _at_every_step(horizons: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """From the bins' means, by powers of the steps ahead, so that a band has no jumps."""
    middles, ahead = (horizons + np.append(0, horizons[:-1]) + 1) / 2, np.arange(horizons[-1]) + 1
    return np.exp(
        [np.interp(np.log(ahead), np.log(middles), np.log(x)) for x in np.fmax.accumulate(errors).T]
    ).T


def _means(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """(groups, outputs), passing over NaN."""
    with np.errstate(invalid="ignore"):
        return np.transpose(
            [
                np.bincount(groups, np.nan_to_num(x), count) / np.bincount(groups, ~np.isnan(x), count)
                for x in values.T
            ]
        )
