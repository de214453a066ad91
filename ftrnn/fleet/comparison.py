"""Does sharing help? Several models learn from one split and are tested on the target's last labels."""

import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ftrnn.data.episodes import Layout
from ftrnn.data.record import Record
from ftrnn.data.windows import Framing, Windows
from ftrnn.errors import DataWarning, InputError
from ftrnn.fleet import baselines, fitting, prediction
from ftrnn.fleet.dataset import Dataset, Logs, named, record_of, with_period
from ftrnn.fleet.estimators import FleetModel
from ftrnn.fleet.limits import MIN_LABELS
from ftrnn.fleet.model import Model
from ftrnn.fleet.options import Options, check_count
from ftrnn.fleet.workshop import Progress, Resources, Workshop
from ftrnn.optimize import Stop

_TEST_SHARE = 0.25
_HORIZON = 10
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
    """`table` has a row for each model and output: the median rmse over seeds, the lowest and the highest."""

    table: pd.DataFrame
    verdict: str
    training_labels: int
    test_labels: int


@dataclass(frozen=True)
class _Split:
    """The target's record, with its last labels hidden from training."""

    whole: Record
    training: Record
    tested: np.ndarray  # flags rows
    horizon: int


def compare(
    estimator: FleetModel,
    logs: Logs,
    target: str,
    *,
    seeds: int = 3,
    horizon: int | None = None,
    jobs: int = -1,
    scheduler: str | None = None,
    max_seconds: float | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """The `estimator`, which is left as it is, gives the columns and the options of every network.

    Each network chooses its own settings. A simulator restarts every `horizon` rows, by default 10.
    """
    resources = Resources(jobs=jobs, scheduler=scheduler, max_seconds=max_seconds, progress=progress)
    systems, simulator, target = named(logs, None), estimator._simulates, str(target)
    check_count("seeds", seeds, 1, 100)
    prediction.check_horizon(horizon, simulator)
    if target not in systems:
        raise InputError(f'there is no system "{target}". The logs have: {", ".join(systems)}.')
    if len(systems) < 2:
        raise InputError(f"there is nothing to share: give logs of other systems than {target}.")
    layout = with_period(estimator._layout(), systems)
    record, at = record_of(systems, layout, simulator), list(systems).index(target)
    split, hidden = _split(record, at, horizon or _HORIZON, target)
    alone = Dataset.of(split.training, simulator, np.ones(1))
    together = Dataset.of(hidden, simulator, np.ones(len(systems)))

    errors = {name: [_rmse(split, predicted)] for name, predicted in _ridges(alone, split)}
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # a divergence shows in the table
        cut = None
        for done, (name, (architecture, shares)) in enumerate(_NETWORKS.items()):
            resources.report(done / len(_NETWORKS), name)
            variant = replace(estimator, architecture=architecture or estimator.architecture)
            budget = max_seconds and max(
                (resources.deadline(0.95) - time.time()) / (len(_NETWORKS) - done), 1e-3
            )
            own = Resources(jobs=jobs, scheduler=scheduler, max_seconds=budget)
            workshop = Workshop(variant._blueprint(layout), together if shares else alone, own)
            models = _fits(workshop, layout, [*systems] if shares else [target], variant, seeds)
            errors[name] = [_rmse(split, _predicted(model, target, split)) for model in models]
            cut = workshop.cut or cut
            if cut is Stop.INTERRUPTED or time.time() > resources.deadline(1.0):
                break
    if cut is not None:
        warnings.warn(
            f"the comparison {cut.value}; its networks are not fully trained.", DataWarning, stacklevel=2
        )
    table = _table(errors, layout)
    counts = (int(rows.sum()) for rows in (split.training.labelled, split.tested))
    return Comparison(table, _verdict(errors, together.scalings[1].spread), *counts)


def _split(record: Record, system: int, horizon: int, name: str) -> tuple[_Split, Record]:
    labels = np.flatnonzero(record.labelled & (record.systems == system))
    kept = len(labels) - int(_TEST_SHARE * len(labels))
    if kept < MIN_LABELS:
        raise InputError(
            f"too few rows: {name} has {len(labels)} labels, and a comparison needs {MIN_LABELS * 4 // 3}."
        )
    hidden = replace(record, targets=record.targets.copy())
    hidden.targets[labels[kept:]] = np.nan
    whole, training = record.of_system(system), hidden.of_system(system)
    return _Split(whole, training, whole.labelled & ~training.labelled, horizon), hidden


def _fits(
    workshop: Workshop, layout: Layout, names: list[str], options: Options, seeds: int
) -> Iterator[Model]:
    recipe, pilot = fitting.choose_recipe(workshop, options)
    for seed in range(options.seed, options.seed + seeds):
        model = fitting.fit_recipe(workshop, layout, names, replace(options, seed=seed), recipe, pilot)
        yield model
        if workshop.cut is Stop.INTERRUPTED or time.time() > workshop.resources.deadline(
            fitting.TRAINING_SHARE
        ):
            return


def _test_windows(split: _Split, scalings: tuple) -> Windows:
    windows = Windows(split.whole, split.tested, Framing(split.horizon, 0, True), scalings, tiled=True)
    if not len(windows):
        raise InputError("the target's last labels hold no whole state to start a simulation from.")
    return windows


def _ridges(data: Dataset, split: _Split) -> Iterator[tuple[str, np.ndarray]]:
    """Predictions for every row of the target; masked where a simulator starts."""
    for name, many in (("ridge", False), ("multi-step ridge", True)):
        if not data.simulator:
            yield name, baselines.sensor_ridge(data, baselines.LAGS if many else 1)
            continue
        windows = _test_windows(split, data.scalings)
        yield name, _by_row(windows, baselines.simulator_ridge(data, windows, many))


def _predicted(model: Model, system: str, split: _Split) -> np.ndarray:
    record = split.whole
    if model.blueprint.simulator:
        windows = _test_windows(split, model.scalings)
        every = np.arange(len(windows))
        [mean] = prediction.moments(model, system, windows.first(every), windows.inputs(every), False)
        return _by_row(windows, model.scalings[1].undo(mean))
    episodes = np.split(model.scalings[0].apply(record.inputs), record.bounds[1:-1])
    runs = [prediction.moments(model, system, x[:1], x[None], False)[0, 0] for x in episodes]
    return model.scalings[1].undo(np.concatenate(runs))


def _by_row(windows: Windows, values: np.ndarray) -> np.ma.MaskedArray:
    every = np.arange(len(windows))
    predicted, scored = np.ma.masked_all(windows.record.targets.shape), windows.mask(every).any(2)
    predicted[windows.rows(every)[scored]] = values[scored]
    return predicted


def _rmse(split: _Split, predicted: np.ndarray) -> np.ndarray:
    measured = split.whole.targets
    scored = split.tested[:, None] & ~np.isnan(measured) & ~np.ma.getmaskarray(predicted)
    with np.errstate(all="ignore"):
        squares = np.nan_to_num((np.ma.getdata(predicted) - measured) ** 2, nan=np.inf, posinf=np.inf)
        return np.sqrt(squares.sum(0, where=scored) / scored.sum(0))


def _shares(model: str) -> bool:
    return model in _NETWORKS and _NETWORKS[model][1]


def _table(errors: dict[str, list[np.ndarray]], layout: Layout) -> pd.DataFrame:
    rows = [
        (name, _shares(name), output, np.median(values), min(values), max(values))
        for name in sorted(errors, key=lambda name: not _shares(name))
        for output, values in zip(layout.targets, np.transpose(errors[name]), strict=True)
    ]
    return pd.DataFrame(rows, columns=["model", "shares", "output", "rmse", "low", "high"])


def _verdict(errors: dict[str, list[np.ndarray]], spread: np.ndarray) -> str:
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
    if ratio > 0.95 or pooled[shared].max() >= pooled[alone].min():
        return f"Sharing does not clearly help: {detail}."
    return f"Sharing helps: {detail}."
