"""How large errors are on held-out rows: by system, by steps ahead, and against the members' spread."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.learn.validation import free_run
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.defaults import DIVERGED, LEVELS
from ftrnn.fleet.model.dynamics import FittedStep
from ftrnn.fleet.model.fitted import Calibration


def calibrate(step: FittedStep, folds: Sequence[int], data: Dataset) -> tuple[Calibration, np.ndarray]:
    """Also each system's error ratios. Member m did not train on `folds[m]`."""
    parts = []
    for fold in sorted(set(folds)):
        run = free_run(step, data, fold, defaults.FREE_RUN_STEPS // len(set(folds)))
        predicted = np.nan_to_num(run.predicted, nan=DIVERGED).clip(-DIVERGED, DIVERGED)
        errors = predicted[np.equal(folds, fold)].mean(0) - run.measured
        parts.append((errors**2, predicted.var(0), run.systems, run.bins))
    squares, disagreement, systems, bins = map(np.concatenate, zip(*parts, strict=True))
    disagreement[np.isnan(squares)] = np.nan

    def by_horizon(values: np.ndarray) -> np.ndarray:
        means = _means(values, bins, len(data.kind.horizons))
        return np.fmax.accumulate(means)  # errors do not fall with the horizon; this fills empty bins too

    # An output that had no held-out label is as uncertain as its own spread.
    fleet = np.nan_to_num(by_horizon(squares), nan=1.0) + 1e-20
    unexplained = np.fmax(fleet - by_horizon(disagreement), defaults.LEAST_UNEXPLAINED * fleet)
    own = _means(squares / fleet[bins], systems, len(data.labels))
    trust = (data.labels / (data.labels + defaults.FLEET_LABELS))[:, None]
    ratios = trust * np.nan_to_num(own, nan=1.0) + 1 - trust
    scores = np.sqrt(squares / (ratios[systems] * unexplained[bins] + disagreement))
    ahead, smooth = np.arange(data.kind.horizons[-1]) + 1, partial(_at_every_step, data.kind.horizons)
    return Calibration(
        ahead, smooth(fleet), smooth(unexplained), LEVELS, np.nanquantile(scores, LEVELS)
    ), ratios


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
