"""Add systems to a model, replace their own fit, or update it. Each conditions a belief on labels."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ftrnn.budget import Budget, Deadline
from ftrnn.data.record import Record
from ftrnn.data.systems import for_each_system
from ftrnn.errors import DataWarning, InputError
from ftrnn.fleet.learn.physics.adapting import posteriors
from ftrnn.fleet.learn.sensitivity import SharedPart
from ftrnn.fleet.learn.solve import minimise
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.belief import Belief
from ftrnn.fleet.model.errors import error_ratio
from ftrnn.fleet.model.fitted import Model, SystemFacts
from ftrnn.fleet.model.levels import in_fleet_units
from ftrnn.fleet.model.limits import MAX_OWN_PARAMETERS
from ftrnn.fleet.model.linear import Linear
from ftrnn.fleet.model.physical_defaults import TOLERANCE
from ftrnn.fleet.model.prior import Prior
from ftrnn.fleet.model.uncertainty import OwnUncertainty
from ftrnn.parallel import Workers


@dataclass(frozen=True)
class _Job:
    model: Model
    shrink: bool
    seed: int
    deadline: Deadline


@dataclass(frozen=True)
class _Task:
    record: Record
    descriptors: np.ndarray | None
    updates: str | None  # the system whose belief it goes on from


@dataclass(frozen=True)
class _Adapted:
    facts: SystemFacts
    own: np.ndarray  # (members, Q)
    late: bool
    harm: float = 0.0  # of an update that is not kept: its held-out error, over that before it


@dataclass(frozen=True)
class _MemberFit:
    prior: Belief  # in an update, what was known before
    fresh: Belief  # the prior of a system that is fitted afresh
    linear: Linear  # at its mean
    held_out: np.ndarray  # the error of each label there when its block is left out
    before: np.ndarray  # their errors at the parameters that it started from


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
    updating: Collection[str] = (),
) -> Model:
    """Every other system keeps its parameters and its bands exactly."""
    size = model.dynamics.weights.own.shape[2]
    if not size:
        raise InputError("this architecture has no parameters per system, so there is nothing to adapt.")
    if size > MAX_OWN_PARAMETERS:
        raise InputError(f"a system has {size:,} own parameters; adapt takes up to {MAX_OWN_PARAMETERS:,}.")
    names, results = list(records), {}
    job = _Job(model, shrink, seed, budget.deadline(defaults.TRAINING_ENDS))

    def described(name: str) -> np.ndarray | None:
        if descriptors is not None and name in descriptors.index:
            return descriptors.loc[name].to_numpy()
        return model.systems[name].descriptors if name in model.systems else None

    tasks = [_Task(x, described(name), name if name in updating else None) for name, x in records.items()]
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
    for name, worse in ((name, x) for name, x in found.items() if x.harm):
        warnings.warn(
            f"the update would make the held-out error of {name} {worse.harm:.3g} times as large, so its old "
            "fit is kept. Check its readings. To learn them anyway, fit it afresh, without --update.",
            DataWarning,
            stacklevel=2,
        )
    model = model.with_added({name: (x.facts, x.own) for name, x in found.items() if not x.harm})
    return replace(model, cut_short=model.cut_short or budget.cut_short)


def _adapt(job: _Job, task: _Task) -> _Adapted | None:
    """None if the model diverges."""
    model, prior = job.model, job.model.prior.given(task.descriptors)
    known = None if task.updates is None else model.systems[task.updates]
    units = None if model.levels is None else model.levels.units(task.record.outputs, is_source=False)
    units = units if known is None else known.units
    record = in_fleet_units(task.record, {} if units is None else {0: units})
    is_cold = known is not None or model.kind.is_physical  # a network has learned how a recording starts
    learned = (
        _after_warmup(record, model.hyperparameters.warmup) if is_cold and not model.kind.lead else record
    )
    try:
        fits = [_fit(job, task, learned, prior, member) for member in range(len(prior.own))]
        beliefs, uncertainty = _posteriors(model, learned, fits, known.labels if known else 0)
    except (FloatingPointError, np.linalg.LinAlgError):
        return None
    labels, ranges, linear = int(record.labelled.sum()), input_ranges(record), fits[0].linear
    # Halfway, on a logarithmic scale, from the fleet's error to that of the trials with as few labels.
    expected: np.ndarray | float = np.sqrt(prior.error_ratio(linear.rows))
    if known is not None and known.labels:
        labels, expected = labels + known.labels, known.error_ratio
        ranges = np.array([np.minimum(ranges[0], known.ranges[0]), np.maximum(ranges[1], known.ranges[1])])
    baseline = model.kind.baseline_error(record) / model.dynamics.scalings.outputs.spread
    is_small = len(linear.at) <= defaults.MAX_TRIAL_PARAMETERS
    facts = SystemFacts(
        labels=labels,
        ranges=ranges,
        error_ratio=error_ratio(_measured_ratio(model, fits), linear.labelled_rows, expected),
        deviations=np.array(
            [x.deviations(np.random.default_rng([job.seed, at])) for at, x in enumerate(beliefs)]
        ),
        covariance=np.array([x.covariance for x in beliefs]) if is_small else None,
        units=units,
        descriptors=task.descriptors,
        baseline=np.maximum(baseline, model.least_baseline()),
        disagreement=defaults.ADAPTED_DISAGREEMENT if labels < defaults.TARGET_LABELS else 1.0,
        uncertainty=uncertainty,
    )
    harm = 0.0
    if known is not None and known.labels:
        facts = replace(facts, baseline=known.baseline, variances=known.variances, bookmark=known.bookmark)
        harm = _harm(fits, float(np.exp(np.log(facts.error_ratio / known.error_ratio).mean())))
    return _Adapted(facts, np.array([x.mean for x in beliefs]), job.deadline.passed, harm)


def _posteriors(
    model: Model, record: Record, fits: Sequence[_MemberFit], earlier_labels: int
) -> tuple[list[Belief], OwnUncertainty | None]:
    if not model.kind.is_physical:
        return [fit.prior.conditioned(fit.linear, model.label_variance) for fit in fits], None
    own, priors = np.array([fit.linear.at for fit in fits]), [(fit.prior, fit.fresh) for fit in fits]
    return posteriors(model, record, own, priors, earlier_labels)


def _harm(fits: Sequence[_MemberFit], growth: float) -> float:
    """The factor on the RMSE, or 0 if it is no worse. `growth` is that on the expected squared error.

    It is worse if the old fit does better on the new labels. It is also worse if those are far harder to
    predict than the old ones were, and not for a drift that the update has taken up.
    """
    after, before = (
        np.square(np.mean(x, 0)).mean() for x in zip(*((x.held_out, x.before) for x in fits), strict=True)
    )
    if after > _nearly_best(fits[0].linear) * before:
        return float(np.sqrt(after / before))
    return float(np.sqrt(growth)) if growth > defaults.SPOILT and defaults.SPOILT * after > before else 0.0


def _nearly_best(linear: Linear) -> float:
    return defaults.NEARLY_BEST + (defaults.CHANCE_LABELS / linear.labelled_rows) ** 2


def _fit(job: _Job, task: _Task, record: Record, prior: Prior, member: int) -> _MemberFit:
    model, variance = job.model, job.model.label_variance
    errors = SharedPart.of(model).sensitivity(record, member, sliding=True)
    start = errors.linear(
        prior.own[member].mean(0) if task.updates is None else model.own_of(task.updates)[member, 0]
    )

    if not (np.isfinite(start.jacobian).all() and np.isfinite(start.errors).all()):
        raise FloatingPointError
    chosen = fresh = (
        prior.for_labels(member, start, variance) if job.shrink else Belief(start.at, np.diag(0 * start.at))
    )
    if task.updates is not None:
        chosen = _drifted(_stored(model, task.updates, member, start), chosen, start, variance)
    # Constants must settle to well within their error bars.
    tolerance = TOLERANCE / len(start.errors) if model.kind.is_physical else None
    linear = minimise(errors, start, chosen, variance, job.deadline, tolerance)
    return _MemberFit(chosen, fresh, linear, chosen.held_out_errors(linear, variance), start.errors)


def _after_warmup(record: Record, warmup: int) -> Record:
    """Errors in a warm-up are the cold start's, and no drift. Its labels stay only if they are nearly all."""
    cold = record.ages < warmup
    if 4 * record.labelled[~cold].sum() < record.labelled.sum():
        return record
    return replace(record, outputs=np.where(cold[:, None], np.nan, record.outputs))


def _stored(model: Model, name: str, member: int, linear: Linear) -> Belief:
    """Where the file has no covariance, the old rows are taken to have been like the new."""
    facts = model.systems[name]
    if facts.covariance is not None:
        return Belief.of(linear.at, facts.covariance[member])
    old = replace(linear, errors=0 * linear.errors, weight=facts.labels / linear.labelled_rows)
    return penalty_belief(model.hyperparameters.target_pull, old, model.label_variance)


def penalty_belief(pull: float, fitted: Linear, label_variance: float) -> Belief:
    """Of a system that was fitted with the shared weights, under the thesis's penalty."""
    penalty = Belief(fitted.at, pull / label_variance * np.eye(len(fitted.at)))
    return penalty.conditioned(fitted, label_variance)


def _drifted(known: Belief, fresh: Belief, linear: Linear, label_variance: float) -> Belief:
    """The narrowest prior whose held-out error is nearly the best: `known` after some drift, or `fresh`."""
    covariance = fresh.covariance
    candidates = [known.drifted(share * covariance) for share in defaults.DRIFTS]
    candidates.insert(np.searchsorted(defaults.DRIFTS, 1), fresh)
    errors = np.square([x.held_out_errors(linear, label_variance) for x in candidates]).mean(1)
    return candidates[np.argmax(errors <= _nearly_best(linear) * errors.min())]


def _measured_ratio(model: Model, fits: Sequence[_MemberFit]) -> np.ndarray:
    """(outputs,): the members' held-out squared error over the fleet's; NaN for an output without labels."""
    linear, errors = fits[0].linear, np.mean([fit.held_out for fit in fits], 0)
    usual = (model.calibration.at(linear.ahead) * model.output_weights)[
        np.arange(len(errors)), linear.outputs
    ]
    own, fleet = (np.bincount(linear.outputs, x, len(model.layout.outputs)) for x in (errors**2, usual))
    return np.divide(own, fleet, out=np.full_like(own, np.nan), where=fleet > 0)


def input_ranges(record: Record) -> np.ndarray:
    seen = record.labelled[:, None]
    return np.array(
        [record.inputs.min(0, initial=np.inf, where=seen), record.inputs.max(0, initial=-np.inf, where=seen)]
    )
