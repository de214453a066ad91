"""What the sources teach: which prior serves a new system."""

from dataclasses import replace

import numpy as np

from ftrnn.budget import Deadline
from ftrnn.data.record import Record
from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.learn.describing import described_sources
from ftrnn.fleet.learn.held_out import evenly
from ftrnn.fleet.learn.sensitivity import SharedPart
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.descriptors import Regression
from ftrnn.fleet.model.prior import PriorGrid, Spread
from ftrnn.parallel import Workers


def trial_errors(
    shared: SharedPart,
    grid: PriorGrid,
    data: Dataset,
    workers: Workers,
    deadline: Deadline,
    described: Regression | None = None,
) -> np.ndarray | None:
    """The table of `PriorGrid.summarise`. It takes two sources at least.

    With a regression on descriptors, the prior is centred on what that predicts.
    """
    sources, weights = data.sources if described is None else described_sources(data), shared.dynamics.weights
    if len(sources) < 2 or not 0 < weights.own.shape[2] <= defaults.MAX_TRIAL_PARAMETERS:
        return None

    def spread(member: int, at: int) -> Spread:
        own = weights.own[member, sources]
        if described is None:
            return Spread.of(np.delete(own, at, 0))
        missed = described.misses.reshape(len(sources), len(weights), -1)[at, member]
        return replace(Spread.of(described.misses_without(at, own)), centre=own[at] - missed)

    chosen = evenly(len(sources), defaults.TRIAL_SOURCES)
    members = range(min(len(weights), defaults.TRIAL_PAIRS // len(chosen)))
    tasks = [
        (member, sources[at], data.record.of_system(sources[at]), spread(member, at))
        for member in members
        for at in chosen
    ]
    with workers.map(_trial, (shared, grid, deadline), tasks, deadline) as finished:
        return grid.summarise([x for _, x in sorted(finished, key=lambda pair: pair[0]) if x is not None])


def _trial(
    job: tuple[SharedPart, PriorGrid, Deadline], task: tuple[int, int, Record, Spread]
) -> np.ndarray | None:
    (shared, grid, deadline), (member, source, record, spread) = job, task
    if deadline.passed:
        return None
    linear = shared.sensitivity(record, member, sliding=False).linear(
        shared.dynamics.weights.own[member, source]
    )
    return grid.trial(linear, spread, np.random.default_rng([member, source]))


def cross_validated_pull(pilot: SharedPart, data: Dataset, workers: Workers, deadline: Deadline) -> float:
    """The asymmetric penalty: the median over targets of the best isotropic prior's pull."""
    grid, own = PriorGrid.default(), pilot.dynamics.weights.own[0]
    table = trial_errors(pilot, grid, data, workers, deadline)
    spread, pulls = Spread.of(own[data.sources]), []
    for target in data.targets[: defaults.TRIAL_SOURCES]:
        linear = pilot.sensitivity(data.record.of_system(target), 0, sliding=True).linear(own[target])
        expected = None if table is None else grid.expected_errors(table, linear.rows)[:1]
        pulls.append(grid.choose(linear, spread, expected)[1])
    return float(np.quantile(pulls, 0.5, method="higher"))
