"""The operating point that a model is explained at, and how far each input moves there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from ftrnn.data.columns import listed
from ftrnn.data.episodes import Episode
from ftrnn.errors import InputError
from ftrnn.fleet.model.levels import moments
from ftrnn.fleet.model.system import System


@dataclass(frozen=True)
class OperatingPoint:
    inputs: np.ndarray
    first: np.ndarray  # what a run starts from: those inputs, or a simulator's state on the model's scale
    spreads: np.ndarray  # the inputs' usual deviations
    limits: np.ndarray  # (2, inputs): what a trial keeps to

    def moved(self, deviations: np.ndarray) -> np.ndarray:
        return np.clip(self.inputs + deviations * self.spreads, *self.limits)


def point_names(system: System) -> tuple[str, ...]:
    return system.layout.inputs + system.measured_states


def operating_point(system: System, episodes: Sequence[Episode], at: Mapping[str, float]) -> OperatingPoint:
    """The log's means, or the fleet's as far as the system has been there; `at` overrides either."""
    (inputs, outputs), ranges, names = system.dynamics.scalings, system.facts.ranges, point_names(system)
    means, spreads = np.concatenate([inputs.mean.clip(*ranges), outputs.mean]), inputs.spread
    if episodes:
        logged, moves = moments(np.concatenate([np.hstack([x.inputs, x.outputs]) for x in episodes]))
        means, moves = np.where(np.isnan(logged), means, logged), moves[: len(spreads)]
        spreads = np.where(moves > 1e-9 * spreads, moves, spreads)
    output_map = system.layout.output_map
    means[len(spreads) :] = output_map.undone(means[len(spreads) :])
    for name, value in at.items():
        if name not in names:
            raise InputError(f'the operating point has no "{name}". It has: {listed(names, 20)}.')
        if not isinstance(value, Real) or not np.isfinite(value):
            raise InputError(f'the operating point needs a finite number for "{name}", not {value!r}.')
        means[names.index(name)] = value
    centre, state = np.split(means, [len(spreads)])
    output_map.check(state[None], "the operating point")
    # A trial leaves the training range only where it could not move otherwise.
    confined = (ranges[0] < ranges[1]) & (ranges[0] <= centre) & (centre <= ranges[1])
    limits = np.where(confined, ranges, [[-np.inf], [np.inf]])
    return OperatingPoint(centre, system.kind.first_of(centre, output_map.inward(state)), spreads, limits)
