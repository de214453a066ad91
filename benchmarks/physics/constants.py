"""How often 90 % intervals hold the true constants, on simulated fleets of heated rooms and of springs."""

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.integrate import odeint
from scipy.signal import lfilter

from benchmarks.harness import Row, show
from ftrnn import DataWarning, Simulator, SoftSensor, nn

_NINETY = 1.645  # standard errors
_SOURCES, _NEW, _ROWS, _FEW = 4, 3, 400, 80


def room(air: Any, wall: Any, drive: Any, **k: Any) -> dict[str, Any]:
    to_wall = k["contact"] * (air - wall)
    return {"air": k["heater"] * drive - k["leak"] * air - to_wall, "wall": to_wall / k["mass"]}


def spring(x: Any, v: Any, drive: Any, **k: Any) -> dict[str, Any]:
    return {"x": v, "v": k["gain"] * drive - k["stiffness"] * x - k["hardening"] * x**3 - k["damping"] * v}


# Each has its estimator, its measured columns and its equations. The constants are the fleets' typical ones.
PLANTS = {
    "rooms": (
        SoftSensor,
        ["air"],
        nn.Equations(
            room,
            {
                "heater": nn.Constant(0.3, per_system=True),
                "leak": nn.Constant(0.1, per_system=True, positive=True),
                "contact": nn.Constant(0.15, positive=True),
                "mass": nn.Constant(3.0, positive=True),
            },
            start={"air": 0, "wall": 0},
        ),
    ),
    "springs": (
        Simulator,
        ["x", "v"],
        nn.Equations(
            spring,
            {
                "stiffness": nn.Constant(1.0, per_system=True, positive=True),
                "damping": nn.Constant(0.4, per_system=True),
                "hardening": nn.Constant(0.3),
                "gain": nn.Constant(0.6),
            },
            start={"x": 0, "v": 0},
            step=0.25,
        ),
    ),
}
NOISES = ("white", "lasting", "disturbed")


def simulated(plant: str, noise: str, true: dict[str, Any], rows: int, rng: np.random.Generator) -> Any:
    """By SciPy's integrator. A constant may be given for each row.

    Lasting noise has a time constant of ten rows. A disturbance adds to the drive, unseen.
    """
    _, outputs, equations = PLANTS[plant]
    drive = rng.standard_normal(rows).repeat(rng.integers(1, 12, rows))[:rows]
    felt, states = drive + (noise == "disturbed") * 0.15 * rng.standard_normal(rows), np.zeros((rows, 2))

    constants = pd.DataFrame(true, range(rows)).to_dict("records")

    def slopes(state: np.ndarray, _: float, row: int) -> list[float]:
        return list(equations.rates(*state, felt[row], **constants[row]).values())

    for row in range(rows - 1):
        states[row + 1] = odeint(slopes, states[row], [0, equations.step], (row,))[1]
    kept = 0.9 * (noise == "lasting")
    errors = lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.standard_normal((rows + 100, 2)), 0)[100:]
    measured = pd.DataFrame(states + 0.05 * errors, columns=list(equations.start))
    return measured[outputs].assign(drive=drive)


def trials(plant: str, noise: str, seed: int) -> Iterator[Row]:
    """One fleet's constants: each one's error, and the width that the model gives it."""
    (estimator, outputs, equations), rng = PLANTS[plant], np.random.default_rng(seed)
    typical = {name: x.value * np.exp(0.3 * rng.standard_normal()) for name, x in equations.constants.items()}
    own = [name for name, x in equations.constants.items() if x.per_system]
    true = {
        f"{role} {at}": typical | {name: typical[name] * np.exp(0.2 * rng.standard_normal()) for name in own}
        for role, count in (("source", _SOURCES), ("adapted", _NEW))
        for at in range(count)
    }
    logs = {
        name: simulated(plant, noise, x, _ROWS if "source" in name else _FEW, rng) for name, x in true.items()
    }
    model = estimator(["drive"], outputs, architecture=equations, members=1)
    model.fit({name: log for name, log in logs.items() if "source" in name}, jobs=1)
    model.adapt({name: log for name, log in logs.items() if "adapted" in name}, jobs=1)
    for at, system in enumerate(true):
        for x in model.parameters(system).itertuples():
            if x.per_system or not at:
                yield {
                    "plant": plant,
                    "noise": noise,
                    "of": system.split()[0] if x.per_system else "shared",
                    "held": abs(x.value - true[system][x.Index]) < _NINETY * x.std,
                    "off": abs(x.value / true[system][x.Index] - 1),
                    "named": bool(x.confounded_with),
                }


def confounded(seed: int) -> dict[str, str]:
    """Rooms whose equations have each heater's power times a shared efficiency."""
    (_, outputs, equations), rng = PLANTS["rooms"], np.random.default_rng(seed)
    typical = {name: x.value for name, x in equations.constants.items()}
    fleet = [typical | {"heater": rng.uniform(0.2, 0.4)} for _ in range(_SOURCES)]
    logs = {str(at): simulated("rooms", "lasting", x, _ROWS, rng) for at, x in enumerate(fleet)}
    doubled = replace(
        equations,
        rates=lambda drive, efficiency, **rest: room(drive=efficiency * drive, **rest),
        constants={**equations.constants, "efficiency": nn.Constant(0.8)},
    )
    model = SoftSensor(["drive"], outputs, architecture=doubled, members=1).fit(logs, jobs=1)
    return model.parameters("0").query("confounded_with != ''")["confounded_with"].to_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleets", type=int, default=20, help="of each plant and noise")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    seeds = range(options.seed, options.seed + options.fleets)
    cases = [(plant, noise, seed) for plant in PLANTS for noise in NOISES for seed in seeds]
    table = pd.DataFrame(row for case in cases for row in trials(*case))
    held, off = (
        table.pivot_table(name, ["plant", "noise"], "of", how)
        for name, how in (("held", "mean"), ("off", "median"))
    )
    show(100 * pd.concat({"% held": held, "median % off": off}, axis=1))
    print(f"constants that were wrongly named as confounded: {table['named'].sum()} of {len(table)}")
    named = sum(confounded(x) == {"heater": "efficiency", "efficiency": "heater"} for x in seeds)
    print(f"fleets in which just the confounded pair was named: {named} of {len(seeds)}")


if __name__ == "__main__":
    main()
