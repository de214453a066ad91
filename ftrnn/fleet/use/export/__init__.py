"""One system of a model for another program. Every format is printed from the step's graph."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from ftrnn.errors import InputError
from ftrnn.fleet.model import Model
from ftrnn.fleet.use.export import c_source
from ftrnn.fleet.use.export.c_tracking import Tracking
from ftrnn.fleet.use.export.lowered import Lowered
from ftrnn.storage import StrPath, check_writable, replacing

# Each format's module, whose `files` gives what to write, and its precisions.
_FORMATS = {
    "numpy": ("numpy_module", ("float64",)),
    "c": ("c_source", ("float64", "float32")),
    "onnx": ("onnx_model", ("float64", "float32")),
    "casadi": ("casadi_function", ("float64",)),
}
_EXTRAS = ("onnx", "casadi")


def export(model: Model, system: str, format: str, precision: str, track: bool, path: StrPath) -> list[Path]:
    """The paths that were written."""
    if format not in _FORMATS:
        raise InputError(f"the format must be one of {', '.join(_FORMATS)}, not {format!r}.")
    module, precisions = _FORMATS[format]
    if precision not in precisions:
        raise InputError(f"the precision of {format} must be {' or '.join(precisions)}, not {precision!r}.")
    if format in _EXTRAS and find_spec(format) is None:
        raise InputError(f"this format needs the package {format}: pip install {format}.")
    if not track:
        files = import_module(f"{__name__}.{module}").files(Lowered.of(model, system, precision), Path(path))
    elif format == "c":
        tracking = Tracking(model, system, precision)
        files = c_source.files(
            Lowered.of(tracking.with_nudged_members(), system, precision), Path(path), tracking
        )
    else:
        raise InputError(f"only the format c can track, not {format}.")
    for target in files:
        check_writable(target)
    for target, content in files.items():
        with replacing(target) as scratch:
            scratch.write_bytes(content)
    return list(files)
