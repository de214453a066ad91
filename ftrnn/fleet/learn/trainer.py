"""Run training tasks within a budget, keeping whatever has finished when Ctrl-C comes."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ftrnn.budget import Budget, Deadline
from ftrnn.errors import InputError
from ftrnn.fleet.learn.checkpoints import Checkpoints
from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.learn.physics import fitting
from ftrnn.fleet.learn.training import Task, Trained, train
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.network import NetworkSpec
from ftrnn.optimize import Stop
from ftrnn.parallel import Workers


@dataclass(frozen=True)
class Trainer:
    """What is trained, on what, and where. Of these only the budget can change a result."""

    spec: NetworkSpec
    data: Dataset
    workers: Workers
    budget: Budget
    checkpoints: Checkpoints | None = None

    def first(self, task: Task) -> Trained:
        """In this process, and however late it is, so that there is always a model to keep."""
        self._refuse_what_cannot_fit(task.hyperparameters.hidden)
        self.budget.report(0.0, "training a first network")
        deadline = self.budget.deadline(defaults.TRAINING_ENDS)
        return self._stored(task) or self._noted(_train(self.spec, self.data, task, deadline))

    def run(self, tasks: Sequence[Task], share: float, report: Callable[[int], None]) -> list[Trained | None]:
        """None for a task that had not begun within the `share` of the budget, or was lost to Ctrl-C.

        `report` is called with the number of tasks that are done.
        """
        results, budget = [self._stored(task) for task in tasks], self.budget
        missing = [at for at, result in enumerate(results) if result is None]
        for done in range(len(tasks) - len(missing)):
            report(done + 1)
        if not missing or not budget.allows(share):
            return results
        job, waiting = (self.spec, self.data, budget.deadline(share)), [tasks[at] for at in missing]
        # A cluster's tasks stop at the share, and get a little longer to hand in their results.
        awaited = budget.deadline(share + 1 - defaults.WORK_ENDS)
        with budget.interruptible(), self.workers.map(_train_in_time, job, waiting, awaited) as finished:
            for done, (at, result) in enumerate(finished, len(tasks) - len(missing) + 1):
                result = result or _train_in_time(job, waiting[at])  # a worker may not see the mapped rows
                results[missing[at]] = result and self._noted(result)
                if budget.interrupted:
                    break
                report(done)
        budget.ran_out |= not budget.interrupted and any(result is None for result in results)
        return results

    def _refuse_what_cannot_fit(self, hidden: int) -> None:
        weights = hidden * (hidden + self.spec.inputs + self.spec.outputs)
        seconds = weights * defaults.LEAST_PASSES / defaults.MULTIPLICATIONS_A_SECOND
        if seconds > self.budget.seconds + defaults.STARTING_SECONDS:
            raise InputError(
                f"a network of {hidden:,} hidden units needs about {seconds:.0f} s for its first update and "
                "for measuring its errors. Raise --max-seconds, or lower --hidden."
            )

    def _stored(self, task: Task) -> Trained | None:
        return None if self.checkpoints is None else self.checkpoints.get(task)

    def _noted(self, trained: Trained) -> Trained:
        self.budget.interrupted |= trained.stop is Stop.INTERRUPTED
        self.budget.ran_out |= trained.stop is Stop.TIME_LIMIT
        if trained.complete and self.checkpoints is not None:
            self.checkpoints.put(trained)
        return trained


def _train_in_time(job: tuple[NetworkSpec, Dataset, Deadline], task: Task) -> Trained | None:
    spec, data, deadline = job
    is_unseen = task.draws and data.mapped is not None and not os.access(data.mapped.path, os.R_OK)
    return None if deadline.passed or is_unseen else _train(spec, data, task, deadline)


def _train(spec: NetworkSpec, data: Dataset, task: Task, deadline: Deadline) -> Trained:
    return (fitting.train if spec.kind.is_physical else train)(spec, data, task, deadline)
