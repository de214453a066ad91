"""Track a system's log from where a state file has left it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace

import numpy as np
import pandas as pd

from ftrnn.data.columns import find_columns
from ftrnn.errors import InputError
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.limits import MAX_STREAM_DELAY
from ftrnn.fleet.model.system import System
from ftrnn.fleet.track.log import Progress, Schedule, TrackedLog, track_on
from ftrnn.fleet.track.position import Position, Unseen, warn_of_seen
from ftrnn.fleet.track.state_file import StateFile, Values, prefixed, under
from ftrnn.storage import StrPath


@dataclass(frozen=True)
class Followed:
    """Rows after the last reading may be a plan, whose readings come with a later log.

    So the tracker is also kept as it was at that reading.
    """

    latest: Progress = field(default_factory=Progress)
    read: Progress | None = None

    def to_values(self) -> Values:
        values: Values = {}
        for name, progress in vars(self).items():
            if progress is not None:
                own = {key: x for key, x in vars(progress).items() if key != "position"}
                values |= prefixed(name, own) | prefixed(f"{name} position", vars(progress.position))
        return values

    @classmethod
    def from_values(cls, values: Values) -> "Followed":
        names = [x.name for x in fields(cls) if under(x.name, values)]
        return cls(*(Progress(Position(**under(f"{x} position", values)), **under(x, values)) for x in names))


@contextmanager
def opened(path: StrPath, model: Model, schedule: Schedule | None) -> Iterator[StateFile]:
    """It is saved once the block has ended, so that a run which is cut short can be run again."""
    if schedule is None:
        raise InputError("a state file is that of the filter, so it needs --track (track=True).")
    if schedule.delay + schedule.horizon > MAX_STREAM_DELAY:
        raise InputError(
            f"with a state file, the delay and the horizon add up to at most {MAX_STREAM_DELAY:,}."
        )
    state = StateFile(path, f"predict --track --delay {schedule.delay} --horizon {schedule.horizon}", model)
    yield state
    warn_of_seen(list(state.skipped.values()))
    state.save()


def follow(
    system: System, table: pd.DataFrame, schedule: Schedule, state: StateFile
) -> tuple[TrackedLog, np.ndarray]:
    """Also flags the rows that had been seen, which get no prediction."""
    known = state.read(system.name, Followed.from_values) or Followed()
    layout, progress, read = system.layout, known.latest, known.read
    new = progress.position.unseen(table, layout, system.name)
    progress.position.check_style(new, system.name)
    columns = list(find_columns(table.columns, layout.outputs, "the log").values())
    has_reading = table.iloc[:, columns].notna().any(axis=1).to_numpy()
    if read is not None:
        again = read.position.unseen(table, layout, system.name)
        if has_reading[np.setdiff1d(again.rows, new.rows)].any():
            progress, new = read, again
    last_reading = np.fmax.reduce(new.times[has_reading[new.rows]], initial=-np.inf)
    planned = (new.times > last_reading) & new.is_dated
    whole = _empty(len(table), len(layout.outputs))
    for which in (x for x in (~planned, planned) if x.any()):
        read = (read or progress) if which is planned else None
        rows = _some(new, which)
        held = progress.position.held(rows, layout)
        run, progress = track_on(system, held, schedule, True, progress, new.extends)
        progress = replace(progress, position=progress.position.past(rows))
        for name, values in vars(run).items():
            if values is not None:
                getattr(whole, name)[rows.rows] = values
    state.systems[system.name] = Followed(progress, read).to_values()
    state.skipped[system.name] += len(table) - len(new.rows)
    return whole, ~np.isin(np.arange(len(table)), new.rows)


def _some(new: Unseen, which: np.ndarray) -> Unseen:
    if which.all():
        return new
    return replace(new, table=new.table[which], rows=new.rows[which], times=new.times[which])


def _empty(rows: int, outputs: int) -> TrackedLog:
    mean, spread, measured = np.full((3, rows, outputs), np.nan)
    (starting, scored), (clock, episodes) = np.zeros((2, rows), bool), np.full((2, rows), -1)
    wild = np.zeros((rows, outputs), bool)
    return TrackedLog(mean, spread, measured, starting, scored, ~starting, clock, episodes, wild)
