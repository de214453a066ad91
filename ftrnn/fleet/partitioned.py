"""The systems in a folder of Parquet files. They are read a few at a time, by whoever works on them."""

import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ftrnn.budget import Deadline
from ftrnn.data.folders import Holding, Partition
from ftrnn.data.systems import Unread, part_of, rows_by_name
from ftrnn.errors import InputError
from ftrnn.parallel import Workers

Tables = list[pd.DataFrame]
Group = dict[str, list[Holding]]
# The result or the fault of each system, and the warnings.
Outcome = tuple[list[tuple[str, Any]], list[Warning]]

# A task has about so many rows, or fewer so that there are as many tasks as wait at a time.
_TASK_ROWS, _TASKS_AT_ONCE = 1_000_000, 32


@dataclass(frozen=True)
class Loader:
    read: Callable[[Partition], pd.DataFrame]
    column: str  # that names the systems
    prepare: Callable[[str, Tables], Tables]

    def outcomes(self, group: Group, work: Callable[[str, Tables], Any]) -> Iterator[tuple[str, Any]]:
        """A file that several of these systems share is read once, and only for their rows."""
        values: dict[Any, list] = {}
        for partition in (x.partition for holdings in group.values() for x in holdings):
            values.setdefault(partition.path, []).extend(partition.only[1] if partition.only else [])
        shared: dict[Any, dict[str, pd.DataFrame]] = {}

        def table(name: str, partition: Partition) -> pd.DataFrame:
            if partition.only is None:
                return self.read(partition)
            if partition.path not in shared:
                whole = self.read(replace(partition, only=(partition.only[0], values[partition.path])))
                rows = rows_by_name(whole, self.column, "system", str(partition))
                shared[partition.path] = {owner: part_of(whole, x, owner) for owner, x in rows.items()}
            return shared[partition.path][name]

        for name, holdings in group.items():
            files = {x.partition.path: x.partition for x in holdings}.values()
            try:
                yield name, work(name, self.prepare(name, [table(name, x) for x in files]))
            except InputError as fault:
                yield name, InputError(str(fault))  # its traceback would keep the tables


class Partitioned(Unread):
    def __init__(self, holdings: Group, loader: Loader, workers: Workers) -> None:
        self._holdings, self._loader, self._workers = holdings, loader, workers
        self.rows = {name: sum(x.rows for x in files) for name, files in holdings.items()}

    def __iter__(self) -> Iterator[str]:
        return iter(self._holdings)

    def __len__(self) -> int:
        return len(self._holdings)

    def __contains__(self, name: object) -> bool:
        return name in self._holdings

    def __getitem__(self, name: str) -> Tables:
        [(_, found)] = self._loader.outcomes({name: self._holdings[name]}, lambda _, tables: tables)
        if isinstance(found, InputError):
            raise found
        return found

    def outcomes(self, work: Callable[[str, Tables], Any]) -> Iterator[tuple[str, Any]]:
        """In order. Only so many tasks run ahead, since their results wait in memory."""
        groups, job = self._groups(), (self._loader, work)
        for start in range(0, len(groups), _TASKS_AT_ONCE):
            tasks = groups[start : start + _TASKS_AT_ONCE]
            with self._workers.map(_where_seen, job, tasks, Deadline()) as finished:
                for task, outcome in zip(tasks, _in_order(finished), strict=True):
                    results, raised = outcome or _outcome(job, task)
                    for warning in raised:
                        warnings.warn(warning, stacklevel=3)
                    yield from results

    def _groups(self) -> list[Group]:
        ends = np.cumsum(list(self.rows.values()))
        groups: dict[int, Group] = {}
        for name, task in zip(
            self, (ends - 1) // min(_TASK_ROWS, ends[-1] // _TASKS_AT_ONCE + 1), strict=True
        ):
            groups.setdefault(task, {})[name] = self._holdings[name]
        return list(groups.values())


def _where_seen(job: tuple[Loader, Callable], group: Group) -> Outcome | None:
    """None on a machine that cannot read the files, which leaves the task to the caller."""
    is_seen = all(os.access(x.partition.path, os.R_OK) for holdings in group.values() for x in holdings)
    return _outcome(job, group) if is_seen else None


def _outcome(job: tuple[Loader, Callable], group: Group) -> Outcome:
    loader, work = job
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", UserWarning)
        results = list(loader.outcomes(group, work))
    return results, [x.message for x in raised]  # type: ignore[misc]


def _in_order(finished: Iterator[tuple[int, Any]]) -> Iterator[Any]:
    waiting, due = {}, 0
    for at, result in finished:
        waiting[at] = result
        while due in waiting:
            yield waiting.pop(due)
            due += 1
