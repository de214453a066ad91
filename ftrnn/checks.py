"""Checks of settings, with the same wording everywhere."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from ftrnn.errors import InputError


def check_count(name: str, value: object, lowest: int, highest: int) -> None:
    if isinstance(value, bool) or not (isinstance(value, Integral) and lowest <= int(value) <= highest):
        raise InputError(f"{name} must be a whole number from {lowest:,} to {highest:,}, not {value!r}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def check_not_negative(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise InputError(f"{name} must be zero or positive, not {value!r}.")


def check_jobs(jobs: int) -> None:
    if jobs < 1 and jobs != -1:
        raise InputError(f"--jobs must be at least 1, or -1 for every core, not {jobs}.")
