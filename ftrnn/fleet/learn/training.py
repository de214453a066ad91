"""Train one network from one start."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ftrnn.budget import Budget, Deadline
from ftrnn.data.windows import Windows
from ftrnn.errors import InputError
from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.learn.described_network import to_train
from ftrnn.fleet.learn.held_out import HeldOut
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.dynamics import Dynamics
from ftrnn.fleet.model.errors import horizon_bins
from ftrnn.fleet.model.hyperparameters import Hyperparameters
from ftrnn.fleet.model.limits import MAX_PARAMETERS
from ftrnn.fleet.model.network import Ensemble, NetworkSpec
from ftrnn.optimize import HessianFree, Settings, Stop
from ftrnn.optimize.batches import Column


@dataclass(frozen=True)
class Task:
    """With the network's design and the data, it determines the result."""

    hyperparameters: Hyperparameters
    fold: int  # held out for validation
    seed: tuple[int, ...]
    updates: int
    optimizer: Settings | None = None
    loss: str = "squared"
    most_updates: int = 0  # it goes on toward these while its validation loss falls fast
    eases_decay: bool = False  # as that loss falls
    output_weights: tuple[float, ...] = (1.0,)  # on their squared errors
    draws: bool = False  # whether it also learns from the data's mapped rows
    start: "Trained | None" = None  # a network to go on from, which held out the same fold


@dataclass(frozen=True)
class Trained:
    task: Task
    weights: Ensemble = field(repr=False)  # the task says the same, and names a checkpoint
    stop: Stop
    errors: np.ndarray = field(repr=False)  # (outputs,): of a free run on the held-out fold; NaN if unknown
    diverged: bool
    history: np.ndarray = field(repr=False)  # (updates, 2): the training and the validation loss

    @property
    def error(self) -> float:
        return float(np.exp(np.nanmean(np.log(self.errors))))

    @property
    def rank(self) -> tuple[bool, float]:
        """The least is the best."""
        return self.diverged, self.error

    @property
    def complete(self) -> bool:
        return self.stop not in (Stop.TIME_LIMIT, Stop.INTERRUPTED)


def train(spec: NetworkSpec, data: Dataset, task: Task, deadline: Deadline = Deadline()) -> Trained:
    chosen, rng = task.hyperparameters, np.random.default_rng(task.seed)
    linear, frame = data.linear_states(chosen.memory), data.kind.validation_frame(chosen)
    sample, data, spec = data, data.widened(linear), spec.sized(chosen)
    spec = replace(spec, inputs=data.record.inputs.shape[1])

    def columns(rows: Dataset, held_out: bool) -> list[Column]:
        flagged = rows.rows(task.fold, held_out)
        if not len(windows := rows.windows(flagged, frame if held_out else chosen.training_frame, held_out)):
            raise InputError("too few rows: no unbroken stretch of states is left to train or validate on.")
        return standardised(windows, data, task.output_weights)

    def training() -> list[Column]:
        return columns(sample.with_drawn(rng).widened(linear) if task.draws else data, held_out=False)

    validation = columns(data, held_out=True)
    network = spec.network
    network.assign(task.start.weights if task.start else _start(spec, len(data.weights), rng))
    network.l2.set_value(chosen.l2)
    network.sources.set_value((~data.is_target).astype(float))
    pulls = np.where(data.is_target, chosen.target_pull, chosen.source_pull)
    network.pulls.set_value(pulls / (2 * data.labels.sum()))
    settings = task.optimizer or chosen.optimizer(
        task.updates, frame, int(data.labels.sum()), int(np.count_nonzero(data.labels))
    )
    history = task.start.history if task.start else np.empty((0, 2))
    planned = len(history) + settings.max_updates
    while True:
        updates = min(planned - len(history), defaults.DRAWN_UPDATES if task.draws else planned)
        with to_train(network, task.loss, data.inside) as (problem, parameters):
            optimizer = HessianFree(problem, parameters, replace(settings, max_updates=updates))
            result = optimizer.fit(training(), validation, rng=rng, max_seconds=deadline.seconds_left)
        history = np.vstack([history, *((update.training, update.validation) for update in result.history)])
        if result.stop not in (Stop.MAX_UPDATES, Stop.NO_IMPROVEMENT):
            break
        if result.stop is Stop.NO_IMPROVEMENT or len(history) == planned:
            planned = min(len(history) + len(history) // 2, task.most_updates)
            if planned <= len(history) or not _still_falling(history[:, 1]):
                break
            network.l2.set_value(eased(chosen.l2, history) if task.eases_decay else chosen.l2)
        settings = replace(settings, damping=result.history[-1].damping)

    dynamics, finishing = Dynamics(spec, data.scalings, Ensemble.of(network.parameters)), Budget()
    errors, diverged = finishing.insist(lambda: free_run_errors(dynamics, data, task))
    stop = Stop.INTERRUPTED if finishing.interrupted else result.stop
    return Trained(task, dynamics.weights, stop, errors, diverged, history)


def eased(l2: float, history: np.ndarray) -> float:
    return float(min(l2, defaults.DECAY_PER_LOSS * history[:, 1].min(initial=np.inf)))


def _still_falling(losses: np.ndarray) -> bool:
    return losses.min() < defaults.STILL_FALLING * losses[: 2 * len(losses) // 3].min()


def free_run_errors(dynamics: Dynamics, data: Dataset, task: Task) -> tuple[np.ndarray, bool]:
    """Each output's RMSE, as a geometric mean over systems and horizons; and whether the run diverged."""
    count, diverged = dynamics.spec.outputs, False
    logs, totals = np.zeros((2, count))
    for table in _judged_runs(dynamics, data, task):
        window, step, output = np.nonzero(~np.isnan(table.measured) & table.unseen[0, ..., None])
        systems, bins = table.systems[window], horizon_bins(data.kind.horizons, step + 1)
        groups = (systems * count + output) * len(data.kind.horizons) + bins
        _, first, groups, labels = np.unique(groups, True, True, True)
        squares = np.bincount(groups, table.errors[window, step, output] ** 2) / labels
        shares = (data.weights * data.labels)[systems[first]]
        logs += np.bincount(output[first], shares * np.log(squares + 1e-30), count)
        totals += np.bincount(output[first], shares, count)
        diverged |= bool((np.abs(table.predicted[window, step]) >= defaults.DIVERGED).any())
    return np.exp(logs / np.where(totals > 0, totals, np.nan) / 2), diverged


def _judged_runs(dynamics: Dynamics, data: Dataset, task: Task) -> Iterator[HeldOut]:
    """A sensor also runs through the same rows in its training windows.

    Where those are too short to settle, more training would only learn their cold starts.
    """
    frames, folds = data.kind.free_run_frames, [task.fold]
    for frame in frames:
        yield (table := HeldOut.of(dynamics, frame, data, folds, defaults.FREE_RUN_STEPS // len(frames)))
    if data.kind.judges_own_windows:
        rows = np.zeros(len(data.record), bool)
        rows[table.stretch.rows[table.stretch.scored & table.unseen[0]]] = True
        if rows.any():
            frame = task.hyperparameters.training_frame
            yield HeldOut.of(dynamics, frame, data, folds, defaults.HELD_OUT_STEPS, rows)


def standardised(windows: Windows, data: Dataset, output_weights: tuple[float, ...] = (1.0,)) -> list[Column]:
    """The inputs of `Network.problem`. The mask carries the weights, to make the loss a mean over labels."""
    scalings, weights = data.scalings, np.outer(data.weights, output_weights) / windows.label_counts.mean()
    gathers = (
        lambda chosen: data.kind.first_of(*scalings).apply(windows.first(chosen)),
        lambda chosen: scalings.inputs.apply(windows.inputs(chosen)),
        lambda chosen: scalings.outputs.apply(windows.outputs(chosen)),
        lambda chosen: windows.mask(chosen) * weights[windows.systems[chosen], None],
    )
    return [*(_Gathered(len(windows), gather) for gather in gathers), windows.systems]


@dataclass(frozen=True)
class _Gathered:
    """A column whose items are made only when a batch is drawn."""

    count: int
    gather: Callable[[np.ndarray], np.ndarray]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, windows: np.ndarray) -> np.ndarray:
        return self.gather(windows)


def _start(spec: NetworkSpec, systems: int, rng: np.random.Generator) -> Ensemble:
    one = Ensemble.of(spec.build(1, np.random.default_rng(0)).parameters)
    if (size := sum(x.size for x in one.arrays) + (systems - 1) * one.own.size) > MAX_PARAMETERS:
        raise InputError(f"the network would have {size:,} parameters; the limit is {MAX_PARAMETERS:,}.")
    return Ensemble.of(spec.build(systems, rng).parameters)
