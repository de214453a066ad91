"""Certified digits on NIST's nonlinear regressions, beside SciPy's Levenberg-Marquardt."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from scipy.optimize import least_squares

from benchmarks.harness import Row, show
from ftrnn import nn
from ftrnn.optimize import HessianFree, Problem, Settings

# Of the parameters, the predictor and the exponential function.
MODELS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "Misra1a": lambda b, x, exp: b[0] * (1 - exp(-b[1] * x)),
    "BoxBOD": lambda b, x, exp: b[0] * (1 - exp(-b[1] * x)),
    "Eckerle4": lambda b, x, exp: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "MGH09": lambda b, x, exp: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x, exp: b[0] * exp(b[1] / (x + b[2])),
    "Rat43": lambda b, x, exp: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Thurber": lambda b, x, exp: (
        (b[0] + x * (b[1] + x * (b[2] + x * b[3]))) / (1 + x * (b[4] + x * (b[5] + x * b[6])))
    ),
    "Bennett5": lambda b, x, exp: b[0] * (b[1] + x) ** (-1 / b[2]),
}
_CERTIFIED_DIGITS = 11


def measure(name: str, folder: Path, updates: int) -> list[Row]:
    text, model = (folder / f"{name}.dat").read_text(), MODELS[name]
    *starts, certified, _ = np.loadtxt(re.findall(r"^ *b\d+ *=(.*)", text, re.MULTILINE)).T
    y, x = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:]).T
    least = np.square(model(certified, x, np.exp) - y).sum()
    symbols, b = [pt.dvector(), pt.dvector()], nn.parameter(certified, "b")
    problem, rows = Problem(symbols, model(b, symbols[0], pt.exp), nn.squared_error(symbols[1])), []

    def digits(values: np.ndarray) -> float:
        return float(np.clip(-np.log10(np.abs(values / certified - 1).max() + 1e-300), 0, _CERTIFIED_DIGITS))

    for label, start in zip(("far", "near"), starts, strict=True):
        b.set_value(start)
        result = HessianFree(problem, [b], Settings(max_updates=updates)).fit([x, y])
        with np.errstate(all="ignore"):
            tight = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-15)
            peer = least_squares(
                lambda b: model(b, x, np.exp) - y, start, method="lm", max_nfev=10**5, **tight
            )
        ours = {"digits": digits(b.get_value()), "stop": result.stop.name, "updates": len(result.history)}
        excess = np.square(model(b.get_value(), x, np.exp) - y).sum() / least
        rows.append(
            {"problem": name, "start": label, **ours, "residual / least": excess, "SciPy": digits(peer.x)}
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--updates", type=int, default=Settings().max_updates)
    options = parser.parse_args()
    rows = [row for name in MODELS for row in measure(name, options.data_folder / "nist", options.updates)]
    show(pd.DataFrame(rows).set_index(["problem", "start"]))


if __name__ == "__main__":
    main()
