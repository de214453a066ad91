"""Run a model on a log: the members' mean, and the spread that its bands are made from."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from ftrnn.data.columns import counted
from ftrnn.data.episodes import Episode, episodes_of
from ftrnn.errors import DataWarning, InputError
from ftrnn.fleet.calibration import LEVELS
from ftrnn.fleet.freerun import DIVERGED, horizon_bins
from ftrnn.fleet.model import Model
from ftrnn.fleet.options import check_count
from ftrnn.graphs.differentiable import Values
from ftrnn.graphs.loop import compiled_run
from ftrnn.graphs.stacked import stack, stepping

_CHUNK = 20_000  # steps of all windows, whose members' outputs are held at once
# Beyond this many steps of one stream, compiling the loop over time pays.
_COMPILED_FROM = 100_000


@dataclass(frozen=True)
class Prediction:
    """One row for each of the log's, in physical units; NaN where the inputs are not known."""

    mean: np.ndarray
    spread: np.ndarray | None
    measured: np.ndarray
    starting: np.ndarray  # flags warm-up rows, or those copied from the log
    scored: np.ndarray  # flags the other rows that have a prediction

    def half_width(self, model: Model, interval: float) -> np.ndarray:
        return self.spread * np.interp(interval, LEVELS, model.calibration.quantiles)  # type: ignore[operator]


def check_interval(interval: float) -> None:
    if not 0 < interval <= LEVELS[-1]:
        raise InputError(
            f"the interval must be above 0 and at most {LEVELS[-1]}, such as 0.9, not {interval}."
        )


def check_horizon(horizon: int | None, simulator: bool) -> None:
    if horizon is not None:
        if not simulator:
            raise InputError("a horizon is for simulators; a soft sensor never reads its outputs.")
        check_count("horizon", horizon, 1, 10**12)


def predict(
    model: Model, table: pd.DataFrame, system: str, horizon: int | None, bands: bool, need_targets: bool
) -> Prediction:
    simulator = model.blueprint.simulator
    check_horizon(horizon, simulator)
    episodes = episodes_of(table, model.layout, system, need_targets=need_targets or simulator)
    source = table.attrs.get("source", system)
    _warn_of_ranges(model, episodes, system, source)
    mean, measured = np.full((2, len(table), model.blueprint.outputs), np.nan)
    variance = np.full_like(mean, np.nan) if bands else None
    starting, scored, diverged = np.zeros((3, len(table)), bool)
    for episode in episodes:
        if simulator:
            _check_restarts(episode, horizon, table, source)
        run = (_simulate if simulator else _sense)(model, episode, system, horizon, bands)
        mean[episode.rows] = run[0][episode.steps]
        if variance is not None:
            variance[episode.rows] = run[1][episode.steps]
        measured[episode.rows] = episode.targets[episode.steps]
        scored[episode.rows] = episode.steps >= (1 if simulator else model.recipe.warmup)
        starting[episode.rows] = ~scored[episode.rows]
        diverged[episode.rows] = ~(np.abs(mean[episode.rows]) < DIVERGED).all(1)
    if diverged.any():
        warnings.warn(
            f"{source}: the prediction diverges at row {table.index[diverged.argmax()]} "
            f"({counted(int(diverged.sum()), 'row')} in all).",
            DataWarning,
            stacklevel=3,
        )
    scaling = model.scalings[1]
    mean = scaling.undo(mean)
    if simulator:
        mean[starting] = measured[starting]
    return Prediction(
        mean, None if variance is None else np.sqrt(variance) * scaling.spread, measured, starting, scored
    )


def _sense(model: Model, episode: Episode, system: str, _: int | None, bands: bool) -> np.ndarray:
    inputs = model.scalings[0].apply(episode.inputs)[None]
    run = moments(model, system, inputs[:, 0], inputs, bands)[:, 0]
    if bands:
        run[1] += model.systems[system].error_ratio * model.calibration.unexplained[0]
    return run


def _simulate(model: Model, episode: Episode, system: str, horizon: int | None, bands: bool) -> np.ndarray:
    moves = len(episode) - 1
    length = max(min(horizon or moves, moves), 1)
    starts = np.arange(0, max(moves, 1), length)
    first = model.scalings[1].apply(episode.targets[starts])
    inputs = model.scalings[0].apply(episode.inputs[np.minimum(starts[:, None] + np.arange(length), moves)])
    run = moments(model, system, first, inputs, bands)
    if bands:
        unexplained = model.calibration.unexplained[horizon_bins(np.arange(length) + 1)]
        run[1] += model.systems[system].error_ratio * unexplained
    copied = np.array([first[:1], np.zeros_like(first[:1])])[: len(run)]
    return np.concatenate([copied, run.reshape(len(run), -1, first.shape[1])[:, :moves]], 1)


def moments(model: Model, system: str, first: np.ndarray, inputs: np.ndarray, bands: bool) -> np.ndarray:
    """(1 or 2, windows, steps, outputs): the mean and, for bands, the variance over members and posterior."""
    own, deviations = model.own_of(system), model.systems[system].deviations
    result = np.zeros((1 + bands, *inputs.shape[:2], model.blueprint.outputs))
    draws = _chunks(model, own + deviations, first, inputs) if bands and deviations.any() else None
    with stepping():
        for place, outputs in _chunks(model, own, first, inputs):
            result[0][place] = outputs.mean((0, 1))
            if bands:
                result[1][place] = outputs.var((0, 1))
            if draws is not None:
                result[1][place] += np.square(next(draws)[1] - outputs).mean((0, 1))
    return result


def _chunks(
    model: Model, own: np.ndarray, first: np.ndarray, inputs: np.ndarray
) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
    """Pieces (members, cases of each, windows, steps, outputs), each with its windows and steps."""
    network, (windows, steps, _) = model.blueprint.network, inputs.shape
    loop, local, system = network.loop, model.weights.local(own), np.zeros(1, np.int64)
    starting, stepping_given = loop.start.given(local, system), loop.step.given(local, system)
    width = min(windows, 1024)
    run: Callable[[Values, np.ndarray], tuple[Values, np.ndarray]] = partial(loop.run, stepping_given)
    for window in range(0, windows, width):
        across = slice(window, window + width)
        state = loop.start.function.value(*starting, stack(first[None, across]))
        if windows <= 2 and steps >= _COMPILED_FROM:
            widths = [*(part.shape[1] for part in state), inputs.shape[2]]
            with suppress(InputError):  # a cell with other operations stays in NumPy
                run = compiled_run(loop.step, stepping_given, widths, own.shape[0] * own.shape[1])
        for step in range(0, steps, _CHUNK // width):
            along = slice(step, step + _CHUNK // width)
            state, outputs = run(state, stack(inputs[None, across, along]))
            yield (across, along), stack(outputs).reshape(*own.shape[:2], *outputs.shape[:0:-1])


def _check_restarts(episode: Episode, horizon: int | None, table: pd.DataFrame, source: str) -> None:
    starts = np.arange(0, max(len(episode) - 1, 1), min(horizon or len(episode), len(episode)))
    if (missing := np.isnan(episode.targets[starts]).any(1)).any():
        row = episode.rows[np.searchsorted(episode.steps, starts[missing.argmax()])]
        raise InputError(f"{source}: the simulator starts from row {table.index[row]}, which lacks a state.")


def _warn_of_ranges(model: Model, episodes: list[Episode], system: str, source: str) -> None:
    low, high = model.systems[system].ranges
    margin = 0.5 * np.maximum(high - low, model.scalings[0].spread)
    least = np.min([episode.inputs.min(0) for episode in episodes], 0)
    most = np.max([episode.inputs.max(0) for episode in episodes], 0)
    for at in np.flatnonzero((least < low - margin) | (most > high + margin)):
        warnings.warn(
            f'{source}: column "{model.layout.inputs[at]}" runs from {least[at]:.5g} to {most[at]:.5g}, '
            f"but {system} was fitted on {low[at]:.5g} to {high[at]:.5g}.",
            DataWarning,
            stacklevel=4,
        )
