"""`ftrnn oom`: models of symbol sequences."""

import typer

from ftrnn.cli.oom.learning import adapt, compare, fit
from ftrnn.cli.oom.sampling import sample
from ftrnn.cli.oom.scoring import predict, score

app = typer.Typer(help="Models of symbol sequences.", no_args_is_help=True, rich_markup_mode=None)
for _command in (fit, adapt, predict, score, sample, compare):
    app.command()(_command)
