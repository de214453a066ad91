"""A fleet model to and from the contents of a model file. docs/format.md describes them."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ftrnn.data.episodes import Layout
from ftrnn.data.scaling import Scaling
from ftrnn.errors import ModelFileError
from ftrnn.fleet import limits, prior
from ftrnn.fleet.calibration import LEVELS
from ftrnn.fleet.freerun import HORIZONS
from ftrnn.fleet.model import Calibration, Model, SystemFacts
from ftrnn.fleet.network import Blueprint, Cell, Weights
from ftrnn.fleet.options import check_count
from ftrnn.fleet.training import Recipe
from ftrnn.nn import Architecture
from ftrnn.storage import Stored

SENSOR, SIMULATOR = "soft-sensor", "simulator"


def to_stored(model: Model, options: dict[str, Any]) -> Stored:
    design, facts = model.blueprint.architecture, model.systems.values()
    description = {
        "architecture": design.to_json() if isinstance(design, Architecture) else None,
        "layout": asdict(model.layout),
        "recipe": asdict(model.recipe),
        "systems": list(model.systems),
        "noise": model.noise,
        "cut_short": model.cut_short,
        "options": options,
    }
    arrays = {
        **dict(zip(_weight_names(model.blueprint.network.parameters), model.weights.arrays, strict=True)),
        "scaling/inputs": np.array([model.scalings[0].mean, model.scalings[0].spread]),
        "scaling/outputs": np.array([model.scalings[1].mean, model.scalings[1].spread]),
        **{f"systems/{name}": np.array([vars(x)[name] for x in facts]) for name in vars(next(iter(facts)))},
        **{f"calibration/{name}": array for name, array in vars(model.calibration).items()},
        "prior/sources": model.sources,
        **({} if model.rehearsed is None else {"prior/rehearsed": model.rehearsed}),
        "history": model.history,
    }
    return Stored(SIMULATOR if model.blueprint.simulator else SENSOR, description, arrays)


def from_stored(stored: Stored, cell: Cell | None) -> Model:
    """Raises ValueError, KeyError and their like for contents that do not fit together."""
    facts, simulator = stored.description, stored.kind == SIMULATOR
    columns = {key: tuple(_texts(facts["layout"][key], limits.MAX_COLUMNS)) for key in ("inputs", "targets")}
    layout, recipe = Layout(**{**facts["layout"], **columns}), Recipe(**facts["recipe"])
    check_count("hidden", recipe.hidden, 1, limits.MAX_HIDDEN)
    check_count("window", recipe.window, 1, limits.MAX_WINDOW)
    check_count("warmup", recipe.warmup, 0, limits.MAX_WINDOW)
    if not all(isinstance(x, int | float) and x >= 0 for x in (*vars(recipe).values(), facts["noise"])):
        raise ValueError("a setting is not a number")
    design = cell if facts["architecture"] is None else Architecture.from_json(facts["architecture"])
    if design is None:
        raise ModelFileError("this model has a cell of your own: open it with load(path, architecture=...).")
    blueprint = Blueprint(design, simulator, len(layout.inputs), len(layout.targets), recipe.hidden)
    names = _texts(facts["systems"], limits.MAX_SYSTEMS)

    def array(name: str, *shape: int | None) -> np.ndarray:
        """None stands for any positive length."""
        found = stored.arrays[name].astype(np.float64, copy=False)
        if found.ndim != len(shape) or any(
            n != (max(n, 1) if m is None else m) for n, m in zip(found.shape, shape, strict=True)
        ):
            raise ValueError(f"{name} has the shape {found.shape}")
        if not np.isfinite(found).all():
            raise ValueError(f"{name} is not finite")
        return found

    members, inputs, outputs = len(stored.arrays["prior/sources"]), blueprint.inputs, blueprint.outputs
    check_count("members", members, 1, limits.MAX_MEMBERS)
    parameters = blueprint.build(1, np.random.default_rng(0)).parameters
    like = Weights.of(parameters)
    values = (
        array(name, members, *([len(names)] if is_own else []), *one.shape[1 + is_own :])
        for name, one, is_own in zip(_weight_names(parameters), like.arrays, like.is_own, strict=True)
    )
    weights, own = Weights(tuple(values), like.is_own), like.own.shape[2]
    scalings = Scaling(*array("scaling/inputs", 2, inputs)), Scaling(*array("scaling/outputs", 2, outputs))
    if any((scaling.spread <= 0).any() for scaling in scalings):
        raise ValueError("a column's spread is not positive")
    systems = map(
        SystemFacts,
        array("systems/labels", len(names)).astype(int).tolist(),
        array("systems/ranges", len(names), 2, inputs),
        array("systems/error_ratio", len(names), outputs),
        array("systems/deviations", len(names), members, None, own),
    )
    bins, candidates = (
        len(HORIZONS) if simulator else 1,
        map(len, (prior.STRETCHES, prior.SPHERES, prior.PULLS)),
    )
    return Model(
        *(blueprint, layout, scalings, recipe, weights),
        systems=dict(zip(names, systems, strict=True)),
        calibration=Calibration(
            array("calibration/squared_errors", bins, outputs),
            array("calibration/unexplained", bins, outputs),
            array("calibration/quantiles", len(LEVELS)),
        ),
        sources=array("prior/sources", members, None, own),
        rehearsed=array("prior/rehearsed", None, *candidates) if "prior/rehearsed" in stored.arrays else None,
        noise=float(facts["noise"]),
        history=stored.arrays["history"].reshape(-1, 4),
        cut_short=bool(facts["cut_short"]),
    )


def _weight_names(parameters: list[Any]) -> list[str]:
    """A user's cell need not name its parameters apart."""
    names = [str(parameter.name) for parameter in parameters]
    return [f"weights/{name}" + f".{at}" * (names.count(name) > 1) for at, name in enumerate(names)]


def _texts(items: Any, most: int) -> list[str]:
    if not isinstance(items, list | tuple) or not all(isinstance(x, str) for x in items):
        raise ValueError("a list of names holds something else")
    if not len(set(items)) == len(items) <= most:
        raise ValueError("a list of names has repeats or is too long")
    return list(items)
