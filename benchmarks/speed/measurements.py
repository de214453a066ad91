"""Measurements that run on any version of ftrnn. `trees.py` starts this file as a script."""

import pickle
import sys
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd

from ftrnn import DataWarning, SoftSensor

Logs = dict[str, list[pd.DataFrame]]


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


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)  # the tests go beyond the training range on purpose
    name, arguments = pickle.load(sys.stdin.buffer)
    pickle.dump(globals()[name](*arguments), sys.stdout.buffer)
