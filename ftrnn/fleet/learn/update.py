"""Add a log to what is known of a system, without its old rows.

The old rows live on as the Gaussian posterior of its own parameters. That is widened by as much as the
parameters may have drifted since, and is then the prior for the new rows.
"""

from dataclasses import replace

import numpy as np

from ftrnn.budget import Budget, Deadline
from ftrnn.data.record import Record
from ftrnn.data.systems import for_each_system
from ftrnn.errors import InputError
from ftrnn.fleet.learn.solve import Posterior, _held_out, minimise
from ftrnn.fleet.learn.transfer import SharedPart, input_ranges
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.default_noise import noise_of
from ftrnn.fleet.model.fitted import Model, SystemFacts, horizon_bins
from ftrnn.fleet.model.levels import in_fleet_units
from ftrnn.fleet.model.limits import MAX_OWN_PARAMETERS
from ftrnn.fleet.model.linear import Linear
from ftrnn.fleet.model.noise import NoiseModel
from ftrnn.fleet.model.prior import Spread
from ftrnn.parallel import Workers


def wander(noise: NoiseModel, rows: int) -> float:
    """The variance of the change in an error's lasting part over so many rows, as a mean over the outputs."""
    (_, memories, periods), variances = noise.processes.T, noise.variances.mean(1)
    lasting = (memories >= defaults.MEMORIES[-1]) & (periods == 0)
    # The slowest processes are mostly how systems differ, which is no drift.
    variances = variances * np.where(memories < defaults.SLOW_MEMORY, 1, defaults.DRIFTING_SHARE)
    return float(2 * variances[lasting] @ -np.expm1(-rows / memories[lasting]))


def updated(
    model: Model,
    records: dict[str, Record],
    workers: Workers,
    budget: Budget,
    *,
    seed: int,
    skip_unusable: bool,
) -> Model:
    """The model must have these systems. Every other keeps its parameters and its bands exactly."""
    if not records:
        return model
    if not 0 < (size := model.step.weights.own.shape[2]) <= MAX_OWN_PARAMETERS:
        raise InputError(
            f"a system has {size:,} own parameters; adapt takes from 1 to {MAX_OWN_PARAMETERS:,}."
        )
    names, results = list(records), {}
    job = model, noise_of(model), seed, budget.deadline(defaults.TRAINING_ENDS)
    with workers.map(_update, job, records.items(), budget.deadline()) as finished:
        for at, result in finished:
            results[names[at]] = result
            budget.report(len(results) / len(names), "updating")
    budget.ran_out |= job[-1].passed

    def result_of(name: str, _: Record) -> tuple[SystemFacts, np.ndarray]:
        if (result := results.get(name)) is None:
            cause = "the model diverges on its log" if name in results else "--max-seconds ran out"
            raise InputError(f"could not update {name}: {cause}.")
        return result

    found = for_each_system(records, result_of, skip_unusable)
    return replace(model.with_added(found), cut_short=model.cut_short or budget.cut_short)


def _update(
    job: tuple[Model, NoiseModel, int, Deadline], task: tuple[str, Record]
) -> tuple[SystemFacts, np.ndarray] | None:
    (model, noise, seed, deadline), (name, record) = job, task
    facts, labels = model.systems[name], int(record.labelled.sum())
    record = _warmed_up(model, in_fleet_units(record, {} if facts.units is None else {0: facts.units}))
    drift, fits, posteriors, errors = wander(noise, len(record)), [], [], []
    for member, own in enumerate(model.own_of(name)[:, 0]):
        system = SharedPart.of(model).sensitivity(record, member, True)
        linear = system.linear(own)
        if not (np.isfinite(linear.jacobian).all() and np.isfinite(linear.errors).all()):
            return None
        known = _covariance(model, facts, member, linear, labels)
        precision = _widened(linear, known, model.prior.own[member], drift, model.noise)
        fits.append(minimise(system, linear, own, precision, deadline))
        posteriors.append(Posterior.of(fits[-1], precision, model.noise))
        errors.append(_held_out(fits[-1], own, precision))
    ranges = np.vstack([facts.ranges, input_ranges(record)]) if facts.labels else input_ranges(record)
    small = len(own) <= defaults.MAX_TRIAL_PARAMETERS
    facts = replace(
        facts,
        labels=facts.labels + labels,
        ranges=np.array([ranges.min(0), ranges.max(0)]),
        error_ratio=_error_ratio(model, facts, fits[0], np.mean(errors, 0)),
        deviations=np.array(
            [x.deviations(np.random.default_rng([seed, at])) for at, x in enumerate(posteriors)]
        ),
        covariance=np.array([x.covariance for x in posteriors]) if small else None,
    )
    return facts, np.array([fit.at for fit in fits])


def _warmed_up(model: Model, record: Record) -> Record:
    """Without the labels of each episode's warm-up, if others are left. Those errors are the cold start's."""
    cold = record.ages < model.hyperparameters.warmup
    if (record.labelled & ~cold).sum() < defaults.WARM_SHARE * record.labelled.sum():
        return record
    return replace(record, outputs=np.where(cold[:, None], np.nan, record.outputs))


def _covariance(model: Model, facts: SystemFacts, member: int, linear: Linear, labels: int) -> np.ndarray:
    """Where the file has none, the old rows are taken to have been like the new."""
    if facts.covariance is not None:
        return facts.covariance[member]
    old = replace(linear, errors=0 * linear.errors, weight=linear.weight * facts.labels / labels)
    return Posterior.of(
        old, model.hyperparameters.target_pull * np.eye(len(linear.at)), model.noise
    ).covariance


def _widened(
    linear: Linear, known: np.ndarray, sources: np.ndarray, drift: float, noise: float
) -> np.ndarray:
    """The prior's precision, in labels. The learned drift is raised if the new rows clearly ask for more."""
    root = Spread.of(sources).root(defaults.DRIFT_ISOTROPY)
    step = root @ root.T * drift / (np.square(linear.jacobian @ root).sum(1).mean() + 1e-30)
    candidates = [noise * np.linalg.pinv(known + x * step, hermitian=True) for x in defaults.DRIFT_FACTORS]
    errors = np.array([np.square(_held_out(linear, linear.at, x)).mean() for x in candidates])
    handicap = defaults.DRIFT_HANDICAP + defaults.DRIFT_LUCK / len(np.unique(linear.rows))
    return candidates[int(np.argmin(errors * handicap ** np.arange(len(errors))))]


def _error_ratio(model: Model, facts: SystemFacts, linear: Linear, errors: np.ndarray) -> np.ndarray:
    """The old ratio counts for a fixed number of labels at most, so that it too is forgotten."""
    fleet, old = model.calibration.squared_errors, min(facts.labels, defaults.UPDATE_LABELS) + 1
    ratios = errors**2 / fleet[horizon_bins(model.calibration.horizons, linear.ahead), linear.outputs]
    totals, counts = (linear.weight * np.bincount(linear.outputs, x, fleet.shape[1]) for x in (ratios, None))
    return (totals + old * facts.error_ratio) / (counts + old)
