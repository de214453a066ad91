"""Add systems to a model, or replace their own fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ftrnn.budget import Budget, Deadline
from ftrnn.data.record import Record
from ftrnn.data.scaling import Scaling
from ftrnn.data.systems import for_each_system
from ftrnn.errors import InputError
from ftrnn.fleet.learn.sensitivity import Sensitivity
from ftrnn.fleet.learn.solve import MemberFit, solve
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.dynamics import FittedStep
from ftrnn.fleet.model.fitted import Model, SystemFacts, horizon_bins
from ftrnn.fleet.model.hyperparameters import Hyperparameters
from ftrnn.fleet.model.levels import in_fleet_units
from ftrnn.fleet.model.limits import MAX_OWN_PARAMETERS
from ftrnn.parallel import Workers


@dataclass(frozen=True)
class SharedPart:
    """All that fitting own parameters needs of a model."""

    step: FittedStep
    hyperparameters: Hyperparameters
    loss: str

    @classmethod
    def of(cls, model: Model) -> "SharedPart":
        return cls(model.step, model.hyperparameters, model.loss)

    def sensitivity(
        self, record: Record, member: int, sliding: bool, most_steps: int = defaults.ADAPT_SAMPLE
    ) -> Sensitivity:
        kind, frame = self.step.spec.kind, self.hyperparameters.adaptation_frame
        tiled = not (sliding and record.labelled.sum() * frame.length <= kind.sliding_steps)
        windows = kind.windows(self.step.widened(record), np.ones(len(record), bool), frame, tiled)
        alone = replace(self.step.of_windows, weights=self.step.weights.members([member]))
        return Sensitivity(alone, windows, self.loss, most_steps)


@dataclass(frozen=True)
class _Adapted:
    own: np.ndarray  # (members, Q)
    facts: SystemFacts
    late: bool


def adapted(
    model: Model,
    records: dict[str, Record],
    workers: Workers,
    budget: Budget,
    *,
    seed: int,
    shrink: bool = True,
    skip_unusable: bool = False,
    descriptors: pd.DataFrame | None = None,
) -> Model:
    """Every other system keeps its parameters and its bands exactly."""
    size = model.step.weights.own.shape[2]
    if not size:
        raise InputError("this architecture has no parameters per system, so there is nothing to adapt.")
    if size > MAX_OWN_PARAMETERS:
        raise InputError(f"a system has {size:,} own parameters; adapt takes up to {MAX_OWN_PARAMETERS:,}.")
    names, results = list(records), {}
    job = model, shrink, seed, budget.deadline(defaults.TRAINING_ENDS)

    def described(name: str) -> np.ndarray | None:
        if descriptors is not None and name in descriptors.index:
            return descriptors.loc[name].to_numpy()
        return model.systems[name].descriptors if name in model.systems else None

    tasks = [(record, described(name)) for name, record in records.items()]
    with workers.map(_adapt, job, tasks, budget.deadline()) as finished:
        for at, result in finished:
            results[names[at]] = result
            budget.report(len(results) / len(names), "adapting")

    def result_of(name: str, _: Record) -> _Adapted:
        if name not in results:
            raise InputError(f"the cluster did not adapt {name} within --max-seconds.")
        if results[name] is None:
            raise InputError(f"the model diverges on the log of {name}. Check its columns' units.")
        return results[name]

    found = for_each_system(records, result_of, skip_unusable)
    budget.ran_out |= any(x.late for x in found.values())
    model = model.with_added({name: (x.facts, x.own) for name, x in found.items()})
    return replace(model, cut_short=model.cut_short or budget.cut_short)


def _adapt(job: tuple[Model, bool, int, Deadline], task: tuple[Record, np.ndarray | None]) -> _Adapted | None:
    (model, shrink, seed, deadline), (record, descriptors) = job, task
    try:
        if (units := _units(model, record)) is not None:
            record = in_fleet_units(record, {0: units})
        fits = [
            solve(
                SharedPart.of(model).sensitivity(record, member, True),
                model.prior.given(descriptors),
                member,
                model.noise,
                shrink,
                deadline,
            )
            for member in range(len(model.step.weights))
        ]
    except (FloatingPointError, np.linalg.LinAlgError):
        return None
    own, labels = np.array([fit.linear.at for fit in fits]), int(record.labelled.sum())
    deviations = [fit.posterior.deviations(np.random.default_rng([seed, at])) for at, fit in enumerate(fits)]
    small = own.shape[1] <= defaults.MAX_TRIAL_PARAMETERS
    covariance = np.array([fit.posterior.covariance for fit in fits]) if small else None
    ratio = _error_ratio(model, fits)
    baseline = np.maximum(
        model.kind.baseline_error(record) / model.step.scalings.outputs.spread, model.least_baseline()
    )
    facts = SystemFacts(
        labels, input_ranges(record), ratio, np.array(deviations), covariance, units, descriptors, baseline
    )
    if labels < defaults.TARGET_LABELS:
        facts = replace(facts, disagreement=defaults.ADAPTED_DISAGREEMENT)
    return _Adapted(own, facts, deadline.passed)


def _units(model: Model, record: Record) -> Scaling | None:
    if model.levels is None or not (unlike := model.levels.unlike(record.outputs, is_source=False)).any():
        return None
    typical = np.array([model.levels.centre, model.levels.spread])
    return model.levels.units(record.outputs, unlike, typical, record.labelled.sum())


def _error_ratio(model: Model, fits: Sequence[MemberFit]) -> np.ndarray:
    linear, fleet = fits[0].linear, model.calibration.squared_errors
    errors = np.mean([fit.held_out for fit in fits], 0)
    bins = horizon_bins(model.calibration.horizons, linear.ahead)
    totals, usual = (
        np.bincount(linear.outputs, x, fleet.shape[1]) for x in (errors**2, fleet[bins, linear.outputs])
    )
    own = np.divide(totals, usual, out=np.ones_like(totals), where=usual > 0)
    # A few rows seldom hold the hard cases, so small errors on them prove less than large ones. They meet the
    # errors of sources that were adapted on as few halfway. A handful prove nothing.
    own = np.maximum(own, 1 - len(np.unique(linear.rows)) / defaults.FLEET_LABELS)
    return np.maximum(own, np.sqrt(own * fits[0].inflation))


def input_ranges(record: Record) -> np.ndarray:
    seen = record.labelled[:, None]
    return np.array(
        [record.inputs.min(0, initial=np.inf, where=seen), record.inputs.max(0, initial=-np.inf, where=seen)]
    )
