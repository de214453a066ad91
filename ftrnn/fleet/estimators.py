"""The soft sensor and the simulator, on pandas tables."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ftrnn import storage
from ftrnn.data.episodes import Layout
from ftrnn.data.timing import RATE_TOLERANCE, parse_period
from ftrnn.errors import DataWarning, InputError
from ftrnn.fleet import fitting, persistence, prediction, reports, transfer
from ftrnn.fleet.dataset import Dataset, Log, Logs, named, record_of, with_period
from ftrnn.fleet.export import export
from ftrnn.fleet.limits import MAX_COLUMNS
from ftrnn.fleet.model import Model
from ftrnn.fleet.network import Blueprint, Cell
from ftrnn.fleet.options import Options, check
from ftrnn.fleet.stream import Row, Stream
from ftrnn.fleet.workshop import Progress, Resources, Workshop
from ftrnn.nn import Architecture
from ftrnn.optimize import Settings, Stop


@dataclass(eq=False)
class FleetModel(Options):
    """What the two estimators have in common."""

    inputs: Sequence[str]
    _TARGETS: ClassVar[str]

    def fit(
        self,
        logs: Logs,
        *,
        weights: Mapping[str, float] | None = None,
        jobs: int = -1,
        scheduler: str | None = None,
        max_seconds: float | None = None,
        checkpoints: storage.StrPath | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Learn from one system's table or list of episodes, or from a mapping of names to either.

        `weights` scale systems' errors. Each network is stored in the folder `checkpoints` when it is
        trained, and is not trained again. After Ctrl-C or `max_seconds`, the best model so far is kept.
        """
        resources = Resources(
            jobs=jobs,
            scheduler=scheduler,
            max_seconds=max_seconds,
            checkpoints=checkpoints,
            progress=progress,
        )
        systems = named(logs)
        layout = with_period(self._layout(), systems)
        shares = _system_weights(list(systems), weights or {})
        data = Dataset.of(record_of(systems, layout, self._simulates), self._simulates, shares)
        workshop = Workshop(self._blueprint(layout), data, resources)
        self._set(fitting.fit(workshop, layout, list(systems), self))
        self.interrupted_ = workshop.cut is Stop.INTERRUPTED
        if workshop.cut is not None:
            warnings.warn(f"the fit {workshop.cut.value}; its best model is kept.", DataWarning, stacklevel=2)
        return self

    def adapt(
        self,
        logs: Mapping[str, Log],
        *,
        prior: bool = True,
        jobs: int = -1,
        scheduler: str | None = None,
        max_seconds: float | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Add systems, or replace their own fit. Without the fleet's `prior`, it is the thesis's transfer."""
        resources = Resources(jobs=jobs, scheduler=scheduler, max_seconds=max_seconds, progress=progress)
        model = self._fitted
        records = {
            name: record_of({name: tables}, model.layout, self._simulates)
            for name, tables in named(logs, None).items()
        }
        self._set(transfer.adapted(model, records, prior, self.seed, resources))
        if self.cut_short_ and not model.cut_short:
            warnings.warn(f"adapting {Stop.TIME_LIMIT.value}.", DataWarning, stacklevel=2)
        return self

    def predict(
        self,
        log: pd.DataFrame,
        system: str | None = None,
        *,
        horizon: int | None = None,
        interval: float | None = None,
    ) -> pd.DataFrame:
        """A column for each output or state, on the log's index; with `interval`, NAME_lower and NAME_upper.

        A simulator runs free from the first row, or restarts from the logged state every `horizon` rows.
        """
        return reports.predicted(self._fitted, log, system, horizon, interval)[0]

    def score(self, log: Log, system: str | None = None, *, horizon: int | None = None) -> pd.DataFrame:
        """The rmse, mae, r2 and scored rows of each output, in its own units. Warm-up is left out."""
        model = self._fitted
        name = model.system_name(system)
        tables = named({name: log})[name]
        return reports.scores(
            model, [prediction.predict(model, x, name, horizon, False, True) for x in tables]
        )

    def similarity(self, logs: Mapping[str, Log], *, horizon: int | None = None) -> pd.DataFrame:
        """The error of each system's model (rows) on each system's logs (columns), in standard deviations."""
        return reports.similarity(self._fitted, named(logs, None), horizon)

    def describe(self) -> list[tuple[str, str]]:
        return reports.description(self._fitted, self.architecture)

    def export(self, path: storage.StrPath, system: str | None = None, *, format: str = "numpy") -> None:
        """Write one system as a module that needs only NumPy, or (`"c"`) as C99 that needs only libm."""
        export(self._fitted, self._fitted.system_name(system), format, path)

    def save(self, path: storage.StrPath) -> None:
        options = {name: _plain(value) for name, value in self.get_params().items()}
        storage.write(path, persistence.to_stored(self._fitted, options))

    @classmethod
    def from_stored(cls, stored: storage.Stored, architecture: Cell | None = None) -> Self:
        model = persistence.from_stored(stored, architecture)
        options = dict(stored.description["options"])
        if not isinstance(design := options["architecture"], str):
            options["architecture"] = architecture if design is None else Architecture.from_json(design)
        options["optimizer"] = options["optimizer"] and Settings(**options["optimizer"])
        estimator = cls(**options)
        check(estimator)
        estimator._set(model)
        return estimator

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise InputError(
                f"there is no parameter {min(unknown)}. Choose from: {', '.join(self.get_params())}."
            )
        vars(self).update(params)
        return self

    @property
    def _simulates(self) -> bool:
        return self._TARGETS == "states"

    @property
    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            raise InputError(f"this {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model

    def _set(self, model: Model) -> None:
        self._model = model
        self.systems_ = list(model.systems)
        self.chosen_ = reports.chosen(model)
        self.history_ = reports.history(model)
        self.cut_short_ = model.cut_short

    def _timed(self, time_column: str | None, resample: str | None) -> Self:
        """Read logs by another time column, or resample them to the model's period."""
        layout = self._fitted.layout
        if layout.period is None and time_column is not None and resample is None:
            raise InputError("the model was fitted without time stamps. Give its period with --resample.")
        period = layout.period if resample is None else parse_period(resample)
        if period and layout.period and abs(period / layout.period - 1) > RATE_TOLERANCE:
            raise InputError(
                f"the model steps every {layout.period:g}, so it cannot run on steps of {period:g}."
            )
        timing = {"time_column": time_column or layout.time_column, "period": layout.period or period}
        layout = replace(layout, **timing, resample=layout.resample or resample is not None)  # type: ignore[arg-type]
        self._model = replace(self._model, layout=layout)
        return self

    def _layout(self) -> Layout:
        check(self)
        inputs, targets = (_columns(name, getattr(self, name)) for name in ("inputs", self._TARGETS))
        if not inputs and not self._simulates:
            raise InputError("a soft sensor needs at least one input.")
        if self.warmup and self._simulates:
            raise InputError("a simulator starts from a logged state, so it takes no warm-up.")
        period = None if self.resample is None else parse_period(self.resample)
        return Layout(inputs, targets, self.time_column, period, period is not None)

    def _blueprint(self, layout: Layout) -> Blueprint:
        design = self.architecture
        if isinstance(design, str):
            design = Architecture.named(design, simulator=self._simulates)
        return Blueprint(design, self._simulates, len(layout.inputs), len(layout.targets))


@dataclass(eq=False)
class SoftSensor(FleetModel):
    """Outputs from the inputs so far. An empty output cell in a training log is a row without a label."""

    outputs: Sequence[str]
    _TARGETS = "outputs"

    def stream(self, system: str | None = None) -> Stream:
        return Stream(self._fitted, self._fitted.system_name(system))


@dataclass(eq=False)
class Simulator(FleetModel):
    """States from a first state and the inputs. Row t holds the state at t and the input applied at t."""

    states: Sequence[str]
    _TARGETS = "states"

    def stream(self, first_state: Row, system: str | None = None) -> Stream:
        return Stream(self._fitted, self._fitted.system_name(system), first_state)


def _columns(role: str, names: Any) -> tuple[str, ...]:
    columns = (names,) if isinstance(names, str) else tuple(map(str, names))
    if len(columns) > MAX_COLUMNS:
        raise InputError(f"there are {len(columns):,} {role}; the limit is {MAX_COLUMNS:,}.")
    return columns


def _system_weights(names: list[str], weights: Mapping[str, float]) -> np.ndarray:
    given = {str(name): weight for name, weight in weights.items()}
    if unknown := given.keys() - set(names):
        raise InputError(f'there is a weight for "{min(unknown)}", but no log.')
    shares = np.array([given.get(name, 1.0) for name in names], float)
    if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.max() > 0):
        raise InputError("weights must be zero or positive, and not all zero.")
    return shares


def _plain(option: Any) -> Any:
    """As JSON. A user's cell is code, which a model file never holds."""
    if isinstance(option, Architecture):
        return option.to_json()
    if isinstance(option, Settings):
        return asdict(option)
    if callable(option):
        return None
    return [*map(str, option)] if pd.api.types.is_list_like(option) else np.array(option).item()
