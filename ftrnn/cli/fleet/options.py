"""Options that several fleet commands share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ftrnn.budget import Budget
from ftrnn.cli.fleet.cells import given_cell
from ftrnn.cli.fleet.logs import Reading, names_in
from ftrnn.errors import InputError

if TYPE_CHECKING:
    from ftrnn.fleet.methods import FleetModel

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Horizon = Annotated[int | None, Option(metavar="H", help="Restart a simulator from the log every H rows.")]
TrackedHorizon = Annotated[
    int | None,
    Option(
        metavar="H", help="With --track, forecast H rows at a time. Without, restart a simulator so often."
    ),
]
Track = Annotated[bool, Option("--track", help="Correct the model by the measurements before each row.")]
Delay = Annotated[int, Option(metavar="D", help="With --track: measurements arrive D rows late.")]
Skip = Annotated[
    bool, Option("--skip-unusable", help="Go on without a system that is unknown, empty or too short.")
]
# What one core reads. A million rows of ten columns are about 70 MB of text.
_TEXT_BYTES_A_SECOND, _PARQUET_BYTES_A_SECOND = 1e7, 4e7
_CHOSEN = "Default: chosen on held-out rows."


def open_model(path: Path) -> "FleetModel":
    from ftrnn import Simulator, SoftSensor, load

    if not isinstance(model := load(path, given_cell()), SoftSensor | Simulator):
        raise InputError(f"{path} is a model of symbol sequences. Use the commands under `ftrnn oom`.")
    return model


@dataclass
class Modelling:
    inputs: Annotated[str, Option(metavar="A,B", help="The input columns.", show_default=False)] = ""
    outputs: Annotated[str | None, Option(metavar="Y", help="For a soft sensor: the columns to predict.")] = (
        None
    )
    states: Annotated[str | None, Option(metavar="X,V", help="For a simulator: the state's columns.")] = None
    clock: Annotated[
        list[str] | None,
        Option(metavar="day,week,year", help="Add inputs that are made from the time stamps."),
    ] = None
    transform: Annotated[
        list[str] | None, Option(metavar="OUTPUT=sqrt|log", help="Learn an output on that scale. Repeatable.")
    ] = None
    bounds: Annotated[
        list[str] | None,
        Option(
            metavar="OUTPUT=LOW:HIGH", help="Keep predictions within; an end may be left out. Repeatable."
        ),
    ] = None
    architecture: Annotated[
        str,
        Option(
            help="default, pooled, described, or the thesis's rnn, naive, rnn+id, tensor, ftrnn or linear."
        ),
    ] = "default"
    hidden: Annotated[int | None, Option(help=f"Hidden units. {_CHOSEN}")] = None
    window: Annotated[int | None, Option(help=f"Scored steps in a training window. {_CHOSEN}")] = None
    warmup: Annotated[int | None, Option(help=f"Unscored steps before them. {_CHOSEN}")] = None
    memory: Annotated[int | None, Option(help=f"The linear states' longest time constant. {_CHOSEN}")] = None
    l2: Annotated[float | None, Option(help=f"Weight decay. {_CHOSEN}")] = None
    pull: Annotated[float | None, Option(help=f"The asymmetric penalty, in labelled rows. {_CHOSEN}")] = None
    members: Annotated[int | None, Option(help="Networks to average. Default: 5 to fit, 3 to compare.")] = (
        None
    )
    restarts: Annotated[int, Option(help="Make each member the best of this many fits.")] = 1
    updates: Annotated[int | None, Option(help="The most updates for one network.")] = None
    loss: Annotated[str, Option(help="squared, or log_cosh, which large errors sway less.")] = "squared"
    thesis_optimizer: Annotated[bool, Option("--thesis-optimizer", help="Train as the thesis does.")] = False

    def estimator(self, reading: Reading, seed: int, members: int) -> "FleetModel":
        if (self.outputs is None) == (self.states is None):
            raise InputError("give either --outputs (a soft sensor) or --states (a simulator).")
        from ftrnn import Simulator, SoftSensor
        from ftrnn.optimize import Settings

        if (cell := given_cell()) is not None and self.architecture != "default":
            raise InputError("give either --cell or --architecture.")
        same = ("hidden", "window", "warmup", "memory", "l2", "pull", "restarts", "updates")
        return (SoftSensor if self.states is None else Simulator)(
            names_in(self.inputs),
            names_in(self.states or self.outputs or ""),
            architecture=self.architecture if cell is None else cell,
            **{name: getattr(self, name) for name in same},
            clock=self.clock or None,
            transform=_by_output("--transform", "sqrt or OUTPUT=log", self.transform) or None,
            bounds={name: _ends(x) for name, x in _by_output("--bounds", "LOW:HIGH", self.bounds).items()}
            or None,
            loss=self.loss,
            members=members if self.members is None else self.members,
            optimizer=Settings.thesis() if self.thesis_optimizer else None,
            **reading.estimator_options(),
            seed=seed,
        )


def _by_output(flag: str, form: str, pairs: Sequence[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs or ():
        name, _, value = (part.strip() for part in pair.rpartition("="))
        if not name or not value:
            raise InputError(f'{flag} takes OUTPUT={form}, not "{pair}".')
        if found.setdefault(name, value) != value:
            raise InputError(f'{flag} is given twice for "{name}".')
    return found


def _ends(text: str) -> tuple[float | None, float | None]:
    try:
        low, high = (float(end) if end.strip() else None for end in text.split(":"))
    except ValueError:
        raise InputError(f'--bounds takes ends such as 0:100, 0: or :100, not "{text}".') from None
    return low, high


@dataclass
class Sharing:
    jobs: Annotated[int, Option(help="Processes for a folder's systems; -1 is one for each core.")] = -1
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler for them.")] = None


@dataclass
class Running:
    seed: Annotated[int, Option(help="Seed of all random choices.")] = 0
    jobs: Annotated[int, Option(help="Processes to use; -1 is one for each core.")] = -1
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to work on.")] = None
    max_seconds: Annotated[float | None, Option(help="Stop by then, and keep the best model so far.")] = None

    def __post_init__(self) -> None:
        self.budget = Budget(self.max_seconds)

    def check_logs(self, logs: Sequence[tuple[str | None, Path]]) -> None:
        """Refuse logs that would use up the budget before they are read."""
        from ftrnn.data.files import PARQUET

        sizes = [(path.stat().st_size, path.suffix.lower() in PARQUET) for _, path in logs if path.is_file()]
        size = sum(x for x, _ in sizes)
        seconds = sum(x / (_PARQUET_BYTES_A_SECOND if fast else _TEXT_BYTES_A_SECOND) for x, fast in sizes)
        if seconds > max(self.budget.seconds, 1):
            raise InputError(
                f"reading {size:,} bytes of logs takes about {seconds:.0f} s. Raise --max-seconds."
            )

    @property
    def resources(self) -> dict[str, Any]:
        """Importing and reading have had their part of the budget."""
        return {"jobs": self.jobs, "scheduler": self.scheduler, "max_seconds": self.budget.remaining}
