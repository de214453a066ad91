"""Measurements that run on any version of ftrnn, in processor time. `trees.py` starts this as a script."""

import pickle
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt

import ftrnn
from ftrnn import DataWarning, SoftSensor, nn
from ftrnn.optimize import Problem
from ftrnn.optimize.curvature import Linearisation
from ftrnn.optimize.objective import Objective

Logs = dict[str, list[pd.DataFrame]]


def least_seconds(work: Callable[[], object], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        seconds.append(time.process_time() - began)
    return min(seconds)


def fit(
    inputs: list[str], output: str, logs: Logs, system: str, tests: list[pd.DataFrame], seed: int
) -> dict[str, Any]:
    """A default fit, and the RMSE over the labelled rows of all tests."""
    model, began = SoftSensor(inputs, [output], seed=seed), time.process_time()
    model.fit(logs, jobs=1)
    seconds = time.process_time() - began
    errors = [model.predict(log, system)[output] - log[output] for log in tests]
    labelled = pd.concat(tests)[output].notna().to_numpy()
    rmse = float(np.sqrt(np.mean(np.concatenate(errors)[labelled] ** 2)))
    return {"seconds": seconds, "rmse": rmse, **model.chosen_}


def save_briefly_fitted(inputs: list[str], outputs: list[str], logs: Logs, path: str) -> dict[str, Any]:
    """Of the default sizes. How long a model runs does not depend on how well it was trained."""
    SoftSensor(inputs, outputs, hidden=16, window=16, l2=1e-5, updates=2).fit(logs, jobs=1).save(path)
    return {}


def using(path: str, logs: Logs, rows: int) -> dict[str, Any]:
    model, (system, tables) = ftrnn.load(path), next(iter(logs.items()))
    stream = pd.concat([table for each in logs.values() for table in each], ignore_index=True)[:rows]
    predicting = least_seconds(lambda: model.predict(stream, system), 10)
    model.similarity({system: tables[:1]})
    return {"predict": predicting, "similarity": least_seconds(lambda: model.similarity(logs), 1)}


def long_stream() -> dict[str, Any]:
    """One member of 16 units, on two million rows of nine inputs."""
    log = pd.DataFrame(
        np.random.default_rng(0).standard_normal((10, 2 * 10**6)).T, columns=list("abcdefghiy"), copy=False
    )
    model = SoftSensor(list("abcdefghi"), ["y"], hidden=16, window=16, l2=1e-5, members=1, updates=1)
    model.fit(log[:500], jobs=1)
    return {"predict, one member": least_seconds(lambda: model.predict(log), 3)}


def long_product() -> dict[str, Any]:
    """The default sensor with 16 units and four systems, on 64 windows of 648 steps."""
    rng, symbols = np.random.default_rng(0), [*pt.tensor3s(2), pt.lvector()]
    net = nn.Sensor(2, 1, 16, 4, nn.Architecture.named("default", simulator=False))
    problem = Problem(symbols, net(symbols[0], symbols[2]), nn.squared_error(symbols[1]))
    objective = Objective(problem, net.parameters, np.float32)
    data = [rng.standard_normal((64, 648, 2)), rng.standard_normal((64, 648, 1)), np.arange(64) % 4]
    at = objective.space.pack([x.get_value() for x in net.parameters])
    model, vector = (
        Linearisation(objective, at, objective.examples(data).draw(None, rng)),
        rng.random(len(at)),
    )
    return {"Gauss-Newton product": least_seconds(lambda: model.gauss_newton(vector), 30)}


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)  # the tests go beyond the training range on purpose
    name, arguments = pickle.load(sys.stdin.buffer)
    pickle.dump(globals()[name](*arguments), sys.stdout.buffer)
