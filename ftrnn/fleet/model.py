"""A fitted fleet model, as plain values."""

from dataclasses import dataclass

import numpy as np

from ftrnn.data.episodes import Layout
from ftrnn.data.scaling import Scaling
from ftrnn.errors import InputError
from ftrnn.fleet.network import Blueprint, Weights
from ftrnn.fleet.training import Recipe


@dataclass(frozen=True)
class SystemFacts:
    """What is known of one system beside its parameters."""

    labels: int
    ranges: np.ndarray  # (2, inputs): the least and the greatest that it was fitted on
    error_ratio: np.ndarray  # (outputs,): its held-out squared error over the fleet's
    deviations: np.ndarray  # (members, draws, Q): from its own parameters' posterior; zero for a source


@dataclass(frozen=True)
class Calibration:
    """The fleet's errors on held-out rows, standardised."""

    squared_errors: np.ndarray  # (horizon bins, outputs)
    unexplained: np.ndarray  # the part of those that the members' disagreement does not account for
    quantiles: np.ndarray  # (levels,) of |error| / predicted spread, at `calibration.LEVELS`


@dataclass(frozen=True)
class Model:
    blueprint: Blueprint
    layout: Layout
    scalings: tuple[Scaling, Scaling]
    recipe: Recipe
    weights: Weights
    systems: dict[str, SystemFacts]
    calibration: Calibration
    sources: np.ndarray  # (members, sources, Q): their own parameters as first fitted, which give the prior
    rehearsed: np.ndarray | None  # `prior.summarise`
    noise: float  # the mean squared error within a window, on held-out rows
    history: np.ndarray  # (rows, 4): member, update, training loss and validation loss
    cut_short: bool

    def system_name(self, name: object | None) -> str:
        if name is None and len(self.systems) == 1:
            return next(iter(self.systems))
        if name is None or str(name) not in self.systems:
            known = ", ".join(list(self.systems)[:20]) + (", ..." if len(self.systems) > 20 else "")
            problem = "name a system" if name is None else f'there is no system "{name}"'
            raise InputError(f"{problem}. The model has: {known}. Add another with adapt.")
        return str(name)

    def own_of(self, name: str) -> np.ndarray:
        """(members, 1, Q)."""
        return self.weights.own_of(np.array([list(self.systems).index(name)]))
