"""Members of different sizes as one ensemble. Each is padded with weights that do nothing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ftrnn.fleet.model.hyperparameters import Hyperparameters
from ftrnn.fleet.model.network import Ensemble, NetworkSpec


def largest(members: Sequence[Hyperparameters]) -> Hyperparameters:
    """Settings whose network and frames hold those of all members. The penalties are the first one's."""
    sizes = ("hidden", "window", "warmup", "memory", "factored")
    return replace(members[0], **{name: max(getattr(x, name) for x in members) for name in sizes})


def padded(weights: Ensemble, spec: NetworkSpec, whole: NetworkSpec) -> Ensemble:
    """The weights of a network of `whole` that computes the same as this one of `spec`."""
    if spec == whole:
        return weights
    arrays = dict(zip(spec.weight_names(), weights.arrays, strict=True))
    if (transition := arrays.get("weights/transition")) is not None:  # in case `whole` is factored
        arrays["weights/transition.into_factors"] = transition
        arrays["weights/transition.gains"] = np.ones((1, weights.own.shape[1], spec.hidden))
        arrays["weights/transition.from_factors"] = np.eye(spec.hidden)[None]
    like = Ensemble.of(whole.build(weights.own.shape[1], np.random.default_rng(0)).parameters)
    grown = (
        np.pad(
            arrays[name],
            [(0, more) for more in np.subtract(wanted.shape, arrays[name].shape)],
            constant_values=name.endswith("gains"),
        )
        for name, wanted in zip(whole.weight_names(), like.arrays, strict=True)
    )
    return Ensemble(tuple(grown), like.is_own)
