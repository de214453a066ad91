"""A model file's arrays, checked as they are read; and its bookmarks and its ridge."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ftrnn.data.episodes import Past
from ftrnn.fleet.model.bookmarks import Bookmark
from ftrnn.fleet.model.dynamics import Dynamics
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.ridge import FleetRidge, OwnRidge


@dataclass(frozen=True)
class Arrays:
    stored: Mapping[str, np.ndarray]

    def of_shape(self, name: str, *shape: int | None) -> np.ndarray:
        """None stands for any positive length."""
        found = self.stored[name].astype(np.float64, copy=False)
        wanted = [max(n, 1) if m is None else m for n, m in zip(found.shape, shape, strict=False)]
        if found.ndim != len(shape) or list(found.shape) != wanted:
            raise ValueError(f"{name} has the shape {found.shape}")
        if not np.isfinite(found).all():
            raise ValueError(f"{name} is not finite")
        return found

    def of_some(self, group: str, name: str, count: int, *shape: int) -> list[Any]:
        """For each of `count` systems, its array in a group that not all are in, or None."""
        found: list[Any] = [None] * count
        if f"{group}/systems" in self.stored:
            members = self.of_shape(f"{group}/systems", None).astype(int)
            for at, array in zip(
                members, self.of_shape(f"{group}/{name}", len(members), *shape), strict=True
            ):
                found[at] = array
        return found


def bookmark_arrays(bookmarks: list[Bookmark | None]) -> dict[str, np.ndarray]:
    if not (have := {at: x for at, x in enumerate(bookmarks) if x is not None}):
        return {}
    marks = have.values()
    return {
        "bookmarks/systems": np.array([*have]),
        "bookmarks/times": np.array([(x.time, x.labelled_until) for x in marks]),
        "bookmarks/counts": np.array(
            [(x.recording, x.past.start_age, len(x.past.inputs), len(x.digests)) for x in marks]
        ),
        "bookmarks/states": np.array([x.past.linear_states for x in marks]),
        "bookmarks/inputs": np.vstack([x.past.inputs for x in marks]),
        "bookmarks/digests": np.vstack([x.digests for x in marks]),
    }


def stored_bookmarks(arrays: Arrays, dynamics: Dynamics, count: int) -> list[Bookmark | None]:
    found: list[Bookmark | None] = [None] * count
    if "bookmarks/systems" not in arrays.stored:
        return found
    systems = arrays.of_shape("bookmarks/systems", None).astype(int)
    times = arrays.stored["bookmarks/times"].astype(float).reshape(len(systems), 2)
    recordings, ages, steps, episodes = arrays.of_shape("bookmarks/counts", len(systems), 4).astype(int).T
    if steps.min() < 1 or min(ages.min(), episodes.min()) < 0:
        raise ValueError("a bookmark's count is not positive")
    states = arrays.of_shape(
        "bookmarks/states", len(systems), len(dynamics.linear.decay) if dynamics.linear else 0
    )
    inputs = np.split(arrays.of_shape("bookmarks/inputs", steps.sum(), dynamics.spec.inputs), steps.cumsum())
    digests = np.split(arrays.of_shape("bookmarks/digests", episodes.sum(), 2).astype(int), episodes.cumsum())
    for at, system in enumerate(systems):
        past = Past(inputs[at], states[at], int(ages[at]))
        found[system] = Bookmark(*times[at], int(recordings[at]), past, digests[at])  # type: ignore[call-arg]
    return found


def ridge_arrays(model: Model) -> dict[str, np.ndarray]:
    if model.ridge is None:
        return {}
    arrays = {f"ridge/{name}": x for name, x in vars(model.ridge).items()}
    if own := {at: x.ridge for at, x in enumerate(model.systems.values()) if x.ridge is not None}:
        arrays["ridge/systems"] = np.array([*own])
        arrays["ridge/weights"] = np.array([x.weights for x in own.values()])
        arrays["ridge/rmse"] = np.array([x.rmse for x in own.values()])
    return arrays


def with_stored_ridge(model: Model, arrays: Arrays) -> Model:
    if "ridge/spans" not in arrays.stored:
        return model
    spans, outputs = arrays.of_shape("ridge/spans", None), len(model.layout.outputs)
    features = len(spans) * len(model.layout.inputs) + model.kind.lead * outputs
    pooled, pulls = (
        arrays.of_shape("ridge/pooled", features, outputs),
        arrays.of_shape("ridge/pulls", outputs),
    )
    if spans.min() < 1 or pulls.min() <= 0:
        raise ValueError("a span or a pull of the ridge is too small")
    weights = arrays.of_some("ridge", "weights", len(model.systems), 1 + features, outputs)
    have = {name: x for name, x in zip(model.systems, weights, strict=True) if x is not None}
    errors = np.array(arrays.stored.get("ridge/rmse", ()), float).reshape(len(have), outputs)  # some are NaN
    own = {name: OwnRidge(x, rmse) for (name, x), rmse in zip(have.items(), errors, strict=True)}
    return replace(model, ridge=FleetRidge(spans, pooled, pulls)).with_facts(ridge=own)
