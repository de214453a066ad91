"""A made-up plant whose `temp` follows `flow` and `heat`, logged every ten minutes."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

NOISE = 0.2
BRIEF = {"members": 1, "hidden": 4, "window": 16, "l2": 1e-5, "updates": 15}


def plant(rows=400, seed=0, gain=1.0):
    rng = np.random.default_rng(seed)
    flow, heat = (
        np.repeat(rng.uniform(*span, rows), hold)[:rows] for span, hold in (((20, 60), 7), ((0, 10), 4))
    )
    temp = 50 + lfilter([0.25], [1, -0.75], 2 * gain * (heat - 5) - 0.4 * (flow - 40))
    time = pd.date_range("2024-03-13", periods=rows, freq="10min")
    log = pd.DataFrame({"flow": flow, "heat": heat, "temp": temp + NOISE * rng.standard_normal(rows)}).round(
        2
    )
    return log.assign(time=time)[["time", "flow", "heat", "temp"]]
