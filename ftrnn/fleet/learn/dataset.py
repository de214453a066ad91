"""A fleet's logs, ready to learn from: one record with its folds, scalings and weights."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from ftrnn.data.columns import listed
from ftrnn.data.mapped import MappedRows
from ftrnn.data.record import Record
from ftrnn.data.scaling import Scaling, Scalings
from ftrnn.data.splits import FOLDS, LATEST, block_folds
from ftrnn.data.systems import tidy_name
from ftrnn.data.windows import Frame, Windows
from ftrnn.errors import InputError
from ftrnn.fleet.learn.linear_fit import LinearFit
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.dynamics import Dynamics
from ftrnn.fleet.model.hyperparameters import Hyperparameters
from ftrnn.fleet.model.kinds import SENSOR, Kind
from ftrnn.fleet.model.levels import Levels, fleet_units, in_fleet_units
from ftrnn.fleet.model.limits import MIN_DESCRIBED, MIN_LABELS
from ftrnn.fleet.model.linear_states import LinearStates
from ftrnn.fleet.model.network import Ensemble, NetworkSpec


@dataclass(frozen=True)
class Dataset:
    record: Record
    names: tuple[str, ...]  # of the systems
    kind: Kind
    scalings: Scalings
    folds: np.ndarray  # of each row
    weights: np.ndarray  # of each system, with a mean of 1 over the labels
    levels: Levels | None = None
    units: dict[int, Scaling] = field(default_factory=dict)  # of unlike systems, as applied to the record
    descriptors: pd.DataFrame | None = None  # by the systems' names
    inside: np.ndarray | None = None  # (systems, descriptors), standardised, if the networks train on them
    warmup: int = 0  # the rows at the start of each recording that do not count
    mapped: MappedRows | None = None  # the rest of logs that the record holds a sample of

    @classmethod
    def of(cls, record: Record, weights: dict[str, float], kind: Kind) -> "Dataset":
        """`weights` has every system's name, in the record's order."""
        shares = np.array(list(weights.values()), float)
        if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.max() > 0):
            raise InputError("weights must be zero or positive, and not all zero.")
        counted = (shares > 0)[record.systems]
        if (labels := int((counted & record.labelled).sum())) < MIN_LABELS:
            raise InputError(f"too few rows: {labels} have a label, and a fit needs {MIN_LABELS}.")
        folds = block_folds(record, defaults.MIN_BLOCK)
        sources = np.flatnonzero(~_is_target(record.per_system(record.labelled) * (shares > 0)))
        levels = Levels.of(record, sources) if kind.takes_own_units else None
        record = in_fleet_units(record, units := fleet_units(record, levels, sources))
        # Settings are chosen on the latest fold, so it has no say in the scaling.
        training = counted & (folds != LATEST)
        scalings = Scalings(Scaling.of(record.inputs, training), Scaling.of(record.outputs, training))
        return cls(record, tuple(weights), kind, scalings, folds, shares, levels, units)._weighted(shares)

    def upsampled(self) -> "Dataset":
        """As in the thesis: a target's errors count as much as an average source's."""
        factors = self.labels[~self.is_target].mean() / np.maximum(self.labels, 1)
        return self._weighted(
            self.weights * np.where(self.is_target, factors.clip(1, defaults.MAX_UPSAMPLING), 1)
        )

    def _weighted(self, shares: np.ndarray) -> "Dataset":
        shares = shares / shares.max()
        return replace(self, weights=shares / np.average(shares, weights=self.labels))

    def described(self, table: pd.DataFrame, inside: bool = False) -> "Dataset":
        source, table = table.attrs["source"], table.rename(index={tidy_name(x): x for x in self.names})
        if lacking := [self.names[at] for at in self.sources if self.names[at] not in table.index]:
            raise InputError(
                f"{source} has no row for {listed(lacking)}. Every source needs its descriptors."
            )
        if len(self.sources) < MIN_DESCRIBED:
            raise InputError(f"descriptors are learned from {MIN_DESCRIBED} or more well-observed systems.")
        values = table.reindex(self.names).to_numpy()  # a target without a row counts as an average system
        standard = np.nan_to_num(Scaling.of(values, ~self.is_target).apply(values))
        return replace(self, descriptors=table, inside=standard if inside else None)

    @cached_property
    def labels(self) -> np.ndarray:
        """How many labelled rows each system has, of those that count."""
        return self.record.per_system(self.record.labelled) * (self.weights > 0)

    @cached_property
    def is_target(self) -> np.ndarray:
        """Flags the little-observed systems. The others are the sources."""
        return _is_target(self.labels)

    @property
    def sources(self) -> np.ndarray:
        return np.flatnonzero(~self.is_target)

    @property
    def targets(self) -> np.ndarray:
        """Without those of no weight."""
        return np.flatnonzero(self.is_target & (self.labels > 0))

    @property
    def plan(self) -> defaults.Plan:
        labels = int(self.labels.sum())
        if labels >= defaults.LARGE_LABELS and self.kind is SENSOR:
            return self.kind.plan.grown(labels, float(np.median(np.diff(self.record.bounds))))
        return self.kind.plan.for_labels(labels)

    @cached_property
    def linear_fit(self) -> LinearFit:
        return LinearFit(self.record, self.scalings, self.folds, self.sources)

    def linear_states(self, memory: int) -> LinearStates | None:
        if memory and memory not in self._linear_states:
            self._linear_states[memory] = self.linear_fit.states(memory)
        return self._linear_states.get(memory)

    @cached_property
    def _linear_states(self) -> dict[int, LinearStates]:
        return {}

    def widened(self, linear: LinearStates | None) -> "Dataset":
        """With the linear states' signals as further inputs."""
        if linear is None:
            return self
        record = linear.widened(self.record, self.scalings.inputs)
        return replace(self, record=record, scalings=linear.widened_scalings(self.scalings))

    def with_drawn(self, rng: np.random.Generator) -> "Dataset":
        """With about as many rows again, drawn from the mapped ones. Those are in no fold."""
        assert self.mapped
        starts = np.searchsorted(self.record.systems, np.arange(1, len(self.names)))
        systems, folds = [], []
        for at, own_folds in enumerate(np.split(self.folds, starts)):
            units = {0: self.units[at]} if at in self.units else {}
            more = [in_fleet_units(x, units) for x in self.mapped.drawn(self.names[at], len(own_folds), rng)]
            systems.append([self.record.of_system(at), *more])
            folds += [own_folds, np.full(sum(map(len, more)), -1, np.int8)]
        return replace(self, record=Record.joined(systems), folds=np.concatenate(folds))

    def sized(self, spec: NetworkSpec, chosen: Hyperparameters) -> NetworkSpec:
        linear = self.linear_states(chosen.memory)
        return spec.sized(chosen, linear.offset.size if linear else 0)

    def dynamics(self, spec: NetworkSpec, chosen: Hyperparameters, weights: Ensemble) -> Dynamics:
        """Of networks that were trained on this data."""
        return Dynamics(self.sized(spec, chosen), self.scalings, weights, self.linear_states(chosen.memory))

    def rows(self, fold: int, held_out: bool) -> np.ndarray:
        return ((self.folds == fold) == held_out) & self.counted

    @cached_property
    def counted(self) -> np.ndarray:
        """A few episodes cannot teach a sensor how one starts, and their unknown states would mislead it."""
        record = self.record
        counted = (self.weights > 0)[record.systems]
        if self.warmup and not self.kind.lead:  # a simulator needs those rows to start from
            counted &= record.ages >= self.warmup
        if self.kind.warmup_for(1) and len(record.episode_systems) < FOLDS:
            for start, end in pairwise(record.bounds):
                unsettled = slice(
                    start, start + min((end - start) // defaults.SETTLING_PARTS, defaults.SETTLING)
                )
                # Labels that are crowded at the start are all that there is to learn from.
                counted[unsettled] &= (
                    record.labelled[unsettled].sum() > 0.1 * record.labelled[start:end].sum()
                )
        return counted

    def windows(self, rows: np.ndarray, frame: Frame, tiled: bool = False) -> Windows:
        return self.kind.windows(self.record, rows, frame, tiled)


def _is_target(labels: np.ndarray) -> np.ndarray:
    usual = np.quantile(labels[labels > 0], 0.75, method="higher")
    return labels < min(defaults.TARGET_SHARE * usual, defaults.TARGET_LABELS)
