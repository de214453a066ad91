"""Run fits here, in local processes or on a Dask cluster, and store each as it ends."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.harness import Journal, Row

# A process has one copy of each network, so the threads of a Dask worker take turns.
_turn = threading.Lock()


class Task(Protocol):
    """Its `repr` is its key in the journal."""

    def run(self, data_folder: Path | None, /) -> Row:
        """A row whose "tests" hold a row for each test."""


Labelled = tuple[Row, Task]


@dataclass(frozen=True)
class Runner:
    journal: Journal
    data_folder: Path | None = None
    jobs: int = 1
    scheduler: str | None = None

    def complete(self, fits: Sequence[Labelled]) -> None:
        """Run those that are not stored yet."""
        missing = [*dict.fromkeys(task for _, task in fits if repr(task) not in self.journal.rows)]
        for done, (task, row) in enumerate(self._finished(missing), 1):
            self.journal.put(repr(task), row)
            print(
                f"{done} of {len(missing)} fits", end="\r" if done < len(missing) else "\n", file=sys.stderr
            )

    def table(self, fits: Sequence[Labelled]) -> pd.DataFrame:
        """A row for each test of each fit."""
        stored = [labels | self.journal.rows[repr(task)] for labels, task in fits]
        return pd.DataFrame([row | test for row in stored for test in row["tests"]]).drop(columns="tests")

    def _finished(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Row]]:
        if self.jobs == 1 and not self.scheduler:
            yield from ((task, _run(task, self.data_folder)) for task in tasks)
            return
        with ExitStack() as stack:
            pool = self._pool(stack)
            futures = {pool.submit(_run, task, self.data_folder): task for task in tasks}
            stack.callback(lambda: [future.cancel() for future in futures])
            yield from ((futures[future], future.result()) for future in as_completed(futures))

    def _pool(self, stack: ExitStack) -> Executor:
        if self.scheduler:
            from distributed import Client

            return stack.enter_context(Client(self.scheduler)).get_executor()
        workers = None if self.jobs == -1 else self.jobs
        return stack.enter_context(ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")))


def _run(task: Task, data_folder: Path | None) -> Row:
    with _turn, threadpool_limits(1):
        began = time.perf_counter()
        return task.run(data_folder) | {"wall seconds": time.perf_counter() - began}
