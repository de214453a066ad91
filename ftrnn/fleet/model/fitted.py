"""A fitted fleet model, as plain values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ftrnn.data.columns import listed
from ftrnn.data.layout import Layout
from ftrnn.data.record import Record
from ftrnn.data.scaling import Scaling
from ftrnn.data.screening import span_of_moving, wild_limits
from ftrnn.data.systems import tidy_name
from ftrnn.errors import InputError
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.bookmarks import Bookmark, Ending
from ftrnn.fleet.model.dynamics import Dynamics
from ftrnn.fleet.model.errors import Calibration
from ftrnn.fleet.model.hyperparameters import Hyperparameters
from ftrnn.fleet.model.kinds import Kind
from ftrnn.fleet.model.levels import Levels
from ftrnn.fleet.model.noise import NoiseModel
from ftrnn.fleet.model.prior import Prior
from ftrnn.fleet.model.ridge import FleetRidge, OwnRidge
from ftrnn.fleet.model.uncertainty import FleetUncertainty, OwnUncertainty

_USUAL_DEVIATIONS = 3  # outputs keep no range, so their scaling stands in for one


@dataclass(frozen=True)
class SystemFacts:
    """What is known of one system beside its Q own parameters."""

    labels: int
    ranges: np.ndarray  # (2, inputs): the least and the greatest that it was fitted on
    error_ratio: np.ndarray  # (outputs,): its held-out squared error over the fleet's
    deviations: np.ndarray  # (members, draws, Q): from their posterior, for the bands; zero for a source
    covariance: np.ndarray | None = None  # (members, Q, Q): of that posterior
    units: Scaling | None = None  # its outputs are `units.undo` of the networks'
    descriptors: np.ndarray | None = None
    baseline: np.ndarray | None = None  # (outputs,): `Kind.baseline_error` on its labels, standardised
    disagreement: float = 1.0  # the factor on the variance between members, in its bands
    variances: np.ndarray | None = None  # of release 0.2, for `NoiseModel.with_variances`
    bookmark: Bookmark | None = None
    ridge: OwnRidge | None = None
    log_units: np.ndarray | None = None  # as `Model.log_units` gives them
    uncertainty: OwnUncertainty | None = None  # of a physical cell's constants


@dataclass(frozen=True)
class Model:
    dynamics: Dynamics
    layout: Layout
    hyperparameters: Hyperparameters
    loss: str
    systems: dict[str, SystemFacts]
    calibration: Calibration
    prior: Prior
    history: np.ndarray  # (rows, 4): member, update, training loss and validation loss
    cut_short: bool
    levels: Levels | None = None
    noise_model: NoiseModel | None = None
    ridge: FleetRidge | None = None
    uncertainty: FleetUncertainty | None = None  # with a physical cell

    @property
    def kind(self) -> Kind:
        return self.dynamics.spec.kind

    @property
    def settling(self) -> int:
        """The steps after a cold start whose errors neither an update nor an alarm may go by."""
        is_measured = self.calibration.cold_start is not None
        chosen = self.hyperparameters
        return max(chosen.warmup, self.calibration.settling if is_measured else 2 * chosen.memory)

    @property
    def stated_errors(self) -> np.ndarray:
        """(outputs,): the fleet's standardised squared error, at the horizon that expected errors are for."""
        return self.calibration.at(np.array(defaults.STATED_HORIZON))

    @property
    def label_variance(self) -> float:
        """The fleet's mean squared error within a training window, which weighs labels against a belief."""
        if self.uncertainty is not None:
            return float(self.uncertainty.variances.mean())
        return float(self.calibration.at(1 + np.arange(self.hyperparameters.window)).mean())

    @property
    def output_weights(self) -> np.ndarray:
        """With these on their squared errors, all outputs have about the `label_variance`."""
        if self.uncertainty is not None:
            return self.label_variance / self.uncertainty.variances
        return self.kind.output_weights(self.stated_errors)

    def with_bookmarks(self, found: dict[str, tuple[Ending, Record]], keep_earlier: bool = False) -> "Model":
        changed, kept = {}, max(self.hyperparameters.adaptation_frame.warmup, 1)
        for name, (ending, record) in found.items():
            facts = self.systems[name]
            earlier = facts.bookmark if keep_earlier else None
            changed[name] = replace(facts, bookmark=ending.bookmark(self.dynamics, record, kept, earlier))
        return replace(self, systems=self.systems | changed)

    def system_name(self, name: object | None) -> str:
        if name is None and len(self.systems) == 1:
            return next(iter(self.systems))
        if name is not None and (known := self.spelling(str(name))) in self.systems:
            return known
        problem = "name a system" if name is None else f'there is no system "{name}"'
        raise InputError(f"{problem}. The model has: {listed(self.systems, 20)}. Add another with adapt.")

    def spelling(self, name: str) -> str:
        """The model's own, if it has that name with other kinds of blank."""
        return name if name in self.systems else self._tidied.get(tidy_name(name), name)

    @cached_property
    def _tidied(self) -> dict[str, str]:
        return {tidy_name(name): name for name in self.systems}

    @cached_property
    def extents(self) -> np.ndarray:
        """(systems, 2, columns): the range of each one's inputs, then about that of its outputs as logged."""
        ends, undone = np.array([[-1], [1]]) * _USUAL_DEVIATIONS, self.layout.output_map.undone
        return np.array(
            [
                np.hstack([x.ranges, undone(self.output_scaling(name).undo(ends))])
                for name, x in self.systems.items()
            ]
        )

    @cached_property
    def seen(self) -> np.ndarray:
        """(2, columns): the same over all systems."""
        return np.array([self.extents[:, 0].min(0), self.extents[:, 1].max(0)])

    @cached_property
    def usual_extent(self) -> np.ndarray:
        return span_of_moving(self.extents)

    @cached_property
    def wild_limits(self) -> np.ndarray:
        """(2, inputs): a stream or an export holds the last good value in place of one beyond these."""
        limits = wild_limits(*self.seen[:, : len(self.layout.inputs)])
        is_made = np.arange(limits.shape[1]) >= len(self.layout.logged)
        return np.where(is_made | self.layout.keep_wild, np.copysign(np.inf, limits), limits)

    def output_scaling(self, name: str) -> Scaling:
        fleet, units = self.dynamics.scalings.outputs, self.systems[name].units
        return fleet if units is None else Scaling(units.undo(fleet.mean), units.spread * fleet.spread)

    def log_units(self, name: str) -> np.ndarray:
        """(2, outputs): the factors that take a system's RMSE, and its baseline's, to the log's units."""
        if (measured := self.systems[name].log_units) is not None:
            return measured
        return np.tile(self.layout.output_map.slope(self.output_scaling(name).mean, bounded=False), (2, 1))

    def with_facts(self, **by_system: Mapping[str, Any]) -> "Model":
        """Each keyword is a field of `SystemFacts`, with its new value for some systems."""
        systems = dict(self.systems)
        for fact, values in by_system.items():
            systems |= {name: replace(systems[name], **{fact: x}) for name, x in values.items()}
        return replace(self, systems=systems)

    def with_units(self, levels: Levels | None, units: dict[str, Scaling]) -> "Model":
        changed = {name: replace(self.systems[name], units=x) for name, x in units.items()}
        return replace(self, levels=levels, systems=self.systems | changed)

    def least_baseline(self) -> np.ndarray | float:
        """A few labels seldom span a system's range, so its baseline counts as no better than a source's."""
        known = [self.systems[name].baseline for name in self.prior.names if name in self.systems]
        found = [x for x in known if x is not None]
        return np.median(found, 0) if found else 0.0

    def described(self, table: pd.DataFrame) -> "Model":
        """With the descriptors of those of its systems that the table has."""
        rows = (
            (name, row)
            for name, row in zip(table.index, table.to_numpy(), strict=True)
            if name in self.systems
        )
        changed = {name: replace(self.systems[name], descriptors=row) for name, row in rows}
        return replace(self, systems=self.systems | changed)

    def own_of(self, *names: str) -> np.ndarray:
        """(members, names, Q)."""
        return self.dynamics.weights.own_of(np.array([self._positions[name] for name in names]))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.systems)}

    def with_systems(self, systems: dict[str, SystemFacts], own: np.ndarray) -> "Model":
        return replace(
            self,
            systems=systems,
            dynamics=replace(self.dynamics, weights=self.dynamics.weights.with_own(own)),
        )

    def with_added(self, added: dict[str, tuple[SystemFacts, np.ndarray]]) -> "Model":
        """Each has its facts and its own parameters, (members, Q). A known system keeps its place."""
        own = dict(zip(self.systems, self.own_of(*self.systems).swapaxes(0, 1), strict=True))
        own |= {name: x for name, (_, x) in added.items()}
        systems = self.systems | {name: facts for name, (facts, _) in added.items()}
        return self.with_systems(systems, np.stack(list(own.values()), 1))

    def without(self, name: str) -> "Model":
        name = self.system_name(name)
        if not (kept := {other: facts for other, facts in self.systems.items() if other != name}):
            raise InputError(f'"{name}" is the model\'s only system.')
        return self.with_systems(kept, self.own_of(*kept))

    def renamed(self, old: str, new: str) -> "Model":
        old = self.system_name(old)
        if not new.strip() or (new in self.systems and new != old):
            raise InputError(
                f'cannot call a system "{new}": the name is {"taken" if new.strip() else "empty"}.'
            )
        systems = {new if name == old else name: facts for name, facts in self.systems.items()}
        sources = tuple(new if name == old else name for name in self.prior.names)
        return replace(self, systems=systems, prior=replace(self.prior, names=sources))
