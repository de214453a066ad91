"""The addition problem of Martens and Sutskever (2011): give the sum of a sequence's two marked numbers.

One mark lies in the first tenth, and the other before the middle. A sum is wrong if it is off by over 0.04,
and the problem is solved once under 1 % of the test sums are wrong. Training stops at half that share of
the validation sums.
"""

import argparse
import time

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt

from benchmarks.harness import Journal, Row, show
from ftrnn import nn
from ftrnn.optimize import HessianFree, Problem, Settings, Update

_TOLERANCE, _WRONG_SHARE = 0.04, 0.01
_UNITS = {"RNN": 24, "GRU": 8}
_SETTINGS = Settings(
    max_updates=10**6, patience=10**6, gradient_batch=512, max_batch=1024, validation_batch=500
)


def sequences(count: int, steps: int, rng: np.random.Generator) -> list[np.ndarray]:
    inputs, rows = np.zeros((count, steps, 2)), np.arange(count)
    inputs[..., 0] = rng.random((count, steps))
    for low, high in ((0, steps // 10), (steps // 10, steps // 2)):
        inputs[rows, rng.integers(low, high, count), 1] = 1
    return [inputs, inputs.prod(2).sum(1, keepdims=True)]


def measure(cell: str, steps: int, seed: int, seconds: float) -> Row:
    rng, x, y = np.random.default_rng(seed), pt.tensor3(), pt.matrix()
    net = (nn.Sensor if cell == "RNN" else nn.GRU)(2, 1, _UNITS[cell], rng=rng)
    training, validation, test = (sequences(count, steps, rng) for count in (20_000, 2000, 2000))
    last = net(x).outputs[:, -1]
    predict, began = pytensor.function([x], last, mode="FAST_COMPILE"), time.process_time()

    def wrong_share(inputs: np.ndarray, sums: np.ndarray) -> float:
        return float(np.mean(np.abs(predict(inputs) - sums) > _TOLERANCE))

    def done(update: Update) -> bool:
        may_be_solved = np.sqrt(2 * update.validation) < _TOLERANCE / 2  # counting costs a further pass
        is_solved = may_be_solved and wrong_share(*validation) < _WRONG_SHARE / 2
        return is_solved or time.process_time() - began > seconds

    optimizer = HessianFree(Problem([x, y], last, nn.squared_error(y)), net.parameters, _SETTINGS)
    result = optimizer.fit(training, validation, rng=rng, callback=done)
    spent, wrong = time.process_time() - began, wrong_share(*test)
    return {
        "solved": wrong < _WRONG_SHARE,
        "wrong": wrong,
        "updates": len(result.history),
        "seconds": spent,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, nargs="+", default=[30, 100])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=60.0)
    options, journal = parser.parse_args(), Journal("addition")
    rows = [
        journal.measured(
            {"cell": cell, "steps": steps, "seed": seed, "budget": options.seconds},
            *(measure, cell, steps, seed, options.seconds),
        )
        for seed in range(options.seeds)
        for cell in _UNITS
        for steps in options.steps
    ]
    show(pd.DataFrame(rows).set_index(["cell", "steps", "seed"]).sort_index())


if __name__ == "__main__":
    main()
