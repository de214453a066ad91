"""The linear peer that a model is shown beside: a ridge on the inputs and their moving means.

All values are standardised. A simulator's ridge also reads the state, and predicts its change.
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from ftrnn.data.record import Record
from ftrnn.data.scaling import Scaling


@dataclass(frozen=True)
class FleetRidge:
    spans: np.ndarray  # of the moving means, in steps; 1 is the input itself
    pooled: np.ndarray  # (features, outputs): the slopes that each system's are drawn toward
    pulls: np.ndarray  # (outputs,): how strongly, in labels


@dataclass(frozen=True)
class OwnRidge:
    weights: np.ndarray  # (1 + features, outputs): the intercept, then the slopes
    rmse: np.ndarray  # (outputs,): on labels that it had not learned, in the log's units; NaN without any


def moving_means(record: Record, scaling: Scaling, spans: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(*rows.shape, inputs * spans). In each episode they start from its first inputs."""
    starts = record.bounds[record.episode_of(rows)]
    found = np.empty((*rows.shape, record.inputs.shape[1], len(spans)))
    decays = 1 - 1 / spans
    kept = [decay ** (rows - starts) for decay in decays]
    for column, values in enumerate(record.inputs.T):
        values = (values - scaling.mean[column]) / scaling.spread[column]
        for at, decay in enumerate(decays):
            means = lfilter([1 - decay], [1, -decay], values)
            found[..., column, at] = means[rows] + kept[at] * (values[starts] - means[starts])
    return found.reshape(*rows.shape, record.inputs.shape[1] * len(spans))


def ridge_run(weights: np.ndarray, means: np.ndarray, first: np.ndarray | None) -> np.ndarray:
    """(runs, steps, outputs), from `means` (runs, steps, features) and a simulator's `first` states."""
    driven, of_state = np.split(weights[1:], [means.shape[2]])
    found = weights[0] + means @ driven
    if first is not None:
        state = first
        with np.errstate(all="ignore"):  # a run that diverges has an infinite error
            for step in range(means.shape[1]):
                state = found[:, step] = state + state @ of_state + found[:, step]
    return found
