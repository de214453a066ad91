"""The textbook's monitor: Hotelling's T² and the squared residual Q of principal components."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

STATISTICS = ("T²", "Q")
_KEPT_VARIANCE, _WINDOWS = (0.5, 0.7, 0.85, 0.95), (1, 4, 16, 64)


def pca_charts(
    statistic: str, logs: dict[str, tuple[pd.DataFrame, pd.DataFrame]]
) -> Iterator[dict[str, pd.Series]]:
    """For each setting, each pair's chart: it is learned from the first log, and drawn on the second."""
    for kept, window in product(_KEPT_VARIANCE, _WINDOWS):
        yield {name: _chart(statistic, *pair, kept).rolling(window).mean() for name, pair in logs.items()}


def _chart(statistic: str, training: pd.DataFrame, log: pd.DataFrame, kept: float) -> pd.Series:
    """As a multiple of its mean in training."""
    scaled = [((x - training.mean()) / training.std()).fillna(0).to_numpy() for x in (training, log)]
    _, singular, axes = np.linalg.svd(scaled[0], full_matrices=False)
    is_kept = np.cumsum(singular**2) - singular**2 < kept * np.sum(singular**2)
    is_kept[-1] = False
    weights = is_kept / singular.clip(1e-9) ** 2 if statistic == "T²" else ~is_kept
    usual, found = (np.square(x @ axes.T) @ weights for x in scaled)
    return pd.Series(found / usual.mean(), log.index)


def limit(sound: list[pd.Series], alarms: int) -> float:
    """The lowest at which no more of these charts raise an alarm."""
    return float(np.sort([np.nan_to_num(x.max()) for x in sound])[-1 - min(alarms, len(sound) - 1)])
