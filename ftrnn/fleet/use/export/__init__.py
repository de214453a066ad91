"""One system of a model for another program. Every format is printed from the step's graph."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from ftrnn.errors import InputError
from ftrnn.fleet.model.system import System
from ftrnn.fleet.use.export import c_source
from ftrnn.fleet.use.export.formats import FORMATS, chosen_format
from ftrnn.fleet.use.export.lowered import Lowered
from ftrnn.fleet.use.export.resolution import warn_if_too_coarse
from ftrnn.storage import StrPath, check_writable, replacing


def export(system: System, format: str | None, precision: str, track: bool, path: StrPath) -> list[Path]:
    """The paths that were written."""
    format = chosen_format(format, Path(path))
    chosen = FORMATS[format]
    if precision not in chosen.precisions:
        allowed = " or ".join(chosen.precisions)
        raise InputError(f"the precision of {format} must be {allowed}, not {precision!r}.")
    if chosen.package is not None and find_spec(chosen.package) is None:
        raise InputError(f"this format needs the package {chosen.package}: pip install {chosen.package}.")
    if not track:
        printer = import_module(f"{__name__}.{chosen.module}")
        files = printer.files(Lowered.of(system, precision), Path(path))
    elif format == "c":
        from ftrnn.fleet.use.export.c_tracking import Tracking  # it loads Numba

        tracking = Tracking(system, precision)
        files = c_source.files(Lowered.of(tracking.with_nudged_members(), precision), Path(path), tracking)
    else:
        raise InputError(f"only the format c can track, not {format}.")
    if precision == "float32":
        warn_if_too_coarse(system)
    for target in files:
        check_writable(target)
    for target, content in files.items():
        with replacing(target) as scratch:
            scratch.write_bytes(content)
    return list(files)
