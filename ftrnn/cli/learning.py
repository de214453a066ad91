"""The commands that learn from logs: fit, adapt and compare."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from ftrnn.cli import groups
from ftrnn.cli.console import progress_bar, records, report, show, show_table
from ftrnn.cli.groups import Horizon, Json, Modelling, ModelPath, Output, Plot, Reading, Running, grouped
from ftrnn.cli.logs import Logs
from ftrnn.errors import InputError

if TYPE_CHECKING:
    from ftrnn.fleet.dataset import Named

_INTERRUPTED = 130  # the shell's code for Ctrl-C


@grouped
def fit(
    logs: Logs,
    output: Output,
    modelling: Modelling,
    reading: Reading,
    running: Running,
    weight: Annotated[
        list[str] | None, Option(metavar="NAME=W", help="Scale a system's errors. Repeatable.")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue from an unfinished fit's checkpoints.")
    ] = False,
    plot: Plot = None,
) -> None:
    """Learn a soft sensor or a simulator from the logs of one system or of a fleet."""
    groups.check_outputs([output, plot], logs)
    groups.check_plot(plot)
    model = modelling.estimator(reading, running.seed, members=5)
    from ftrnn.fleet.checkpoints import discard

    systems, weights = reading.read(logs, model), _weights(weight or [])
    _show_grouping(systems)
    folder = Path(f"{output}.checkpoints")
    if not resume:
        discard(folder)
    elif not folder.is_dir():
        report(f"there are no checkpoints in {folder}; starting from the beginning.")
    with progress_bar("fit") as advance:
        model.fit(systems, weights=weights, checkpoints=folder, progress=advance, **running.resources)
    model.save(output)
    if not model.cut_short_:
        discard(folder)
    elif folder.is_dir():
        report(f"--resume continues from {folder}.")
    for name, value in [*model.describe(), ("saved", output)]:
        show(f"{name}: {value}")
    if plot is not None:
        from ftrnn import plots

        plots.save_figure(plots.history(model.history_), plot)
    if model.interrupted_:
        raise typer.Exit(_INTERRUPTED)


@grouped
def adapt(
    model_path: ModelPath,
    logs: Logs,
    output: Output,
    reading: Reading,
    running: Running,
    prior: Annotated[bool, Option(help="Shrink toward the fleet. Without it, the thesis's transfer.")] = True,
) -> None:
    """Add systems to a model, or replace their own fit. The others' predictions stay as they are."""
    groups.check_outputs([output], logs)
    model = reading.open(model_path).set_params(seed=running.seed)
    systems = reading.read(logs, model)
    _show_grouping(systems)
    with progress_bar("adapt") as advance:
        model.adapt(systems, prior=prior, progress=advance, **running.resources)
    model.save(output)
    facts = dict(model.describe())
    for name in systems:
        show(f"system {name}: {facts[f'system {name}']}")
    show(f"saved: {output}")


@grouped
def compare(
    logs: Logs,
    target: Annotated[str, Option(metavar="NAME", help="The little-observed system.")],
    modelling: Modelling,
    reading: Reading,
    running: Running,
    seeds: Annotated[int, Option(help="Fits of each network.")] = 3,
    horizon: Horizon = None,
    as_json: Json = False,
    plot: Plot = None,
) -> None:
    """Does sharing help? Test models on the last quarter of the target's labels."""
    groups.check_outputs([plot], logs)
    groups.check_plot(plot)
    estimator = modelling.estimator(reading, running.seed, members=3)
    from ftrnn.fleet import comparison

    systems = reading.read(logs, estimator)
    with progress_bar("compare") as advance:
        result = comparison.compare(
            estimator, systems, target, seeds=seeds, horizon=horizon, progress=advance, **running.resources
        )
    if as_json:
        print(json.dumps({**vars(result), "table": records(result.table)}, indent=1))
    else:
        show(f"{target}: {result.training_labels:,} labels to train on, then {result.test_labels:,} to test")
        table = result.table.assign(shares=result.table["shares"].map({True: "yes", False: "no"}))
        show_table(list(table), table.itertuples(index=False))
        show(result.verdict)
    if plot is not None:
        from ftrnn import plots

        plots.save_figure(plots.comparison(result.table), plot)


def _show_grouping(systems: "Named") -> None:
    rows = [(name, len(tables), f"{sum(map(len, tables)):,}") for name, tables in systems.items()]
    show_table(["system", "logs", "rows"], rows)


def _weights(pairs: list[str]) -> dict[str, float]:
    try:
        return {name: float(weight) for name, weight in (pair.rsplit("=", 1) for pair in pairs)}
    except ValueError:
        raise InputError(f"--weight takes NAME=NUMBER, not {' '.join(pairs)}.") from None
