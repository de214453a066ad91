"""The commands that run a saved model on logs: predict, score, monitor and similarity."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from ftrnn.cli.console import Json, records, show, show_json, show_table
from ftrnn.cli.fleet.logs import Logs, Reading, stem_of
from ftrnn.cli.fleet.options import (
    Delay,
    Horizon,
    ModelPath,
    Sharing,
    Skip,
    Track,
    TrackedHorizon,
    open_model,
)
from ftrnn.cli.grouping import grouped
from ftrnn.cli.outputs import STDOUT, Output, Plot, check_outputs, check_plot, destination
from ftrnn.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from ftrnn.fleet.methods import FleetModel

State = Annotated[
    Path | None, Option(metavar="PATH", help="Carries what is known from run to run. It is made if missing.")
]
ALARM = 1  # the exit code


@grouped
def predict(
    model_path: ModelPath,
    logs: Logs,
    output: Output,
    reading: Reading,
    sharing: Sharing,
    track: Track = False,
    delay: Delay = 0,
    horizon: TrackedHorizon = None,
    interval: Annotated[
        float | None, Option(metavar="P", help="Add bands that hold this share, such as 0.9.")
    ] = None,
    state: State = None,
    skip_unusable: Skip = False,
    plot: Plot = None,
) -> None:
    """Write a prediction for each row of the logs, as one table."""
    _check_state(state)
    check_outputs([output, plot, state], [*logs, *reading.joined_paths, model_path])
    check_plot(plot)
    import pandas as pd

    import ftrnn
    from ftrnn.data.systems import system_by_system
    from ftrnn.data.writing import check_table_path, write_pieces
    from ftrnn.fleet.track import daily
    from ftrnn.fleet.track.log import Schedule
    from ftrnn.parallel import Workers

    def predicted(
        table: pd.DataFrame, given: Any, system: str | None, several: bool, skip: bool
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The table to write, and the details."""
        run = model.predict(given, system, **options, details=True, skip_unusable=skip).set_axis(table.index)
        if state is not None:
            is_new = ~run.pop(("flags", "seen")).eq(True).to_numpy()
            table, run = table[is_new], run[is_new]
        keys = [system_column if reading.system_column or several else None, columns.episode, columns.time]
        values, parts = run["predicted"], [table[[key for key in keys if key in table]], run["predicted"]]
        if isinstance(model, ftrnn.SoftSensor) or track:
            parts.append(run["flags"].eq(True).rename(columns=lambda name: name + "_row" * (name in values)))
        return pd.concat(parts, axis=1), run

    def piece(name: str, tables: list[pd.DataFrame]) -> pd.DataFrame:
        return predicted(_end_to_end(model, {name: tables}, reading), {name: tables}, None, True, False)[0]

    # The table is written before the state, so that no row is lost if the run is cut short.
    with ExitStack() as saving, destination(output, "predicted.csv") as path:
        check_table_path(path)
        model = open_model(model_path).with_reading(**reading.given())
        columns = model.columns()
        system_column = columns.system or "system"
        options = {
            "horizon": horizon,
            "interval": interval,
            "track": track,
            "delay": delay,
            **reading.rows(model),
        }
        if state is not None:
            schedule = Schedule.of(track, delay, horizon)
            options["state"] = saving.enter_context(daily.opened(state, model._fitted, schedule))
        if (folder := reading.folder(logs, model)) is not None:
            if plot is not None:
                raise InputError("--plot draws one system. Name its own folder, with --system.")
            workers = Workers() if state else Workers(**vars(sharing))
            reader = model._reader.over(**reading.rows(model), workers=workers)
            systems = reader.partitioned(folder, isinstance(model, ftrnn.Simulator), skip_unusable)
            pieces: Iterable = (x for _, x in system_by_system(systems, piece, skip_unusable))
        else:
            table, given, system = _to_predict(model, logs, reading, skip_unusable)
            owners = table[system_column].nunique() if system is None and system_column in table else 0
            if plot is not None and owners > 1:
                raise InputError("--plot draws one system, and these logs have several.")
            written, run = predicted(table, given, system, owners > 1, skip_unusable)
            pieces = [written]
        if state is not None and not any(map(len, pieces := list(pieces))) and path.is_file():
            show(f"no row is new, so {output} is as it was")
            return
        show(f"wrote {write_pieces(pieces, path):,} rows to {output}")
    if plot is not None and len(run):
        index = run.index if columns.time is None else pd.Index(written[columns.time])
        figure = ftrnn.plots.prediction(
            run["predicted"].set_axis(index), run["measured"].set_axis(index), tracked=track
        )
        ftrnn.plots.save_figure(figure, plot)


@grouped
def score(
    model_path: ModelPath,
    logs: Logs,
    reading: Reading,
    sharing: Sharing,
    track: Track = False,
    delay: Delay = 0,
    horizon: TrackedHorizon = None,
    interval: Annotated[
        float, Option(metavar="P", help="With --track: the share that bands should hold.")
    ] = 0.9,
    ridge: Annotated[
        bool, Option("--ridge", help="Add the error of a ridge regression on the same rows.")
    ] = False,
    skip_unusable: Skip = False,
    as_json: Json = False,
) -> None:
    """Print each output's error on logs with labels, in its own units."""
    model = open_model(model_path).with_reading(**reading.given())
    systems = _systems(model, logs, reading, skip_unusable)
    found = model.score(
        systems,
        horizon=horizon,
        track=track,
        delay=delay,
        interval=interval,
        ridge=ridge,
        **vars(sharing),
        skip_unusable=skip_unusable,
        **reading.rows(model),
    )
    _show(found.reset_index(), as_json)


@grouped
def monitor(
    model_path: ModelPath,
    logs: Logs,
    reading: Reading,
    sharing: Sharing,
    false_alarms: Annotated[
        float, Option(metavar="P", help="The share of sound logs that may raise an alarm.")
    ] = 0.01,
    state: State = None,
    report: Annotated[Path | None, Option(metavar="PATH", help="Also write an HTML page.")] = None,
    fail_on_alarm: Annotated[
        bool, Option("--fail-on-alarm", help=f"Exit with {ALARM} if a system has an alarm.")
    ] = False,
    skip_unusable: Skip = False,
    as_json: Json = False,
    plot: Plot = None,
) -> None:
    """Say which systems no longer behave like their model, since when, and by how much."""
    _check_state(state)
    check_outputs([plot, state, report], [*logs, *reading.joined_paths, model_path])
    check_plot(plot)
    model = open_model(model_path).with_reading(**reading.given())
    found = model.monitor(
        _systems(model, logs, reading, skip_unusable),
        false_alarms=false_alarms,
        state=state,
        **vars(sharing),
        skip_unusable=skip_unusable,
        **reading.rows(model),
    )
    table = found.table.reset_index()
    changes = records(found.changes.reset_index())
    if as_json:
        systems: dict[str, Any] = {x["system"]: x | {"changes": []} for x in records(table)}
        for change in changes:
            systems[change.pop("system")]["changes"].append(change)
        show_json(list(systems.values()))
    else:
        table = table.astype(object).assign(alarm=table["alarm"].map({True: "yes", False: "no"}))
        _show(table.where(table.notna(), ""), as_json)
        for line in [""] * bool(changes) + [f"{x['system']}: {x['text']}" for x in changes]:
            show(line)
    if report is not None:
        found.report(report)
    if plot is not None:
        from ftrnn import plots

        plots.save_figure(plots.monitoring(found.table, found.blocks), plot)
    if fail_on_alarm and found.table["alarm"].any():
        raise Exit(ALARM)


@grouped
def similarity(
    model_path: ModelPath,
    logs: Logs,
    reading: Reading,
    horizon: Horizon = None,
    skip_unusable: Skip = False,
    as_json: Json = False,
    plot: Plot = None,
) -> None:
    """Print the error of each system's model on each log, in standard deviations."""
    check_outputs([plot], [*logs, *reading.joined_paths, model_path])
    check_plot(plot)
    model = open_model(model_path).with_reading(**reading.given())
    matrix = model.similarity(
        reading.systems(logs, model, skip_unusable),
        horizon=horizon,
        skip_unusable=skip_unusable,
        **reading.rows(model),
    )
    if as_json:
        _show(matrix.unstack().swaplevel().rename("error").reset_index(), as_json)
    else:
        show_table(["model \\ data", *matrix.columns], matrix.itertuples())
    if plot is not None:
        from ftrnn import plots

        plots.save_figure(plots.similarity(matrix), plot)


def _check_state(state: Path | None) -> None:
    if state == STDOUT:
        raise InputError("the state is read and replaced, so --state needs a file.")


def _to_predict(
    model: "FleetModel", logs: list[str], reading: Reading, skip_unusable: bool
) -> tuple["pd.DataFrame", Any, str | None]:
    """The rows to write, end to end, with a column of systems; and the first two arguments of `predict`."""
    if len(logs) == 1 and not reading.named_paths(logs)[0][1].is_dir():
        [(system, source)] = reading.named_paths(logs)
        table = reading.read(model, source, need_outputs=False)
        if not system and model.columns().system not in table:
            system = _system_of_file(source, model)
        return _written(model, table, reading), table, system
    systems = _systems(model, logs, reading, skip_unusable, need_outputs=False)
    return _end_to_end(model, systems, reading), systems, None


def _end_to_end(
    model: "FleetModel", systems: dict[str, list["pd.DataFrame"]], reading: Reading
) -> "pd.DataFrame":
    import pandas as pd

    column = model.columns().system or "system"
    named = [
        _written(model, x, reading).assign(**{column: name}) for name, own in systems.items() for x in own
    ]
    return pd.concat(named, ignore_index=True)


def _written(model: "FleetModel", table: "pd.DataFrame", reading: Reading) -> "pd.DataFrame":
    from ftrnn.data.span import Span

    span = Span(reading.start, reading.end)
    return table[span.holds(table, model._fitted.layout)] if span else table


def _systems(
    model: "FleetModel", logs: list[str], reading: Reading, skip_unusable: bool, need_outputs: bool = True
) -> Any:
    only = model.systems_[0] if len(model.systems_) == 1 else None
    systems = reading.systems(logs, model, skip_unusable, fallback=only, need_outputs=need_outputs)
    if isinstance(systems, Path):
        return systems
    named_after_files = [x for name, x in reading.named_paths(logs) if not name and stem_of(x) in systems]
    if len(systems) == 1 and named_after_files:
        _system_of_file(named_after_files[0], model)
    return systems


def _show(table: "pd.DataFrame", as_json: bool) -> None:
    if as_json:
        show_json(records(table))
    else:
        show_table(list(table), table.itertuples(index=False))


def _system_of_file(path: Path, model: "FleetModel") -> str:
    """A model of one system takes any log that the user has not named."""
    if len(model.systems_) == 1:
        return model.systems_[0]
    if stem_of(path) not in model.systems_:
        raise InputError(
            f'the log is taken for system "{stem_of(path)}", after its file, but the model has: '
            f"{', '.join(model.systems_[:20])}. Name one with --system, or add it with `ftrnn adapt`."
        )
    return stem_of(path)


COMMANDS = (predict, score, monitor, similarity)
