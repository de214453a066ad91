"""A physical cell's constants, as a table and as text."""

import numpy as np
import pandas as pd

from ftrnn.errors import InputError
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.physical import entries_of
from ftrnn.fleet.model.uncertainty import OwnUncertainty


def constants(model: Model, name: str) -> pd.DataFrame:
    if model.uncertainty is None:
        raise InputError("this model has no physical constants. Those need a cell with physical = True.")
    entries, shared = entries_of(model.dynamics.spec), model.dynamics.weights.shared
    held = np.hstack([model.own_of(name)[:, 0], *(x.reshape(len(x), -1) for x in shared)])
    values, slopes = (x[entries.is_constant] for x in entries.values(held.mean(0)))
    found = model.systems[name].uncertainty or _without_labels(model, name)
    # Members differ in what their learned terms take over from the constants.
    variances = found.covariance.diagonal() + held.var(0, ddof=int(len(held) > 1))[entries.is_constant]
    names = entries.names[entries.is_constant]
    is_other = (found.groups == found.groups[:, None]) & ~np.eye(len(names), dtype=bool)
    columns = {
        "value": values,
        "std": slopes * np.sqrt(variances),
        "per_system": entries.is_own[entries.is_constant],
        "confounded_with": [", ".join(names[others]) for others in is_other],
    }
    return pd.DataFrame(columns, pd.Index(names.tolist(), name="name"))


def description(model: Model) -> list[tuple[str, str]]:
    """The shared constants, and then each system's own."""
    if model.uncertainty is None:
        return []
    tables = {name: constants(model, name) for name in model.systems}
    lines = {"constants": _text(next(iter(tables.values())).query("not per_system"))}
    lines |= {f"constants of {name}": _text(table.query("per_system")) for name, table in tables.items()}
    return [(label, text) for label, text in lines.items() if text]


def _text(table: pd.DataFrame) -> str:
    return "; ".join(
        f"{x.Index} {x.value:.5g} +- {x.std:.2g}"
        + f" (cannot be told from {x.confounded_with})" * bool(x.confounded_with)
        for x in table.itertuples()
    )


def _without_labels(model: Model, name: str) -> OwnUncertainty:
    """Its own constants are the fleet's mean, give or take the scatter that its descriptors leave."""
    assert model.uncertainty is not None
    entries, own = entries_of(model.dynamics.spec), model.systems[name].covariance
    size = int(entries.is_own.sum())
    covariance = np.roll(model.uncertainty.common.mean(0), size, (0, 1))
    covariance[:size, :size] += 0 if own is None else own.mean(0)
    listed = np.flatnonzero(entries.is_constant)
    return OwnUncertainty(covariance[np.ix_(listed, listed)], np.arange(len(listed)))
