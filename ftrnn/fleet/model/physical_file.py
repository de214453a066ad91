"""The parts of a model file that belong to a physical cell."""

from dataclasses import replace

import numpy as np

from ftrnn.data.layout import Layout
from ftrnn.data.scaling import Scaling
from ftrnn.errors import ModelFileError
from ftrnn.fleet.model.file_parts import Arrays
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.kinds import PHYSICAL
from ftrnn.fleet.model.network import NetworkSpec
from ftrnn.fleet.model.physical import PhysicalDesign, entries_of, is_physical, wrapped
from ftrnn.fleet.model.uncertainty import FleetUncertainty, OwnUncertainty


def physical_arrays(model: Model) -> dict[str, np.ndarray]:
    if model.uncertainty is None or model.prior.hidden_scatter is None:
        return {}
    arrays = {f"physics/{name}": x for name, x in vars(model.uncertainty).items()}
    arrays["physics/scales"] = entries_of(model.dynamics.spec).scales
    arrays["physics/hidden_scatter"] = model.prior.hidden_scatter
    if have := {at: x.uncertainty for at, x in enumerate(model.systems.values()) if x.uncertainty}:
        arrays["physics/systems"] = np.array([*have])
        arrays["physics/covariances"] = np.array([x.covariance for x in have.values()])
        arrays["physics/groups"] = np.array([x.groups for x in have.values()])
    return arrays


def as_stored(spec: NetworkSpec, layout: Layout, names: list[str] | None, arrays: Arrays) -> NetworkSpec:
    """With a user's cell wrapped as it was in the fit, if the file has the `names` of constants."""
    if is_physical(spec.architecture, spec.inputs, spec.outputs, spec.hidden) != (names is not None):
        raise ModelFileError(f"this model needs a cell with physical = {names is not None}.")
    if names is None:
        return spec
    outputs = Scaling(*arrays.of_shape("scaling/outputs", 2, spec.outputs))
    spec = wrapped(replace(spec, kind=PHYSICAL[spec.kind]), layout, outputs, spec.hidden)
    design, scales = spec.architecture, arrays.of_shape("physics/scales", None)
    assert isinstance(design, PhysicalDesign)
    if (names, len(scales)) != (design.stored_names, len(design.entries.scales)):
        raise ModelFileError(
            f"this model has {len(scales):,} parameters, with the constants {', '.join(names)}. "
            f"The cell has {len(design.entries.scales):,}, with {', '.join(design.stored_names)}."
        )
    if scales.min() <= 0:
        raise ValueError("a constant's scale is not positive")
    return replace(spec, architecture=replace(design, scales=tuple(scales)))


def with_stored_uncertainty(model: Model, arrays: Arrays) -> Model:
    entries, (members, _, own) = entries_of(model.dynamics.spec), model.dynamics.weights.own.shape
    size, listed, count = len(entries.names), int(entries.is_constant.sum()), len(model.systems)
    fleet = FleetUncertainty(
        arrays.of_shape("physics/variances", len(model.layout.outputs)),
        arrays.of_shape("physics/correlation", None, *[len(model.layout.outputs)] * 2),
        arrays.of_shape("physics/common", members, size, size),
        arrays.of_shape("physics/unpooled", size - own, size - own),
    )
    if fleet.variances.min() <= 0:
        raise ValueError("an output's variance is not positive")
    prior = replace(model.prior, hidden_scatter=arrays.of_shape("physics/hidden_scatter", members, own, own))
    found = zip(
        model.systems,
        arrays.of_some("physics", "covariances", count, listed, listed),
        arrays.of_some("physics", "groups", count, listed),
        strict=True,
    )
    systems = {name: OwnUncertainty(x, groups) for name, x, groups in found if x is not None}
    return replace(model, prior=prior, uncertainty=fleet).with_facts(uncertainty=systems)
