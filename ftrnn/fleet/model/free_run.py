"""Run a model on a log: the members' mean, and the spread that its bands are made from."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ftrnn.data.columns import counted
from ftrnn.data.episodes import Episode, Past, episodes_of
from ftrnn.errors import DataWarning, InputError
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.fitted import Model, horizon_bins
from ftrnn.fleet.model.kinds import Runs


@dataclass(frozen=True)
class Prediction:
    """One row for each of the log's, in its units; NaN where the inputs are not known."""

    mean: np.ndarray
    spread: np.ndarray | None
    measured: np.ndarray
    starting: np.ndarray  # flags warm-up rows, or those copied from the log
    scored: np.ndarray  # flags the other rows that have a prediction
    settled: np.ndarray  # flags the rows on which a cold start has been forgotten


def predict(
    model: Model, table: pd.DataFrame, system: str, horizon: int | None, *, bands: bool, need_outputs: bool
) -> Prediction:
    kind, source = model.kind, table.attrs.get("source", system)
    episodes = episodes_of(
        table, model.layout, system, need_outputs=need_outputs or kind.copied_rows > 0, seen=model.seen
    )
    warn_of_ranges(model, episodes, system, source)
    mean, measured = np.full((2, len(table), len(model.layout.outputs)), np.nan)
    spread = np.full_like(mean, np.nan) if bands else None
    starting, scored = np.zeros((2, len(table)), bool)
    settled = np.ones(len(table), bool)
    for episode in resumed_to_predict(model, system, episodes):
        runs = checked_runs(model, episode, horizon, table, source)
        found = moments(model, system, runs.first, runs.inputs, bands, episode.past)
        values = by_step(model, episode, found)[:, episode.steps]
        mean[episode.rows], measured[episode.rows] = values[0], episode.measured
        starting[episode.rows] = episode.age + episode.steps < unscored_steps(model)
        scored[episode.rows] = scored_rows(model, episode, runs)
        settled[episode.rows] = episode.age + episode.steps >= model.calibration.settling
        if spread is not None:
            spread[episode.rows] = np.sqrt(
                np.where((episode.steps >= kind.copied_rows)[:, None], values[1], 0)
            )
    warn_if_diverged(model, mean, scored, table, source)
    if 2 * (scored & ~settled).sum() > scored.sum():
        warn_of_cold_start(model.calibration.settling, table.attrs.get("source", f"the log of {system}"))
    return Prediction(mean, spread, measured, starting, scored, settled)


def resumed_to_predict(model: Model, system: str, episodes: list[Episode]) -> list[Episode]:
    """Units alone forget within their warm-up, so then a log starts afresh, as graphs and exports do."""
    return episodes if model.step.linear is None else model.resumed(system, episodes)


def warn_of_cold_start(settling: int, source: str, consequence: str = "") -> None:
    warnings.warn(
        f"{source} is short beside the model's memory, which needs {settling:,} rows to warm up."
        f"{consequence} Give the rows before it in the same log, or logs whose time stamps continue.",
        DataWarning,
        stacklevel=4,
    )


def warn_if_diverged(
    model: Model, mean: np.ndarray, scored: np.ndarray, table: pd.DataFrame, source: str
) -> None:
    within = np.abs(model.step.scalings.outputs.apply(mean)) < defaults.DIVERGED
    if (diverged := scored & ~within.all(1)).any():
        warnings.warn(
            f"{source}: the prediction diverges at row {table.index[diverged.argmax()]} "
            f"({counted(int(diverged.sum()), 'row')} in all).",
            DataWarning,
            stacklevel=4,
        )


def moments(
    model: Model, system: str, first: np.ndarray, inputs: np.ndarray, bands: bool, past: Past | None = None
) -> np.ndarray:
    """(1 or 2, windows, steps, outputs): the members' mean and, for bands, the variance of its error."""
    result = np.zeros((1 + bands, *inputs.shape[:2], len(model.layout.outputs)))
    with np.errstate(all="ignore"):  # a divergence is reported with its row
        for place, outputs in model.step.run_all(cases_of(model, system, bands), first, inputs, past):
            result[0][place] = outputs[:, :1].mean((0, 1))
            if bands:
                ahead = np.arange(inputs.shape[1])[place[1]] + 1 + (past.age if past else 0)
                result[1][place] = error_variance(model, system, outputs, ahead)
    return result


def cases_of(model: Model, system: str, bands: bool) -> np.ndarray:
    """(members, cases, Q): the system's own parameters and, for bands, draws from their posterior."""
    own, deviations = model.own_of(system), model.systems[system].deviations
    return np.concatenate([own, own + deviations], 1) if bands and deviations.any() else own


def error_variance(model: Model, system: str, outputs: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """From the `outputs` (members, cases, ..., steps, outputs), which lie so many steps `ahead`."""
    members, draws, facts, calibration = (
        outputs[:, :1],
        outputs[:, 1:],
        model.systems[system],
        model.calibration,
    )
    unexplained = calibration.unexplained[horizon_bins(calibration.horizons, ahead)]
    variance = facts.disagreement * members.var((0, 1))
    if draws.size:
        variance += np.square(draws - members).mean((0, 1))
    cold = 0 if model.step.linear is None else calibration.cold_start_errors(ahead)
    return variance + (facts.error_ratio * unexplained + cold) * model.step.scalings.outputs.spread**2


def half_width(model: Model, interval: float) -> float:
    """Of a band that holds this share, in spreads."""
    return float(np.interp(interval, model.calibration.levels, model.calibration.quantiles))


def checked_runs(
    model: Model, episode: Episode, horizon: int | None, table: pd.DataFrame, source: str
) -> Runs:
    """A run whose first state was left out as wild predicts nothing. One that the log lacks is an error."""
    runs = model.kind.runs(episode, horizon)
    rows = np.searchsorted(episode.steps, runs.starts)
    if (lacking := np.isnan(runs.first).any(1) & ~episode.wild[rows]).any():
        row = table.index[episode.rows[rows[lacking.argmax()]]]
        raise InputError(f"{source}: the simulator starts from row {row}, which lacks a state.")
    return runs


def by_step(model: Model, episode: Episode, values: np.ndarray) -> np.ndarray:
    """From (any, runs, steps, outputs) to (any, the episode's steps, outputs)."""
    copied = episode.outputs[None, : model.kind.copied_rows].repeat(len(values), 0)
    return np.concatenate([copied, values.reshape(len(values), -1, values.shape[-1])], 1)[:, : len(episode)]


def unscored_steps(model: Model) -> int:
    return model.kind.copied_rows + model.hyperparameters.warmup


def scored_rows(model: Model, episode: Episode, runs: Runs) -> np.ndarray:
    run = np.maximum(episode.steps - model.kind.copied_rows, 0) // runs.inputs.shape[1]
    return (episode.age + episode.steps >= unscored_steps(model)) & ~np.isnan(runs.first).any(1)[run]


def input_limits(model: Model, system: str) -> np.ndarray:
    """(2, inputs): beyond these, an input is reported as outside the range that the system was fitted on."""
    low, high = model.systems[system].ranges
    margin = defaults.RANGE_MARGIN * np.maximum(high - low, model.step.scalings.inputs.spread)
    return np.array([low - margin, high + margin])


def warn_of_ranges(model: Model, episodes: list[Episode], system: str, source: str) -> None:
    (low, high), limits = model.systems[system].ranges, input_limits(model, system)
    # Column by column, NumPy is several times faster.
    least, most = (
        np.array([end([end(x.inputs[:, at]) for x in episodes]) for at in range(len(low))])
        for end in (np.min, np.max)
    )
    for at in np.flatnonzero((least < limits[0]) | (most > limits[1])):
        warnings.warn(
            f'{source}: column "{model.layout.inputs[at]}" runs from {least[at]:.5g} to {most[at]:.5g}, '
            f"but {system} was fitted on {low[at]:.5g} to {high[at]:.5g}.",
            DataWarning,
            stacklevel=4,
        )
