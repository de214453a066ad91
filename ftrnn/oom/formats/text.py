"""A file's text, within the size limit."""

import gzip
import io
import zlib
from pathlib import Path

from ftrnn.errors import InputError
from ftrnn.oom import limits
from ftrnn.storage import StrPath


def read_text(path: StrPath, encoding: str = "utf-8") -> str:
    """Gzipped if so named. Every line ends in "\\n", and a byte-order mark is dropped."""
    if not Path(path).exists() or Path(path).is_dir():
        raise InputError(f"there is no file {path}.")
    try:
        with (gzip.open if str(path).lower().endswith(".gz") else open)(path, "rb") as file:
            content = file.read(limits.MAX_FILE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}).") from error
    if len(content) > limits.MAX_FILE_BYTES:
        raise limits.TooLargeError(
            f"{path} holds over {limits.MAX_FILE_BYTES:,} bytes, the limit. Use a part."
        )
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read()
    except LookupError as error:
        raise InputError(f"{encoding!r} is not a text encoding (--encoding).") from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text ({error}). Name its encoding with --encoding."
        ) from error
    if "\0" in text:
        raise InputError(
            f"{path} holds NUL characters, so it is not {encoding} text. Try --encoding utf-16-le."
        )
    return text.removeprefix("\ufeff")


def read_lines(path: StrPath, encoding: str = "utf-8") -> list[str]:
    text = read_text(path, encoding)
    return text.removesuffix("\n").split("\n") if text else []


def malformed(path: StrPath, line: int, problem: str) -> InputError:
    return InputError(f"{path}, line {line:,}: {problem}")
