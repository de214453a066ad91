"""What a soft sensor and a simulator both do: fit, adapt, predict, score and export."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ftrnn.budget import Budget, Progress
from ftrnn.data.episodes import wide
from ftrnn.data.record import Record
from ftrnn.data.systems import part_of, rows_by_name
from ftrnn.errors import DataWarning, InputError
from ftrnn.fleet.adapt.transfer import adapted
from ftrnn.fleet.base import FleetEstimator
from ftrnn.fleet.dataset import Dataset
from ftrnn.fleet.fit import pipeline
from ftrnn.fleet.fit.checkpoints import Checkpoints
from ftrnn.fleet.fit.trainer import Trainer
from ftrnn.fleet.logs import (
    Logs,
    check_alive,
    extent_of,
    fleet_record,
    for_each_system,
    labelled_episodes,
    span_of_moving,
    warn_if_mixed,
)
from ftrnn.fleet.use import reports, scores
from ftrnn.fleet.use.export import export
from ftrnn.fleet.use.predict import predict
from ftrnn.parallel import Workers
from ftrnn.storage import StrPath


@dataclass(eq=False)
class FleetModel(FleetEstimator):
    """The base of `SoftSensor` and `Simulator`."""

    def fit(
        self,
        logs: Logs,
        *,
        weights: Mapping[str, float] | None = None,
        skip_unusable: bool = False,
        jobs: int = -1,
        scheduler: str | None = None,
        max_seconds: float | None = None,
        checkpoints: StrPath | None = None,
        resume: bool = True,
        progress: Progress | None = None,
    ) -> Self:
        """Learn from logs. After Ctrl-C or `max_seconds`, the best model so far is kept.

        Parameters
        ----------
        logs
            A table, a list of tables (recordings), or a mapping from systems' names to either.
        weights
            Factors on the errors of the systems that are named. The others have 1.
        skip_unusable
            Go on, with a warning, without a system whose log cannot be used.
        jobs
            Worker processes; -1 is one for each core. It does not change the result.
        scheduler
            The address of a Dask scheduler to work on.
        max_seconds
            The time budget. A network too large to be trained at all in it is refused.
        checkpoints
            A folder that gets each network as soon as it is trained.
        resume
            Whether networks that are in that folder are used, and not trained again.
        progress
            Called with the share that is done, and a note.
        """
        budget, workers, (reader, spec) = (
            Budget(max_seconds, progress),
            Workers(jobs, scheduler),
            self._plan(),
        )
        systems = reader.systems(logs, lambda: "system")
        given = {str(name): weight for name, weight in (weights or {}).items()}
        if unknown := given.keys() - systems.keys():
            raise InputError(f'there is a weight for "{min(unknown)}", but no log.')
        record, names, layout = fleet_record(systems, reader.layout, spec.kind, skip_unusable)
        data = Dataset.of(record, {name: given.get(name, 1.0) for name in names}, spec.kind)
        stored = None if checkpoints is None else Checkpoints(checkpoints, spec, data, resume)
        self._holding(pipeline.fit(Trainer(spec, data, workers, budget, stored), layout, self))
        vars(self).pop("_given", None)
        self.interrupted_ = budget.interrupted
        if budget.cut_short:
            warnings.warn(f"the fit {budget.reason}; its best model is kept.", DataWarning, stacklevel=2)
        return self

    def adapt(
        self,
        logs: Logs,
        *,
        prior: bool = True,
        skip_unusable: bool = False,
        jobs: int = -1,
        scheduler: str | None = None,
        max_seconds: float | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Add systems, or replace their own fit. The other systems' predictions stay exactly as they are.

        Parameters
        ----------
        logs
            A mapping from systems' names to a table or a list of tables; or a table with the system column.
        prior
            Whether to pull their parameters toward the fleet's. Without it, this is the thesis's transfer.
        skip_unusable, jobs, scheduler, max_seconds, progress
            As for `fit`.
        """
        budget, workers, model = Budget(max_seconds, progress), Workers(jobs, scheduler), self._fitted

        def record(name: str, tables: list[pd.DataFrame]) -> Record:
            found = Record.of([labelled_episodes(tables, model.layout, model.kind, name, model.seen)])
            check_alive(model.layout, usual, name, extent_of(found))
            return found

        usual = span_of_moving(model.extents)
        systems = {model.spelling(name): tables for name, tables in self._reader.systems(logs).items()}
        records = for_each_system(systems, record, skip_unusable)
        self._holding(
            adapted(
                model, records, workers, budget, seed=self.seed, shrink=prior, skip_unusable=skip_unusable
            )
        )
        self.adapted_ = [
            name for name in records if self._model.systems.get(name) is not model.systems.get(name)
        ]
        if budget.cut_short:
            warnings.warn(f"adapting {budget.reason}.", DataWarning, stacklevel=2)
        return self

    def predict(
        self,
        log: pd.DataFrame,
        system: str | None = None,
        *,
        horizon: int | None = None,
        interval: float | None = None,
        details: bool = False,
        skip_unusable: bool = False,
    ) -> pd.DataFrame:
        """A column for each output or state, on the log's index.

        Parameters
        ----------
        log
            One recording. A soft sensor needs no outputs, and a simulator only the states it starts from.
        system
            Its name. It may be left out if the model has one system, or the log has the system column.
        horizon
            A simulator restarts from the logged state every so many rows. By default it never does.
        interval
            The share that bands should hold, such as 0.9. They are the columns NAME_lower and NAME_upper.
        details
            Give three groups of columns: ``predicted``; ``measured``, as `score` reads it; and ``flags``,
            whose column ``warmup`` marks the rows at the start of an episode, which are not scored.
        skip_unusable
            Leave empty, with a warning, the rows of a system that is unknown or cannot be predicted.
        """
        model = self._fitted
        model.kind.check_horizon(horizon)
        reports.check_interval(model, interval)
        table = wide(log, model.layout, "the log")
        self._reader.check(table, "the log")
        column = model.layout.system_column if system is None else None
        parts = rows_by_name(table, column, "system", table.attrs.get("source", "the log"))

        def predicted(name: str | None, part: pd.DataFrame) -> pd.DataFrame:
            name = model.system_name(name)
            warn_if_mixed(part, model.layout, name)
            run = predict(model, part, name, horizon, bands=interval is not None, need_outputs=False)
            return reports.prediction_table(model, run, interval, details)

        def of_rows(name: str, rows: np.ndarray) -> pd.DataFrame:
            return predicted(name, part_of(table, rows, name)).set_axis(rows)

        if not parts:
            return predicted(system, table).set_axis(table.index)
        found = pd.concat(for_each_system(parts, of_rows, skip_unusable).values())
        return found.reindex(range(len(table))).set_axis(table.index)

    def score(
        self, log: Logs, system: str | None = None, *, horizon: int | None = None, skip_unusable: bool = False
    ) -> pd.DataFrame:
        """The ``rmse``, ``mae``, ``r2`` and scored ``rows`` of each output, in its units, after the warm-up.

        Parameters
        ----------
        log
            A table or a list of tables. For a mapping from systems' names to those, or a table with the
            system column, the result is indexed by system and output.
        system, horizon, skip_unusable
            As for `predict`.
        """
        model = self._fitted
        model.kind.check_horizon(horizon)
        if system is not None and isinstance(log, Mapping):
            raise InputError("a mapping names its systems, so leave out `system`.")
        unnamed: list[str] = []

        def only_system() -> str:
            unnamed.append(model.system_name(system))
            return unnamed[0]

        systems = self._reader.systems(log if system is None else {only_system(): log}, only_system)  # type: ignore[dict-item]
        found = for_each_system(
            systems, lambda name, x: scores.score(model, x, model.system_name(name), horizon), skip_unusable
        )
        return found[unnamed[0]] if unnamed and len(systems) == 1 else pd.concat(found, names=["system"])

    def similarity(
        self, logs: Logs, *, horizon: int | None = None, skip_unusable: bool = False
    ) -> pd.DataFrame:
        """The error of each system's model (rows) on each system's logs (columns), in standard deviations.

        Parameters
        ----------
        logs
            As for `adapt`. The model need not have those systems.
        horizon, skip_unusable
            As for `predict`.
        """
        model = self._fitted
        model.kind.check_horizon(horizon)
        found = for_each_system(
            self._reader.systems(logs),
            lambda name, x: scores.errors_of_every_system(model, x, name, horizon),
            skip_unusable,
        )
        return pd.DataFrame(found, pd.Index(model.systems, name="model")).rename_axis(columns="data")

    def describe(self) -> list[tuple[str, str]]:
        """What the model is and what its fit chose, as pairs of a label and a text."""
        return reports.description(self._fitted, self.architecture)

    def expected_errors(self) -> pd.DataFrame:
        """For each system and output, its ``labels`` and the ``rmse`` to expect.

        A simulator's is for 5 to 8 steps ahead.
        """
        return reports.expected_errors(self._fitted)

    def remove(self, *systems: str) -> Self:
        """Forget systems. The others' predictions stay exactly as they are, and so does the prior.

        Parameters
        ----------
        *systems
            Their names. One system must remain.
        """
        model = self._fitted
        for name in systems:
            model = model.without(name)
        return self._holding(model)

    def rename(self, old: str, new: str) -> Self:
        """Give a system another name.

        Parameters
        ----------
        old, new
            Its name now, and one that no other system has.
        """
        return self._holding(self._fitted.renamed(old, str(new)))

    def export(self, path: StrPath, system: str | None = None, *, format: str = "numpy") -> None:
        """Write one system as source code.

        Parameters
        ----------
        path
            The file. Names in C start with its stem.
        system
            It may be left out if the model has one.
        format
            ``"numpy"`` for a module that needs only NumPy, or ``"c"`` for C99 that needs only libm.
        """
        export(self._fitted, self._fitted.system_name(system), format, path)
