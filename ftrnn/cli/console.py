"""Printing: results to stdout, progress and warnings to stderr. Users' text is never markup."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, TextIO

from typer import Option

Json = Annotated[bool, Option("--json", help="Print JSON.")]
INTERRUPTED = 130  # the shell's exit code for Ctrl-C


def plain(text: object) -> str:
    """Spell out control characters, which a terminal would otherwise obey."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


@contextmanager
def until_closed(stream: TextIO) -> Iterator[None]:
    """A reader that has seen enough, such as `head`, must not stop the work."""
    try:
        yield
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _print(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    with until_closed(stream):
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def show(line: str = "") -> None:
    _print(plain(line), sys.stdout)


def show_json(document: Any) -> None:
    _print(json.dumps(document, indent=1), sys.stdout)


def report(message: str) -> None:
    _print(plain(message), sys.stderr)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, the first to the left and the rest to the right; floats get four digits."""
    cells = [[f"{x:.4g}" if isinstance(x, float) else plain(x) for x in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *rest in cells:
        show("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip())


def records(table: Any) -> list[dict[str, Any]]:
    """A table's rows for JSON, which has null in place of what is not finite."""
    return json.loads(table.to_json(orient="records", double_precision=15))


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, str], None]]:
    """Yield `advance(fraction done, note)`. The bar is drawn only on a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(plain(title), total=1.0, note="")
        yield lambda fraction, note: bar.update(task, completed=fraction, note=plain(note))
