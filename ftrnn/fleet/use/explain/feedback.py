"""Inputs that seem to follow an output, as those that a controller or an operator sets do.

This is Granger's test: does the output's past help to predict the input, beyond all the inputs' own past?
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.linalg import orth

from ftrnn.data.episodes import Episode

_LAGS = 3
_SPANS = (4, 16, 64)  # of moving means, lest an output merely stand in for the inputs' distant past
_FALSE_ALARMS = 1e-3  # over all pairs
_LEAST_SHARE = 0.02  # on a long log, far less would be significant
# Of an input's variance. One that its own past foretells this well, such as a sum of sines, is a schedule.
_LEAST_NEWS = 1e-5
_MOST_ROWS = 20_000
_ROWS_A_TERM = 3


@dataclass(frozen=True)
class Feedback:
    input: int
    output: int
    share: float  # of the input's otherwise unforeseen variance, which the output's past foretells


def feedbacks(episodes: Sequence[Episode]) -> Iterator[Feedback]:
    pasts = np.concatenate([_past(x) for x in episodes])
    now = np.concatenate([x.inputs for x in episodes])
    inputs, outputs = now.shape[1], pasts.shape[1] - now.shape[1]
    for output in range(outputs):
        rows = np.flatnonzero(np.isfinite(pasts[:, inputs + output]).all(1))
        rows = rows[:: 1 + len(rows) // _MOST_ROWS]
        if len(rows) < _ROWS_A_TERM * pasts.shape[2] * (inputs + 1):
            continue
        known = orth(_standardised(pasts[rows, :inputs].reshape(len(rows), -1)))
        news, moves = (_beyond(known, _standardised(x)) for x in (pasts[rows, inputs + output], now[rows]))
        for at, move in enumerate(moves.T):
            share, chance = _foretold(move, news)
            if share > _LEAST_SHARE and chance < _FALSE_ALARMS / (inputs * outputs):
                yield Feedback(at, output, share)


def _past(episode: Episode) -> np.ndarray:
    """(steps, inputs and outputs, terms). Between readings of an output, the last one is what is known."""
    before = pd.DataFrame(np.hstack([episode.inputs, episode.outputs])).ffill().shift()
    return np.dstack(
        [*(before.shift(lag) for lag in range(_LAGS)), *(before.ewm(com=x).mean() for x in _SPANS)]
    )


def _standardised(values: np.ndarray) -> np.ndarray:
    return np.where(np.ptp(values, 0) > 0, (values - values.mean(0)) / (values.std(0) + 1e-300), 0)


def _beyond(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values - basis @ (basis.T @ values)


def _foretold(move: np.ndarray, news: np.ndarray) -> tuple[float, float]:
    """The share of the variance, and the chance of so much without feedback."""
    directions, sizes, _ = np.linalg.svd(news, full_matrices=False)
    directions = directions[:, sizes > 1e-6 * np.sqrt(len(move))]
    if move.var() < _LEAST_NEWS or not directions.size:
        return 0.0, 1.0
    # White's errors, since an input that mostly rests is far from normal.
    terms = directions * move[:, None]
    along = terms.sum(0)
    statistic = along @ np.linalg.pinv(terms.T @ terms) @ along
    return float(along @ along / (move @ move)), float(stats.chi2.sf(statistic, len(along)))
