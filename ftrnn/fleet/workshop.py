"""Run training tasks within a time budget, keeping whatever has finished when Ctrl-C comes."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from ftrnn.errors import InputError
from ftrnn.fleet.checkpoints import Checkpoints
from ftrnn.fleet.dataset import Dataset
from ftrnn.fleet.network import Blueprint
from ftrnn.fleet.training import Task, Trained, train
from ftrnn.optimize import Stop
from ftrnn.parallel import run_many
from ftrnn.storage import StrPath

Progress = Callable[[float, str], None]


@dataclass(frozen=True, kw_only=True)
class Resources:
    """Where and for how long work may run. Only the clock can change the result."""

    jobs: int = -1
    scheduler: str | None = None
    max_seconds: float | None = None
    checkpoints: StrPath | None = None
    progress: Progress | None = None
    began: float = field(default_factory=time.time)

    def __post_init__(self) -> None:
        if self.max_seconds is not None and not self.max_seconds > 0:
            raise InputError(f"max_seconds must be positive, not {self.max_seconds}.")

    def deadline(self, share: float) -> float:
        return self.began + share * (self.max_seconds or math.inf)

    def report(self, done: float, note: str) -> None:
        if self.progress is not None:
            self.progress(done, note)

    def map(self, function: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any]) -> closing[Any]:
        results: Any = run_many(function, shared, tasks, jobs=self.jobs, scheduler=self.scheduler)
        return closing(results)


class Workshop:
    def __init__(self, blueprint: Blueprint, data: Dataset, resources: Resources) -> None:
        self.blueprint, self.data, self.resources = blueprint, data, resources
        self.cut: Stop | None = None
        folder = resources.checkpoints
        self._checkpoints = None if folder is None else Checkpoints(folder, blueprint, data)

    def first(self, task: Task, share: float) -> Trained:
        """In this process, and however late it is, so that there is always a model to keep."""
        self.resources.report(0.0, "training a first network")
        task = replace(task, deadline=self.resources.deadline(share))
        return self._stored(task) or self._noted(task, train((self.blueprint, self.data), task))

    def run(self, tasks: Sequence[Task], share: float, done: Callable[[], None]) -> list[Trained | None]:
        """None for a task that had not begun within the `share` of the budget, or was lost to Ctrl-C."""
        tasks = [replace(task, deadline=self.resources.deadline(share)) for task in tasks]
        results = [self._stored(task) for task in tasks]
        missing = [at for at, result in enumerate(results) if result is None]
        for _ in range(len(tasks) - len(missing)):
            done()
        if self.cut is Stop.INTERRUPTED:
            return results
        job = self.blueprint, self.data
        try:
            with self.resources.map(_train_in_time, job, [tasks[at] for at in missing]) as finished:
                for at, result in finished:
                    results[missing[at]] = result and self._noted(tasks[missing[at]], result)
                    if result is None:
                        self.cut = Stop.TIME_LIMIT
                    elif result.stop is Stop.INTERRUPTED:
                        break
                    done()
        except KeyboardInterrupt:
            self.cut = Stop.INTERRUPTED
        return results

    def _stored(self, task: Task) -> Trained | None:
        return None if self._checkpoints is None else self._checkpoints.get(task)

    def _noted(self, task: Task, trained: Trained) -> Trained:
        if not trained.complete:
            self.cut = trained.stop
        elif self._checkpoints is not None:
            self._checkpoints.put(task, trained)
        return trained


def _train_in_time(job: tuple[Blueprint, Dataset], task: Task) -> Trained | None:
    return train(job, task) if time.time() < task.deadline else None
