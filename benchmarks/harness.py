"""What all benchmarks share: timing, peak memory, and results that are stored as they come."""

import hashlib
import json
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

import ftrnn

HERE = Path(ftrnn.__file__).parents[1]
RESULTS = Path("results")
Row = dict[str, Any]
T = TypeVar("T")


def timed(work: Callable[..., T], *arguments: Any, **keywords: Any) -> tuple[T, float]:
    began = time.perf_counter()
    return work(*arguments, **keywords), time.perf_counter() - began


def processor_seconds() -> float:
    """Of this process, and of its children that have ended."""
    return sum(os.times()[:4])


def least_seconds(work: Callable[[], object], repeats: int) -> float:
    """The processor time of the fastest run."""
    seconds = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        seconds.append(time.process_time() - began)
    return min(seconds)


def isolated(work: Callable[..., Row], *arguments: Any) -> Row:
    """Do the work in a fresh process, and add that process's peak memory to its row."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak_memory, work, *arguments).result()


def peak_gigabytes() -> float:
    """Of this process, or of its largest child."""
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def _with_peak_memory(work: Callable[..., Row], *arguments: Any) -> Row:
    return {**work(*arguments), "peak GB": peak_gigabytes()}


def digest(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()[:8]


def version() -> str:
    """A digest of ftrnn's source, whose version number stays the same while it changes."""
    return digest(HERE.glob("ftrnn/**/*.py"))


class Journal:
    """Rows by key, one line of JSON each, so that a killed run resumes. Each version has its own file."""

    def __init__(self, name: str, folder: Path = RESULTS, of_version: str | None = None) -> None:
        """`of_version` stands in for ftrnn's, where the rows do not depend on it."""
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{name}-{of_version or version()}.jsonl"
        lines = self._path.read_text().splitlines() if self._path.exists() else []
        self.rows: dict[str, Row] = dict(json.loads(line) for line in lines if line.endswith("}]"))

    def put(self, key: str, row: Row) -> None:
        self.rows[key] = row
        with self._path.open("a") as file:
            file.write("\n" + json.dumps([key, row], default=np.generic.item))

    def measured(self, labels: Row, work: Callable[..., Row], *arguments: Any) -> Row:
        key = json.dumps(labels)
        if key not in self.rows:
            self.put(key, work(*arguments))
            brief = {name: value for name, value in self.rows[key].items() if not isinstance(value, list)}
            print(labels, brief, file=sys.stderr)
        return labels | self.rows[key]


def show(table: pd.DataFrame) -> None:
    print(table.to_string(na_rep="", float_format="{:.4g}".format), end="\n\n")
