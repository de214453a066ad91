"""The model file: a zip of one JSON document and NumPy arrays, with no pickle."""

import hashlib
import io
import json
import math
import os
import secrets
import shutil
import stat
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import filelock
import numpy as np

from ftrnn.errors import InputError, ModelFileError

FORMAT_VERSION = 3
MAX_UNPACKED_BYTES = 4 * 2**30
MAX_DOCUMENT_BYTES = 64 * 2**20
_DOCUMENT = "model.json"
_LOCK_SECONDS = 30
_MAX_LINKS = 40  # as many as Linux follows

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Stored:
    """The contents of a model file. `kind` says which class reads the rest."""

    kind: str
    description: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray]
    version: int = 1  # the oldest format that holds these contents


def descriptor_of(path: StrPath) -> int | None:
    """The number of the open file that a name such as /dev/stdout or /dev/fd/3 stands for."""
    folders = {os.path.realpath(x) for x in ("/dev/fd", "/proc/self/fd")}
    link = Path(path)
    for _ in range(_MAX_LINKS):
        if link.name.isdecimal() and os.path.realpath(link.parent) in folders:
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


def is_stream(path: StrPath) -> bool:
    """A pipe, a device or a file that the shell has opened is written to, and never replaced."""
    return descriptor_of(path) is not None or (Path(path).exists() and not Path(path).is_file())


def check_writable(path: StrPath) -> None:
    """Refuse an output path before the work that would fill it."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"cannot write {target}: it is a folder. Give a file name.")
    if descriptor_of(target) is not None:
        if not target.exists():
            raise InputError(f"cannot write {target}: it is not open.")
        return
    folder = Path(os.path.realpath(target)).parent if target.is_symlink() else target.parent
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"cannot write {target}: permission denied.")
    if is_stream(target):
        return
    if not folder.is_dir():
        raise InputError(f"cannot write {target}: the folder {folder} does not exist.")
    if not os.access(folder, os.W_OK | os.X_OK) or _is_protected(target, folder):
        raise InputError(
            f"cannot write {target}: permission denied in the folder {folder.resolve()}, "
            "where a new file would take its place. Give a path in another folder."
        )


def _is_protected(target: Path, folder: Path) -> bool:
    """In a sticky folder such as /tmp, only an owner or root may replace a file."""
    if not (folder.stat().st_mode & stat.S_ISVTX and target.exists()):
        return False
    return os.geteuid() not in (0, target.stat().st_uid, folder.stat().st_uid)


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block completes."""
    check_writable(path)
    if (descriptor := descriptor_of(path)) is not None:
        # Opening the name again would erase a file that the shell has opened to append to.
        with tempfile.TemporaryDirectory() as folder:
            yield (scratch := Path(folder, "contents"))
            sys.stdout.flush()
            with scratch.open("rb") as source, open(descriptor, "wb", closefd=False) as stream:
                shutil.copyfileobj(source, stream)
        return
    if is_stream(path):
        yield Path(path)
        return
    target = Path(path).resolve()
    # The name comes last, so that writers which go by the suffix still can.
    scratch = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        if target.exists():  # before the first byte, so that private contents are never readable
            scratch.touch(0o600)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"cannot write ({error.strerror or error})", os.fspath(path)) from error
    finally:
        scratch.unlink(missing_ok=True)


def fingerprint(path: StrPath) -> bytes | None:
    """Of a file's contents, for `unchanged`."""
    if is_stream(path) or not Path(path).exists():
        return None
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@contextmanager
def unchanged(path: StrPath, seen: bytes | None) -> Iterator[None]:
    """Run a block that replaces `path`, unless that has changed since its fingerprint was `seen`."""
    if is_stream(path):
        yield
        return
    try:
        with _locked(Path(f"{Path(path).resolve()}.lock")):
            if fingerprint(path) != seen:
                raise InputError(f"{path} has changed since this command began, and is kept. Run it again.")
            yield
    except filelock.Timeout:
        raise InputError(f"another command is still writing {path}. Run this one again after it.") from None


@contextmanager
def _locked(lock: Path) -> Iterator[None]:
    """By the operating system's lock, which ends with its process. A file that is left blocks nobody."""
    while True:
        with lock.open("a") as opened, filelock.FileLock(lock, timeout=_LOCK_SECONDS):
            # The last holder removes the file, and a lock on a removed file keeps nobody out.
            if _is_at(opened, lock):
                try:
                    yield
                finally:
                    with suppress(OSError):  # Windows removes no open file
                        lock.unlink()
                return


def _is_at(file: IO[str], path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def write(path: StrPath, stored: Stored) -> None:
    with replacing(path) as scratch:
        _pack(scratch, stored)


def to_bytes(stored: Stored) -> bytes:
    """The file's contents. A pickle that holds them does not depend on where classes are defined."""
    _pack(buffer := io.BytesIO(), stored)
    return buffer.getvalue()


def read(path: StrPath) -> Stored:
    if not Path(path).is_file():
        raise ModelFileError(f"there is no model file at {path}.")
    return _unpack(path, path)


def from_bytes(content: bytes) -> Stored:
    return _unpack(io.BytesIO(content), "the pickled model")


def _pack(file: Path | IO[bytes], stored: Stored) -> None:
    document = {"format": "ftrnn", "version": stored.version, "kind": stored.kind, "arrays": [*stored.arrays]}
    text = json.dumps({**document, "description": stored.description}, indent=1, allow_nan=False)
    with zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo carries a fixed date, so equal models give equal files.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for name, array in stored.arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), version=(1, 0), allow_pickle=False)


def _unpack(file: StrPath | IO[bytes], path: StrPath) -> Stored:
    with interpreting(path), zipfile.ZipFile(file) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > MAX_UNPACKED_BYTES or archive.getinfo(_DOCUMENT).file_size > MAX_DOCUMENT_BYTES:
            raise ModelFileError(
                f"{path} declares {unpacked:,} bytes; the limits are {MAX_UNPACKED_BYTES:,} "
                f"in all and {MAX_DOCUMENT_BYTES:,} for the description."
            )
        document = json.loads(archive.read(_DOCUMENT))
        if document["format"] != "ftrnn":
            raise ValueError("another program's format")
        if document["version"] > FORMAT_VERSION:
            raise ModelFileError(
                f"{path} has format version {document['version']}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade ftrnn."
            )
        # The zip's directory has no checksum, so damage there could hide an array that was not listed here.
        arrays = {name: _read_array(archive, archive.getinfo(f"{name}.npy")) for name in document["arrays"]}
        return Stored(str(document["kind"]), dict(document["description"]), arrays, document["version"])


@contextmanager
def interpreting(path: StrPath) -> Iterator[None]:
    """Report whatever goes wrong while making sense of a file's contents as damage to that file."""
    try:
        yield
    except ModelFileError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        RuntimeError,
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
        OverflowError,
    ) as error:
        raise ModelFileError(f"{path} is damaged or is not an ftrnn model ({error}).") from error


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    # Reading all the bytes first checks their CRC, and allocates only what the file really holds.
    content = io.BytesIO(archive.read(member))
    np.lib.format.read_magic(content)
    shape, _, dtype = np.lib.format.read_array_header_1_0(content)
    if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != member.file_size - content.tell():
        raise ValueError(f"{member.filename} does not hold the numbers it declares")
    content.seek(0)
    return np.lib.format.read_array(content, allow_pickle=False)
