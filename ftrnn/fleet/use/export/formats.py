"""The formats of an export, and the suffixes that stand for them."""

from dataclasses import dataclass
from pathlib import PurePath

from ftrnn.checks import check_choice
from ftrnn.errors import InputError

C_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".c++")  # these come with a header


@dataclass(frozen=True)
class Format:
    module: str  # its `files` gives what to write
    suffixes: tuple[str, ...]
    precisions: tuple[str, ...] = ("float64",)
    package: str | None = None  # the extra that it needs
    has_start_file: bool = False


FORMATS = {
    "numpy": Format("numpy_module", (".py", "")),
    "c": Format("c_source", (*C_SOURCES, ".h", ".hh", ".hpp", ".hxx", ".ino"), ("float64", "float32")),
    "onnx": Format("onnx_model", (".onnx",), ("float64", "float32"), "onnx", has_start_file=True),
    "casadi": Format("casadi_function", (".casadi",), package="casadi", has_start_file=True),
}


def chosen_format(name: str | None, path: PurePath) -> str:
    """The format of that `name`, or without one, that of the path's suffix."""
    if name is not None:
        check_choice("the format", name, FORMATS)
        return name
    for known, format in FORMATS.items():
        if path.suffix.lower() in format.suffixes:
            return known
    raise InputError(
        f"cannot write {path}: no format of export ends in {path.suffix}. "
        f"End the name in .py, .c, .h, .onnx or .casadi, or give --format: {', '.join(FORMATS)}."
    )
