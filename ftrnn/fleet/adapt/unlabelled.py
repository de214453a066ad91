"""Systems that have descriptors and no labels."""

import warnings
from collections.abc import Collection

import numpy as np
import pandas as pd

from ftrnn.data.columns import find_columns, listed, require_columns
from ftrnn.data.scaling import Scaling
from ftrnn.errors import DataWarning, InputError
from ftrnn.fleet import defaults
from ftrnn.fleet.adapt.prior import Spread
from ftrnn.fleet.model import Model, SystemFacts


def matched(table: pd.DataFrame, model: Model, logged: Collection[str]) -> pd.DataFrame:
    """The table with the model's columns, and its spelling of names."""
    if (described := model.prior.descriptors) is None:
        raise InputError("this model was fitted without descriptors. Give them to `fit` as well.")
    source = table.attrs["source"]
    found = find_columns(table.columns, described.columns, source)
    require_columns(found, list(table.columns), described.columns, source)
    table = table.iloc[:, [found[name] for name in described.columns]].rename(index=model.spelling)
    known = {name for name, facts in model.systems.items() if facts.descriptors is not None}
    if lacking := [name for name in logged if name not in table.index and name not in known]:
        message = f"{source} has no row for {listed(lacking)}, so only the labels count."
        warnings.warn(message, DataWarning, stacklevel=3)
    return table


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
    # Under the strongest pull, a trial's few labels move nothing.
    inflation = 1.0 if prior.trial_errors is None else prior.trial_errors[0, 0, 0, -1] ** 2
    units, unknown_level = _units(model, descriptors)
    ratio = max(inflation, 1.0) + unknown_level / model.calibration.squared_errors[0]
    small = 0 < size <= defaults.MAX_TRIAL_PARAMETERS
    covariance = np.array([_covariance(sources) for sources in prior.own]) if small else None
    ranges, settled = model.seen[:, : len(model.layout.inputs)], np.zeros((members, defaults.DRAWS, size))
    return SystemFacts(0, ranges, ratio, settled, covariance, units, descriptors), prior.own.mean(1)


def _covariance(sources: np.ndarray) -> np.ndarray:
    root = Spread.of(sources).root(defaults.ISOTROPIES[1])
    return root @ root.T * max(sources.var(0).mean(), 1e-12)


def _units(model: Model, descriptors: np.ndarray) -> tuple[Scaling | None, np.ndarray | float]:
    """Also the squared error of the level that they give, standardised."""
    described, levels = model.prior.descriptors, model.levels
    if described is None or described.level is None or described.size is None or levels is None:
        return None, 0.0
    factor, missed = np.exp(described.size(descriptors)), np.square(described.level.misses).mean(0)
    units = Scaling(described.level(descriptors) - factor * levels.centre, factor)
    return units, missed / (factor * model.step.scalings.outputs.spread) ** 2
