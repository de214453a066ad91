"""What a user waits for: starting, deriving graphs, predicting, and the demo.

Commands are timed by the wall clock, and the rest by the processor.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.harness import least_seconds, timed
from benchmarks.speed.scale import INPUTS, log_of
from ftrnn import SoftSensor


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    model = SoftSensor(INPUTS, ["y"], hidden=16, window=16, l2=1e-5, members=1, updates=1)
    log = log_of(500, 0)
    fleet, other = dict.fromkeys("abc", log), (replace(model, hidden=7, window=5), dict.fromkeys("abcd", log))
    first, again, resized = (
        least_seconds(partial(x.fit, logs, jobs=1), 1) for x, logs in ((model, fleet), (model, fleet), other)
    )
    print(
        f"a fit of one update: {first:.2f} s the first time, {again:.2f} s again, {resized:.2f} s at "
        "other sizes"
    )

    model.fit(log, jobs=1)
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        log.to_csv(Path(folder, "log.csv"))
        empty = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={folder}/cache", "NUMBA_CACHE_DIR": folder}
        empty["FTRNN_CACHE_DIR"] = f"{folder}/kernels"
        for arguments, runs in (
            (["demo"], 1),
            (["--help"], 5),
            (["predict", "model", "log.csv", "-o", "out.csv"], 3),
        ):
            command = [sys.executable, "-m", "ftrnn", *arguments]
            options = {"cwd": folder, "env": empty, "check": True, "capture_output": True}
            print(
                f"ftrnn {arguments[0]}: "
                f"{min(timed(subprocess.run, command, **options)[1] for _ in range(runs)):.2f} s"
            )


if __name__ == "__main__":
    main()
