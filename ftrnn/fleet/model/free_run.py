"""Run a model on a log: the members' mean, and the spread that its bands are made from."""

import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ftrnn.data.columns import counted
from ftrnn.data.episodes import Episode, episodes_of
from ftrnn.data.record import Record
from ftrnn.errors import DataWarning, InputError
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.kinds import Runs
from ftrnn.fleet.model.ridge import moving_means, ridge_run
from ftrnn.fleet.model.system import System


@dataclass(frozen=True)
class Prediction:
    """One row for each of the log's, with NaN where the inputs are not known."""

    mean: np.ndarray  # on the model's scale, as the spread is
    spread: np.ndarray | None
    measured: np.ndarray  # in the log's units
    starting: np.ndarray  # flags warm-up rows, or those copied from the log
    scored: np.ndarray  # flags the other rows that have a prediction
    settled: np.ndarray  # flags the rows on which a cold start has been forgotten
    ridge: np.ndarray | None = field(default=None, kw_only=True)  # its `mean`, if that was asked for


def predict(
    system: System,
    table: pd.DataFrame,
    horizon: int | None,
    *,
    bands: bool,
    need_outputs: bool,
    ridge: bool = False,
) -> Prediction:
    model, source = system.model, table.attrs.get("source", system.name)
    need_outputs |= bool(system.measured_states)
    episodes = episodes_of(
        table,
        model.layout,
        system.name,
        need_outputs=need_outputs,
        only_scored=not system.measured_states,
        seen=model.seen,
    )
    warn_of_ranges(system, episodes, source)
    mean, measured = np.full((2, len(table), len(model.layout.outputs)), np.nan)
    spread = np.full_like(mean, np.nan) if bands else None
    peer = np.full_like(mean, np.nan) if ridge else None
    starting, scored = np.zeros((2, len(table)), bool)
    settled = np.ones(len(table), bool)
    for episode in resumed_to_predict(system, episodes):
        runs = checked_runs(model, episode, horizon, table, source)
        found = system.run(runs.first, runs.inputs, bands, episode.past)
        values = by_step(model, episode, found)[:, episode.steps]
        mean[episode.rows], measured[episode.rows] = values[0], episode.measured
        starting[episode.rows] = episode.age + episode.steps < unscored_steps(model)
        scored[episode.rows] = scored_rows(model, episode, runs)
        settled[episode.rows] = episode.age + episode.steps >= model.calibration.settling
        if peer is not None:
            peer[episode.rows] = by_step(model, episode, _ridge(system, episode, runs)[None])[
                0, episode.steps
            ]
        if spread is not None:
            spread[episode.rows] = np.sqrt(
                np.where((episode.steps >= model.kind.lead)[:, None], values[1], 0)
            )
    warn_if_diverged(system, mean, scored, table, source)
    if 2 * (scored & ~settled).sum() > scored.sum():
        warn_of_cold_start(model.calibration.settling, table.attrs.get("source", f"the log of {system.name}"))
    return Prediction(mean, spread, measured, starting, scored, settled, ridge=peer)


def _ridge(system: System, episode: Episode, runs: Runs) -> np.ndarray:
    fleet, own, (of_inputs, of_outputs) = system.model.ridge, system.facts.ridge, system.dynamics.scalings
    assert fleet is not None
    assert own is not None
    record = Record.of([[episode]])
    steps = np.minimum(runs.starts[:, None] + np.arange(runs.inputs.shape[1]), len(episode) - 1)
    means = moving_means(record, of_inputs, fleet.spans, len(record) - len(episode) + steps)
    first = of_outputs.apply(runs.first) if system.measured_states else None
    return of_outputs.undo(ridge_run(own.weights, means, first))


def resumed_to_predict(system: System, episodes: list[Episode]) -> list[Episode]:
    """Units alone forget within their warm-up, so then a log starts afresh, as graphs and exports do."""
    return episodes if system.dynamics.linear is None else system.resumed(episodes)


def warn_of_cold_start(settling: int, source: str, consequence: str = "") -> None:
    warnings.warn(
        f"{source} is short beside the model's memory, which needs {settling:,} rows to warm up."
        f"{consequence} Give the rows before it in the same log, or logs whose time stamps continue.",
        DataWarning,
        stacklevel=4,
    )


def warn_if_diverged(
    system: System, mean: np.ndarray, scored: np.ndarray, table: pd.DataFrame, source: str
) -> None:
    within = np.abs(system.dynamics.scalings.outputs.apply(mean)) < defaults.DIVERGED
    if (diverged := scored & ~within.all(1)).any():
        warnings.warn(
            f"{source}: the prediction diverges at row {table.index[diverged.argmax()]} "
            f"({counted(int(diverged.sum()), 'row')} in all).",
            DataWarning,
            stacklevel=4,
        )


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
    copied = episode.outputs[None, : model.kind.lead].repeat(len(values), 0)
    return np.concatenate([copied, values.reshape(len(values), -1, values.shape[-1])], 1)[:, : len(episode)]


def unscored_steps(model: Model) -> int:
    return model.kind.lead + model.hyperparameters.warmup


def scored_rows(model: Model, episode: Episode, runs: Runs) -> np.ndarray:
    run = np.maximum(episode.steps - model.kind.lead, 0) // runs.inputs.shape[1]
    return (episode.age + episode.steps >= unscored_steps(model)) & ~np.isnan(runs.first).any(1)[run]


def warn_of_ranges(system: System, episodes: list[Episode], source: str) -> None:
    (low, high), limits = system.facts.ranges, system.input_limits
    # Column by column, NumPy is several times faster.
    least, most = (
        np.array([end([end(x.inputs[:, at]) for x in episodes]) for at in range(len(low))])
        for end in (np.min, np.max)
    )
    for at in np.flatnonzero((least < limits[0]) | (most > limits[1])):
        warnings.warn(
            f'{source}: column "{system.layout.inputs[at]}" runs from {least[at]:.5g} to {most[at]:.5g}, '
            f"but {system.name} was fitted on {low[at]:.5g} to {high[at]:.5g}.",
            DataWarning,
            stacklevel=4,
        )
    for episode in episodes if (least >= limits[0]).all() and (most <= limits[1]).all() else ():
        if (far := _far_slow_states(system, episode)).any():
            warnings.warn(
                f"{source}: from step {far.argmax():,} of a recording, the model's slow states are far from "
                "those that it was fitted on, so its errors may be larger than expected. Fit it on logs "
                "like this one, or with a shorter --memory.",
                DataWarning,
                stacklevel=4,
            )
            break


def _far_slow_states(system: System, episode: Episode) -> np.ndarray:
    """Flags steps. An input may stay within its range, and still stay at one end for longer than ever."""
    if (ranges := system.model.calibration.signal_ranges) is None:
        return np.zeros(1, bool)
    signals = system.dynamics.widened(Record.of([[episode]])).inputs[-len(episode) :, -ranges.shape[1] :]
    return (np.abs(signals - ranges.mean(0)) > (0.5 + defaults.RANGE_MARGIN) * np.ptp(ranges, axis=0)).any(1)
