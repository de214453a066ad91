"""`sample`."""

import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ftrnn.checks import check_count
from ftrnn.cli.console import Json, show, show_json, until_closed
from ftrnn.cli.oom.flags import Model, Seed, System
from ftrnn.errors import InputError

if TYPE_CHECKING:
    from ftrnn.oom import FileLayout, SequenceModel

_MOST_PRINTED = 5 * 10**7


def sample(
    model_path: Model,
    length: Annotated[
        int | None, Option(min=0, help="How many symbols, or steps with random actions.")
    ] = None,
    count: Annotated[int, Option(min=0, help="How many sequences, or whole strings of a language.")] = 1,
    actions: Annotated[
        str | None, Option(metavar="A,B,...", help="The actions to take, if controlled.")
    ] = None,
    system: System = None,
    as_json: Json = False,
    seed: Seed = 0,
) -> None:
    """Print random sequences from a model."""
    from ftrnn.cli.oom.models import open_fleet, open_model
    from ftrnn.oom import FileLayout, SequenceFleet

    model = open_model(model_path) if system is None else open_fleet(model_path)[system]
    if isinstance(model, SequenceFleet):
        raise InputError(
            f"{model_path} has a model for each system. Give --system NAME; ftrnn info lists them."
        )
    samples = _draw(model, length, count, actions, seed)
    if as_json:
        show_json(samples)
        return
    text = _as_text(samples, model.layout or FileLayout.suiting(model.alphabet), system)
    if sys.stdout.isatty():  # a terminal must not obey the symbols
        for line in text.split("\n")[:-1]:
            show(line)
    else:
        with until_closed(sys.stdout):
            sys.stdout.buffer.write(text.encode())


def _draw(
    model: "SequenceModel", length: int | None, count: int, actions: str | None, seed: int
) -> list[Any]:
    import numpy as np

    kind, rng = model.alphabet.kind, np.random.default_rng(seed)
    if actions is not None and kind != "controlled":
        raise InputError(f"--actions is for controlled models, and this one's kind is {kind}.")
    if kind == "language":
        if length is not None:
            raise InputError("a language's strings choose their own length. Give --count, not --length.")
        return model.sample_strings(count, rng)
    if actions is not None:
        spelt = {str(action): action for action in model.alphabet.actions}
        plan = [spelt.get(name.strip(), name) for name in actions.split(",")]
        if length not in (None, len(plan)):
            raise InputError(f"--length is {length}, but --actions lists {len(plan)}. Give one of them.")
        length = len(plan)
    if length is None:
        raise InputError("say how many symbols to draw, with --length.")
    check_count("--length times --count", max(length, 1) * count, 0, _MOST_PRINTED)
    if kind == "controlled":
        return [model.simulate(length if actions is None else plan, rng) for _ in range(count)]
    return [model.sample(length, rng) for _ in range(count)]


def _as_text(samples: list[Any], layout: "FileLayout", system: str | None) -> str:
    """One sequence a line or, for a model of an event log, a table with that log's columns."""
    if layout.format != "csv":
        separator = "" if layout.format in ("text", "fasta") else " "
        return "".join(separator.join(map(str, symbols)) + "\n" for symbols in samples)
    import pandas as pd

    from ftrnn.data.writing import write_table

    steps = [
        (case, *x) if isinstance(x, tuple) else (case, x) for case, xs in enumerate(samples, 1) for x in xs
    ]
    names = [layout.case_column or "case", *filter(None, [layout.action_column]), layout.event_column]
    table = pd.DataFrame(steps, columns=names)
    if not layout.case_column and len(samples) <= 1:
        table = table.iloc[:, 1:]
    if system is not None and layout.system_column:
        table.insert(0, layout.system_column, system, allow_duplicates=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sample.csv")
        write_table(table, path)
        return path.read_text("utf-8")
