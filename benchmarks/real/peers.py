"""The usual tools, rerun on a case: ridge regression, gradient boosting and GRUs.

Each takes a case and a seed, and returns one prediction per row of each test log. Settings are chosen on
the last quarter of the target's training labels; the chosen one is then fitted on all of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

from benchmarks.real import gru
from benchmarks.real.datasets import Case, rmse

Sharing = Literal["target only", "pooled", "one-hot"]
Setting = TypeVar("Setting")

_LAGS = ((0,), (0, 1, 2, 3), (0, 1, 2, 4, 8, 16, 32), (0, 1, 2, 4, 8, 16, 32, 64, 128, 256))
_PENALTIES = (0.01, 1.0, 100.0)
_TREES = (100, 300)
_UPDATES = (600, 1800)
_TUNING_UPDATES = (50, 200)
# Rows in a window, and how many of them only warm the state up.
_WINDOWS = {
    "turbine": (24, 6),
    "battery": (64, 30),
    "beijing": (36, 12),
    "cascaded": (160, 50),
    "micro": (400, 100),
}


@dataclass(frozen=True)
class _Arrays:
    """Standardised logs. The target is the last system."""

    systems: list[list[gru.Log]]
    test: list[np.ndarray]
    in_units: Callable[[np.ndarray], np.ndarray]


def ridge(case: Case, seed: int, sharing: Sharing) -> list[np.ndarray]:
    def fit(case: Case, setting: tuple[Sequence[int], float]) -> list[np.ndarray]:
        return _regress(case, sharing, setting[0], Ridge(setting[1]))

    return fit(case, _choose(fit, case, list(product(_LAGS, _PENALTIES))))


def boosting(case: Case, seed: int, sharing: Sharing) -> list[np.ndarray]:
    def fit(case: Case, setting: tuple[Sequence[int], int]) -> list[np.ndarray]:
        lags, trees = setting
        model = HistGradientBoostingRegressor(max_iter=trees, early_stopping=False, random_state=seed)
        return _regress(case, sharing, lags, model)

    return fit(case, _choose(fit, case, list(product(_LAGS[:3], _TREES))))


def recurrent(case: Case, seed: int, sharing: Sharing, members: int = 1) -> list[np.ndarray]:
    def fit(case: Case, updates: int, member: int = 0) -> list[np.ndarray]:
        arrays, rng = _arrays(case, sharing), np.random.default_rng([seed, member])
        weights = gru.train(_start(case, arrays, rng), _windows(case, arrays.systems), updates, rng)
        return _predict(weights, arrays)

    updates = _choose(fit, case, _UPDATES)
    runs = [fit(case, updates, member) for member in range(members)]
    return [np.mean(predictions, axis=0) for predictions in zip(*runs, strict=True)]


def fine_tuned(case: Case, seed: int) -> list[np.ndarray]:
    """A GRU trained on the sources, then on the target with a smaller step."""
    if not case.sources:
        raise ValueError(f"{case.name} has no sources to pre-train on.")
    arrays, rng = _arrays(case, "pooled"), np.random.default_rng(seed)
    trained = gru.train(_start(case, arrays, rng), _windows(case, arrays.systems[:-1]), _UPDATES[-1], rng)

    def fit(part: Case, updates: int) -> list[np.ndarray]:
        own = _arrays(part, "pooled", scaled_as=case)
        return _predict(gru.train(trained, _windows(case, own.systems[-1:]), updates, rng, rate=1e-3), own)

    return fit(case, _choose(fit, case, _TUNING_UPDATES))


def recurrent_within(case: Case, seed: int, seconds: float = 300.0) -> list[np.ndarray]:
    """A larger GRU on the target. Half of `seconds` finds how long to train on all its labels."""
    part, rng = _holding_out(case), np.random.default_rng(seed)
    held = _arrays(part, "target only")
    start = _start(case, held, rng, 32)
    checkpoints = gru.train_for(start, _windows(case, held.systems), seconds / 2, rng)
    updates, _ = min(checkpoints, key=lambda checkpoint: _badness(part, _predict(checkpoint[1], held)))
    arrays = _arrays(case, "target only")
    return _predict(gru.train(start, _windows(case, arrays.systems), updates, rng), arrays)


PEERS: dict[str, Callable[[Case, int], list[np.ndarray]]] = {
    "ridge, target only": partial(ridge, sharing="target only"),
    "ridge, pooled + one-hot": partial(ridge, sharing="one-hot"),
    "boosting, pooled": partial(boosting, sharing="pooled"),
    "boosting, pooled + one-hot": partial(boosting, sharing="one-hot"),
    "GRU, target only": partial(recurrent, sharing="target only"),
    "GRU, pooled + one-hot, 3 seeds": partial(recurrent, sharing="one-hot", members=3),
    "GRU, fine-tuned": fine_tuned,
}


def _choose(
    fit: Callable[[Case, Setting], list[np.ndarray]], case: Case, settings: Sequence[Setting]
) -> Setting:
    part = _holding_out(case)
    return min(settings, key=lambda setting: _badness(part, fit(part, setting)))


def _badness(case: Case, predictions: list[np.ndarray]) -> float:
    return float(np.nan_to_num(rmse(case, predictions), nan=np.inf))


def _holding_out(case: Case) -> Case:
    """The case with the last quarter of each target log's labels as its test, in place of the real one."""
    outputs = list(case.outputs)
    target, test = [], []
    for log in case.target:
        labelled = log[outputs].notna().any(axis=1)
        late = labelled.cumsum() > 0.75 * labelled.sum()
        target.append(log.assign(**{name: log[name].mask(late) for name in outputs}))
        test.append(log.assign(**{name: log[name].where(late) for name in outputs}))
    return replace(case, target=target, test=test)


def _arrays(case: Case, sharing: Sharing, scaled_as: Case | None = None) -> _Arrays:
    def systems_of(case: Case) -> list[list[pd.DataFrame]]:
        return [case.target] if sharing == "target only" else [*case.sources.values(), case.target]

    systems, inputs, outputs = systems_of(case), list(case.inputs), list(case.outputs)
    rows = pd.concat([log for logs in systems_of(scaled_as or case) for log in logs])[inputs + outputs]
    mean, spread = rows.mean(), rows.std().replace(0.0, 1.0)

    def standardised(log: pd.DataFrame, system: int) -> gru.Log:
        scaled = (log[inputs + outputs] - mean) / spread
        identity = np.eye(len(systems))[system] if sharing == "one-hot" else np.empty(0)
        features = np.hstack([scaled[inputs].fillna(0.0), np.tile(identity, (len(log), 1))])
        return gru.Log(features, scaled[outputs].to_numpy())

    return _Arrays(
        [[standardised(log, system) for log in logs] for system, logs in enumerate(systems)],
        [standardised(log, -1).inputs for log in case.test],
        lambda predicted: predicted * spread[outputs].to_numpy() + mean[outputs].to_numpy(),
    )


def _regress(case: Case, sharing: Sharing, lags: Sequence[int], model: Any) -> list[np.ndarray]:
    def lagged(inputs: np.ndarray) -> np.ndarray:
        earlier = [
            inputs[np.maximum(np.arange(len(inputs)) - lag, 0), : len(case.inputs)] for lag in lags[1:]
        ]
        return np.hstack([inputs, *earlier])

    arrays = _arrays(case, sharing)
    logs = [log for logs in arrays.systems for log in logs]
    features = np.vstack([lagged(log.inputs) for log in logs])
    [labels] = np.vstack([log.labels for log in logs]).T
    model.fit(features[~np.isnan(labels)], labels[~np.isnan(labels)])
    return [arrays.in_units(model.predict(lagged(inputs))[:, None]) for inputs in arrays.test]


def _start(case: Case, arrays: _Arrays, rng: np.random.Generator, units: int = 16) -> gru.Weights:
    return gru.initial(arrays.test[0].shape[1], units, len(case.outputs), rng)


def _windows(case: Case, systems: list[list[gru.Log]]) -> gru.Windows:
    return gru.Windows(systems, *_WINDOWS[case.name.partition("-")[0]])


def _predict(weights: gru.Weights, arrays: _Arrays) -> list[np.ndarray]:
    return [arrays.in_units(gru.predict(weights, inputs)) for inputs in arrays.test]
