"""What the sequence benchmarks share: their data, and the writing of results."""

import argparse
import gzip
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.harness import RESULTS, Row, version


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


def timed(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    """The result, and the processor seconds that it took, which other work on the machine hardly changes."""
    began = time.process_time()
    return work(*arguments, **keywords), time.process_time() - began


def run(name: str, experiment: Callable[[Path], Iterable[Row]]) -> pd.DataFrame:
    """Run an experiment on the data folder that the command line names."""
    parser = argparse.ArgumentParser(f"python -m benchmarks oom-{name}")
    parser.add_argument("data_folder", type=Path)
    return tabulate(name, experiment(parser.parse_args().data_folder))


def tabulate(name: str, results: Iterable[Row]) -> pd.DataFrame:
    """Save each row as it comes, and print the table at the end."""
    rows, path = [], RESULTS / f"oom-{name}-{version()}.csv"
    RESULTS.mkdir(exist_ok=True)
    for row in results:
        rows.append(row)
        pd.DataFrame(rows).to_csv(path, index=False)
    table = pd.DataFrame(rows)
    print(table.to_string(index=False, na_rep="", float_format="{:.4f}".format))
    return table
