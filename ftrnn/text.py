"""The one place where a user's file becomes text."""

import gzip
import io
import zlib
from pathlib import Path

from ftrnn.errors import InputError
from ftrnn.storage import StrPath


def check_file(path: StrPath) -> None:
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder. Name the files in it.")
    if not Path(path).exists():
        raise InputError(f"there is no file {path}.")


def read_text(path: StrPath, encoding: str, most_bytes: int, newline: str | None = None) -> str:
    """Gzipped if so named, and without a byte-order mark. `newline` is as for `open`."""
    check_file(path)
    too_large = f"{path} is over the limit of {most_bytes:,} bytes. Split it."
    if Path(path).stat().st_size > most_bytes:
        raise InputError(too_large)
    content = io.BytesIO()
    try:
        with (gzip.open if str(path).lower().endswith(".gz") else open)(path, "rb") as file:
            while content.write(file.read(2**24)):
                if content.tell() > most_bytes:
                    raise InputError(too_large)
        content.seek(0)
        text = io.TextIOWrapper(content, encoding, newline=newline).read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged: it is not a whole gzip file ({error}).") from error
    except LookupError:
        raise InputError(f'"{encoding}" is not a text encoding (--encoding). Try cp1252.') from None
    except UnicodeError as error:
        advice = "Give its --encoding, such as cp1252 or utf-16."
        raise InputError(f"{path} is not {encoding} text ({error}). {advice}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        advice = "The file is damaged, or needs --encoding, such as utf-16-le."
        raise InputError(f"{path}, line {line}: a zero byte. {advice}")
    return text.removeprefix("\ufeff")
