"""Outputs whose labels call for --transform or --bounds."""

import warnings

import numpy as np
import pandas as pd

from ftrnn.data.layout import Layout
from ftrnn.data.record import Record
from ftrnn.errors import DataWarning

_RESTING = 0.1  # the share of labels at an end
_SKEWED = 2.0  # that of an exponential distribution
_USUAL = 0.995  # a few spikes beyond this quantile are no reason for a transform


def offer_output_flags(record: Record, layout: Layout) -> None:
    """Skew is the median system's, since systems of unlike size would skew any fleet."""
    settled = {x[0] for x in (*layout.transform, *layout.bounds)}
    for name, column in zip(layout.outputs, record.outputs.T, strict=True):
        known = ~np.isnan(column)
        if name in settled or not known.any():
            continue
        values = column[known]
        low, high = values.min(), values.max()
        causes, flags = [], []
        ends = [f"{end:.10g}" if _rests_at(values, end) else "" for end in (low, high)]
        if any(ends):
            share = np.isin(values, [x for x, text in zip((low, high), ends, strict=True) if text]).mean()
            causes.append(f"rests at {' or '.join(filter(None, ends))} in {share:.0%} of its labels")
            flags.append(f"--bounds {name}={':'.join(ends)} keeps predictions from passing that")
        usual = pd.Series(values.clip(max=np.quantile(values, _USUAL)))
        if low >= 0 and usual.groupby(record.systems[known]).skew().median() > _SKEWED:
            causes.append("is very skewed")
            flags.append(f"--transform {name}=sqrt{' (or log)' * bool(low > 0)} learns on a more even scale")
        if causes:
            message = f'output "{name}" {", and ".join(causes)}. {"; ".join(flags)}.'
            warnings.warn(message, DataWarning, stacklevel=3)


def _rests_at(values: np.ndarray, end: float) -> bool:
    """A coarse sensor has many labels at each of its values, and so at its ends too."""
    others = values[values != end]
    count = len(values) - len(others)
    if not len(others) or count < _RESTING * len(values):
        return False
    return count > 2 * int(np.count_nonzero(others == others[np.abs(others - end).argmin()]))
