"""The `ftrnn` command. Its modules import the numerical code late, so that `--help` is instant."""

import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Annotated

import typer

from ftrnn import __version__
from ftrnn.cli import oom
from ftrnn.cli.console import report, show
from ftrnn.cli.fleet import demo, learning, models, using
from ftrnn.cli.fleet.cells import with_cell
from ftrnn.errors import DataWarning, InputError

app = typer.Typer(
    help="Learn models of dynamical systems from little data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
for _command in (*learning.COMMANDS, *using.COMMANDS, *models.COMMANDS):
    app.command()(with_cell(_command))
app.add_typer(oom.app, name="oom")


def _show_version(asked: bool) -> None:
    if asked:
        show(f"ftrnn {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command and exit: 0 for success, 2 for bad input."""
    with warnings.catch_warnings(), ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            # A scheduler's or a shutdown's SIGTERM saves the best model, as Ctrl-C does.
            usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, usual)
        warnings.simplefilter("default", DataWarning)
        warnings.showwarning = lambda message, *_, **__: report(f"warning: {message}")
        try:
            app(arguments, prog_name="ftrnn")
        except (InputError, OSError) as error:
            report(f"error: {error}")
            sys.exit(2)
        except MemoryError as error:
            report(f"error: out of memory ({str(error) or 'no detail'}). Use fewer rows or a smaller model.")
            sys.exit(2)
