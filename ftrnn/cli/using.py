"""The commands that use a saved model: predict, score, similarity, info and export."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ftrnn.cli import groups
from ftrnn.cli.console import records, show, show_table
from ftrnn.cli.groups import Horizon, Json, ModelPath, Output, Plot, Reading, grouped
from ftrnn.cli.logs import Logs, is_named
from ftrnn.errors import InputError

if TYPE_CHECKING:
    from ftrnn.fleet.dataset import Named
    from ftrnn.fleet.estimators import FleetModel

Log = Annotated[str, Argument(metavar="LOG", help="PATH or NAME=PATH.")]


@grouped
def predict(
    model_path: ModelPath,
    log: Log,
    output: Output,
    reading: Reading,
    horizon: Horizon = None,
    interval: Annotated[
        float | None, Option(metavar="P", help="Add bands that hold this share, such as 0.9.")
    ] = None,
    plot: Plot = None,
) -> None:
    """Write a prediction for each row of a log."""
    groups.check_outputs([output, plot], [log, model_path])
    groups.check_plot(plot)
    import pandas as pd

    from ftrnn.data.tables import check_table_path, write_table
    from ftrnn.fleet.reports import predicted

    check_table_path(output)
    model = reading.open(model_path)
    layout, systems = model._model.layout, _systems([log], model, reading, need_targets=False)
    if plot is not None and len(systems) > 1:
        raise InputError("--plot draws one system, and this log has several.")
    parts = []
    for name, [table] in systems.items():
        values, run = predicted(model._model, table, name, horizon, interval)
        keys = table[[column for column in (reading.system_column, layout.time_column) if column is not None]]
        flags = pd.DataFrame({} if model._simulates else {"warmup": run.starting}, table.index)
        parts.append(pd.concat([keys, values, flags.add_suffix("_row" * ("warmup" in values))], axis=1))
    write_table(pd.concat(parts).sort_index(), output)
    show(f"wrote {sum(map(len, parts)):,} rows to {output}")
    if plot is not None:
        from ftrnn import plots

        index = table.index if layout.time_column is None else pd.Index(table[layout.time_column])
        measured = pd.DataFrame(run.measured, index, layout.targets)
        plots.save_figure(plots.prediction(values.set_axis(index), measured), plot)


@grouped
def score(
    model_path: ModelPath, logs: Logs, reading: Reading, horizon: Horizon = None, as_json: Json = False
) -> None:
    """Print each output's error on logs with labels, in its own units."""
    import pandas as pd

    model = reading.open(model_path)
    systems = _systems(logs, model, reading, need_targets=True)
    scores = {name: model.score(tables, name, horizon=horizon) for name, tables in systems.items()}
    table = pd.concat(scores, names=["system"]).reset_index()
    if as_json:
        print(json.dumps(records(table), indent=1))
    else:
        show_table(list(table), table.itertuples(index=False))


@grouped
def similarity(
    model_path: ModelPath, logs: Logs, reading: Reading, horizon: Horizon = None, plot: Plot = None
) -> None:
    """Print the error of each system's model on each log, in standard deviations."""
    groups.check_outputs([plot], [*logs, model_path])
    groups.check_plot(plot)
    model = reading.open(model_path)
    matrix = model.similarity(reading.read(logs, model), horizon=horizon)
    show_table(["model \\ data", *matrix.columns], matrix.itertuples())
    if plot is not None:
        from ftrnn import plots

        plots.save_figure(plots.similarity(matrix), plot)


def info(model_path: ModelPath) -> None:
    """Describe a model of any kind."""
    from ftrnn.loading import load

    for name, value in load(model_path).describe():
        show(f"{name}: {value}")


def export(
    model_path: ModelPath,
    output: Output,
    system: Annotated[str | None, Option(metavar="NAME", help="Needed if the model has several.")] = None,
    file_format: Annotated[
        str | None, Option("--format", help="numpy or c. Default: c for a .c file.")
    ] = None,
) -> None:
    """Write one system as a NumPy-only Python module, or as C99."""
    groups.check_outputs([output], [model_path])
    chosen = file_format or ("c" if Path(output).suffix in (".c", ".h") else "numpy")
    groups.open_fleet_model(model_path).export(output, system, format=chosen)
    show(f"saved: {output}")


def _systems(logs: list[str], model: "FleetModel", reading: Reading, need_targets: bool) -> "Named":
    """A model of one system takes any log that the user has not named."""
    unnamed = reading.system is None and reading.system_column is None and not any(map(is_named, logs))
    if unnamed and len(model.systems_) == 1:
        reading.system = model.systems_[0]
    systems = reading.read(logs, model, need_targets)
    if unnamed and (strangers := [name for name in systems if name not in model.systems_]):
        raise InputError(
            f'the log is taken for system "{strangers[0]}", after its file, but the model has: '
            f"{', '.join(model.systems_[:20])}. Name one with --system, or add it with `ftrnn adapt`."
        )
    return systems
