"""The usual tools, rerun on a case. Each returns one prediction for each row of each test log.

Settings are chosen one after another, on the last quarter of the labels; the best are then fitted on all of
them. The targets' few labels choose poorly alone, so the sources' error counts as much as theirs.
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

# Earlier rows, and the spans of moving means.
_HISTORIES = (((), ()), ((1, 2, 3), ()), ((1, 2, 4, 8, 16, 32), ()), ((1,), (3, 10, 30, 100, 300)))
_SHARING = {"own scale": (False, True), "weight": (10, 1, 100)}  # the weight is on the targets' rows
_MEMBERS = 5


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


def ridge(case: Case) -> list[np.ndarray]:
    def fit(case: Case, settings: Settings) -> Predictor:
        return _regression(case, settings, make_pipeline(Ridge(settings["penalty"])))

    choices = {**_SHARING, "history": _HISTORIES, "penalty": (1.0, 0.01, 100.0)}
    return _tested(case, fit(case, _chosen(case, fit, choices)))


def boosting(case: Case) -> list[np.ndarray]:
    def fit(case: Case, settings: Settings) -> Predictor:
        model = HistGradientBoostingRegressor(
            max_iter=settings["trees"], early_stopping=False, random_state=0
        )
        return _regression(case, settings, make_pipeline(_Binning(), model))

    choices = {**_SHARING, "history": _HISTORIES, "trees": (100, 300)}
    return _tested(case, fit(case, _chosen(case, fit, choices)))


def recurrent(case: Case, seed: int, seconds: float) -> list[np.ndarray]:
    """Five GRUs with ftrnn's windows, sizes and penalties. Half of the `seconds` go to choosing those."""
    from benchmarks.real import gru  # it needs JAX, and the other peers do not

    choices = {
        "own scale": (False, True),
        "frame": ((16, 8), (48, 24), (144, 72), (432, 216)),
        "penalty": (5e-5, 3e-4, 1e-5),
        "units": (16, 8, 24),
    }
    pilots = 1 + sum(len(values) - 1 for values in choices.values())

    def fit(case: Case, settings: Settings, members: int = 1, share: float = 0.5 / pilots) -> Predictor:
        data, rng = _Standardised(case, settings["own scale"]), np.random.default_rng(seed)

        def inputs(name: str, log: pd.DataFrame) -> np.ndarray:
            return np.hstack([data.inputs(log), data.identity(name, log)])

        logs = [
            [gru.Log(inputs(name, x), data.labels(name, x)) for x in xs] for name, xs in data.systems.items()
        ]
        windows = gru.Windows(logs, *settings["frame"])
        nets = [
            gru.trained(windows, settings["units"], settings["penalty"], share * seconds, rng)
            for _ in range(members)
        ]
        return lambda name, log: data.in_units(
            name, np.mean([gru.predict(x, inputs(name, log)) for x in nets], 0)
        )

    return _tested(case, fit(case, _chosen(case, fit, choices), _MEMBERS, 0.5 / _MEMBERS))


def pastas(case: Case) -> list[np.ndarray]:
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
    alone = replace(case, sources={})
    return _tested(case, fit(case, _chosen(alone, fit, choices)))


def _chosen(case: Case, fit: Callable[[Case, Settings], Predictor], choices: dict[str, Sequence]) -> Settings:
    (sources, late_sources), (targets, late_targets) = (_split(case, x) for x in (case.sources, case.targets))
    early = replace(case, sources=sources, targets=targets)
    tests = [replace(case, tests=late) for late in (late_sources, late_targets) if late]

    def badness(settings: Settings) -> float:
        predictor = fit(early, settings)
        return np.nan_to_num(sum(np.log(rmse(x, _tested(x, predictor))) for x in tests), nan=np.inf)

    best = {name: values[0] for name, values in choices.items()}
    least = badness(best)
    for name, values in choices.items():
        for value in values[1:] if case.sources or name not in _SHARING else ():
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


def _regression(case: Case, settings: Settings, model: Pipeline) -> Predictor:
    data, (lags, spans) = _Standardised(case, settings["own scale"]), settings["history"]

    def features(name: str, log: pd.DataFrame) -> np.ndarray:
        inputs = data.inputs(log)
        earlier = [inputs.to_numpy()[np.maximum(np.arange(len(log)) - lag, 0)] for lag in lags]
        return np.hstack(
            [inputs, *earlier, *(inputs.ewm(span).mean() for span in spans), data.identity(name, log)]
        )

    logs = [(name, log) for name, logs in data.systems.items() for log in logs]
    labels = np.concatenate([data.labels(*pair) for pair in logs])
    weights = np.concatenate(
        [np.full(len(x), settings["weight"] ** (name in case.targets)) for name, x in logs]
    )
    known = ~np.isnan(labels)
    weighting = {f"{model.steps[-1][0]}__sample_weight": weights[known]}
    model.fit(np.vstack([features(*pair) for pair in logs])[known], labels[known], **weighting)
    return lambda name, log: data.in_units(name, model.predict(features(name, log)))
