"""Two tanks in a row, with known constants. The upper level is not measured."""

import numpy as np
import pandas as pd
from scipy.integrate import odeint

from ftrnn import nn

DRAIN, INFLOW = 0.06, 4e-5  # the pump's speed is in thousands


def rates(upper, level, pump, inflow, drain, outlet):
    flow = drain * np.sqrt(upper)
    return {"upper": inflow * pump - flow, "level": flow - outlet * np.sqrt(level)}


TANKS = nn.Equations(
    rates,
    {
        "inflow": nn.Constant(3e-5),
        "drain": nn.Constant(0.1, positive=True),
        "outlet": nn.Constant(0.1, positive=True, per_system=True),
    },
    start={"upper": 4, "level": 4},
    bounds={"upper": (0, None), "level": (0, None)},
    step=10,
)


def tanks(outlet, rows, seed, first=(4, 4), drain=DRAIN):
    """The outlet and the drain may be given for each row."""
    rng = np.random.default_rng(seed)
    pump, states = rng.uniform(1500, 4500, rows).repeat(10)[:rows], [first]

    def slopes(state, _, *given):
        return [*rates(*state, *given).values()]

    for speed, *constants in np.broadcast(pump, drain, outlet):
        states.append(odeint(slopes, states[-1], [0, 10], (speed, INFLOW, *constants))[1])
    return pd.DataFrame({"pump": pump, "level": np.array(states)[:-1, 1] + 0.03 * rng.standard_normal(rows)})
