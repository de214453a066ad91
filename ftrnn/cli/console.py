"""Printing: results to stdout, progress and warnings to stderr. Users' text is never markup."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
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


class Pace:
    """How far a job has come between its reports, and how long it has left, at its mean speed so far."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._began = clock, clock()
        self._done = self._stride = self._seconds = self._shown = 0.0

    def note(self, done: float) -> None:
        if done > self._done:
            self._done, self._stride, self._seconds = done, done - self._done, self._clock() - self._began

    @property
    def done(self) -> float:
        """It runs ahead of the last report by at most that report's own stride, and never goes back."""
        if self._seconds:
            expected = self._done * (self._clock() - self._began) / self._seconds
            self._shown = max(self._shown, min(expected, self._done + self._stride, max(self._done, 0.99)))
        return self._shown

    @property
    def left(self) -> str:
        if not (done := self.done):
            return ""
        seconds = round((self._clock() - self._began) * (1 - done) / done)
        return f"about {seconds // 60}:{seconds % 60:02} left"


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, str], None]]:
    """Yield `advance(fraction done, note)`. The bar is drawn only on a terminal."""
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    console, pace, latest = Console(stderr=True), Pace(), ""

    def advance(fraction: float, note: str) -> None:
        nonlocal latest
        pace.note(fraction)
        latest = note

    def line() -> Table:
        row = Table.grid(padding=(0, 1))
        row.add_row(Text(plain(title)), ProgressBar(1.0, pace.done, 30), Text(pace.left), Text(plain(latest)))
        return row

    with Live(console=console, transient=True, get_renderable=line) if console.is_terminal else nullcontext():
        yield advance
