"""A user's `pytensor.function` of a gradient and a Gauss-Newton product, from an empty cache.

It is set beside the optimiser's own two, and beside the same graph as PyTensor's `scan` under Numba.
"""

import argparse
import os
import tempfile
import time

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt

from benchmarks.harness import Row, isolated, least_seconds, show
from ftrnn import nn
from ftrnn.optimize import Problem
from ftrnn.optimize.curvature import Linearisation
from ftrnn.optimize.objective import Objective

_WINDOWS, _STEPS, _UNITS = 1000, 15, 10


def measure(way: str) -> Row:
    rng, began = np.random.default_rng(0), time.process_time()
    net = nn.Simulator(5, 1, _UNITS, 2, transition=nn.Factored(_UNITS), drive=nn.Factored(1))
    first, inputs, targets, system = symbols = [pt.matrix(), *pt.tensor3s(2), pt.lvector()]
    run, parameters = net(first, inputs, system), net.parameters
    shapes = [(_WINDOWS, 5), (_WINDOWS, _STEPS, 1), (_WINDOWS, _STEPS, 5)]
    data = [*map(rng.standard_normal, shapes), np.arange(_WINDOWS) % 2]
    vectors = [rng.standard_normal(x.get_value().shape) for x in parameters]

    problem = Problem(symbols, run, nn.squared_error(targets))
    free = [x.type() for x in parameters]
    graphs = [*problem.gradient(parameters), *problem.gauss_newton(parameters, free)]
    mode = pytensor.compile.get_default_mode()
    function = pytensor.function(
        [*symbols, *free], graphs, mode.including("recurrence_as_scan") if way == "scan" else mode
    )
    results = function(*data, *vectors)
    compiling = time.process_time() - began

    objective = Objective(problem, parameters, np.float64)
    at, vector = objective.space.pack([x.get_value() for x in parameters]), objective.space.pack(vectors)
    tiles = list(objective.examples(data).draw(None, rng))

    def internal() -> list[np.ndarray]:
        model = Linearisation(objective, at, tiles)
        return [model.gradient()[1], model.gauss_newton(vector)]

    for theirs, ours in zip((results[: len(free)], results[len(free) :]), internal(), strict=True):
        np.testing.assert_allclose(objective.space.pack(theirs), ours, atol=1e-10)
    pairs = [
        (least_seconds(lambda: function(*data, *vectors), 3), least_seconds(internal, 3)) for _ in range(15)
    ]
    user, own = np.min(pairs, 0)
    return {
        "way": way,
        "compile s": compiling,
        "ms": 1e3 * user,
        "internal ms": 1e3 * own,
        "ratio": user / own,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ways", nargs="+", default=["ftrnn", "scan"], choices=["ftrnn", "scan"])
    for way in parser.parse_args().ways:
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update(
                PYTENSOR_FLAGS=f"base_compiledir={folder}", FTRNN_CACHE_DIR=folder, NUMBA_CACHE_DIR=folder
            )
            show(pd.DataFrame([isolated(measure, way)]).set_index("way"))


if __name__ == "__main__":
    main()
