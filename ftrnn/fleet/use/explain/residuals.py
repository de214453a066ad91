"""What a model leaves unexplained in a log, and whether that has a pattern."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ftrnn.data.episodes import Episode
from ftrnn.fleet.model.free_run import by_step, unscored_steps
from ftrnn.fleet.model.system import System

_LAGS = (10, 50)  # the training window, within these
_FEWEST_PAIRS = 20
_STANDARD_ERRORS = 3  # since many lags are looked at
COLUMNS = ["output", "signal", "lag", "correlation", "chance"]


def predicted(system: System, episode: Episode, horizon: int) -> np.ndarray:
    """For each step, with NaN at the start. A soft sensor runs free, whatever the `horizon`."""
    runs = system.kind.runs(episode, horizon)
    [values] = by_step(system.model, episode, system.run(runs.first, runs.inputs))
    values[: unscored_steps(system.model)] = np.nan
    return values


def residual_correlations(system: System, episodes: Sequence[Episode]) -> pd.DataFrame:
    """Of each output's residuals with their own past and with each input's. A simulator's are of one step."""
    most, layout = int(np.clip(system.model.hyperparameters.window, *_LAGS)), system.layout
    residuals = _end_to_end([x.outputs - predicted(system, x, 1) for x in episodes], most)
    inputs = _end_to_end([x.inputs for x in episodes], most)
    own = [_correlations(x, x, most)[0] for x in inputs.T]

    def rows() -> Iterator[tuple[str, str, int, float, float]]:
        for output, errors in zip(layout.outputs, residuals.T, strict=True):
            memory, pairs = _correlations(errors, errors, most)
            for lag in range(1, most + 1):
                yield output, output, lag, memory[lag], _STANDARD_ERRORS / np.sqrt(pairs[lag])
            for name, values, its_memory in zip(layout.inputs, inputs.T, own, strict=True):
                found, pairs = _correlations(errors, values, most)
                # Bartlett's formula: two slow signals correlate more by chance.
                variance = max(2 * np.nansum(memory * its_memory) - 1, 1) / pairs
                for lag in range(most + 1):
                    yield output, name, lag, found[lag], _STANDARD_ERRORS * np.sqrt(variance[lag])

    return pd.DataFrame(rows(), columns=COLUMNS).dropna().reset_index(drop=True)


def _end_to_end(parts: list[np.ndarray], gap: int) -> np.ndarray:
    return np.concatenate([np.pad(x, ((0, gap), (0, 0)), constant_values=np.nan) for x in parts])


def _correlations(now: np.ndarray, before: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Of `now[t]` with `before[t - lag]` for each lag from 0, and the numbers of pairs that have both."""
    known = [np.isfinite(x) for x in (now, before)]

    def lagged_sums(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.array([left[lag:] @ right[: len(right) - lag] for lag in range(most + 1)])

    pairs = lagged_sums(*(x.astype(float) for x in known))
    pairs[pairs < _FEWEST_PAIRS] = np.nan
    if np.isnan(pairs).all() or not (np.ptp(now[known[0]]) and np.ptp(before[known[1]])):
        return pairs * np.nan, pairs
    x, y = (np.where(k, x - x[k].mean(), 0) for x, k in zip((now, before), known, strict=True))
    has_x, has_y = (k.astype(float) for k in known)
    # Means and spreads are those of the pairs, which may be unlike those of all the rows.
    sum_x, sum_y = lagged_sums(x, has_y), lagged_sums(has_x, y)
    squares_x = lagged_sums(x**2, has_y) - sum_x**2 / pairs
    squares_y = lagged_sums(has_x, y**2) - sum_y**2 / pairs
    return ((lagged_sums(x, y) - sum_x * sum_y / pairs) / np.sqrt(squares_x * squares_y)).clip(-1, 1), pairs
