"""The usual tools, rerun on a case. Each gives its predictions of the test logs under several settings.

One is *tuned*: its settings are chosen one after another on the last quarter of the labels, and then fitted
on all of them. A few labels can choose badly, so each peer also runs with *fixed* settings that often serve.
Budgets are counted in trees and steps, so they do not depend on the machine or on ftrnn.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline, make_pipeline

from benchmarks.real.datasets import Case, Logs, rmse

Settings = dict[str, Any]
Predictor = Callable[[str, pd.DataFrame], np.ndarray]  # of a system's log
Fit = Callable[[Case, Settings], Predictor]  # for a case with one output
Predictions = dict[str, list[np.ndarray]]  # by the settings' name: (rows, scored outputs) for each test log

# Earlier rows, and the spans of moving means.
_HISTORIES = (((), ()), ((1, 2, 3), ()), ((1, 2, 4, 8, 16, 32), ()), ((1,), (3, 10, 30, 100, 300)))
_LONG_HISTORY = ((1, 2), (4, 12, 40, 150, 600))
_SHARING = {"own scale": (False, True), "weight": (10, 1, 100)}  # the weight is on the targets' rows
_SCALES = {"one scale": {"own scale": False}, "own scales": {"own scale": True}}
_MEMBERS, _STEPS, _PILOT_STEPS = 5, 600, 200


class _Standardised:
    """A case's training logs. Each row also says which system it is from."""

    def __init__(self, case: Case, own_scale: bool) -> None:
        """With `own_scale`, each system's outputs are standardised by its own labels."""
        self.case, self.systems = case, case.sources | case.targets
        tables = {name: pd.concat(logs) for name, logs in self.systems.items()}
        rows = pd.concat(tables)
        labels = {name: (own if own_scale else rows)[case.outputs[0]] for name, own in tables.items()}
        self._scales = {name: (x.mean(), x.std() or 1.0) for name, x in labels.items()}
        self._inputs = rows[list(case.inputs)].mean(), rows[list(case.inputs)].std().replace(0, 1)

    def inputs(self, log: pd.DataFrame) -> pd.DataFrame:
        mean, spread = self._inputs
        return ((log[list(self.case.inputs)] - mean) / spread).fillna(0.0)

    def identity(self, name: str, log: pd.DataFrame) -> np.ndarray:
        return np.tile([float(name == other) for other in self.systems], (len(log), 1))

    def labels(self, name: str, log: pd.DataFrame) -> np.ndarray:
        mean, spread = self._scales[name]
        return (log[self.case.outputs[0]].to_numpy() - mean) / spread

    def in_units(self, name: str, predicted: np.ndarray) -> np.ndarray:
        mean, spread = self._scales[name]
        return mean + spread * predicted


class _Binning(TransformerMixin, BaseEstimator):
    """Into quantiles. Boosting does that too, but with weights it takes far longer than the trees do."""

    def fit(self, features: np.ndarray, _: object = None) -> "_Binning":
        self.edges_ = np.quantile(features, np.linspace(0, 1, 254), 0).T
        return self

    def transform(self, features: np.ndarray) -> np.ndarray:
        return np.column_stack([*map(np.searchsorted, self.edges_, features.T)])


def ridge(case: Case) -> Predictions:
    """Pooled; and with fixed settings, one for each system that is drawn toward the pooled one."""

    def fit(case: Case, settings: Settings) -> Predictor:
        pooled = _regression(case, settings, make_pipeline(Ridge(settings["penalty"])))
        return _with_own_ridges(case, settings, pooled) if "pull" in settings else pooled

    choices = {**_SHARING, "history": (*_HISTORIES, _LONG_HISTORY), "penalty": (1.0, 0.01, 100.0)}
    fixed = {
        f"{name}, pull {pull}": {**scale, "weight": 1, "history": _LONG_HISTORY, "penalty": 1.0, "pull": pull}
        for name, scale in _SCALES.items()
        for pull in (3, 30, 300)
    }
    return _predictions(case, fit, choices, fixed)


def boosting(case: Case) -> Predictions:
    def fit(case: Case, settings: Settings) -> Predictor:
        model = HistGradientBoostingRegressor(
            max_iter=settings["trees"], early_stopping=False, random_state=0
        )
        return _regression(case, settings, make_pipeline(_Binning(), model))

    choices = {**_SHARING, "history": (*_HISTORIES, _LONG_HISTORY), "trees": (100, 300)}
    fixed = {
        f"{name}, {span}": {**scale, "weight": 1, "history": history, "trees": 200}
        for name, scale in _SCALES.items()
        for span, history in (("no history", _HISTORIES[0]), ("long history", _LONG_HISTORY))
    }
    return _predictions(case, fit, choices, fixed)


def gru(case: Case) -> Predictions:
    """Ensembles of five, among ftrnn's windows, sizes and penalties. A pilot has one member."""
    from benchmarks.real import gru  # it needs JAX, and the other peers do not

    def fit(case: Case, settings: Settings) -> Predictor:
        data, rng = _Standardised(case, settings["own scale"]), np.random.default_rng(0)

        def inputs(name: str, log: pd.DataFrame) -> np.ndarray:
            return np.hstack([data.inputs(log), data.identity(name, log)])

        logs = [
            [gru.Log(inputs(name, x), data.labels(name, x)) for x in xs] for name, xs in data.systems.items()
        ]
        windows = gru.Windows(logs, *settings["frame"])
        members, steps = (1, _PILOT_STEPS) if settings.get("pilot") else (_MEMBERS, _STEPS)
        nets = [
            gru.trained(windows, settings["units"], settings["penalty"], steps, rng) for _ in range(members)
        ]
        return lambda name, log: data.in_units(
            name, np.mean([gru.predict(x, inputs(name, log)) for x in nets], 0)
        )

    choices = {
        "own scale": (False, True),
        "frame": ((16, 8), (48, 24), (144, 72)),
        "penalty": (5e-5, 3e-4, 1e-5),
        "units": (16, 8, 24),
    }
    fixed = {
        name: {**scale, "frame": (48, 24), "penalty": 1e-5, "units": 16} for name, scale in _SCALES.items()
    }
    return _predictions(case, fit, choices, fixed)


def pastas(case: Case) -> Predictions:
    """Hydrologists' transfer-function models, one for each well. Evaporation is Oudin's, from temperature."""
    import pastas as ps

    ps.set_log_level("CRITICAL")

    def fit(case: Case, settings: Settings) -> Predictor:
        def predict(name: str, log: pd.DataFrame) -> np.ndarray:
            days = pd.date_range("2010", periods=len(log))
            weather, [labelled] = log.set_axis(days), case.targets[name]
            radiation = 25.5 - 16 * np.cos(2 * np.pi * (days.dayofyear + 10) / 365.25)  # MJ/m2 a day, at 47 N
            evaporation = (weather["temperature"] + 5).clip(0) * radiation / 245
            model = ps.Model(-labelled["depth"].set_axis(days[: len(labelled)]).dropna())
            recharge = getattr(ps.rch, settings["recharge"])()
            response = getattr(ps, settings["response"])()
            ps.RechargeModel(model, weather["precipitation"], evaporation, response, recharge=recharge)
            if settings["noise"]:
                ps.ArNoiseModel(model)
            model.solve(report=False)
            return -model.simulate(tmin=days[0], tmax=days[-1]).reindex(days).to_numpy()

        return predict

    choices = {
        "response": ("Exponential", "Gamma"),
        "recharge": ("Linear", "FlexModel"),
        "noise": (False, True),
    }
    return _predictions(replace(case, sources={}), fit, choices, {})


def _predictions(
    case: Case, fit: Fit, choices: dict[str, Sequence], fixed: dict[str, Settings]
) -> Predictions:
    """Each output is fitted by itself."""
    found: dict[str, list[list[np.ndarray]]] = {}
    for output in case.scored:
        alone = replace(case, outputs=(output,))
        for name, settings in {"tuned": _chosen(alone, fit, choices), **fixed}.items():
            found.setdefault(name, []).append(_tested(alone, fit(alone, settings)))
    return {name: [*map(np.column_stack, zip(*outputs, strict=True))] for name, outputs in found.items()}


def _chosen(case: Case, fit: Fit, choices: dict[str, Sequence]) -> Settings:
    (sources, late_sources), (targets, late_targets) = (_split(case, x) for x in (case.sources, case.targets))
    early = replace(case, sources=sources, targets=targets)
    tests = [replace(case, tests=late) for late in (late_sources, late_targets) if late]

    def badness(settings: Settings) -> float:
        predictor = fit(early, settings | {"pilot": True})
        return np.nan_to_num(sum(np.log(rmse(x, _tested(x, predictor))) for x in tests), nan=np.inf)

    best = {name: values[0] for name, values in choices.items()}
    least = badness(best)
    for name, values in choices.items():
        idle = (name in _SHARING and not case.sources) or (name == "weight" and not case.targets)
        for value in () if idle else values[1:]:
            if (found := badness(best | {name: value})) < least:
                best, least = best | {name: value}, found
    return best


def _split(case: Case, systems: Logs) -> tuple[Logs, Logs]:
    """The same logs twice: without the last quarter of each system's labels, and with that alone."""
    output, early, late = case.outputs[0], {}, {}
    for name, logs in systems.items():
        counts = pd.concat(logs)[output].notna().cumsum().to_numpy()
        flags = np.split(counts > 0.75 * counts[-1], np.cumsum([len(log) for log in logs[:-1]]))
        early[name] = [x.assign(**{output: x[output].mask(at)}) for x, at in zip(logs, flags, strict=True)]
        late[name] = [
            x.assign(**{output: x[output].where(at)}) for x, at in zip(logs, flags, strict=True) if at.any()
        ]
    return early, late


def _tested(case: Case, predictor: Predictor) -> list[np.ndarray]:
    return [predictor(name, log) for name, logs in case.tests.items() for log in logs]


def _features(data: _Standardised, settings: Settings, log: pd.DataFrame) -> np.ndarray:
    inputs, (lags, spans) = data.inputs(log), settings["history"]
    earlier = [inputs.to_numpy()[np.maximum(np.arange(len(log)) - lag, 0)] for lag in lags]
    return np.hstack([inputs, *earlier, *(inputs.ewm(span).mean() for span in spans)])


def _regression(case: Case, settings: Settings, model: Pipeline) -> Predictor:
    data = _Standardised(case, settings["own scale"])

    def features(name: str, log: pd.DataFrame) -> np.ndarray:
        return np.hstack([_features(data, settings, log), data.identity(name, log)])

    logs = [(name, log) for name, logs in data.systems.items() for log in logs]
    labels = np.concatenate([data.labels(*pair) for pair in logs])
    weights = np.concatenate(
        [np.full(len(x), settings["weight"] ** (name in case.targets)) for name, x in logs]
    )
    known = ~np.isnan(labels)
    weighting = {f"{model.steps[-1][0]}__sample_weight": weights[known]}
    model.fit(np.vstack([features(*pair) for pair in logs])[known], labels[known], **weighting)
    return lambda name, log: data.in_units(name, model.predict(features(name, log)))


def _with_own_ridges(case: Case, settings: Settings, pooled: Predictor) -> Predictor:
    """Add each tested system's ridge on what the pooled model leaves of its labels."""
    data, own = _Standardised(case, settings["own scale"]), {}
    for name in case.tests:
        logs = data.systems[name]
        left = np.concatenate([log[case.outputs[0]] - pooled(name, log) for log in logs])
        features = np.vstack([_features(data, settings, log) for log in logs])
        own[name] = Ridge(settings["pull"]).fit(features[~np.isnan(left)], left[~np.isnan(left)])
    return lambda name, log: pooled(name, log) + own[name].predict(_features(data, settings, log))
