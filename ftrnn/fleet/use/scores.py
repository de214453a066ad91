"""A model's errors on logs with labels."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ftrnn.data.episodes import episodes_of
from ftrnn.errors import DataWarning, InputError
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.free_run import by_step, checked_runs, predict, scored_rows
from ftrnn.fleet.model.system import System

_SYSTEMS_AT_ONCE = 64


def score(
    system: System, tables: Sequence[pd.DataFrame], horizon: int | None, ridge: bool = False
) -> pd.DataFrame:
    has_ridge, outward = ridge and system.facts.ridge is not None, system.layout.output_map.outward
    runs = [predict(system, x, horizon, bands=False, need_outputs=True, ridge=has_ridge) for x in tables]

    def whole(name: str) -> np.ndarray:
        return np.concatenate([getattr(run, name) for run in runs])

    measured, scored, settled = map(whole, ("measured", "scored", "settled"))
    if np.isfinite(measured[scored & settled]).any():  # a log that is too short for that has drawn a warning
        scored &= settled
    measured = measured[scored]
    _require_labels(system.model, int(np.sum(~np.isnan(measured))))
    table = _errors(outward(whole("mean")[scored]), measured, system.layout.outputs)
    if has_ridge:
        table["ridge"] = _errors(outward(whole("ridge")[scored]), measured, system.layout.outputs)["rmse"]
    elif ridge:
        warnings.warn(
            f"{system.name} has no ridge. Adapt it on its labels to get one.", DataWarning, stacklevel=2
        )
        table["ridge"] = np.nan
    return table


def _errors(predicted: np.ndarray, measured: np.ndarray, outputs: Sequence[str]) -> pd.DataFrame:
    """A prediction that is not finite gives an infinite error, even where there is no label."""
    rows = []
    for guess, truth in zip(predicted.T, measured.T, strict=True):
        known = ~np.isnan(truth)
        errors = pd.Series(guess[known] - truth[known] if np.isfinite(guess).all() else [np.inf])
        with np.errstate(all="ignore"):
            squares = (errors**2).mean()
            r2 = 1 - np.float64(squares) / pd.Series(truth).var(ddof=0)
        rows.append((np.sqrt(squares), errors.abs().mean(), r2, int(known.sum())))
    return pd.DataFrame(rows, pd.Index(outputs, name="output"), ["rmse", "mae", "r2", "rows"])


def errors_of_every_system(
    model: Model, tables: Sequence[pd.DataFrame], name: str, horizon: int | None
) -> np.ndarray:
    """On one system's logs, in standard deviations on the model's scale. The systems run side by side."""
    own, outputs = model.own_of(*model.systems), len(model.layout.outputs)
    squares, labels = np.zeros((len(model.systems), outputs)), np.zeros(outputs)
    fleet, output_map = model.dynamics.scalings.outputs, model.layout.output_map
    centres, spreads = np.swapaxes(
        [[x.mean, x.spread] for x in map(model.output_scaling, model.systems)], 0, 1
    )
    for table in tables:
        for episode in episodes_of(table, model.layout, name, seen=model.seen):
            runs = checked_runs(model, episode, horizon, table, table.attrs.get("source", name))
            scored = scored_rows(model, episode, runs)
            measured = output_map.inward(episode.measured[scored])
            known = ~np.isnan(measured)
            labels += known.sum(0)
            for start in range(0, len(squares), _SYSTEMS_AT_ONCE):
                some = slice(start, start + _SYSTEMS_AT_ONCE)
                means = np.empty((len(squares[some]), *runs.inputs.shape[:2], outputs))
                with np.errstate(all="ignore"):
                    for place, members in model.dynamics.run_all(own[:, some], runs.first, runs.inputs):
                        means[:, *place] = members.mean(0)
                    predicted = by_step(model, episode, means)[:, episode.steps[scored]]
                    predicted = centres[some, None] + spreads[some, None] * fleet.apply(predicted)
                    predicted = output_map.inward(output_map.outward(predicted))
                    squares[some] += np.square(predicted - measured).sum(1, where=known)
                squares[some][~np.isfinite(predicted).all(1)] = np.inf
    _require_labels(model, labels.sum())
    seen = labels > 0
    return np.sqrt((squares[:, seen] / labels[seen] / spreads[:, seen] ** 2).mean(1))


def _require_labels(model: Model, count: float) -> None:
    if not count:
        warmup = model.hyperparameters.warmup
        start = f"warm-up of {warmup} rows" if warmup else "first row"
        raise InputError(f"too few rows: the log has no label after the {start}.")
