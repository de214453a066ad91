"""What an engineer would otherwise do with measurements in service."""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.real.service_cases import DAY, LOADS, TRAINING_ROWS

_GAINS = np.geomspace(0.01, 1, 15)
_LAGS = 72
_PENALTIES = np.logspace(-2, 5, 8)


def rmse(errors: pd.Series | np.ndarray) -> float:
    return float(np.sqrt(np.nanmean(np.square(errors))))


def bias_update(errors: pd.Series, read: pd.Series) -> float:
    """Add a moving mean of the errors that were read. In its favour, its gain is chosen on the test."""
    means = (read.ewm(alpha=x, ignore_na=True, adjust=fair).mean() for x in _GAINS for fair in (True, False))
    return min(rmse(errors - x.shift().fillna(0)) for x in means)


def day_ahead(log: pd.DataFrame, first: int, last: int) -> dict[str, float]:
    """Each regression is fitted for this transformer alone, with one set of slopes for each hour ahead."""
    outputs = sliding_window_view(log["OT"].to_numpy(), _LAGS + DAY)
    past, future = outputs[:, :_LAGS], outputs[:, _LAGS:]
    loads = sliding_window_view(log[list(LOADS)].to_numpy(), _LAGS + DAY, 0)[..., -2 * DAY :]
    hours = np.eye(DAY)[np.arange(len(outputs)) % DAY]
    days, training = np.arange(first, last + 1, DAY) - _LAGS, TRAINING_ROWS - _LAGS - DAY + 1

    def ridge(features: np.ndarray) -> float:
        """Its penalty is chosen on the last fifth of the training rows."""

        def errors(end: int, penalty: float, rows: np.ndarray) -> np.ndarray:
            x, mean = features - features[:end].mean(0), future[:end].mean(0)
            gram = x[:end].T @ x[:end] + penalty * np.eye(x.shape[1])
            return x[rows] @ np.linalg.solve(gram, x[:end].T @ (future[:end] - mean)) + mean - future[rows]

        split = training * 4 // 5
        best = min(_PENALTIES, key=lambda x: rmse(errors(split, x, np.arange(split + DAY, training))))
        return rmse(errors(training, best, days))

    # The loads' levels drift over the seasons, so they enter as changes since the forecast was made.
    changes = (loads - loads[..., DAY - 1 : DAY]).reshape(len(past), -1)
    return {
        "persistence": rmse(past[days, -1:] - future[days]),
        "AR(72)": ridge(past),
        "ridge with lags": ridge(np.hstack([past, changes, hours])),
    }
