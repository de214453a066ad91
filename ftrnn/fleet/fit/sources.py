"""What the sources teach: which prior serves a new system, and how sure their own parameters are."""

import numpy as np

from ftrnn.budget import Deadline
from ftrnn.data.record import Record
from ftrnn.fleet import defaults
from ftrnn.fleet.adapt.prior import PriorGrid, Spread
from ftrnn.fleet.adapt.solve import Posterior
from ftrnn.fleet.adapt.transfer import SharedPart
from ftrnn.fleet.dataset import Dataset
from ftrnn.fleet.limits import MAX_COVARIANCE_NUMBERS
from ftrnn.parallel import Workers


def trial_errors(
    shared: SharedPart, grid: PriorGrid, data: Dataset, workers: Workers, deadline: Deadline
) -> np.ndarray | None:
    """The table of `PriorGrid.summarise`. It takes two sources at least."""
    sources, weights = data.sources, shared.step.weights
    if len(sources) < 2 or not 0 < weights.own.shape[2] <= defaults.MAX_TRIAL_PARAMETERS:
        return None
    chosen = sources[np.linspace(0, len(sources) - 1, min(len(sources), defaults.TRIAL_SOURCES)).astype(int)]
    members = range(min(len(weights), defaults.TRIAL_PAIRS // len(chosen)))
    tasks = [(member, source, data.record.of_system(source)) for member in members for source in chosen]
    with workers.map(_trial, (shared, grid, sources, deadline), tasks, deadline) as finished:
        return grid.summarise([x for _, x in sorted(finished, key=lambda pair: pair[0]) if x is not None])


def _trial(
    job: tuple[SharedPart, PriorGrid, np.ndarray, Deadline], task: tuple[int, int, Record]
) -> np.ndarray | None:
    (shared, grid, sources, deadline), (member, source, record) = job, task
    if deadline.passed:
        return None
    own = shared.step.weights.own[member]
    linear = shared.sensitivity(record, member, sliding=False).linear(own[source])
    return grid.trial(linear, own[sources[sources != source]], np.random.default_rng([member, source]))


def cross_validated_pull(
    pilot: SharedPart, noise: float, data: Dataset, workers: Workers, deadline: Deadline
) -> float:
    """The asymmetric penalty: the median over targets of the best isotropic prior's pull."""
    grid, own = PriorGrid.default(), pilot.step.weights.own[0]
    table = trial_errors(pilot, grid, data, workers, deadline)
    spread, pulls = Spread.of(own[data.sources]), []
    for target in data.targets[: defaults.TRIAL_SOURCES]:
        linear = pilot.sensitivity(data.record.of_system(target), 0, sliding=True).linear(own[target])
        expected = None if table is None else grid.expected_errors(table, linear.rows)[:1]
        pulls.append(grid.choose(linear, spread, expected, noise)[1])
    return float(np.quantile(pulls, 0.5, method="higher"))


def covariances(
    shared: SharedPart, systems: np.ndarray, noise: float, data: Dataset, workers: Workers, deadline: Deadline
) -> dict[str, np.ndarray]:
    """(members, Q, Q) for each of these systems, as the joint fit has left them."""
    members, _, size = shared.step.weights.own.shape
    if (
        not 0 < size <= defaults.MAX_TRIAL_PARAMETERS
        or len(systems) * members * size**2 > MAX_COVARIANCE_NUMBERS
    ):
        return {}
    chosen = shared.hyperparameters
    pulls = np.where(data.is_target, chosen.target_pull, chosen.source_pull)
    tasks = [(system, data.record.of_system(system), pulls[system]) for system in systems]
    with workers.map(_covariance, (shared, noise, deadline), tasks, deadline) as finished:
        return {data.names[systems[at]]: found for at, found in finished if found is not None}


def _covariance(
    job: tuple[SharedPart, float, Deadline], task: tuple[int, Record, float]
) -> np.ndarray | None:
    (shared, noise, deadline), (system, record, pull) = job, task
    found = []
    for member, own in enumerate(shared.step.weights.own[:, system]):
        if deadline.passed:
            return None
        linear = shared.sensitivity(record, member, False, defaults.COVARIANCE_SAMPLE).linear(own)
        if not np.isfinite(linear.jacobian).all():
            return None
        found.append(Posterior.of(linear, pull * np.eye(len(own)), noise).covariance)
    return np.array(found)
