"""A file's text, within the size limit."""

from ftrnn import text as decoding
from ftrnn.errors import InputError
from ftrnn.oom import limits
from ftrnn.storage import StrPath


def read_text(path: StrPath, encoding: str = "utf-8") -> str:
    """Every line ends in "\\n"."""
    return decoding.read_text(path, encoding, limits.MAX_FILE_BYTES)


def read_lines(path: StrPath, encoding: str = "utf-8") -> list[str]:
    text = read_text(path, encoding)
    return text.removesuffix("\n").split("\n") if text else []


def malformed(path: StrPath, line: int, problem: str) -> InputError:
    return InputError(f"{path}, line {line:,}: {problem}")
