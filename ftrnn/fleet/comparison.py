"""Does sharing help? Several models learn from one split and are tested on the target's last labels."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ftrnn.budget import Budget, Progress
from ftrnn.checks import check_count
from ftrnn.data.display import as_html
from ftrnn.data.layout import Layout
from ftrnn.data.output_map import OutputMap
from ftrnn.data.record import Record
from ftrnn.data.span import Stamp
from ftrnn.data.windows import Frame, SimulatorWindows, Windows
from ftrnn.errors import DataWarning, InputError
from ftrnn.fleet import baselines
from ftrnn.fleet.learn import pipeline
from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.learn.options import LearningOptions
from ftrnn.fleet.learn.search import search
from ftrnn.fleet.learn.trainer import Trainer
from ftrnn.fleet.logs import Logs, fleet_record
from ftrnn.fleet.methods import FleetModel
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.kinds import SENSOR, SIMULATOR
from ftrnn.fleet.model.limits import MIN_LABELS
from ftrnn.fleet.model.physical import wrapped
from ftrnn.fleet.model.system import System
from ftrnn.fleet.reading import Join
from ftrnn.parallel import Workers

# Each model's architecture (None: the estimator's own), and whether it learns from the sources too.
_NETWORKS: dict[str, tuple[str | None, bool]] = {
    "fleet": (None, True),
    "target only": ("pooled", False),
    "pooled": ("pooled", True),
    "RNN+ID": ("rnn+id", True),
    "FTRNN": ("ftrnn", True),
    "linear RNN": ("linear", False),
}


@dataclass(frozen=True)
class Comparison:
    """What `compare` found.

    Parameters
    ----------
    table
        A row for each model and output: the median ``rmse`` over seeds, the lowest and the highest.
    verdict
        One sentence on whether sharing helps.
    training_labels, test_labels
        How many of the target's labels the models learned from, and were tested on.
    """

    table: pd.DataFrame
    verdict: str
    training_labels: int
    test_labels: int

    def _repr_html_(self) -> str:
        return as_html({"verdict": self.verdict, "errors": self.table})


@dataclass(frozen=True)
class _SensorTest:
    """The target's record, with its last labels hidden from training. Predictions are for all its rows."""

    whole: Record
    training: Record
    horizon: int
    output_map: OutputMap

    @property
    def tested(self) -> np.ndarray:
        return self.whole.labelled & ~self.training.labelled

    def ridge(self, data: Dataset, multi_step: bool) -> np.ndarray:
        return baselines.sensor_ridge(data, baselines.LAGS if multi_step else 1)

    def network(self, system: System) -> np.ndarray:
        episodes = np.split(self.whole.inputs, self.whole.bounds[1:-1])
        return np.concatenate([system.run(x[:1], x[None])[0, 0] for x in episodes])

    def rmse(self, predicted: np.ndarray) -> np.ndarray:
        measured, guessed = self.output_map.undone(self.whole.outputs), np.ma.getdata(predicted)
        scored = self.tested[:, None] & ~np.isnan(measured) & ~np.ma.getmaskarray(predicted)
        with np.errstate(all="ignore"):
            squares = np.nan_to_num(
                (self.output_map.outward(guessed) - measured) ** 2, nan=np.inf, posinf=np.inf
            )
            return np.sqrt(squares.sum(0, where=scored) / scored.sum(0))


class _SimulatorTest(_SensorTest):
    """Predictions restart every `horizon` rows, and are masked where they start."""

    def ridge(self, data: Dataset, multi_step: bool) -> np.ndarray:
        windows = self._windows()
        return self._by_row(windows, baselines.simulator_ridge(data, windows, multi_step))

    def network(self, system: System) -> np.ndarray:
        every = np.arange(len(windows := self._windows()))
        [mean] = system.run(windows.first(every), windows.inputs(every))
        return self._by_row(windows, mean)

    def _windows(self) -> Windows:
        windows = SimulatorWindows(self.whole, self.tested, Frame(self.horizon), tiled=True)
        if not len(windows):
            raise InputError("the target's last labels hold no whole state to start a simulation from.")
        return windows

    def _by_row(self, windows: Windows, values: np.ndarray) -> np.ma.MaskedArray:
        every = np.arange(len(windows))
        predicted, scored = np.ma.masked_all(self.whole.outputs.shape), windows.mask(every).any(2)
        predicted[windows.rows(every)[scored]] = values[scored]
        return predicted


_TESTS = {SENSOR: _SensorTest, SIMULATOR: _SimulatorTest}


def compare(
    estimator: FleetModel,
    logs: Logs,
    target: str,
    *,
    seeds: int = 3,
    horizon: int | None = None,
    start: Stamp | None = None,
    end: Stamp | None = None,
    join: Join | None = None,
    skip_unusable: bool = False,
    jobs: int = -1,
    scheduler: str | None = None,
    max_seconds: float | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Does sharing help? Fit eight kinds of model without the target's last labels, and test them on those.

    Parameters
    ----------
    estimator
        A `SoftSensor` or a `Simulator`, which is left as it is. It gives the columns and the options of
        every network. Each network chooses its own settings.
    logs
        A mapping from systems' names to a table or a list of tables; or a table with the system column.
    target
        The name of the little-observed system.
    seeds
        The fits of each network.
    horizon
        A simulator restarts every so many rows, by default 10.
    start, end, join, skip_unusable, jobs, scheduler, max_seconds, progress
        As for `SoftSensor.fit`.

    Examples
    --------
    ```python
    print(compare(SoftSensor(["AT", "TIT"], ["NOX"]), logs, "new").verdict)
    ```
    """
    budget, workers, (reader, spec) = (
        Budget(max_seconds, progress),
        Workers(jobs, scheduler),
        estimator._plan(),
    )
    systems, target = reader.over(start, end, join).systems(logs, None, skip_unusable), str(target)
    check_count("seeds", seeds, 1, 100)
    spec.kind.check_horizon(horizon)
    if target not in systems:
        raise InputError(f'there is no system "{target}". The logs have: {", ".join(systems)}.')
    if len(systems) < 2:
        raise InputError(f"there is nothing to share: give logs of other systems than {target}.")
    record, endings, layout = fleet_record(systems, reader.layout, spec.kind, skip_unusable)
    names = list(endings)
    if target not in names or len(names) < 2:
        raise InputError(f"a comparison needs usable logs of {target} and of another system.")
    hidden, at = _without_last_labels(record, names.index(target), target), names.index(target)
    test = _TESTS[spec.kind](
        record.of_system(at), hidden.of_system(at), horizon or defaults.COMPARED_HORIZON, layout.output_map
    )
    kind, weights = estimator._KIND, dict.fromkeys(names, 1.0)
    alone, together = Dataset.of(test.training, {target: 1.0}, kind), Dataset.of(hidden, weights, kind)
    for_own = Dataset.of(hidden, weights, spec.kind) if spec.kind.is_physical else together

    errors = {name: [test.rmse(test.ridge(alone, name != "ridge"))] for name in ("ridge", "multi-step ridge")}
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # a divergence shows in the table
        for done, (name, (architecture, shares)) in enumerate(_NETWORKS.items()):
            budget.report(done / len(_NETWORKS), name)
            if architecture:
                variant = replace(spec, architecture=kind.architecture(architecture), kind=kind)
                data = together if shares else alone
            else:
                variant, data = wrapped(spec, layout, for_own.scalings.outputs, estimator.hidden), for_own
            left = max(budget.deadline(defaults.WORK_ENDS).seconds_left / (len(_NETWORKS) - done), 1e-3)
            trainer = Trainer(variant, pipeline.weighted(data, variant, estimator), workers, Budget(left))
            units = data.units.get(at) if shares else None
            runs = (test.network(System.of(x, target)) for x in _fits(trainer, layout, estimator, seeds))
            errors[name] = [test.rmse(run if units is None else units.undo(run)) for run in runs]
            budget.interrupted |= trainer.budget.interrupted
            budget.ran_out |= trainer.budget.ran_out
            if not budget.allows():
                break
    if budget.cut_short:
        message = f"the comparison {budget.reason}; its networks are not fully trained."
        warnings.warn(message, DataWarning, stacklevel=2)
    counts = (int(rows.sum()) for rows in (test.training.labelled, test.tested))
    scaling = together.scalings.outputs
    spread = scaling.spread * layout.output_map.slope(scaling.mean, bounded=False)
    return Comparison(_table(errors, layout), verdict(errors, spread), *counts)


def _without_last_labels(record: Record, system: int, name: str) -> Record:
    labels = np.flatnonzero(record.labelled & (record.systems == system))
    kept = len(labels) - int(defaults.TEST_SHARE * len(labels))
    if kept < MIN_LABELS:
        needed = int(MIN_LABELS / (1 - defaults.TEST_SHARE))
        raise InputError(f"too few rows: {name} has {len(labels)} labels, and a comparison needs {needed}.")
    hidden = replace(record, outputs=record.outputs.copy())
    hidden.outputs[labels[kept:]] = np.nan
    return hidden


def _fits(trainer: Trainer, layout: Layout, options: LearningOptions, seeds: int) -> Iterator[Model]:
    if trainer.spec.kind.is_physical:  # its fit converges, so other seeds would add little
        yield pipeline.fit(trainer, layout, options)
        return
    pilots = search(trainer, options)
    chosen = pipeline.for_members(trainer, options, pilots)
    for seed in range(options.seed, options.seed + seeds):
        if seed == options.seed or trainer.budget.allows(defaults.TRAINING_ENDS):
            yield pipeline.fit_chosen(trainer, layout, replace(options, seed=seed), chosen, pilots[0])


def _shares(model: str) -> bool:
    return model in _NETWORKS and _NETWORKS[model][1]


def _table(errors: dict[str, list[np.ndarray]], layout: Layout) -> pd.DataFrame:
    rows = [
        (name, _shares(name), output, np.median(values), min(values), max(values))
        for name in sorted(errors, key=lambda name: not _shares(name))
        for output, values in zip(layout.outputs, np.transpose(errors[name]), strict=True)
    ]
    return pd.DataFrame(rows, columns=["model", "shares", "output", "rmse", "low", "high"])


def verdict(errors: dict[str, list[np.ndarray]], spread: np.ndarray) -> str:
    """Outputs are pooled in standard deviations. A gain counts if it is 5 % and holds for every seed."""
    pooled = {name: np.sqrt(np.nanmean((np.array(x) / spread) ** 2, 1)) for name, x in errors.items()}
    shared, alone = (
        min((name for name in pooled if _shares(name) == side), key=lambda name: np.median(pooled[name]))
        for side in (True, False)
    )
    ratio = np.median(pooled[shared]) / max(np.median(pooled[alone]), 1e-300)
    detail = f'the best shared model ("{shared}") has {ratio:.3g} times the error of "{alone}"'
    if ratio >= 1:
        return f"Sharing does not help: {detail}."
    if ratio > defaults.CLEAR_GAIN or pooled[shared].max() >= pooled[alone].min():
        return f"Sharing does not clearly help: {detail}."
    return f"Sharing helps: {detail}."
