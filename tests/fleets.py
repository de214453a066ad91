"""Small fleets with known dynamics."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

QUICK = {"hidden": 4, "window": 12, "l2": 1e-5, "members": 2, "updates": 25}
QUICK_FLAGS = [text for name, value in QUICK.items() for text in (f"--{name}", value)] + ["--jobs", 1]
NOISE = 0.05


def heater(gain, rows, seed):
    """A first-order lag whose gain and offset vary together across the fleet."""
    rng = np.random.default_rng(seed)
    power, wind = rng.standard_normal((2, rows))
    heat = gain * lfilter([0.4], [1, -0.6], power) + 0.3 * np.tanh(wind) + 2 * gain
    return pd.DataFrame({"power": power, "wind": wind, "heat": heat + NOISE * rng.standard_normal(rows)})


def heaters():
    return {
        name: heater(gain, 600, at) for at, (name, gain) in enumerate({"a": 1.0, "b": 1.4, "c": 2.0}.items())
    }


def spring(stiffness, rows, seed):
    force, states = np.random.default_rng(seed).standard_normal(rows), np.zeros((rows, 2))
    for t in range(rows - 1):
        x, v = states[t]
        states[t + 1] = x + 0.2 * v, 0.8 * v + 0.2 * (force[t] - stiffness * x)
    return pd.DataFrame({"force": force, "x": states[:, 0], "v": states[:, 1]})


def springs():
    return {name: spring(k, 500, at) for at, (name, k) in enumerate({"a": 1.0, "b": 1.5, "c": 2.0}.items())}


def stamped(log):
    return log.assign(time=pd.date_range("2024-01-01", periods=len(log), freq="h"))
