"""Track a whole log: each row is predicted from the readings that it may see."""

import warnings
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ftrnn.checks import check_count
from ftrnn.data.columns import counted
from ftrnn.data.episodes import Episode, episodes_of
from ftrnn.data.layout import Layout
from ftrnn.data.stamps import stamps_of
from ftrnn.errors import DataWarning, InputError
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.errors import Calibration
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.free_run import (
    Prediction,
    resumed_to_predict,
    unscored_steps,
    warn_if_diverged,
    warn_of_ranges,
)
from ftrnn.fleet.model.system import System
from ftrnn.fleet.track.position import Position
from ftrnn.fleet.track.state_file import fit_digest

_CHUNK = 20_000  # steps
_FAR_OFF = 10**12


@dataclass(frozen=True)
class Schedule:
    """Predictions are made every `horizon` steps, from the readings that are `delay` steps old by then."""

    delay: int = 0
    horizon: int = 1

    @classmethod
    def of(cls, track: bool, delay: int, horizon: int | None) -> "Schedule | None":
        check_count("delay", delay, 0, _FAR_OFF)
        if not track:
            if delay:
                raise InputError("a delay is that of the measurements, so it needs --track (track=True).")
            return None
        check_count("horizon", 1 if horizon is None else horizon, 1, _FAR_OFF)
        return cls(int(delay), int(horizon or 1))

    def last_seen(self, clock: np.ndarray) -> np.ndarray:
        return (clock - 1) // self.horizon * self.horizon - self.delay


@dataclass(frozen=True)
class TrackedLog(Prediction):
    """Its spread is the mean size of an error."""

    clock: np.ndarray  # each row's step since the log began
    episodes: np.ndarray  # each row's; -1 for a row in none
    wild: np.ndarray  # (rows, outputs): flags the readings that were not believed


def tracked_calibration(model: Model) -> Calibration:
    """Its quantiles count mean errors. Near 0.9 those hardly depend on how heavy the errors' tails are."""
    from scipy import stats

    errors, freedom = stats.t(defaults.BAND_FREEDOM), defaults.BAND_FREEDOM
    quantiles = errors.ppf((1 + model.calibration.levels) / 2) / (2 * freedom / (freedom - 1) * errors.pdf(0))
    return replace(model.calibration, quantiles=quantiles)


@dataclass(frozen=True)
class Progress:
    """A tracker after some rows, from which it can go on."""

    position: Position = field(default_factory=Position)
    age: int = 0  # the steps of the last episode
    vector: np.ndarray = field(default_factory=lambda: np.zeros(0))  # `Tracker.arrays`, end to end
    upcoming: np.ndarray = field(default_factory=lambda: np.zeros(0))  # a simulator's next mean and error
    fit: str = ""


def track(system: System, table: pd.DataFrame, schedule: Schedule, *, bands: bool) -> TrackedLog:
    run, _ = track_on(system, table, schedule, bands, None, False)
    if np.isnan(run.measured).all():
        source, outputs = table.attrs.get("source", system.name), ", ".join(system.layout.outputs)
        problem = f"{source} has no measurement of {outputs}, so there is nothing to track."
        warnings.warn(problem, DataWarning, stacklevel=2)
    return run


def track_on(
    system: System,
    table: pd.DataFrame,
    schedule: Schedule,
    bands: bool,
    start: Progress | None,
    extends: bool,
) -> tuple[TrackedLog, Progress]:
    """From `start`; without one, nothing will follow these rows. `extends` is as in `Unseen`."""
    from ftrnn.fleet.track.tracker import Tracker  # it loads Numba

    layout, source, lead = system.layout, table.attrs.get("source", system.name), system.kind.lead
    known, episodes = start or Progress(), unscreened_episodes(system, table, need_outputs=False)
    position, age = known.position, known.age
    continued = position.continued(episodes[0], extends, layout)
    episodes = (
        [continued, *resumed_to_predict(system, episodes[1:])]
        if continued
        else resumed_to_predict(system, episodes)
    )
    warn_of_ranges(system, episodes, source)
    begins = np.array(first_steps(episodes, table, layout))
    if position.clock >= 0:
        gap = 1 if continued else (episodes[0].times[0] - position.time) / (layout.period or 1)
        begins += position.clock + round(np.fmax(gap, 1)) - begins[0]
    most_rows = sum(map(len, episodes)) if start is None else _FAR_OFF
    tracker = Tracker(system, schedule.delay, schedule.horizon, most_rows, bands)
    mean, error, measured = np.full((3, len(table), len(layout.outputs)), np.nan)
    if known.vector.size:
        tracker.restore(known.vector)
        if known.fit != fit_digest(system):
            tracker.forget_corrections()
    if continued and lead and not continued.steps[0]:
        mean[continued.rows[0]], error[continued.rows[0]] = known.upcoming
    starting, (clock, owners, counts) = np.zeros(len(table), bool), np.full((3, len(table)), -1)
    doubted = []
    for at, (episode, begin) in enumerate(zip(episodes, begins.tolist(), strict=True)):
        rows, steps = episode.rows, episode.steps
        age = age if episode is continued else episode.age
        measured[rows], starting[rows] = episode.measured, age + steps < unscored_steps(system.model)
        clock[rows], owners[rows], counts[rows] = begin + steps, at, tracker.rows + steps
        for first in range(0, len(episode), _CHUNK):
            end = min(first + _CHUNK, len(episode))
            part = episode.inputs[first:end], episode.outputs[first:end]
            is_first = not first and episode is not continued
            found = tracker.advance(begin + np.arange(first, end), *part, begins=is_first, past=episode.past)
            filled = slice(*np.searchsorted(steps, [first + lead, end + lead]))
            places = steps[filled] - first - lead
            mean[rows[filled]], error[rows[filled]] = found.mean[places], found.error[places]
            doubted.append(found.wild)
        position, age = position.after(episode, begin), age + len(episode)
    when, which = np.concatenate(doubted).T
    wild = np.column_stack([np.isin(counts, when[which == at]) for at in range(len(layout.outputs))])
    if system.measured_states:  # nothing is known before one may be seen
        starting |= (owners >= 0) & np.isnan(mean).any(1)
    scored = (owners >= 0) & ~starting
    _warn_of_wild(table, layout, measured, wild, source)
    warn_if_diverged(system, mean, scored, table, source)
    run = TrackedLog(
        mean, error if bands else None, measured, starting, scored, np.ones_like(scored), clock, owners, wild
    )
    vector = np.concatenate([x.ravel() for x in tracker.arrays])
    return run, Progress(
        position, age, vector, np.array([found.mean[-1], found.error[-1]]), fit_digest(system)
    )


def unscreened_episodes(system: System, table: pd.DataFrame, need_outputs: bool) -> list[Episode]:
    """Wild outputs are kept. Screening would judge a reading by later ones, and could hide a fault."""
    seen = system.model.seen.copy()
    seen[:, len(system.layout.inputs) :] = [[-np.inf], [np.inf]]
    return episodes_of(
        table, system.layout, system.name, need_outputs=need_outputs, reads_outputs=True, seen=seen
    )


def first_steps(episodes: list[Episode], table: pd.DataFrame, layout: Layout) -> list[int]:
    """Where each episode begins on one clock for the log, which runs on through its gaps."""
    positions = np.arange(len(table), dtype=float)
    if layout.time_column is not None and layout.period and (len(episodes) > 1 or episodes[0].rows[0]):
        stamps = stamps_of(table, layout.time_column, table.attrs.get("source", "the log"), layout.cells)
        since = stamps - (stamps.min() if layout.episode_column is None else stamps.dropna().iloc[0])
        positions = (
            since if since.dtype.kind == "f" else since.dt.total_seconds()
        ).to_numpy() / layout.period
    elif layout.time_column is not None:
        positions[:] = 0
    begins, step, position = [], -1, -1.0
    for episode in episodes:
        begins.append(step + max(round(positions[episode.rows[0]] - position), 1))
        step, position = begins[-1] + len(episode) - 1, positions[episode.rows[-1]]
    return begins


def _warn_of_wild(
    table: pd.DataFrame, layout: Layout, measured: np.ndarray, wild: np.ndarray, source: str
) -> None:
    for at in np.flatnonzero(wild.any(0)):
        row, found = wild[:, at].argmax(), counted(int(wild[:, at].sum()), "wild reading")
        warnings.warn(
            f'{source}, column "{layout.outputs[at]}": passed over {found}; '
            f"first: {measured[row, at]:.10g} in row {table.index[row]}.",
            DataWarning,
            stacklevel=3,
        )
