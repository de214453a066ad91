"""Fit the ridge that a model is shown beside.

Each system's labels are cut into fifths, in order. The penalties are chosen on the fourth. The ridge is
judged on the last, after learning from the first four. The one that is stored has learned from all.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from ftrnn.data.record import Record
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.ridge import FleetRidge, OwnRidge, moving_means, ridge_run

_SPANS = np.array([1.0, 4, 12, 40, 150, 600])
_PENALTIES = np.logspace(-3, 5, 9)  # in labels
# These bound the cost on large logs.
_MOST_FEATURES = 300
_MOST_CELLS = 1_000_000  # labels times features, of one system
_CHOOSING_SYSTEMS = 32
_JUDGED_RUNS = 1000
_KEPT_SAMPLES = 8  # each is used three times, and takes a pass over its whole log

_TO_CHOOSE, _TO_JUDGE, _ALL = range(3)  # the first three fifths, the first four, and all five


@dataclass(frozen=True)
class _Sample:
    """Of one system's labels, standardised."""

    rows: np.ndarray
    features: np.ndarray  # the first is 1
    targets: np.ndarray

    @classmethod
    def of(cls, model: Model, name: str, record: Record, spans: np.ndarray) -> "_Sample":
        rows, lead = np.flatnonzero(model.kind.usable_labels(record)), model.kind.lead
        most = _MOST_CELLS // (1 + record.inputs.shape[1] * len(spans) + lead * record.outputs.shape[1])
        if len(rows) > most:  # a stride could fall in step with a daily cycle
            rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
        scaling = model.output_scaling(name)
        features = [
            np.ones(len(rows)),
            moving_means(record, model.dynamics.scalings.inputs, spans, rows - lead),
        ]
        targets = scaling.apply(record.outputs[rows])
        if lead:
            features.append(scaling.apply(record.outputs[rows - 1]))
            targets -= features[-1]
        return cls(rows, np.column_stack(features), targets)

    def fifths(self, output: int, first: int, end: int) -> np.ndarray:
        labelled = np.flatnonzero(~np.isnan(self.targets[:, output]))
        return labelled[len(labelled) * first // 5 : len(labelled) * end // 5]

    def moments(self, output: int) -> np.ndarray:
        """(3, 1 + features, 2 + features): X'[X y] over the labels up to the end of each stage."""
        parts = (self.fifths(output, *ends) for ends in ((0, 3), (3, 4), (4, 5)))
        sides = ((self.features[rows], self.targets[rows, output]) for rows in parts)
        return np.cumsum([np.column_stack([x.T @ x, x.T @ y]) for x, y in sides], 0)


def with_ridge(model: Model, records: Mapping[str, Record]) -> Model:
    """For a model that was just fitted on these systems."""
    longest = max(np.diff(x.bounds).max() for x in records.values())
    # A mean that a log holds only a few spans of would tell its rows apart, as a clock does.
    spans = _SPANS[
        : max(min((longest >= 5 * _SPANS).sum(), _MOST_FEATURES // max(len(model.layout.inputs), 1)), 1)
    ]
    outputs = range(len(model.layout.outputs))

    @lru_cache(_KEPT_SAMPLES)
    def sample(name: str) -> _Sample:
        return _Sample.of(model, name, records[name], spans)

    within = sum(np.array([_centred(x.moments(at)) for at in outputs]) for x in map(sample, records))
    # (outputs, stages, features, penalties)
    pooled = np.stack([_solved(within, x, 0.0)[..., 0] for x in _PENALTIES], -1)  # type: ignore[arg-type]
    choosing = map(sample, list(records)[:: 1 + (len(records) - 1) // _CHOOSING_SYSTEMS])
    errors = sum(np.array([_log_errors(x, at, pooled[at, _TO_CHOOSE]) for at in outputs]) for x in choosing)
    pulls, shrunk = np.divmod(np.reshape(errors, (len(outputs), -1)).argmin(1), len(_PENALTIES))
    centres = np.stack([pooled[at, ..., shrunk[at]] for at in outputs], -1)
    model = replace(model, ridge=FleetRidge(spans, centres[_ALL], _PENALTIES[pulls]))
    own = {name: _fitted(model, name, x, sample(name), centres[_TO_JUDGE]) for name, x in records.items()}
    return model.with_facts(ridge=own)


def with_own_ridges(model: Model, records: Mapping[str, Record], before: Model | None) -> Model:
    """For systems that were just adapted, or updated from the model `before`."""
    if model.ridge is None:
        return model
    found = {}
    for name, record in records.items():
        known = before.systems.get(name) if before else None
        sample = partial(_Sample.of, model, name, record, model.ridge.spans)
        if known is None or not known.labels:
            found[name] = _fitted(model, name, record, sample(), model.ridge.pooled)
        elif known.ridge is not None:
            found[name] = _updated(known.ridge, known.labels, sample())
    return model.with_facts(ridge=found)


def _fitted(
    model: Model, name: str, record: Record, sample: _Sample, centre_to_judge: np.ndarray
) -> OwnRidge:
    ridge = model.ridge
    assert ridge is not None
    weights, rmse = np.empty((2, 1 + len(ridge.pooled), len(ridge.pulls))), np.empty(len(ridge.pulls))
    for at, pull in enumerate(ridge.pulls):
        centres = np.stack([centre_to_judge[:, at], ridge.pooled[:, at]])[..., None]
        weights[..., at] = _drawn(sample.moments(at)[_TO_JUDGE:], pull, centres)[..., 0]
    for at in range(len(rmse)):
        is_learned = len(sample.fifths(at, 0, 4)) > 0
        errors = _errors(model, name, record, sample, weights[0], sample.fifths(at, 4, 5))[:, at]
        errors = errors[~np.isnan(errors)]
        rmse[at] = np.hypot.reduce(errors) / np.sqrt(len(errors)) if is_learned and len(errors) else np.nan
    return OwnRidge(weights[1], rmse)


def _updated(known: OwnRidge, labels: int, sample: _Sample) -> OwnRidge:
    """The old labels are gone, so they count as that many on each weight. The judged error stays."""
    weights = [_solved(sample.moments(at)[_ALL], labels, x[:, None]) for at, x in enumerate(known.weights.T)]
    return replace(known, weights=np.hstack(weights))


def _errors(
    model: Model, name: str, record: Record, sample: _Sample, weights: np.ndarray, judged: np.ndarray
) -> np.ndarray:
    """In the log's units. A simulator's are as many steps ahead as its expected errors."""
    assert model.ridge is not None
    scaling, rows, output_map = model.output_scaling(name), sample.rows[judged], model.layout.output_map
    if not model.kind.lead:
        predicted = sample.features[judged] @ weights
    else:
        starts = rows[:: 1 + len(rows) // _JUDGED_RUNS] - 1
        starts = starts[starts + defaults.STATED_HORIZON < record.bounds[record.episode_of(starts) + 1]]
        rows, steps = starts + defaults.STATED_HORIZON, starts[:, None] + np.arange(defaults.STATED_HORIZON)
        means = moving_means(record, model.dynamics.scalings.inputs, model.ridge.spans, steps)
        predicted = ridge_run(weights, means, scaling.apply(record.outputs[starts]))[:, -1]
    return output_map.outward(scaling.undo(predicted)) - output_map.undone(record.outputs[rows])


def _log_errors(sample: _Sample, output: int, centres: np.ndarray) -> np.ndarray:
    """(pulls, centres), on the fourth fifth. Logarithms give each system the same say."""
    moments, rows = sample.moments(output)[_TO_CHOOSE], sample.fifths(output, 3, 4)
    predicted = np.array([sample.features[rows] @ _drawn(moments, pull, centres) for pull in _PENALTIES])
    return np.log(np.square(predicted - sample.targets[rows, output, None]).sum(1) + 1e-300)


def _centred(moments: np.ndarray) -> np.ndarray:
    """Those of the features and the target less their means."""
    count = np.maximum(moments[..., :1, :1], 1)
    return moments[..., 1:, 1:] - moments[..., 1:, :1] * moments[..., :1, 1:] / count


def _solved(moments: np.ndarray, pull: float, centres: np.ndarray | float) -> np.ndarray:
    """The w that minimises |X w - y|^2 + pull |w - centre|^2, for each column of `centres`."""
    gram, moment = moments[..., :-1], moments[..., -1:]
    return np.linalg.solve(gram + pull * np.eye(gram.shape[-1]), moment + pull * centres)


def _drawn(moments: np.ndarray, pull: float, centres: np.ndarray) -> np.ndarray:
    """As `_solved`, with a free intercept before the slopes."""
    slopes = _solved(_centred(moments), pull, centres)
    means = moments[..., :1, 1:] / np.maximum(moments[..., :1, :1], 1)
    return np.concatenate([means[..., -1:] - means[..., :-1] @ slopes, slopes], -2)
