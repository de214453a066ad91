"""A fleet model to and from the contents of a model file. docs/format.md describes them."""

from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from ftrnn.checks import check_choice, check_count, check_not_negative
from ftrnn.data.layout import Layout
from ftrnn.data.options import ReadOptions
from ftrnn.data.output_map import bounds_of, transforms_of
from ftrnn.data.scaling import Scaling, Scalings
from ftrnn.errors import ModelFileError
from ftrnn.fleet.model import format1, limits
from ftrnn.fleet.model.descriptors import Descriptors, Regression
from ftrnn.fleet.model.dynamics import Dynamics
from ftrnn.fleet.model.errors import Calibration
from ftrnn.fleet.model.file_parts import (
    Arrays,
    bookmark_arrays,
    ridge_arrays,
    stored_bookmarks,
    with_stored_ridge,
)
from ftrnn.fleet.model.fitted import Model, SystemFacts
from ftrnn.fleet.model.hyperparameters import Hyperparameters
from ftrnn.fleet.model.kinds import Kind
from ftrnn.fleet.model.levels import Levels
from ftrnn.fleet.model.linear_states import LinearStates
from ftrnn.fleet.model.network import LOSSES, Cell, Ensemble, NetworkSpec
from ftrnn.fleet.model.noise import NoiseModel
from ftrnn.fleet.model.physical import PhysicalDesign
from ftrnn.fleet.model.physical_file import as_stored, physical_arrays, with_stored_uncertainty
from ftrnn.fleet.model.prior import Prior, PriorGrid
from ftrnn.nn import Architecture
from ftrnn.storage import Stored

_VERSION = 2
_EXTENSIONS = "units", "linear states", "descriptors", "noise model", "several levels of noise", "physics"
# Fields of the layout, and options, that are extensions too. Earlier releases open a file that omits them.
_LATER = "sum", "clock", "transform", "bounds"
_REGRESSIONS = ("own", "level", "size")
_FACTS = ("labels", "ranges", "error_ratio", "deviations", "disagreement")


def to_stored(model: Model, options: dict[str, Any]) -> Stored:
    dynamics, prior, facts = model.dynamics, model.prior, list(model.systems.values())
    design = dynamics.spec.architecture
    unlike = {at: x.units for at, x in enumerate(facts) if x.units is not None}
    several = model.noise_model and model.noise_model.latent.levels.shape[1] > 1
    used = unlike, dynamics.linear, prior.descriptors, model.noise_model, several, model.uncertainty
    extensions = [name for name, is_used in zip(_EXTENSIONS, used, strict=True) if is_used]
    unused = [name for name in _LATER if not getattr(model.layout, name)]
    description: dict[str, Any] = {
        "extensions": extensions + [name for name in _LATER if name not in unused],
        "architecture": design.to_json() if isinstance(design, Architecture) else None,
        "layout": {name: x for name, x in asdict(model.layout).items() if name not in unused},
        "hyperparameters": asdict(model.hyperparameters),
        "loss": model.loss,
        "systems": list(model.systems),
        "sources": list(prior.names),
        "noise": model.label_variance,
        "cut_short": model.cut_short,
        "options": {name: x for name, x in options.items() if name not in unused},
    }
    known = [at for at, x in enumerate(facts) if x.covariance is not None]
    arrays = {
        **dict(zip(dynamics.spec.weight_names(), dynamics.weights.arrays, strict=True)),
        **{
            f"scaling/{side}": np.array([x.mean, x.spread]) for side, x in dynamics.scalings._asdict().items()
        },
        **{f"systems/{name}": np.array([getattr(x, name) for x in facts]) for name in _FACTS},
        **{
            f"calibration/{name}": array
            for name, array in asdict(model.calibration).items()
            if array is not None
        },
        **bookmark_arrays([x.bookmark for x in facts]),
        **ridge_arrays(model),
        **physical_arrays(model),
        **{f"prior/{name}": array for name, array in vars(prior.grid).items()},
        "prior/sources": prior.own,
        "history": model.history,
    }
    if isinstance(design, PhysicalDesign):
        description["constants"] = design.stored_names
    if prior.trial_errors is not None:
        arrays["prior/trial_errors"] = prior.trial_errors
    if dynamics.linear is not None:
        arrays |= {f"linear/{name}": array for name, array in vars(dynamics.linear).items()}
    if model.levels is not None:
        arrays |= {f"levels/{name}": array for name, array in vars(model.levels).items()}
    for name in ("descriptors", "baseline", "variances", "log_units"):
        if have := {at: getattr(x, name) for at, x in enumerate(facts) if getattr(x, name) is not None}:
            arrays[f"{name}/systems"], arrays[f"{name}/values"] = (
                np.array([*have]),
                np.array([*have.values()]),
            )
    if (described := prior.descriptors) is not None:
        description["descriptors"] = list(described.columns)
        for part in (part for part in _REGRESSIONS if getattr(described, part)):
            arrays |= {f"descriptors/{part}/{name}": x for name, x in vars(getattr(described, part)).items()}
        if described.trial_errors is not None:
            arrays["descriptors/trial_errors"] = described.trial_errors
    if model.noise_model is not None:
        arrays |= {f"noise/{x.name}": getattr(model.noise_model, x.name) for x in fields(NoiseModel)}
    if unlike:
        arrays["units/systems"] = np.array(list(unlike))
        arrays["units/scalings"] = np.array([[x.mean, x.spread] for x in unlike.values()])
    if known:
        arrays["posterior/systems"] = np.array(known)
        arrays["posterior/covariances"] = np.array([facts[at].covariance for at in known])
    return Stored(model.kind.name, description, arrays, _VERSION)


def from_stored(stored: Stored, kind: Kind, cell: Cell | None) -> Model:
    """Raises ValueError, KeyError and their like for contents that do not fit together."""
    stored = format1.upgraded(stored) if stored.version == 1 else stored
    facts, arrays = stored.description, Arrays(stored.arrays)
    if unknown := set(facts["extensions"]) - {*_EXTENSIONS, *_LATER}:
        raise ModelFileError(f"this model has {', '.join(unknown)}, which needs a later ftrnn.")
    layout, chosen = _layout(facts["layout"]), _hyperparameters(facts["hyperparameters"])
    check_choice("loss", facts["loss"], LOSSES)
    design = cell if facts["architecture"] is None else Architecture.from_json(facts["architecture"])
    if design is None:
        raise ModelFileError(
            "this model has a cell of your own: open it with load(path, architecture=...), or give "
            "--cell FILE:NAME."
        )
    hash(design)  # a list or a mapping in place of one of its flags fails here
    spec = NetworkSpec(design, kind, len(layout.inputs), len(layout.outputs), chosen.hidden)
    if facts["architecture"] is None:
        spec = as_stored(spec, layout, facts.get("constants"), arrays)
    names = _names(facts["systems"], limits.MAX_SYSTEMS)
    dynamics = _dynamics(arrays, spec, len(names))
    sources = facts["sources"] or format1.source_names(
        names, dynamics.weights, stored.arrays["prior/sources"]
    )
    columns, prior = (
        _names(facts.get("descriptors", []), limits.MAX_COLUMNS),
        _prior(arrays, tuple(sources), dynamics.weights),
    )
    model = Model(
        dynamics=dynamics,
        layout=layout,
        hyperparameters=chosen,
        loss=facts["loss"],
        systems=dict(zip(names, _systems(arrays, dynamics, len(names), len(columns)), strict=True)),
        calibration=_calibration(arrays, dynamics.spec),
        prior=replace(prior, descriptors=_descriptors(arrays, columns, prior, spec.outputs))
        if columns
        else prior,
        history=stored.arrays["history"].reshape(-1, 4),
        cut_short=bool(facts["cut_short"]),
        levels=_levels(arrays, spec.outputs) if "levels/centre" in stored.arrays else None,
        noise_model=_noise_model(arrays, dynamics) if "noise/white" in stored.arrays else None,
    )
    factors = zip(names, arrays.of_some("log_units", "values", len(names), 2, spec.outputs), strict=True)
    model = with_stored_ridge(model.with_facts(log_units=dict(factors)), arrays)
    return with_stored_uncertainty(model, arrays) if spec.kind.is_physical else model


def _layout(facts: dict[str, Any]) -> Layout:
    lists = {
        key: _names(facts[key], limits.MAX_COLUMNS) for key in ("inputs", "outputs", "hold", "changes_only")
    }
    lists |= {key: _names(facts.get(key, ()), limits.MAX_COLUMNS) for key in ("sum", "clock")}
    transform = transforms_of(dict(facts.get("transform", ())))
    bounds = bounds_of({name: ends for name, *ends in facts.get("bounds", ())})
    cells = ReadOptions(**facts["cells"])
    texts = [facts[f"{role}_column"] for role in ("time", "system", "episode")]
    texts += [
        cells.encoding,
        cells.sheet,
        cells.time_format,
        cells.tag_column,
        cells.value_column,
        *cells.rename.values(),
    ]
    if not all(isinstance(x, str | None) for x in texts):
        raise ValueError("a name is not text")
    return Layout(**{**facts, **lists, "cells": cells, "transform": transform, "bounds": bounds})


def _hyperparameters(facts: dict[str, Any]) -> Hyperparameters:
    chosen = Hyperparameters(**facts)
    check_count("hidden", chosen.hidden, 1, limits.MAX_HIDDEN)
    check_count("window", chosen.window, 1, limits.MAX_WINDOW)
    check_count("warmup", chosen.warmup, 0, limits.MAX_WINDOW)
    for name, value in facts.items():
        check_not_negative(name, value)
    return chosen


def _dynamics(arrays: Arrays, spec: NetworkSpec, systems: int) -> Dynamics:
    check_count("members", members := len(arrays.stored["prior/sources"]), 1, limits.MAX_MEMBERS)
    linear = _linear_states(arrays, spec.inputs) if "linear/decay" in arrays.stored else None
    spec = replace(spec, signals=linear.offset.size if linear else 0)
    like = Ensemble.of(spec.build(1, np.random.default_rng(0)).parameters)
    values = (
        arrays.of_shape(name, members, *([systems] if is_own else []), *one.shape[1 + is_own :])
        for name, one, is_own in zip(spec.weight_names(), like.arrays, like.is_own, strict=True)
    )
    sides = {"inputs": spec.inputs, "outputs": spec.outputs}
    scalings = Scalings(
        *(Scaling(*arrays.of_shape(f"scaling/{side}", 2, size)) for side, size in sides.items())
    )
    if any((scaling.spread <= 0).any() for scaling in scalings):
        raise ValueError("a column's spread is not positive")
    return Dynamics(spec, scalings, Ensemble(tuple(values), like.is_own), linear)


def _linear_states(arrays: Arrays, inputs: int) -> LinearStates:
    states, signals = arrays.of_shape("linear/readout", None, None).shape
    shapes = [(states,), (inputs, states), (states,), (inputs, states), (states, signals), (signals,)]
    pairs = zip(fields(LinearStates), shapes, strict=True)
    return LinearStates(*(arrays.of_shape(f"linear/{x.name}", *shape) for x, shape in pairs))


def _systems(arrays: Arrays, dynamics: Dynamics, count: int, descriptors: int) -> list[SystemFacts]:
    (members, _, size), processes = dynamics.weights.own.shape, len(arrays.stored.get("noise/processes", ()))
    columns = (
        arrays.of_shape("systems/labels", count).astype(int).tolist(),
        arrays.of_shape("systems/ranges", count, 2, dynamics.spec.inputs),
        arrays.of_shape("systems/error_ratio", count, dynamics.spec.outputs),
        arrays.of_shape("systems/deviations", count, members, None, size),
        arrays.of_some("posterior", "covariances", count, members, size, size),
        [
            x if x is None else Scaling(*x)
            for x in arrays.of_some("units", "scalings", count, 2, dynamics.spec.outputs)
        ],
        arrays.of_some("descriptors", "values", count, descriptors),
        arrays.of_some("baseline", "values", count, dynamics.spec.outputs),
        arrays.of_shape("systems/disagreement", count)
        if "systems/disagreement" in arrays.stored
        else [1.0] * count,
        arrays.of_some("variances", "values", count, processes + 1, dynamics.spec.outputs),
        stored_bookmarks(arrays, dynamics, count),
    )
    return list(map(SystemFacts, *columns))


def _descriptors(arrays: Arrays, columns: tuple[str, ...], prior: Prior, outputs: int) -> Descriptors:
    def regression(part: str, values: int) -> Regression:
        count, sources = len(columns), len(arrays.stored[f"descriptors/{part}/points"])
        shapes = [(count,), (count,), (2,), (sources, count), (1 + sources, values), (sources, values)]
        pairs = zip(fields(Regression), shapes, strict=True)
        return Regression(*(arrays.of_shape(f"descriptors/{part}/{x.name}", *shape) for x, shape in pairs))

    units = {
        part: regression(part, outputs)
        for part in _REGRESSIONS[1:]
        if f"descriptors/{part}/points" in arrays.stored
    }
    table = _trial_errors(arrays, "descriptors", prior.grid)
    return Descriptors(columns, regression("own", prior.own[:, 0].size), **units, trial_errors=table)


def _levels(arrays: Arrays, outputs: int) -> Levels:
    found = {x.name: arrays.of_shape(f"levels/{x.name}", outputs) for x in fields(Levels)}
    return Levels(**found | {"all_unlike": found["all_unlike"] > 0})


def _noise_model(arrays: Arrays, dynamics: Dynamics) -> NoiseModel:
    outputs, size = dynamics.spec.outputs, dynamics.weights.own.shape[2]
    modes, processes, blocks = (len(arrays.stored[f"noise/{x}"]) for x in ("modes", "processes", "usual"))
    shapes = {
        "modes": (modes, size),
        "centres": (outputs, modes),
        "processes": (processes, 3),
        "variances": (processes, outputs),
        "correlation": (outputs, outputs),
        "usual": (blocks, None),
        **dict.fromkeys(["trust", "white", "shocks"], (outputs,)),
    }
    noise = NoiseModel(**{name: arrays.of_shape(f"noise/{name}", *x) for name, x in shapes.items()}).checked()
    for own in arrays.stored.get("variances/values", ()):
        noise.with_variances(own).checked()
    return noise


def _calibration(arrays: Arrays, spec: NetworkSpec) -> Calibration:
    horizons, levels = (len(arrays.of_shape(f"calibration/{name}", None)) for name in ("horizons", "levels"))
    shapes: dict[str, tuple] = {
        "horizons": (horizons,),
        **dict.fromkeys(["squared_errors", "unexplained"], (horizons, spec.outputs)),
        **dict.fromkeys(["levels", "quantiles"], (levels,)),
        "cold_start": (None, 1 + spec.outputs),
        "profile": (spec.outputs, 2, None),
        "signal_ranges": (2, spec.signals),
    }
    stored = {name: x for name, x in shapes.items() if f"calibration/{name}" in arrays.stored}
    return Calibration(**{name: arrays.of_shape(f"calibration/{name}", *x) for name, x in stored.items()})


def _prior(arrays: Arrays, names: tuple[str | None, ...], weights: Ensemble) -> Prior:
    grid = PriorGrid(
        *(arrays.of_shape(f"prior/{name}", None) for name in ("isotropies", "pulls", "counts", "spacings"))
    )
    own = arrays.of_shape("prior/sources", len(weights), len(names), weights.own.shape[2])
    return Prior(names, own, grid, _trial_errors(arrays, "prior", grid))


def _trial_errors(arrays: Arrays, group: str, grid: PriorGrid) -> np.ndarray | None:
    if (name := f"{group}/trial_errors") not in arrays.stored:
        return None
    table = arrays.of_shape(name, None, *map(len, (grid.spacings, grid.isotropies, grid.pulls)))
    if len(table) > len(grid.counts):
        raise ValueError(f"{name} does not fit its grid")
    return table


def _names(items: Any, most: int) -> tuple[str, ...]:
    if not isinstance(items, list | tuple) or not all(isinstance(x, str) for x in items):
        raise ValueError("a list of names holds something else")
    if not len(set(items)) == len(items) <= most:
        raise ValueError("a list of names has repeats or is too long")
    return tuple(items)
