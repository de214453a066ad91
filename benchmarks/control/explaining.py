"""`explain` after a default fit, on plants with two lags, a dead time, a disturbance and an idle input."""

import argparse
from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd
from scipy import signal

from benchmarks.harness import Row, show
from ftrnn import SoftSensor

_ROWS, _NOISE = 4000, 0.05  # the noise is a share of the output's deviation


@dataclass(frozen=True)
class Plant:
    """Its fields are named as `explain` names them. Times are in steps."""

    gain: float
    time_constant: float
    second_time_constant: float
    dead_time: int

    def log(self, rng: np.random.Generator) -> pd.DataFrame:
        """Each input jumps to a random level, about once in a time constant."""
        stretches = np.cumsum(rng.random((3, _ROWS)) < 1 / self.time_constant, 1)
        heat, draught, idle = (rng.uniform(-1, 1, _ROWS + 1)[x] for x in stretches)
        lags = np.polymul([self.time_constant, 1], [self.second_time_constant, 1])
        delayed = np.pad(heat, (self.dead_time, 0))[:_ROWS]
        output = self.gain * (_lagged(delayed, lags) - 0.3 * _lagged(draught, [self.second_time_constant, 1]))
        noisy = output + _NOISE * output.std() * rng.standard_normal(_ROWS)
        return pd.DataFrame({"heat": heat, "draught": draught, "idle": idle, "y": noisy})


PLANTS = (Plant(1.5, 6, 2, 2), Plant(-2, 10, 4, 5), Plant(3, 20, 5, 8), Plant(0.5, 40, 15, 12))


def _lagged(values: np.ndarray, denominator: object) -> np.ndarray:
    numerator, discrete, _ = signal.cont2discrete(([1], denominator), 1, "zoh")
    return signal.lfilter(numerator[0], discrete, values)


def measure(plant: Plant, seed: int) -> Row:
    log = plant.log(np.random.default_rng(seed))
    found = SoftSensor(["heat", "draught", "idle"], ["y"], seed=seed).fit(log, jobs=1).explain(log)
    heat = found.effects.set_index("input").loc["heat"]
    errors = {f"{name}, % off": 100 * (heat[name] / true - 1) for name, true in list(vars(plant).items())[:3]}
    return {
        "plant": astuple(plant),
        "seed": seed,
        **errors,
        "dead time": heat["dead_time"],
        "last": found.effects["input"].iloc[-1],
        "warnings": len(found.warnings),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    show(pd.DataFrame(measure(plant, seed) for plant in PLANTS for seed in range(parser.parse_args().seeds)))


if __name__ == "__main__":
    main()
