"""How large errors are on held-out rows: by system, by steps ahead, and by the predicted level."""

from collections.abc import Sequence

import numpy as np

from ftrnn.data.splits import LATEST
from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.learn.held_out import HeldOut
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.errors import Calibration, error_ratio, horizon_bins

_LEAST_SIZE = 1e-3  # so that no band has no width


def calibrate(tables: Sequence[HeldOut], data: Dataset) -> tuple[Calibration, np.ndarray]:
    """Also each system's error ratios."""
    parts = []
    for table in tables:
        window, step = np.nonzero(table.stretch.scored & table.unseen.any(0))
        errors, members = table.errors[window, step], table.members[:, window, step]
        places = table.systems[window], step + 1, data.folds[table.stretch.rows[window, step]] == LATEST
        parts.append((errors**2, members.mean(0), members.var(0), *places))
    squares, predicted, disagreement, systems, ahead, is_late = map(np.concatenate, zip(*parts, strict=True))
    bins = horizon_bins(data.kind.horizons, ahead)
    disagreement[np.isnan(squares)] = np.nan

    def by_horizon(values: np.ndarray) -> np.ndarray:
        means = _means(values, bins, len(data.kind.horizons))
        return np.fmax.accumulate(means)  # errors do not fall with the horizon; this fills empty bins too

    # An output that had no held-out label is as uncertain as its own spread.
    fleet = np.nan_to_num(by_horizon(squares), nan=1.0) + 1e-20
    unexplained = np.fmax(fleet - by_horizon(disagreement), defaults.LEAST_UNEXPLAINED * fleet)
    ratios = error_ratio(_means(squares / fleet[bins], systems, len(data.labels)), data.labels[:, None], 1.0)
    relative = squares / (ratios[systems] * fleet[bins])
    profile = np.array([*map(_profile, predicted.T, relative.T)])
    sizes = np.transpose([np.interp(x, *knots) for x, knots in zip(predicted.T, profile, strict=True)])
    scores = np.sqrt(squares / (ratios[systems] * unexplained[bins] * sizes**2 + disagreement))
    # Most held-out blocks lie between training rows, but a model is used on later ones.
    late = np.ma.masked_invalid(_means(relative[is_late], systems[is_late], len(data.labels)))
    later = np.ma.median(late, 0).filled(1).clip(1)
    calibration = Calibration(
        np.arange(data.kind.horizons[-1]) + 1,
        later * _at_every_step(data.kind.horizons, fleet),
        later * _at_every_step(data.kind.horizons, unexplained),
        defaults.LEVELS,
        np.nanquantile(scores, defaults.LEVELS),
        profile=profile,
    )
    return calibration, ratios


def _profile(predicted: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """(2, knots): levels of one output, and the mean size of its errors there, with a mean square of 1."""
    known = np.flatnonzero(~np.isnan(squares))
    count = min(len(known) // defaults.PROFILE_LABELS, defaults.PROFILE_GROUPS)
    if count < 2 or not squares[known].any():
        return np.array([np.arange(defaults.PROFILE_GROUPS), np.ones(defaults.PROFILE_GROUPS)])
    groups = np.array_split(known[np.argsort(predicted[known])], count)
    levels, sizes = np.transpose([(predicted[x].mean(), np.sqrt(squares[x]).mean()) for x in groups])
    sizes = np.maximum(sizes / np.sqrt(np.mean(sizes**2)), _LEAST_SIZE)
    return np.pad([levels, sizes], ((0, 0), (0, defaults.PROFILE_GROUPS - count)), "edge")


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
