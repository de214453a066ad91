"""Systems that have descriptors and no labels."""

import warnings
from collections.abc import Collection

import numpy as np
import pandas as pd

from ftrnn.data.columns import listed
from ftrnn.data.descriptors import Expected, descriptor_table
from ftrnn.data.scaling import Scaling
from ftrnn.errors import DataWarning, InputError
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.fitted import Model, SystemFacts
from ftrnn.fleet.model.limits import MAX_VALUE
from ftrnn.storage import StrPath

_WINDOWS = 64


def matched(given: pd.DataFrame | StrPath, model: Model, logged: Collection[str]) -> pd.DataFrame:
    """The table with the model's columns, and its spelling of names."""
    if (described := model.prior.descriptors) is None:
        raise InputError("this model was fitted without descriptors. Give them to `fit` as well.")
    expected = Expected(model.layout.system_column, [*model.systems, *logged], described.columns)
    table = descriptor_table(given, model.layout.cells, expected).rename(index=model.spelling)
    warn_of_far_descriptors(model, table)
    source = table.attrs["source"]
    known = {name for name, facts in model.systems.items() if facts.descriptors is not None}
    if lacking := [name for name in logged if name not in table.index and name not in known]:
        message = f"{source} has no row for {listed(lacking)}, so only the labels count."
        warnings.warn(message, DataWarning, stacklevel=3)
    return table


def warn_of_far_descriptors(model: Model, table: pd.DataFrame) -> None:
    if (described := model.prior.descriptors) is None:
        return
    low, high = described.ranges
    for at, column in enumerate(described.columns):
        if len(far := table[column][described.far(table.to_numpy())[:, at]]):
            given = listed(f"{value:.10g} for {name}" for name, value in far.items())
            warnings.warn(
                f'{table.attrs["source"]}: "{column}" is {given}, far outside the sources\' '
                f"{low[at]:,.6g} to {high[at]:,.6g}. Check its unit; the model can only extrapolate there.",
                DataWarning,
                stacklevel=3,
            )


def with_unlabelled(model: Model, table: pd.DataFrame, logged: Collection[str]) -> Model:
    """Add each system of the table that has no log here, and has had no labels before."""
    labelled = {*logged, *(name for name, facts in model.systems.items() if facts.labels)}
    if not (rows := table[~table.index.isin(labelled)]).size:
        return model
    if (described := model.prior.descriptors) is None or not described.used.any():
        message = (
            f"the descriptors tell nothing of the sources, so {listed(rows.index)} get the fleet's average."
        )
        warnings.warn(message, DataWarning, stacklevel=3)
    return model.with_added({name: _predicted(model, rows.loc[name].to_numpy()) for name in rows.index})


def _predicted(model: Model, descriptors: np.ndarray) -> tuple[SystemFacts, np.ndarray]:
    prior, (members, _, size) = model.prior.given(descriptors), model.prior.own.shape
    units, unknown_level = _units(model, descriptors)
    ratio = prior.error_ratio(np.zeros(0)) + unknown_level / model.calibration.squared_errors[0]
    ratio = ratio + _extrapolation(model, descriptors)
    small = 0 < size <= defaults.MAX_TRIAL_PARAMETERS
    covariance = np.array([prior.without_labels(at).covariance for at in range(members)]) if small else None
    ranges, settled = model.seen[:, : len(model.layout.inputs)], np.zeros((members, defaults.DRAWS, size))
    return SystemFacts(0, ranges, ratio, settled, covariance, units, descriptors), prior.own.mean(1)


def _extrapolation(model: Model, descriptors: np.ndarray) -> np.ndarray | float:
    """Far outside the sources, all that a system differs by from the nearest one within may be wrong.

    This is that squared difference on inputs of the usual size, over the fleet's squared error.
    """
    described = model.prior.descriptors
    if described is None or not described.far(descriptors).any():
        return 0.0
    first, inputs = model.dynamics.usual_windows(
        _WINDOWS, defaults.STATED_HORIZON + model.hyperparameters.warmup
    )
    outputs, spreads = [], []
    for values in (descriptors, np.where(described.used, descriptors.clip(*described.ranges), descriptors)):
        own, (units, _) = model.prior.given(values).own.mean(1, keepdims=True), _units(model, values)
        last = model.dynamics.run_each(own.repeat(len(first), 1), first, inputs)[:, :, -1].mean(0)
        outputs.append(last if units is None else units.undo(last))
        spreads.append(model.dynamics.scalings.outputs.spread * (1 if units is None else units.spread))
    with np.errstate(all="ignore"):
        ratio = np.square((outputs[0] - outputs[1]) / spreads[0]).mean(0) / model.stated_errors
    return np.nan_to_num(ratio, nan=MAX_VALUE, posinf=MAX_VALUE)


def _units(model: Model, descriptors: np.ndarray) -> tuple[Scaling | None, np.ndarray | float]:
    """Also the squared error of the level that they give, standardised."""
    described, levels = model.prior.descriptors, model.levels
    if described is None or described.level is None or described.size is None or levels is None:
        return None, 0.0
    factor, missed = (
        np.exp(described.size(descriptors).clip(-50, 50)),
        np.square(described.level.misses).mean(0),
    )
    units = Scaling(described.level(descriptors) - factor * levels.centre, factor)
    return units, missed / (factor * model.dynamics.scalings.outputs.spread) ** 2
