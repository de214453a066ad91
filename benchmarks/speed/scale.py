"""Time per update as rows, window length and systems grow; memory at 1e7 rows; a large model."""

import warnings

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.harness import Row, isolated, show
from benchmarks.speed import cases
from benchmarks.speed.measurements import least_seconds
from benchmarks.speed.race import hessian_free
from ftrnn import DataWarning, SoftSensor, nn
from ftrnn.data.layout import Layout
from ftrnn.fleet.fit.training import Task, train
from ftrnn.fleet.hyperparameters import Hyperparameters
from ftrnn.fleet.kinds import SENSOR
from ftrnn.fleet.network import NetworkSpec
from ftrnn.optimize import Settings

INPUTS = tuple(f"x{at}" for at in range(9))
_LARGE_SECONDS = 20


def log_of(rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((10, rows))
    values[9] = 0.1 * values[9] + lfilter(
        [0.2], [1, -0.8], np.tanh(values[0] + values[1]) * rng.uniform(1, 2)
    )
    return pd.DataFrame(values.T, columns=[*INPUTS, "y"], copy=False)


def seconds_per_update(rows: int, window: int, systems: int) -> float:
    """With a fixed batch of windows. The difference of two fits leaves out what a fit does once."""
    logs = {str(at): [log_of(rows // systems, at)] for at in range(systems)}
    data = cases.dataset_of(logs, Layout(INPUTS, ("y",)), SENSOR)
    spec = NetworkSpec(SENSOR.architecture("default"), SENSOR, len(INPUTS), 1)

    def seconds(updates: int) -> float:
        settings = Settings(
            max_updates=updates, damping=0.03, gradient_batch=500, batch_growth=1, validation_batch=500
        )
        task = Task(Hyperparameters(16, window, window // 2, 1e-5, 10, 10), 0, (0,), updates, settings)
        return least_seconds(lambda: train(spec, data, task), 1)

    seconds(1)
    return (seconds(9) - seconds(1)) / 8


def long_log() -> Row:
    model = SoftSensor(INPUTS, ["y"], hidden=16, window=16, l2=1e-5, members=1, updates=30)
    log = log_of(10**7, 0)
    seconds = least_seconds(lambda: model.fit(log, jobs=1), 1)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return {"seconds": seconds, "r2": model.score(log_of(10**4, 0))["r2"].item()}


def large_model(preconditioner: str, cg_steps: int) -> Row:
    case = cases.load("cart-pole, 2 systems", 0)
    case.net = nn.Simulator(5, 1, 168, 2, bias=nn.PerSystem())
    settings = Settings(preconditioner=preconditioner, cg_steps=cg_steps, max_updates=10**6, patience=10**6)
    [error] = case.errors(hessian_free(case, settings, _LARGE_SECONDS).snapshots[-1:])
    size = sum(x.size for x in case.values.values())
    return {
        "preconditioner": preconditioner,
        "CG steps": cg_steps,
        "parameters": size,
        "validation MSE": error,
    }


def main() -> None:
    growth = {
        "rows": [(10**5, 16, 4), (10**6, 16, 4)],
        "window": [(10**5, 16, 4), (10**5, 160, 4)],
        "systems": [(2 * 10**5, 16, systems) for systems in (10, 100, 1000)],
    }
    for name, sizes in growth.items():
        times = np.array([seconds_per_update(*size) for size in sizes])
        print(
            f"{name} times 10: {(1e3 * times).round()} ms an update, ratios "
            f"{(times[1:] / times[:-1]).round(1)}",
            flush=True,
        )
    print("1e7 rows of 10 columns:", isolated(long_log), flush=True)
    show(pd.DataFrame(large_model(*x) for x in (("sketch", 2), ("diagonal", 2), ("diagonal", 30))))


if __name__ == "__main__":
    main()
