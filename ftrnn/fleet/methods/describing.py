"""The methods that hand a model over, to a reader or to another program."""

import pandas as pd

from ftrnn.fleet.base import FleetEstimator
from ftrnn.fleet.use import reports
from ftrnn.fleet.use.export import export
from ftrnn.storage import StrPath


class Describing(FleetEstimator):
    def describe(self) -> list[tuple[str, str]]:
        """What the model is and what its fit chose, as pairs of a label and a text."""
        return reports.description(self._fitted, self.architecture)

    def expected_errors(self) -> pd.DataFrame:
        """For each system and output, its ``labels`` and the ``rmse`` to expect.

        A simulator's is for 5 to 8 steps ahead.
        """
        return reports.expected_errors(self._fitted)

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
        export(*self._fitted.alone(system), format, path)
