"""The time of an update and of a tracked row as sizes grow; memory at 1e7 rows; a large model."""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

from benchmarks.harness import Row, isolated, least_seconds, show
from benchmarks.speed import cases
from ftrnn import DataWarning, SoftSensor, nn
from ftrnn.optimize import HessianFree, Problem, Settings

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
    """The median, for the default sensor with 16 units, on batches of 500 windows."""
    windows = sliding_window_view(log_of(rows, 0).to_numpy(), window, 0).swapaxes(1, 2)
    data = [windows[..., :-1], windows[..., -1:], np.arange(len(windows)) * systems // len(windows)]
    inputs, targets, system = symbols = [*pt.tensor3s(2), pt.lvector()]
    net = nn.Sensor(len(INPUTS), 1, 16, systems, nn.Architecture.named("default", simulator=False))
    problem = Problem(symbols, net(inputs, system), nn.squared_error(targets))
    settings = Settings(max_updates=12, gradient_batch=500, batch_growth=1, validation_batch=500)
    clock: list[float] = []
    HessianFree(problem, net.parameters, settings).fit(
        data, callback=lambda _: clock.append(time.process_time())
    )
    return float(np.median(np.diff(clock)))


def seconds_per_tracked_row(outputs: int, rows: int = 2000) -> float:
    """With a reading of every output in every row."""
    rng, names = np.random.default_rng(0), [f"y{at}" for at in range(outputs)]
    logs = {name: log_of(rows, at) for at, name in enumerate("abc")}
    logs = {
        name: log.assign(**{x: log.y + 0.01 * rng.standard_normal(rows).cumsum() for x in names})
        for name, log in logs.items()
    }
    model = SoftSensor(INPUTS, names, hidden=16, window=16, l2=1e-5, members=1, updates=5)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        model.fit(logs, jobs=1)
        return least_seconds(lambda: model.predict(logs["a"], "a", track=True), 2) / rows


def long_log() -> Row:
    model = SoftSensor(INPUTS, ["y"], hidden=16, window=16, l2=1e-5, members=1, updates=30)
    log = log_of(10**7, 0)
    seconds = least_seconds(lambda: model.fit(log, jobs=1), 1)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return {"seconds": seconds, "r2": model.score(log_of(10**4, 0))["r2"].item()}


def large_model(preconditioner: str, cg_steps: int | None) -> Row:
    from benchmarks.speed.race import hessian_free  # it needs JAX, and the rest does not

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


def _updates() -> None:
    growth = {
        "rows": [(10**5, 16, 4), (10**6, 16, 4)],
        "window": [(10**5, 16, 4), (10**5, 160, 4)],
        "systems": [(2 * 10**5, 16, systems) for systems in (10, 100, 1000, 10_000)],
    }
    for name, sizes in growth.items():
        times = np.array([seconds_per_update(*size) for size in sizes])
        print(f"{name} times 10: {(1e3 * times).round()} ms an update", flush=True)


def _tracking() -> None:
    for outputs in (5, 20, 50):
        print(f"{outputs} outputs: {1e6 * seconds_per_tracked_row(outputs):.0f} µs a tracked row", flush=True)


def _long_log() -> None:
    print("1e7 rows of 10 columns:", isolated(long_log), flush=True)


def _large_model() -> None:
    show(pd.DataFrame(large_model(*x) for x in (("sketch", None), ("diagonal", 2), ("diagonal", 30))))


def main() -> None:
    parts = {"updates": _updates, "tracking": _tracking, "long-log": _long_log, "large-model": _large_model}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
