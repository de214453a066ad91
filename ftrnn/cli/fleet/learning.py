"""The commands that learn from logs: fit, adapt and compare."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ftrnn.cli.console import INTERRUPTED, Json, progress_bar, records, report, show, show_json, show_table
from ftrnn.cli.fleet.logs import Logs, Reading
from ftrnn.cli.fleet.models import editing, show_model
from ftrnn.cli.fleet.options import Horizon, Modelling, ModelPath, Running, Skip
from ftrnn.cli.grouping import grouped
from ftrnn.cli.outputs import STDOUT, Output, Plot, check_outputs, check_plot, destination
from ftrnn.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Descriptors = Annotated[
    Path | None, Option(metavar="PATH", help="A table of systems: a name, then numbers such as a rating.")
]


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
    descriptors: Descriptors = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue from an unfinished fit's checkpoints.")
    ] = False,
    skip_unusable: Skip = False,
    as_json: Json = False,
    plot: Plot = None,
) -> None:
    """Learn a soft sensor or a simulator from the logs of one system or of a fleet."""
    check_outputs([output, plot], [*logs, *reading.joined_paths, *filter(None, [descriptors])])
    running.check_logs(reading.named_paths(logs))
    check_plot(plot)
    model, weights = modelling.estimator(reading, running.seed, members=5), _weights(weight or [])
    folder = None if output == STDOUT else Path(f"{output}.checkpoints")
    with destination(output, "model", binary=True) as path:
        systems = reading.systems(logs, model, skip_unusable)
        if not as_json:
            _show_grouping(systems)
        if resume and not (folder and folder.is_dir()):
            report(f"there are no checkpoints for {output}; starting from the beginning.")
        with progress_bar("fit") as advance:
            model.fit(
                systems,
                weights=weights,
                descriptors=descriptors,
                skip_unusable=skip_unusable,
                progress=advance,
                checkpoints=folder,
                resume=resume,
                **reading.rows(model),
                **running.resources,
            )
        model.save(path)
        if folder and folder.is_dir():
            _tidy(folder, model.cut_short_)
        show_model(model, as_json, saved=output)
    if plot is not None:
        from ftrnn import plots

        plots.save_figure(plots.history(model.history_), plot)
    if model.interrupted_:
        raise typer.Exit(INTERRUPTED)


@grouped
def adapt(
    model_path: ModelPath,
    output: Output,
    reading: Reading,
    running: Running,
    logs: Annotated[
        list[str] | None,
        Argument(metavar="[LOG...]", help="PATH or NAME=PATH. With --descriptors, there may be none."),
    ] = None,
    descriptors: Descriptors = None,
    prior: Annotated[bool, Option(help="Shrink toward the fleet. Without it, the thesis's transfer.")] = True,
    update: Annotated[bool, Option("--update", help="Add the logs to what is known of each system.")] = False,
    skip_unusable: Skip = False,
    as_json: Json = False,
) -> None:
    """Add systems to a model, or replace their own fit. The others' predictions stay as they are."""
    if not (logs := logs or []) and descriptors is None:
        raise InputError("give a log, or --descriptors.")
    check_outputs([output], [*logs, *reading.joined_paths, *filter(None, [descriptors])])
    running.check_logs(reading.named_paths(logs))
    with editing(model_path, output) as (model, save):
        model = model.with_reading(**reading.given()).set_params(seed=running.seed)
        systems = reading.systems(logs, model, skip_unusable)
        if systems and not as_json:
            _show_grouping(systems)
        with progress_bar("adapt") as advance:
            model.adapt(
                systems,
                prior=prior,
                descriptors=descriptors,
                update=update,
                skip_unusable=skip_unusable,
                progress=advance,
                **reading.rows(model),
                **running.resources,
            )
        save(model)
        show_model(model, as_json, saved=output, only=model.adapted_)


@grouped
def compare(
    logs: Logs,
    target: Annotated[str, Option(metavar="NAME", help="The little-observed system.")],
    modelling: Modelling,
    reading: Reading,
    running: Running,
    seeds: Annotated[int, Option(help="Fits of each network.")] = 3,
    horizon: Horizon = None,
    skip_unusable: Skip = False,
    as_json: Json = False,
    plot: Plot = None,
) -> None:
    """Does sharing help? Test models on the last quarter of the target's labels."""
    check_outputs([plot], [*logs, *reading.joined_paths])
    running.check_logs(reading.named_paths(logs))
    check_plot(plot)
    estimator = modelling.estimator(reading, running.seed, members=3)
    import ftrnn

    systems = reading.systems(logs, estimator, skip_unusable)
    with progress_bar("compare") as advance:
        result = ftrnn.compare(
            estimator,
            systems,
            target,
            seeds=seeds,
            horizon=horizon,
            skip_unusable=skip_unusable,
            progress=advance,
            **reading.rows(estimator),
            **running.resources,
        )
    if as_json:
        show_json({**vars(result), "table": records(result.table)})
    else:
        show(f"{target}: {result.training_labels:,} labels to train on, then {result.test_labels:,} to test")
        table = result.table.assign(shares=result.table["shares"].map({True: "yes", False: "no"}))
        show_table(list(table), table.itertuples(index=False))
        show(result.verdict)
    if plot is not None:
        ftrnn.plots.save_figure(ftrnn.plots.comparison(result.table), plot)


def _show_grouping(systems: dict[str, list["pd.DataFrame"]] | Path) -> None:
    if isinstance(systems, Path):  # a folder is read only as it is worked on
        return
    rows = [(name, len(tables), f"{sum(map(len, tables)):,}") for name, tables in systems.items()]
    show_table(["system", "logs", "rows"], rows)


def _tidy(checkpoints: Path, cut_short: bool) -> None:
    """Only a whole fit, once saved, makes them needless."""
    from ftrnn.fleet.learn.checkpoints import discard

    if cut_short:
        report(f"--resume continues from {checkpoints}.")
    else:
        discard(checkpoints)


def _weights(pairs: list[str]) -> dict[str, float]:
    try:
        return {name: float(weight) for name, weight in (pair.rsplit("=", 1) for pair in pairs)}
    except ValueError:
        raise InputError(f"--weight takes NAME=NUMBER, not {' '.join(pairs)}.") from None


COMMANDS = (fit, adapt, compare)
