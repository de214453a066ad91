"""The methods that hand a model over, to a reader or to another program."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from ftrnn.data.display import as_html
from ftrnn.data.span import Stamp
from ftrnn.errors import InputError
from ftrnn.fleet.base import FleetEstimator
from ftrnn.fleet.logs import Log
from ftrnn.fleet.model.system import System
from ftrnn.fleet.reading import Join
from ftrnn.fleet.use import reports
from ftrnn.fleet.use.explain import Explanation, explain
from ftrnn.fleet.use.export import export
from ftrnn.storage import StrPath


class Describing(FleetEstimator):
    def describe(self) -> list[tuple[str, str]]:
        """What the model is and what its fit chose, as pairs of a label and a text."""
        return reports.description(self._fitted, self.architecture)

    def _repr_html_(self) -> str | None:
        if not self.__sklearn_is_fitted__():
            return None
        facts = {label: text for label, text in self.describe() if not label.startswith("system ")}
        return as_html({type(self).__name__: pd.Series(facts).to_frame(""), "errors": self.expected_errors()})

    def expected_errors(self) -> pd.DataFrame:
        """For each system and output, its ``labels``, the ``rmse`` to expect, and a ``baseline``'s.

        The baseline is the system's mean. A simulator's errors are for about 8 steps ahead, and its
        baseline holds the state. The column ``ridge`` has the rmse of a ridge regression on the last fifth of
        the system's labels, or NaN. All are in the log's units.
        """
        return reports.expected_errors(self._fitted)

    def explain(
        self,
        log: Log | None = None,
        system: str | None = None,
        *,
        at: Mapping[str, float] | None = None,
        steps: int | None = None,
        start: Stamp | None = None,
        end: Stamp | None = None,
        join: Join | None = None,
    ) -> Explanation:
        """One system's step responses, gains, time constants and dead times, and each input's importance.

        Parameters
        ----------
        log
            A table of that system, or a list of them. It adds the residuals' correlations, and a warning
            where an input seems to follow an output.
        system
            It may be left out if the model has one system, or the log has the system column.
        at
            Values of inputs, or of a simulator's states, for the operating point. The others are at their
            means in the log, or without one, in the fleet's training logs.
        steps
            The length of the responses. By default they run until they settle.
        start, end, join
            As for `fit`.
        """
        model = self._fitted
        tables: list[pd.DataFrame] = []
        if isinstance(log, str):
            raise InputError(f'the log must be a table. To name a system, give system="{log}".')
        if log is not None:
            logs = log if system is None else {system: log}
            reader = self._reader.over(start, end, join)
            # Its means and correlations are of every row that it is given, so earlier ones are left out.
            found = reader.systems(logs, lambda: model.system_name(None), warm=False)
            (system, tables), *others = found.items()
            if others:
                raise InputError(
                    f"explain takes one system's rows, and this log has {1 + len(others):,} systems."
                )
        return explain(System.of(model, system), tables, at or {}, steps)

    def export(
        self,
        path: StrPath,
        system: str | None = None,
        *,
        format: str | None = None,
        precision: str = "float64",
        track: bool = False,
    ) -> list[Path]:
        """Write one system for another program, and return the paths of the files.

        Parameters
        ----------
        path
            The file. Names in C start with its stem. ``car.c`` comes with the header ``car.h``, and
            ``car.onnx`` with ``car_start.onnx``, which gives the first state; CasADi's files likewise.
        system
            It may be left out if the model has one.
        format
            ``"numpy"`` for a module that needs only NumPy, ``"c"`` for C99 that needs only libm, ``"onnx"``
            or ``"casadi"``. The last two need the extras of those names. By default, the format that the
            path's suffix stands for.
        precision
            ``"float64"``, or for C and ONNX also ``"float32"``.
        track
            For a soft sensor in C: add the filter of ``predict(track=True)``, and a call that takes readings.
        """
        return export(System.of(self._fitted, system), format, precision, track, path)
