"""The methods that run a model on logs."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ftrnn.data.joining import recordings
from ftrnn.data.span import Stamp
from ftrnn.data.systems import for_each_system, part_of, rows_by_name
from ftrnn.errors import InputError
from ftrnn.fleet.base import FleetEstimator
from ftrnn.fleet.logs import Logs, tables_of, warn_if_mixed
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.free_run import predict
from ftrnn.fleet.model.system import System
from ftrnn.fleet.reading import Join, LogReader
from ftrnn.fleet.track import daily
from ftrnn.fleet.track import log as tracking
from ftrnn.fleet.track.backtest import backtest
from ftrnn.fleet.track.monitor import Monitoring, monitor
from ftrnn.fleet.track.state_file import StateFile
from ftrnn.fleet.use import reports, scores
from ftrnn.parallel import Workers
from ftrnn.storage import StrPath


class Predicting(FleetEstimator):
    def predict(
        self,
        log: Logs,
        system: str | None = None,
        *,
        horizon: int | None = None,
        interval: float | None = None,
        track: bool = False,
        delay: int = 0,
        details: bool = False,
        state: StrPath | StateFile | None = None,
        start: Stamp | None = None,
        end: Stamp | None = None,
        join: Join | None = None,
        skip_unusable: bool = False,
        jobs: int = -1,
        scheduler: str | None = None,
    ) -> pd.DataFrame:
        """A column for each output or state, on the log's index.

        Parameters
        ----------
        log
            A table. A soft sensor needs no outputs, and a simulator only the states it starts from. A list of
            tables gives their rows end to end. So does a mapping from systems' names to tables or to lists,
            with the system as a first level of the index; and so does the path of a folder of Parquet files.
        system
            Its name. It may be left out if the model has one system, or the log has the system column.
        horizon
            A simulator restarts from the logged state every so many rows. By default it never does.
            With `track`, forecasts are made at rows 0, H, 2H and so on, each for the next H rows.
        interval
            The share that bands should hold, such as 0.9. They are the columns NAME_lower and NAME_upper.
        track
            Correct the model by the log's measurements: each row is predicted from those before it. So empty
            outputs at the end of the log give a forecast.
        delay
            With `track`, the rows by which measurements arrive late.
        details
            Give three groups of columns: ``predicted``; ``measured``, as `score` reads it; and ``flags``,
            whose column ``warmup`` marks the rows at the start of an episode, which are not scored.
            With `track`, its column ``wild`` marks the rows with a reading that was not believed.
        state
            With `track`, a file that carries the filter from one call to the next. It is made if missing.
            Rows that it has seen are left empty, and marked in the column ``seen`` of ``flags``.
        start, end
            Time stamps. Only the rows from the first up to the second are given. Earlier ones warm a soft
            sensor's state, or the filter. A simulator's free run starts from the state at `start`.
        join
            As for `fit`.
        skip_unusable
            Leave empty, with a warning, the rows of a system that is unknown or cannot be predicted.
            A folder's are left out.
        jobs, scheduler
            As for `fit`. They share out the systems of a folder, unless there is a `state`.
        """
        model = self._fitted
        schedule = _schedule(model, track, delay, horizon)
        reports.check_interval(model, interval)
        if system is not None and isinstance(log, Mapping):
            raise InputError("a mapping names its systems, so leave out `system`.")
        reader = self._reader.over(start, end, join, Workers() if state else Workers(jobs, scheduler))
        need_outputs = model.kind.lead > 0
        options: dict[str, Any] = {"horizon": horizon, "interval": interval, "track": track, "delay": delay}
        options |= {"details": details, "start": start, "end": end, "join": reader.shared}
        if state is not None and not isinstance(state, StateFile):
            with daily.opened(state, model, schedule) as opened:
                return self.predict(log, system, **options, state=opened, skip_unusable=skip_unusable)
        if system is None and reader.is_partitioned(log):
            alone: Any = partial(self.predict, **options, state=state)
            folder = reader.partitioned(log, need_outputs, skip_unusable)
            return pd.concat(
                for_each_system(folder, lambda name, x: alone({name: x}), skip_unusable).values()
            )
        log = reader.loaded(log, need_outputs)
        given = (
            reader.as_given(log) if isinstance(log, Mapping) else {system: tables_of(log, reader.own_layout)}
        )

        def predicted(name: str | None, part: pd.DataFrame) -> pd.DataFrame:
            system, bands = System.of(model, name), interval is not None
            warn_if_mixed(part, model.layout, system.name)
            calibration = model.calibration if schedule is None else tracking.tracked_calibration(model)
            width = interval and calibration.half_width(interval)
            if schedule is None:
                run = predict(system, part, horizon, bands=bands, need_outputs=False)
                return reports.prediction_table(model, run, width, details)
            if state is None:
                tracked, flags = tracking.track(system, part, schedule, bands=bands), {}
            else:
                tracked, seen = daily.follow(system, part, schedule, state)
                flags = {"seen": seen}
            found = reports.prediction_table(model, tracked, width, details)
            for flag, rows in ({"wild": tracked.wild.any(1)} | flags).items() if details else ():
                found["flags", flag] = rows
            return found

        def of_system(name: str | None, parts: list[tuple[pd.DataFrame, np.ndarray]]) -> pd.DataFrame:
            places = np.concatenate([rows for _, rows in parts])
            whole = recordings([table for table, _ in parts], model.layout, name or "the log")
            kept = reader.prepared([x.table for x in whole], name or "the log", _warms(model, track))
            return pd.concat(
                predicted(name, table).set_axis(places[whole[at].rows[rows]])
                for at, (rows, table) in kept.items()
            )

        systems = _parts_by_system(given, reader)
        found = pd.concat(for_each_system(systems, of_system, skip_unusable).values())
        indexes = {name: pd.concat([x.iloc[:, :0] for x in tables]) for name, tables in given.items()}
        index = (pd.concat(indexes, names=["system"]) if isinstance(log, Mapping) else indexes[system]).index
        within = np.concatenate(
            [reader.span.holds(x, model.layout) for tables in given.values() for x in tables]
        )
        found = found.reindex(range(len(index))).set_axis(index)
        return found if within.all() else found[within]

    def score(
        self,
        log: Logs,
        system: str | None = None,
        *,
        horizon: int | None = None,
        track: bool = False,
        delay: int = 0,
        interval: float = 0.9,
        ridge: bool = False,
        start: Stamp | None = None,
        end: Stamp | None = None,
        join: Join | None = None,
        skip_unusable: bool = False,
        jobs: int = -1,
        scheduler: str | None = None,
    ) -> pd.DataFrame:
        """The ``rmse``, ``mae``, ``r2`` and scored ``rows`` of each output, in its units, after the warm-up.

        Parameters
        ----------
        log
            A table or a list of tables. For a mapping from systems' names to those, or a table or a folder
            with the system column, the result is indexed by system and output.
        system, horizon, delay, start, end, join, skip_unusable, jobs, scheduler
            As for `predict`.
        track
            Score the tracked predictions, each recording by itself. This adds the bands' ``coverage``, and as
            ``persistence`` the rmse of holding the last reading. With a `horizon`, each ``lead`` has a row.
        interval
            With `track`, the share that those bands should hold.
        ridge
            Add as ``ridge`` the rmse, on the same rows, of the ridge regression that the model holds.
        """
        model = self._fitted
        if ridge and track:
            raise InputError(
                "the ridge runs free, so --ridge cannot go with --track, whose peer is persistence."
            )
        if ridge and model.ridge is None:
            raise InputError("this model has no ridge, as those of earlier releases have none. Fit it again.")
        schedule = _schedule(model, track, delay, horizon)
        reports.check_interval(model, interval)
        if system is not None and isinstance(log, Mapping):
            raise InputError("a mapping names its systems, so leave out `system`.")
        unnamed: list[str] = []

        def only_system() -> str:
            unnamed.append(model.system_name(system))
            return unnamed[0]

        reader = self._reader.over(start, end, join, Workers(jobs, scheduler))
        logs: Any = log if system is None else {only_system(): log}
        systems = reader.systems(
            logs, only_system, skip_unusable, warm=_warms(model, track), earlier_labels=track
        )

        def scored(name: str, tables: list[pd.DataFrame]) -> pd.DataFrame:
            if schedule is None:
                return scores.score(System.of(model, name), tables, horizon, ridge)
            return backtest(
                System.of(model, name), tables, schedule, interval, horizon is not None, reader.span
            )

        found = for_each_system(systems, scored, skip_unusable)
        return found[unnamed[0]] if unnamed and len(systems) == 1 else pd.concat(found, names=["system"])

    def monitor(
        self,
        logs: Logs,
        *,
        false_alarms: float = 0.01,
        state: StrPath | None = None,
        start: Stamp | None = None,
        end: Stamp | None = None,
        join: Join | None = None,
        skip_unusable: bool = False,
        jobs: int = -1,
        scheduler: str | None = None,
    ) -> Monitoring:
        """Which systems no longer behave like their model, since when, and by how much.

        Parameters
        ----------
        logs
            As for `score`. A system's tables follow one another, in the order of their stamps if any.
        false_alarms
            The share of sound logs that may ever raise an alarm, however long they go on.
        state
            A file that carries all that is known from one call to the next. It is made if it is missing.
            Rows that it has seen are passed over.
        start, end, join, skip_unusable, jobs, scheduler
            As for `predict`.
        """
        model = self._fitted
        if not 0 < false_alarms < 1:
            raise InputError(f"the share of false alarms must be between 0 and 1, not {false_alarms}.")
        reader = self._reader.over(start, end, join, Workers(jobs, scheduler))
        stored = None if state is None else StateFile(state, "monitor", model)
        systems = reader.systems(logs, lambda: model.system_name(None), skip_unusable, earlier_labels=True)
        return monitor(model, systems, reader.span, false_alarms, stored, skip_unusable)

    def similarity(
        self,
        logs: Logs,
        *,
        horizon: int | None = None,
        start: Stamp | None = None,
        end: Stamp | None = None,
        join: Join | None = None,
        skip_unusable: bool = False,
    ) -> pd.DataFrame:
        """The error of each system's model (rows) on each system's logs (columns), in standard deviations.

        Parameters
        ----------
        logs
            As for `adapt`. The model need not have those systems.
        horizon, start, end, join, skip_unusable
            As for `predict`.
        """
        model = self._fitted
        model.kind.check_horizon(horizon)
        found = for_each_system(
            self._reader.over(start, end, join).systems(logs, None, skip_unusable, warm=_warms(model, False)),
            lambda name, x: scores.errors_of_every_system(model, x, name, horizon),
            skip_unusable,
        )
        return pd.DataFrame(found, pd.Index(model.systems, name="model")).rename_axis(columns="data")


def _parts_by_system(given: Mapping[Any, list[pd.DataFrame]], reader: LogReader) -> dict[Any, list]:
    """Each system's tables, with their rows' places among all. Unnamed ones split by the system column."""
    systems: dict[Any, list[tuple[pd.DataFrame, np.ndarray]]] = {}
    before = 0
    for name, tables in given.items():
        for table in tables:
            reader.check(table, "the log")
            column = reader.layout.system_column if name is None else None
            parts = rows_by_name(table, column, "system", table.attrs.get("source", "the log"))
            for owner, rows in parts.items():
                systems.setdefault(owner, []).append((part_of(table, rows, owner), before + rows))
            if not parts:
                systems.setdefault(name, []).append((table, before + np.arange(len(table))))
            before += len(table)
    if not systems:
        raise InputError("give at least one log.")
    return systems


def _warms(model: Model, track: bool) -> bool:
    """Whether the rows before `start` are run through. A simulator's free run would stray on them."""
    return track or not model.kind.measured_states(model.layout.outputs)


def _schedule(model: Model, track: bool, delay: int, horizon: int | None) -> tracking.Schedule | None:
    schedule = tracking.Schedule.of(track, delay, horizon)
    if schedule is None:
        model.kind.check_horizon(horizon)
    return schedule
