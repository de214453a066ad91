"""The error that a soft sensor makes after a log's first row, while its linear states are still unknown."""

import numpy as np

from ftrnn.data.splits import FOLDS
from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.learn.held_out import evenly
from ftrnn.fleet.model.dynamics import Dynamics
from ftrnn.fleet.model.hyperparameters import Hyperparameters

_RESTARTS = 128
_AGES = 24  # on a logarithmic scale
_TIME_CONSTANTS = 8  # after so many of the longest, no trace of a start is left


def cold_start_errors(dynamics: Dynamics, chosen: Hyperparameters, data: Dataset) -> np.ndarray:
    """(ages, 1 + outputs): steps since the start, and the standardised squared error that it then adds.

    The model is restarted at rows all through the sources' logs, beside a run that is not. Integrals never
    forget, so logs must start from one state for them, and they are left as they are.
    """
    outputs, record = data.record.outputs.shape[1], data.record
    if (linear := dynamics.linear) is None:
        return np.zeros((1, 1 + outputs))
    wide = data.widened(linear)
    windows = wide.windows(record.labelled, chosen.adaptation_frame, tiled=True)
    picked = evenly(len(windows), _RESTARTS)
    inputs, own = windows.inputs(picked), dynamics.weights.own_of(windows.systems[picked])
    logged, signals = np.split(inputs[:, -1], [dynamics.spec.inputs], 1)
    states = (signals - linear.offset) @ np.linalg.pinv(linear.readout)
    wrong = (dynamics.scalings.inputs.apply(logged) @ linear.start - states) * (linear.decay < 1)

    def last_outputs(age: float) -> np.ndarray:
        shifted = (
            inputs
            + np.pad((wrong * linear.decay**age) @ linear.readout, ((0, 0), (logged.shape[1], 0)))[:, None]
        )
        return dynamics.of_windows.run_each(own, shifted[:, 0], shifted)[:, :, -1].mean(0)

    ages, warm = np.geomspace(1, _TIME_CONSTANTS * chosen.memory, _AGES), last_outputs(np.inf)
    errors = np.array(
        [np.square((last_outputs(x) - warm) / dynamics.scalings.outputs.spread).mean(0) for x in ages]
    )
    errors[-1] = 0
    return np.column_stack([ages, np.maximum.accumulate(np.nan_to_num(errors)[::-1])[::-1]])


def starts_are_learned(data: Dataset, settling: int) -> bool:
    """Many short recordings teach a network how one starts, and its held-out errors include the starts."""
    lengths = np.diff(data.record.bounds)
    return len(lengths) >= FOLDS * len(data.names) and 4 * np.minimum(lengths, settling).sum() > lengths.sum()
