"""The methods that change a model: fit, adapt, remove and rename."""

import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Self

import pandas as pd

from ftrnn.budget import Budget, Progress
from ftrnn.data.descriptors import Expected, descriptor_table
from ftrnn.data.mapped import MappedRows
from ftrnn.data.span import Stamp
from ftrnn.data.systems import Unread
from ftrnn.errors import DataWarning, InputError
from ftrnn.fleet.base import FleetEstimator
from ftrnn.fleet.learn import pipeline
from ftrnn.fleet.learn.checkpoints import Checkpoints
from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.learn.log_units import with_log_units
from ftrnn.fleet.learn.ridge import with_ridge
from ftrnn.fleet.learn.trainer import Trainer
from ftrnn.fleet.learn.unlabelled import matched, warn_of_far_descriptors, with_unlabelled
from ftrnn.fleet.logs import Logs, fleet_record
from ftrnn.fleet.model.physical import wrapped
from ftrnn.fleet.offers import offer_output_flags
from ftrnn.fleet.reading import Join
from ftrnn.fleet.teaching import Teaching
from ftrnn.fleet.use import reports
from ftrnn.parallel import Workers
from ftrnn.storage import StrPath


class Learning(FleetEstimator):
    def fit(
        self,
        logs: Logs,
        *,
        weights: Mapping[str, float] | None = None,
        descriptors: pd.DataFrame | StrPath | None = None,
        start: Stamp | None = None,
        end: Stamp | None = None,
        join: Join | None = None,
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
            A table, a list of tables (recordings), or a mapping from systems' names to either. Or the
            path of a folder of Parquet files; with a system column, it may be larger than memory.
        weights
            Factors on the errors of the systems that are named. The others have 1.
        descriptors
            A table or a file with a row for each system: its name, then numbers such as a rating or a size.
            Every source needs a row. A system with a row and no log is added without labels.
        start, end
            Time stamps. Only the rows from the first up to the second count. Earlier ones warm the state.
        join
            A table or a file of inputs that all systems share, matched by time; or a list of those.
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
        budget, workers = Budget(max_seconds, progress), Workers(jobs, scheduler)
        reader, spec = self._plan()
        if self.architecture == "described" and descriptors is None:
            raise InputError('the architecture "described" needs --descriptors.')
        systems = reader.over(start, end, join, workers).systems(logs, lambda: "system", skip_unusable)
        given = {str(name): weight for name, weight in (weights or {}).items()}
        if unknown := given.keys() - systems.keys():
            raise InputError(f'there is a weight for "{min(unknown)}", but no log.')
        with ExitStack() as stack:
            # A physical cell's fit holds all its rows at once.
            is_mapped = isinstance(systems, Unread) and not spec.kind.is_physical
            mapped = stack.enter_context(MappedRows.scratch()) if is_mapped else None
            record, endings, layout = fleet_record(systems, reader.layout, spec.kind, skip_unusable, mapped)
            names = list(endings)
            data = Dataset.of(record, {name: given.get(name, 1.0) for name in names}, spec.kind)
            data = pipeline.weighted(replace(data, mapped=mapped), spec, self)
            if descriptors is not None:
                table = descriptor_table(descriptors, layout.cells, Expected(layout.system_column, names))
                data = data.described(table, inside=self.architecture == "described")
            offer_output_flags(record, layout)
            spec = wrapped(spec, layout, data.scalings.outputs, self.hidden)
            stored = None if checkpoints is None else Checkpoints(checkpoints, spec, data, resume)
            model = pipeline.fit(Trainer(spec, data, workers, budget, stored), layout, self)
        model = model.with_units(data.levels, {names[at]: x for at, x in data.units.items()})
        records = {name: record.of_system(at) for at, name in enumerate(names)}
        model = model.with_bookmarks({name: (endings[name], x) for name, x in records.items()})
        with budget.interruptible():
            model = with_log_units(model, records)
            model = with_ridge(model, {name: x for name, x in records.items() if given.get(name, 1) > 0})
        if data.descriptors is not None:
            warn_of_far_descriptors(model, data.descriptors)
            model = with_unlabelled(model, data.descriptors, systems)
        self._holding(model)
        vars(self).pop("_given", None)
        self.interrupted_ = budget.interrupted
        if budget.cut_short:
            warnings.warn(f"the fit {budget.reason}; its best model is kept.", DataWarning, stacklevel=2)
        else:
            reports.warn_if_no_better(model, names)
        return self

    def adapt(
        self,
        logs: Logs | None = None,
        *,
        prior: bool = True,
        descriptors: pd.DataFrame | StrPath | None = None,
        update: bool = False,
        start: Stamp | None = None,
        end: Stamp | None = None,
        join: Join | None = None,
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
            A mapping from systems' names to a table or a list of tables; or a table or a folder with the
            system column.
        prior
            Whether to pull their parameters toward the fleet's. Without it, this is the thesis's transfer.
        descriptors
            As for `fit`, which must have had them too. They are remembered for each system.
        update
            Add the logs to what the model knows of these systems, in place of fitting them afresh. What it
            knows fades as far as the new rows show a drift. Rows that it has learned are passed over,
            and a log whose stamps continue goes on from its state there. A system that it lacks is added.
        start, end, join, skip_unusable, jobs, scheduler, max_seconds, progress
            As for `fit`.
        """
        budget, workers, model = Budget(max_seconds, progress), Workers(jobs, scheduler), self._fitted
        if update and not prior:
            raise InputError("--update builds on what is known, so it cannot go with --no-prior.")

        only_described = descriptors is not None and (
            logs is None or (isinstance(logs, Mapping) and not logs)
        )
        reader = self._reader.over(start, end, join, workers)
        given = {} if only_described else reader.systems({} if logs is None else logs, None, skip_unusable)
        names = [model.spelling(name) for name in given]
        table = None if descriptors is None else matched(descriptors, model, names)
        teaching = Teaching(model, self.seed, prior, update, table)
        changed, self.adapted_ = teaching.of_all(given, workers, budget, skip_unusable)
        self._holding(changed)
        if budget.cut_short:
            warnings.warn(f"adapting {budget.reason}.", DataWarning, stacklevel=2)
        return self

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
