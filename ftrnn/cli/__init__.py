"""The `ftrnn` command. Its modules import the numerical code late, so that `--help` is instant."""

import sys
import warnings
from collections.abc import Sequence

import typer

from ftrnn.cli import demo, learning, oom, using
from ftrnn.cli.console import report
from ftrnn.errors import DataWarning, InputError

app = typer.Typer(
    help="Learn models of dynamical systems from little data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_LEARNING = (demo.demo, learning.fit, learning.adapt, learning.compare)
for _command in (*_LEARNING, using.predict, using.score, using.similarity, using.info, using.export):
    app.command()(_command)
app.add_typer(oom.app, name="oom")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command and exit: 0 for success, 2 for bad input."""
    with warnings.catch_warnings():
        warnings.simplefilter("default", DataWarning)
        warnings.showwarning = lambda message, *_, **__: report(f"warning: {message}")
        try:
            app(arguments, prog_name="ftrnn")
        except (InputError, OSError) as error:
            report(f"error: {error}")
            sys.exit(2)
