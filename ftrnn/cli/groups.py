"""Options that several fleet commands share."""

import inspect
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ftrnn.cli import logs
from ftrnn.errors import InputError

if TYPE_CHECKING:
    from ftrnn.fleet.dataset import Named
    from ftrnn.fleet.estimators import FleetModel

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Output = Annotated[Path, Option("--output", "-o", metavar="PATH", help="The file to write.")]
Plot = Annotated[Path | None, Option(metavar="PATH", help="Also draw a .png, .svg or .pdf.")]
Horizon = Annotated[int | None, Option(metavar="H", help="Restart a simulator from the log every H rows.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
_CHOSEN = "Default: chosen on held-out rows."


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options, and hand the command the dataclass."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: x.annotation for name, x in own.items() if is_dataclass(x.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def run(**values: Any) -> None:
        built = {
            name: groups[name](**{key: values.pop(key) for key in keys}) for name, keys in members.items()
        }
        command(**values, **built)

    flat = [x for name, parameter in own.items() for x in members.get(name, {name: parameter}).values()]
    run.__signature__ = inspect.Signature([x.replace(kind=x.KEYWORD_ONLY) for x in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {x.name: x.annotation for x in flat}
    return run


@dataclass
class Reading:
    system: logs.System = None
    system_column: logs.SystemColumn = None
    time_column: logs.TimeColumn = None
    resample: logs.Resample = None
    rename: logs.Rename = None
    encoding: logs.Encoding = "utf-8"
    decimal: logs.Decimal = None
    day_first: logs.DayFirst = None
    sheet: logs.Sheet = None

    def read(self, arguments: Sequence[str], model: "FleetModel", need_targets: bool = True) -> "Named":
        layout = model._model.layout if hasattr(model, "_model") else model._layout()
        targets_needed = need_targets or model._simulates
        options = logs.read_options(
            encoding=self.encoding,
            decimal=self.decimal,
            day_first=self.day_first,
            rename=self.rename,
            sheet=self.sheet,
        )
        return logs.read_logs(
            arguments,
            numbers=[*layout.inputs, *(layout.targets if targets_needed else ())],
            optional=() if targets_needed else layout.targets,
            system=self.system,
            system_column=self.system_column,
            time_column=layout.time_column,
            options=options,
        )

    def open(self, path: Path) -> "FleetModel":
        """The model, set to read logs as these options say."""
        return open_fleet_model(path)._timed(self.time_column, self.resample)


def open_fleet_model(path: Path) -> "FleetModel":
    from ftrnn.fleet.estimators import FleetModel
    from ftrnn.loading import load

    if not isinstance(model := load(path), FleetModel):
        raise InputError(f"{path} is a model of symbol sequences. Use the commands under `ftrnn oom`.")
    return model


@dataclass
class Modelling:
    inputs: Annotated[str, Option(metavar="A,B", help="The input columns.", show_default=False)] = ""
    outputs: Annotated[str | None, Option(metavar="Y", help="For a soft sensor: the columns to predict.")] = (
        None
    )
    states: Annotated[str | None, Option(metavar="X,V", help="For a simulator: the state's columns.")] = None
    architecture: Annotated[
        str, Option(help="default, pooled, or the thesis's rnn, naive, rnn+id, tensor, ftrnn or linear.")
    ] = "default"
    hidden: Annotated[int | None, Option(help=f"Hidden units. {_CHOSEN}")] = None
    window: Annotated[int | None, Option(help=f"Scored steps in a training window. {_CHOSEN}")] = None
    warmup: Annotated[int | None, Option(help=f"Unscored steps before them. {_CHOSEN}")] = None
    l2: Annotated[float | None, Option(help=f"Weight decay. {_CHOSEN}")] = None
    pull: Annotated[float | None, Option(help=f"The asymmetric penalty, in labelled rows. {_CHOSEN}")] = None
    members: Annotated[int | None, Option(help="Networks to average. Default: 5 to fit, 3 to compare.")] = (
        None
    )
    restarts: Annotated[int, Option(help="Make each member the best of this many fits.")] = 1
    updates: Annotated[int | None, Option(help="The most updates for one network.")] = None
    thesis_optimizer: Annotated[bool, Option("--thesis-optimizer", help="Train as the thesis does.")] = False

    def estimator(self, reading: Reading, seed: int, members: int) -> "FleetModel":
        if (self.outputs is None) == (self.states is None):
            raise InputError("give either --outputs (a soft sensor) or --states (a simulator).")
        from ftrnn.fleet.estimators import Simulator, SoftSensor
        from ftrnn.optimize import Settings

        same = ("architecture", "hidden", "window", "warmup", "l2", "pull", "restarts", "updates")
        return (SoftSensor if self.states is None else Simulator)(
            _names(self.inputs),
            _names(self.states or self.outputs or ""),
            **{name: getattr(self, name) for name in same},
            members=members if self.members is None else self.members,
            optimizer=Settings.thesis() if self.thesis_optimizer else None,
            time_column=reading.time_column,
            resample=reading.resample,
            seed=seed,
        )


def _names(columns: str) -> list[str]:
    return [name.strip() for name in columns.split(",") if name.strip()]


@dataclass
class Running:
    seed: Annotated[int, Option(help="Seed of all random choices.")] = 0
    jobs: Annotated[int, Option(help="Processes to use; -1 is one for each core.")] = -1
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to work on.")] = None
    max_seconds: Annotated[float | None, Option(help="Stop by then, and keep the best model so far.")] = None
    began: float = field(default_factory=time.monotonic, init=False)

    def __post_init__(self) -> None:
        if self.max_seconds is not None and not self.max_seconds > 0:
            raise InputError(f"--max-seconds must be positive, not {self.max_seconds}.")

    @property
    def resources(self) -> dict[str, Any]:
        """Importing and reading have had their part of the budget."""
        left = self.max_seconds and max(self.max_seconds - (time.monotonic() - self.began), 1e-3)
        return {"jobs": self.jobs, "scheduler": self.scheduler, "max_seconds": left}


def check_outputs(written: Sequence[Path | None], read: Sequence[str | Path]) -> None:
    """Before any work: each path can be written, and is neither an input nor another output."""
    from ftrnn.storage import check_writable

    taken = {Path(path).resolve() for x in read for path in (x, str(x).partition("=")[2])}
    for path in filter(None, written):
        check_writable(path)
        if path.resolve() in taken:
            raise InputError(f"cannot write {path}: this command also reads or writes it. Give another name.")
        taken.add(path.resolve())


def check_plot(path: Path | None) -> None:
    if path is not None:
        from ftrnn.plots import check_figure_path

        check_figure_path(path)
