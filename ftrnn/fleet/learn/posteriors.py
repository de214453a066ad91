"""Each source's belief after the joint fit. Where systems drift, it goes by their recent labels."""

from dataclasses import dataclass, replace

import numpy as np

from ftrnn.budget import Deadline
from ftrnn.data.record import Record
from ftrnn.data.splits import LATEST
from ftrnn.fleet.learn.adapt import penalty_belief
from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.learn.held_out import evenly
from ftrnn.fleet.learn.sensitivity import SharedPart
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.limits import MAX_COVARIANCE_NUMBERS
from ftrnn.fleet.model.linear import Linear
from ftrnn.parallel import Workers


@dataclass(frozen=True)
class _Job:
    shared: SharedPart
    label_variance: float
    forgetting: float
    deadline: Deadline


def with_posteriors(
    model: Model, systems: np.ndarray, data: Dataset, first_fold: int, workers: Workers, deadline: Deadline
) -> Model:
    """For these systems. The first member did not train on `first_fold`."""
    members, _, size = model.dynamics.weights.own.shape
    numbers = len(systems) * members * size**2
    if not 0 < size <= defaults.MAX_TRIAL_PARAMETERS or numbers > MAX_COVARIANCE_NUMBERS:
        return model
    shared, chosen = SharedPart.of(model), model.hyperparameters
    forgetting = _best_forgetting(shared, data, deadline) if first_fold == LATEST else 0.0
    pulls = np.where(data.is_target, chosen.target_pull, chosen.source_pull)
    tasks = [(system, data.record.of_system(system), pulls[system]) for system in systems]
    job = _Job(shared, model.label_variance, forgetting, deadline)
    with workers.map(_posterior, job, tasks, deadline) as finished:
        found = {data.names[systems[at]]: x for at, x in finished if x is not None}
    return model.with_added(
        {name: (replace(model.systems[name], covariance=x), own) for name, (own, x) in found.items()}
    )


def _best_forgetting(shared: SharedPart, data: Dataset, deadline: Deadline) -> float:
    """The rate with which the first member best predicts the sources' latest rows, which it has not seen."""
    scores = np.zeros(len(defaults.FORGETTING))
    for source in data.sources[evenly(len(data.sources), defaults.TRIAL_PAIRS)]:
        if deadline.passed:
            break
        record = data.record.of_system(source)
        errors = shared.sensitivity(record, 0, False, defaults.COVARIANCE_SAMPLE)
        linear = errors.linear(shared.dynamics.weights.own[0, source])
        folds = data.folds[data.record.bounds[np.searchsorted(data.record.episode_systems, source)] :]
        late = folds[linear.rows] == LATEST
        if 0 < late.mean() < 1 and np.isfinite(linear.jacobian).all():
            pull = shared.hyperparameters.source_pull
            moves = np.array([_recent_move(linear, ~late, rate, pull) for rate in defaults.FORGETTING])
            scores += np.log(linear.normal_equations(late, linear.at)(moves))
    return defaults.FORGETTING[scores.argmin()]


def _posterior(job: _Job, task: tuple[int, Record, float]) -> tuple[np.ndarray, np.ndarray] | None:
    """Its means (members, Q) and covariances (members, Q, Q)."""
    (system, record, pull), means, covariances = task, [], []
    for member, own in enumerate(job.shared.dynamics.weights.own[:, system]):
        if job.deadline.passed:
            return None
        linear = job.shared.sensitivity(record, member, False, defaults.COVARIANCE_SAMPLE).linear(own)
        if not np.isfinite(linear.jacobian).all():
            return None
        means.append(own + _recent_move(linear, slice(None), job.forgetting, pull))
        covariances.append(penalty_belief(pull, linear, job.label_variance).covariance)
    return np.array(means), np.array(covariances)


def _recent_move(linear: Linear, labels: np.ndarray | slice, forgetting: float, pull: float) -> np.ndarray:
    """A Gauss-Newton step on these labels, whose weights fall to exp(-forgetting) at the oldest."""
    if not forgetting:
        return np.zeros_like(linear.at)
    jacobian, errors = linear.jacobian[labels], linear.errors[labels]
    weighted = jacobian.T * linear.weight * np.exp(np.linspace(-forgetting, 0, len(errors)))
    curvature = weighted @ jacobian + defaults.RECENT_PULL * pull * np.eye(len(linear.at))
    return np.linalg.lstsq(curvature, weighted @ errors)[0]
