"""Find the cycle that an output repeats, such as a day."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.ndimage import maximum_filter1d

from ftrnn.fleet.model import defaults

_LEAST_REPEATS = 8
_SHORTEST = 3  # steps between labels
_FINER = 4  # frequencies for each that a log can tell apart
_BAND = 64  # of those that it can, for the level of the background


def strongest_period(series: Sequence[tuple[np.ndarray, np.ndarray]]) -> float | None:
    """In steps, from pairs of rows and their values: the highest peak that stands clear of its background."""
    series = [(rows, values) for rows, values in series if len(rows) >= _SHORTEST * _LEAST_REPEATS]
    if not series:
        return None
    span = min(max(int(np.ptp(rows)) + 1 for rows, _ in series), defaults.NOISE_ROWS)
    spacing = np.median(np.concatenate([np.diff(rows) for rows, _ in series]))
    power = np.zeros(_FINER * span // 2 + 1)
    for rows, values in series:
        filled = np.interp(np.arange(rows[0], min(rows[-1] + 1, rows[0] + span)), rows, values)
        power += np.abs(np.fft.rfft((filled - filled.mean()) * np.hanning(len(filled)), _FINER * span)) ** 2
    # Bands are narrow at first, since the background falls steeply there.
    edges = np.unique(np.geomspace(_LEAST_REPEATS * _FINER / 2, len(power), _BAND // 2).astype(int))
    if len(edges) < 2:
        return None
    levels = [np.median(power[low:high]) for low, high in pairwise(edges)]
    at = np.arange(len(power))
    clear = power > defaults.CLEAR_PEAK * np.interp(at, (edges[1:] + edges[:-1]) / 2, levels)
    possible = (at >= _LEAST_REPEATS * _FINER) & (at * _SHORTEST * spacing <= _FINER * span)
    peaks = clear & possible & (power == maximum_filter1d(power, 4 * _FINER))
    return _FINER * span / int(np.argmax(power * peaks)) if peaks.any() else None
