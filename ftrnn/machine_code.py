"""Whether this process can make and run machine code, and one warning if it cannot."""

import warnings

from ftrnn.errors import SpeedWarning

_failures: list[str] = []


def has_failed() -> bool:
    return bool(_failures)


def report_failure(error: BaseException) -> None:
    """Callers go on in NumPy. Only a process's first failure draws a warning."""
    _failures.append(" ".join(str(error).split()) or type(error).__name__)
    if len(_failures) == 1:
        warnings.warn(
            f"machine code cannot be made or loaded ({_failures[0]}), so loops run in NumPy. "
            "That gives the same results, more slowly.",
            SpeedWarning,
            stacklevel=2,
        )
