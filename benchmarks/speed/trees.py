"""Run a measurement in a fresh process that imports ftrnn from a given source tree, on one thread."""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.harness import Row

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def measured_in(tree: Path, name: str, *arguments: Any, environment: dict[str, str] | None = None) -> Row:
    """The row from the function `name` of `measurements.py`. Arguments must not hold ftrnn's own objects."""
    done = subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("measurements.py")],
        input=pickle.dumps((name, arguments)),
        env=os.environ | _ONE_THREAD | {"PYTHONPATH": str(tree.resolve())} | (environment or {}),
        stdout=subprocess.PIPE,
        check=True,
    )
    return pickle.loads(done.stdout)
