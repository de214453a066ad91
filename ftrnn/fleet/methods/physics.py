"""The methods that hand over a model's equations: its constants, and its step as a symbolic cell."""

from collections.abc import Sequence

import pandas as pd

from ftrnn.errors import InputError
from ftrnn.fleet.base import FleetEstimator
from ftrnn.fleet.model.fitted_cell import FittedCell
from ftrnn.fleet.model.system import System
from ftrnn.fleet.use.constants import constants


class Physics(FleetEstimator):
    def parameters(self, system: str | None = None) -> pd.DataFrame:
        """One system's constants by name, for a model with a physical cell.

        The columns are ``value``; ``std``, its standard error; ``per_system``; and ``confounded_with``, which
        names the constants that the logs cannot tell it from. An array's entries are ``name[0]``, ``name[1]``
        and so on.

        Parameters
        ----------
        system
            It may be left out if the model has one.
        """
        return constants(self._fitted, self._fitted.system_name(system))

    def cell(self, system: str | Sequence[str] | None = None) -> FittedCell:
        """The fitted model as a symbolic ``start(first)`` and ``step(state, inputs)``, for a closed loop.

        It holds a copy of the weights, so a later `fit` or `adapt` does not change it.

        Parameters
        ----------
        system
            It may be left out if the model has one. With a list of names, the cell's methods take an index
            into that list as their last argument, which `ftrnn.nn.Recurrence` supplies.

        Examples
        --------
        ```python
        car = model.cell("north")
        run = nn.Recurrence(car.step, car.start, inputs, first=first)
        ```
        """
        names = list(system) if pd.api.types.is_list_like(system) else [system]  # type: ignore[arg-type]
        if not names:
            raise InputError("name at least one system.")
        return FittedCell([System.of(self._fitted, name) for name in names])
