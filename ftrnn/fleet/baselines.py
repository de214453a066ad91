"""The thesis's ridge regressions, on one system. The penalty is chosen on a held-out fold."""

from collections.abc import Callable

import numpy as np

from ftrnn.data.windows import Frame, Windows
from ftrnn.fleet.learn.dataset import Dataset

LAGS = 5

_PENALTIES = np.logspace(-8, 1, 10)


def sensor_ridge(data: Dataset, lags: int) -> np.ndarray:
    """Outputs for every row of the record, from the inputs of that row and the `lags` - 1 before it."""
    record, rows = data.record, np.arange(len(data.record))
    earlier = np.maximum(rows[:, None] - np.arange(lags), record.bounds[record.episode_of(rows), None])
    features = data.scalings.inputs.apply(record.inputs)[earlier].reshape(len(rows), -1)
    model = _ridge(features, data.scalings.outputs.apply(record.outputs), data.folds == 0)
    return data.scalings.outputs.undo(model(features))


def simulator_ridge(data: Dataset, test: Windows, direct: bool) -> np.ndarray:
    """(windows, steps, states) in physical units: by one step iterated, or `direct` with a model per step."""
    length = test.steps if direct else 1
    windows = data.windows(np.ones(len(data.record), bool), Frame(length))
    every, tested = np.arange(len(windows)), np.arange(len(test))
    of_inputs, of_states = data.scalings
    first, inputs = of_states.apply(windows.first(every)), of_inputs.apply(windows.inputs(every))
    targets = np.where(windows.mask(every) > 0, of_states.apply(windows.outputs(every)), np.nan)
    models = [
        _ridge(_features(first, inputs[:, : step + 1]), targets[:, step], data.folds[windows.starts] == 0)
        for step in range(windows.steps)
    ]
    states, actions = [of_states.apply(test.first(tested))], of_inputs.apply(test.inputs(tested))
    for step in range(test.steps):
        start = step - step % len(models)
        states.append(models[step - start](_features(states[start], actions[:, start : step + 1])))
    return data.scalings.outputs.undo(np.stack(states[1:], 1))


def _features(first: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return np.hstack([first, *inputs.swapaxes(0, 1)])


def _ridge(
    features: np.ndarray, targets: np.ndarray, held_out: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    def solved(rows: np.ndarray, target: np.ndarray) -> np.ndarray:
        """(penalties, 1 + features): the intercept, which is free, and the slopes."""
        x, y = features[rows], target[rows]
        if not len(x):
            return np.zeros((len(_PENALTIES), 1 + x.shape[1]))
        centred = x - x.mean(0)
        variances, axes = np.linalg.eigh(centred.T @ centred / len(x))
        slopes = (y @ centred @ axes / len(x) / (variances + _PENALTIES[:, None])) @ axes.T
        return np.column_stack([y.mean() - slopes @ x.mean(0), slopes])

    columns = []
    for target in targets.T:
        known = ~np.isnan(target)
        trial, judged = solved(known & ~held_out, target), known & held_out
        errors = trial[:, 0] + features[judged] @ trial[:, 1:].T - target[judged, None]
        columns.append(solved(known, target)[(errors**2).sum(0).argmin()])
    weights = np.transpose(columns)
    return lambda x: weights[0] + x @ weights[1:]
