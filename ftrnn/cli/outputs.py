"""The files that a command writes."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Option

from ftrnn.cli.console import report, until_closed
from ftrnn.errors import InputError

STDOUT = Path("-")
_STDOUT_DESCRIPTOR = 1


def _one_name_for_stdout(path: Path) -> Path:
    """/dev/stdout and its like mean the same as "-"."""
    from ftrnn.storage import descriptor_of

    return STDOUT if descriptor_of(path) == _STDOUT_DESCRIPTOR else path


Output = Annotated[
    Path,
    Option(
        "--output",
        "-o",
        metavar="PATH",
        callback=_one_name_for_stdout,
        help="The file to write; - is stdout.",
    ),
]
Plot = Annotated[Path | None, Option(metavar="PATH", help="Also draw a .png, .svg or .pdf.")]


def check_outputs(written: Sequence[Path | None], read: Sequence[str | Path]) -> None:
    """Before any work: each path can be written, and is neither an input nor another output."""
    from ftrnn.storage import check_writable

    taken = {Path(path).resolve() for x in read for path in (x, str(x).partition("=")[2])}
    for path in written:
        if path is not None and path != STDOUT:
            check_writable(path)
            if path.resolve() in taken:
                raise InputError(
                    f"cannot write {path}: this command also reads or writes it. Give another name."
                )
            taken.add(path.resolve())


def check_plot(path: Path | None) -> None:
    if path is not None:
        from ftrnn.plots import check_figure_path

        check_figure_path(path)


@contextmanager
def destination(output: Path, name: str, *, binary: bool = False) -> Iterator[Path]:
    """Yield the path to write. For "-" it is a scratch file called `name`, which then goes to stdout.

    Whatever the block prints goes to stderr in that case, so that stdout holds the file alone.
    """
    if _one_name_for_stdout(output) != STDOUT:
        with _reporting_interruption(output):
            yield output
        return
    if binary and sys.stdout.isatty():
        raise InputError("a model file is not text. Give -o a file name, or redirect stdout.")
    with tempfile.TemporaryDirectory() as folder:
        with _reporting_interruption(output), redirect_stdout(sys.stderr):
            yield Path(folder, name)
        with Path(folder, name).open("rb") as file, until_closed(sys.stdout):
            shutil.copyfileobj(file, sys.stdout.buffer)


@contextmanager
def _reporting_interruption(output: Path) -> Iterator[None]:
    """After Ctrl-C or SIGTERM, say so if the work is lost."""
    before = _identity(output)
    try:
        yield
    except KeyboardInterrupt:
        if _identity(output) == before:
            report("interrupted: nothing was saved" + (f", and {output} is as it was." if before else "."))
        raise


def _identity(path: Path) -> tuple[int, int] | None:
    """It changes when the file is replaced."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.is_file() else None
