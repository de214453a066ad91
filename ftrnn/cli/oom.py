"""`ftrnn oom`: models of symbol sequences."""

import typer

app = typer.Typer(help="Models of symbol sequences.", no_args_is_help=True, rich_markup_mode=None)
