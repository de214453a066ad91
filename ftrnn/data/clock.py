"""Inputs that are made from the time stamps: where a step lies in the day, the week and the year."""

from collections.abc import Sequence

import numpy as np

_DAY = 86_400
# Each cycle's length, and a time at which one begins, in seconds since 1970. 5 January was a Monday.
CYCLES = {"day": (_DAY, 0), "week": (7 * _DAY, 4 * _DAY), "year": (31_556_952, 0)}


def clock_recipes(cycles: Sequence[str]) -> dict[str, str]:
    """Each input's name, and its formula in t, the seconds since 1970."""
    recipes: dict[str, str] = {}
    for cycle in cycles:
        length, origin = CYCLES[cycle]
        since = f"(t - {origin})" if origin else "t"
        recipes |= {f"clock_{cycle}_{wave}": f"{wave}(2 pi {since} / {length})" for wave in ("sin", "cos")}
        if cycle == "week":
            recipes["clock_weekend"] = "1 on Saturday and Sunday, else 0"
    return recipes


def clock_inputs(cycles: Sequence[str], seconds: np.ndarray) -> np.ndarray:
    """(times, inputs), in the order of `clock_recipes`."""
    columns = [np.empty((len(seconds), 0))]
    for cycle in cycles:
        length, origin = CYCLES[cycle]
        passed = (seconds - origin) % length
        columns += [wave(2 * np.pi * passed / length) for wave in (np.sin, np.cos)]
        if cycle == "week":
            columns.append(passed >= 5 * _DAY)
    return np.column_stack(columns)
