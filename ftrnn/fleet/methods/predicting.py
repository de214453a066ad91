"""The methods that run a model on logs."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ftrnn.data.episodes import wide
from ftrnn.data.systems import part_of, rows_by_name
from ftrnn.errors import InputError
from ftrnn.fleet.base import FleetEstimator
from ftrnn.fleet.logs import (
    Logs,
    for_each_system,
    warn_if_mixed,
)
from ftrnn.fleet.use import reports, scores
from ftrnn.fleet.use.predict import predict


class Predicting(FleetEstimator):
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
            alone, name = model.alone(name)
            warn_if_mixed(part, model.layout, name)
            run = predict(alone, part, name, horizon, bands=interval is not None, need_outputs=False)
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
            systems, lambda name, x: scores.score(*model.alone(name), x, horizon), skip_unusable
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
