"""What the sequence benchmarks share: their data, timing, and the writing of results."""

import argparse
import gzip
import multiprocessing
import re
import resource
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

RESULTS = Path("results")
Row = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class Bible:
    """The slides' 27-symbol text. `validation` is the end of `training`; `learnable` is the rest of it."""

    training: str
    learnable: str
    validation: str
    test: str

    @classmethod
    def read(cls, folder: Path) -> "Bible":
        text = re.sub(
            "[^a-z]+", " ", gzip.decompress((folder / "bible/bible.txt.gz").read_bytes()).decode().lower()
        )
        training, test = text[: -(2**16)], text[-(2**16) :]
        return cls(training, training[: -(2**14)], training[-(2**14) :], test)


def timed(work: Callable[..., T], *arguments: Any, **keywords: Any) -> tuple[T, float]:
    began = time.perf_counter()
    return work(*arguments, **keywords), time.perf_counter() - began


def isolated(work: Callable[..., Row], *arguments: Any) -> Row:
    """Do the work in a fresh process, and add that process's peak memory to its row."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak_memory, work, *arguments).result()


def _with_peak_memory(work: Callable[..., Row], *arguments: Any) -> Row:
    row, unit = work(*arguments), 1 if sys.platform == "darwin" else 1024
    return {**row, "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9}


def run(name: str, experiment: Callable[[Path], Iterable[Row]]) -> pd.DataFrame:
    """Run an experiment on the data folder that the command line names."""
    parser = argparse.ArgumentParser(f"python -m benchmarks.oom.{name}")
    parser.add_argument("data_folder", type=Path)
    return tabulate(name, experiment(parser.parse_args().data_folder))


def tabulate(name: str, results: Iterable[Row]) -> pd.DataFrame:
    """Save each row as it comes, and print the table at the end."""
    rows = []
    RESULTS.mkdir(exist_ok=True)
    for row in results:
        rows.append(row)
        pd.DataFrame(rows).to_csv(RESULTS / f"oom-{name}.csv", index=False)
    table = pd.DataFrame(rows)
    print(table.to_string(index=False, na_rep="", float_format="{:.4f}".format))
    return table
