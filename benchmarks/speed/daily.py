"""One day of a large fleet, by the commands of the daily job. Its state files already hold earlier days."""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import processor_seconds, show
from benchmarks.real.alarm_cases import fitted_heaters, heater
from ftrnn import DataWarning

_ADAPTED_ROWS = 168
_JOB = {
    "track": "predict model today.csv --track --state track.state -o tracked.csv",
    "monitor and report": "monitor model today.csv --state watch.state --report plant.html",
}


def prepare(folder: Path, systems: int, days: int) -> None:
    """Every twentieth system has lost a fifth of its heat for the last few days."""
    rng, today = np.random.default_rng(0), _ADAPTED_ROWS + 24 * days
    model = fitted_heaters(rng)
    logs = {f"unit-{at}": heater(x, today + 24, rng) for at, x in enumerate(rng.uniform(1, 2, systems))}
    for log in list(logs.values())[::20]:
        log.loc[today - 48 :, "heat"] *= 0.8
    model.adapt({name: x[:_ADAPTED_ROWS] for name, x in logs.items()}, jobs=1).save(folder / "model")
    model.monitor({name: x[_ADAPTED_ROWS:today] for name, x in logs.items()}, state=folder / "watch.state")
    yesterday = {name: x[today - 24 : today] for name, x in logs.items()}
    model.predict(yesterday, track=True, state=folder / "track.state")
    pd.concat(x[today:].assign(unit=name) for name, x in logs.items()).to_csv(
        folder / "today.csv", index=False
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--systems", type=int, default=1000)
    parser.add_argument("--days", type=int, default=30, help="that have been monitored before")
    parser.add_argument("--folder", type=Path, help="to keep the files in")
    options, rows = parser.parse_args(), {}
    warnings.simplefilter("ignore", DataWarning)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)).resolve()
        prepare(folder, options.systems, options.days)
        for name, line in _JOB.items():
            began, used = time.perf_counter(), processor_seconds()
            command = [sys.executable, "-m", "ftrnn", *line.split(), "--system-column", "unit"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            rows[name] = {
                "seconds": time.perf_counter() - began,
                "of the processor": processor_seconds() - used,
            }
        show(pd.DataFrame(rows).T)
        print({x.name: f"{x.stat().st_size / 1e6:.1f} MB" for x in sorted(folder.iterdir())})


if __name__ == "__main__":
    main()
