"""The command that shows whether a model makes physical sense."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ftrnn.cli.console import Json, records, report, show, show_json, show_table
from ftrnn.cli.fleet.logs import Reading
from ftrnn.cli.fleet.options import ModelPath, open_model
from ftrnn.cli.grouping import grouped
from ftrnn.cli.outputs import Plot, check_outputs, check_plot
from ftrnn.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from ftrnn.fleet.methods import FleetModel
    from ftrnn.fleet.use.explain import Explanation


@grouped
def explain(
    model_path: ModelPath,
    reading: Reading,
    logs: Annotated[
        list[str] | None,
        Argument(metavar="[LOG]...", help="Of one system. They add the residuals and feedback."),
    ] = None,
    at: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Set the operating point. Repeatable. Default: means."),
    ] = None,
    steps: Annotated[int | None, Option(help="The responses' length. Default: until they settle.")] = None,
    as_json: Json = False,
    plot: Plot = None,
) -> None:
    """Print a system's gains, time constants and dead times, and each input's importance."""
    check_outputs([plot], [*(logs or []), *reading.joined_paths, model_path])
    check_plot(plot)
    point = dict(map(_setting, at or []))
    model = open_model(model_path).with_reading(**reading.given())
    system, tables = _logs_of_one(model, logs, reading) if logs else (reading.system, None)
    found = model.explain(tables, system, at=point, steps=steps, **reading.rows(model))
    if as_json:
        show_json({name: records(x) if hasattr(x, "to_json") else x for name, x in vars(found).items()})
    else:
        _show(found, with_log=bool(logs))
    for warning in found.warnings:
        report(f"warning: {warning}")
    if plot is not None:
        from ftrnn import plots

        plots.save_figure(found.figure(), plot)


def _setting(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise InputError(f'--at takes NAME=NUMBER, not "{text}".') from None


def _logs_of_one(
    model: "FleetModel", logs: Sequence[str], reading: Reading
) -> tuple[str, list["pd.DataFrame"]]:
    only = model.systems_[0] if len(model.systems_) == 1 else None
    systems = reading.systems(logs, model, fallback=only)
    if len(systems) > 1:
        raise InputError(
            f"explain takes one system's logs, and these are of {len(systems):,}. Name one with --system."
        )
    return next(iter(systems.items()))


def _show(found: "Explanation", with_log: bool) -> None:
    show(f"system: {found.system}")
    show(f"operating point: {', '.join(f'{name} {x:.5g}' for name, x in found.operating_point.items())}")
    show(f"times are in: {found.time_unit}")
    effects = found.effects.dropna(axis=1, how="all")
    show_table(list(effects), effects.astype(object).where(effects.notna(), "-").itertuples(index=False))
    show()
    if not with_log:
        show("Give a log to check the residuals, and whether an input follows an output.")
    elif found.residuals.empty:
        show("The log has too few labels to correlate the residuals.")
    else:
        show("The residuals' largest correlations, with their own past and with each input's:")
        sizes = (
            found.residuals["correlation"]
            .abs()
            .groupby([found.residuals[x] for x in ("output", "signal")], sort=False)
        )
        show_table(list(found.residuals), found.residuals.loc[sizes.idxmax()].itertuples(index=False))
