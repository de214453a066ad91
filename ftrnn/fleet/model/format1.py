"""Files and pickles of release 0.1. They held no grids, so those are frozen here. Never change them."""

from typing import Any

import numpy as np

from ftrnn.fleet.model.kinds import Kind
from ftrnn.fleet.model.network import Ensemble, NetworkSpec
from ftrnn.nn import Architecture
from ftrnn.storage import Stored

_GRIDS = {
    "prior/isotropies": np.array([1, 0.3, 0.1, 0.01, 1e-3, 1e-4]),
    "prior/pulls": np.logspace(-6, 5, 23),
    "prior/counts": 8 * 2 ** np.arange(9),
    "prior/spacings": np.array([1, 16]),
    "calibration/levels": np.concatenate([np.linspace(0, 0.99, 100), [0.995, 0.998, 0.999]]),
}
_HORIZONS = {"soft-sensor": np.array([1]), "simulator": 2 ** np.arange(10)}
_UNSET: dict[str, Any] = {
    "system_column": None,
    "episode_column": None,
    "hold": [],
    "changes_only": [],
    "cells": {},
}


def upgraded(stored: Stored) -> Stored:
    """The same model in format 2."""
    facts = dict(stored.description)
    layout = {**facts["layout"], **_UNSET}
    layout["outputs"] = layout.pop("targets")
    arrays = {**stored.arrays, **_GRIDS, "calibration/horizons": _HORIZONS[stored.kind]}
    if "prior/rehearsed" in arrays:
        arrays["prior/trial_errors"] = arrays.pop("prior/rehearsed")
    facts |= {"extensions": [], "layout": layout, "hyperparameters": facts["recipe"], "loss": "squared"}
    return Stored(stored.kind, facts | {"sources": None}, arrays, 2)


def source_names(names: tuple[str, ...], weights: Ensemble, sources: np.ndarray) -> list[str | None]:
    """A source is known by its parameters, unless it has been adapted since."""
    if not weights.own.size:
        return [None] * sources.shape[1]
    known = {own.tobytes(): name for name, own in zip(names, weights.own[0], strict=True)}
    return [known.get(own.tobytes()) for own in sources[0]]


def from_pickle(model: Any, kind: Kind) -> Stored:
    """`model` has the attributes that it was pickled with, whatever its classes are today."""
    old, facts = model.blueprint, list(model.systems.values())
    spec = NetworkSpec(old.architecture, kind, old.inputs, old.outputs, old.hidden)
    description = {
        "architecture": old.architecture.to_json() if isinstance(old.architecture, Architecture) else None,
        "layout": vars(model.layout),
        "recipe": vars(model.recipe),
        "systems": list(model.systems),
        "cut_short": model.cut_short,
    }
    arrays = {
        **dict(zip(spec.weight_names(), model.weights.arrays, strict=True)),
        "scaling/inputs": np.array([model.scalings[0].mean, model.scalings[0].spread]),
        "scaling/outputs": np.array([model.scalings[1].mean, model.scalings[1].spread]),
        **{f"systems/{name}": np.array([vars(x)[name] for x in facts]) for name in vars(facts[0])},
        **{f"calibration/{name}": array for name, array in vars(model.calibration).items()},
        "prior/sources": model.sources,
        **({} if model.rehearsed is None else {"prior/rehearsed": model.rehearsed}),
        "history": model.history,
    }
    return Stored(kind.name, description, arrays, 1)
