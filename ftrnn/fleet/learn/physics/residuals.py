"""How a fit's errors follow one another, and what that adds to the covariance of its parameters.

Least squares takes errors to be independent. Two estimates show how much more its gradient varies. The
fleet's autocorrelation serves a short log. The gradients of a system's long stretches of labels (Bell and
McCaffrey, 2002) also catch errors that grow with the signal, or last longer than the fleet's usually do.
Each `Linear` here has errors of about unit size.
"""

from collections.abc import Iterable

import numpy as np
from scipy.signal import fftconvolve

from ftrnn.fleet.model import physical_defaults as defaults
from ftrnn.fleet.model.linear import Linear

_LEAST_UNABSORBED = 0.05  # of a stretch's errors, so that one that decides a constant alone stays finite
_QUIET_LAGS = 5


def autocorrelation(systems: Iterable[Linear], outputs: int) -> np.ndarray:
    """(lags, outputs, outputs): of an error with a later one. It is tapered as by Politis (2003)."""
    products, counts = np.zeros((2, defaults.MAX_LAG + 1, outputs, outputs))
    for linear in (x for x in systems if len(x.errors)):
        for sums, values in ((products, linear.errors), (counts, np.ones_like(linear.errors))):
            series = _in_time(linear, values, outputs, len(sums))
            for at in range(outputs):
                found = fftconvolve(series, series[::-1, at, None], axes=0)[len(series) - 1 :][: len(sums)]
                sums[: len(found), at] += found
    counts = counts.round()
    found, lags = products / counts.clip(1), np.flatnonzero(counts.any((1, 2)))
    is_clear = (np.abs(found) * np.sqrt(counts) > defaults.CLEAR_CORRELATION).any((1, 2))[lags]
    quiet = (at for at in range(len(lags)) if not is_clear[at + 1 : 2 * at + _QUIET_LAGS].any())
    last = lags[next(quiet)]
    taper = (2 - np.arange(len(found)) / (last + 0.5)).clip(0, 1)
    return (found * taper[:, None, None])[: 2 * last + 1]


def excess(
    linear: Linear, covariance: np.ndarray, correlation: np.ndarray, by_first: np.ndarray
) -> np.ndarray:
    """What to add to the `covariance` that the parameters would have under independent errors.

    `by_first` (labels, measured states) is how the noise of a window's first row reaches its errors.
    """
    if not len(linear.errors):
        return 0 * covariance
    scales = np.sqrt(covariance.diagonal())
    variances, axes = np.linalg.eigh(covariance / np.outer(scales, scales))
    root = scales[:, None] * axes * np.sqrt(variances.clip(0))
    jacobian = linear.jacobian @ root
    independent = jacobian.T @ jacobian
    starts = np.flatnonzero(np.diff(linear.rows - linear.ahead, prepend=-np.inf))
    known = independent.copy()
    for slopes in by_first.T:
        shifts = np.add.reduceat(slopes[:, None] * jacobian, starts)
        known += shifts.T @ shifts
    # Either estimate may look calm by chance, so the largest counts in each direction.
    found = _larger(_larger(known, _by_lags(linear, jacobian, correlation)), _by_blocks(linear, jacobian))
    return root @ (found - independent) @ root.T


def _by_lags(linear: Linear, jacobian: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    series = _in_time(linear, jacobian, correlation.shape[1], len(correlation))
    half = np.concatenate([correlation[:1] / 2, correlation[1:]])
    carried = sum(
        fftconvolve(series[:, at, None], half[:, at, :, None], axes=0)[: len(series)]
        for at in range(half.shape[1])
    )
    found = np.tensordot(carried, series, ([0, 1], [0, 1]))
    return found + found.T


def _by_blocks(linear: Linear, jacobian: np.ndarray) -> np.ndarray:
    label = np.unique(linear.rows, return_inverse=True)[1]
    blocks, scores = label * defaults.BLOCKS // (label[-1] + 1), []
    for block in np.unique(blocks):
        slopes, errors = jacobian[blocks == block], linear.errors[blocks == block]
        # The fit has absorbed a share of the block's errors: its leverage.
        leverages, axes = np.linalg.eigh(slopes.T @ slopes)
        scores.append(axes @ (errors @ slopes @ axes / np.sqrt((1 - leverages).clip(_LEAST_UNABSORBED))))
    return np.transpose(scores) @ scores


def _larger(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    values, axes = np.linalg.eigh(other - one)
    return one + (axes * values.clip(0)) @ axes.T


def _in_time(linear: Linear, values: np.ndarray, outputs: int, longest_gap: int) -> np.ndarray:
    """(steps, outputs, ...), with zero where there is no label. Longer gaps are shortened."""
    steps = np.cumsum(np.diff(linear.rows, prepend=linear.rows[0]).clip(0, longest_gap))
    series = np.zeros((steps[-1] + 1, outputs, *values.shape[1:]))
    series[steps, linear.outputs] = values
    return series
