"""The one folder of machine code, for the compiled loops and for Numba's functions.

A file is named for a digest of all that its code was made from, so it is never stale. It starts with a
checksum, so damage reads as a miss, and the file is then written again.
"""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_UNUSABLE = (OSError, RuntimeError)  # the second is raised for a user with no home


def folder() -> Path:
    if chosen := os.environ.get("FTRNN_CACHE_DIR"):
        return Path(chosen)
    base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache"
    return Path(base, "ftrnn")


def file_name(sources: str, suffix: str) -> str:
    """For code that follows from the text `sources` alone."""
    return hashlib.sha256(sources.encode()).hexdigest() + suffix


def read(name: str) -> bytes | None:
    """None unless the file is there and whole."""
    with suppress(*_UNUSABLE):
        content = (folder() / name).read_bytes()
        code = content[_CHECKSUM_BYTES:]
        if content[:_CHECKSUM_BYTES] == _checksum(name, code):
            return code
    return None


def write(name: str, code: bytes) -> None:
    """By renaming, so that processes can share the folder. Without a writable one, each compiles anew."""
    with suppress(*_UNUSABLE):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        scratch = folder() / f"{secrets.token_hex(8)}.part"
        try:
            scratch.write_bytes(_checksum(name, code) + code)
            scratch.replace(folder() / name)
        finally:
            scratch.unlink(missing_ok=True)


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()
