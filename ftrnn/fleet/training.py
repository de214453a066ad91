"""Train one network from one start."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from ftrnn.data.windows import Windows
from ftrnn.errors import InputError
from ftrnn.fleet.dataset import Dataset
from ftrnn.fleet.freerun import free_run_errors
from ftrnn.fleet.limits import MAX_PARAMETERS
from ftrnn.fleet.network import Blueprint, Weights
from ftrnn.optimize import HessianFree, Settings, Stop
from ftrnn.optimize.batches import Column

_BATCH_LABELS = 8000
_MIN_BATCH = 64
_MAX_BATCH_GROWTH = 4
_DAMPING = 0.03  # the loss is a mean over labels, so its curvature is near 1


@dataclass(frozen=True)
class Recipe:
    """What is chosen from the data. Pulls toward the sources' mean count as that many labelled rows."""

    hidden: int
    window: int
    warmup: int
    l2: float
    source_pull: float
    target_pull: float


@dataclass(frozen=True)
class Task:
    recipe: Recipe
    fold: int  # held out for validation
    seed: tuple[int, ...]
    updates: int
    optimizer: Settings | None = None
    deadline: float = math.inf  # by the wall clock, which other processes share


@dataclass(frozen=True)
class Trained:
    weights: Weights
    stop: Stop
    log_errors: np.ndarray  # on parts of the held-out fold, in free run
    diverged: bool
    history: np.ndarray  # (updates, 2): the training and the validation loss

    @property
    def score(self) -> float:
        return float(self.log_errors.mean())

    @property
    def complete(self) -> bool:
        return self.stop not in (Stop.TIME_LIMIT, Stop.INTERRUPTED)


def train(job: tuple[Blueprint, Dataset], task: Task) -> Trained:
    (blueprint, data), recipe = job, task.recipe
    blueprint, rng = blueprint.sized(recipe.hidden, recipe.warmup), np.random.default_rng(task.seed)
    training = data.windows(data.rows(task.fold, held_out=False), recipe.window, recipe.warmup)
    frame = _validation_frame(recipe, data.simulator)
    validation = data.windows(data.rows(task.fold, held_out=True), *frame, tiled=True)
    if not len(training) or not len(validation):
        raise InputError("too few rows: no unbroken stretch of states is left to train or validate on.")

    network = blueprint.network
    network.assign(_start(blueprint, len(data.weights), rng))
    network.l2.set_value(recipe.l2)
    network.sources.set_value((~data.is_target).astype(float))
    pulls = np.where(data.is_target, recipe.target_pull, recipe.source_pull)
    network.pulls.set_value(pulls / (2 * data.labels.sum()))
    settings = task.optimizer or _settings(recipe, task.updates, frame[0])
    result = HessianFree(network.problem, network.parameters, settings).fit(
        _columns(training, data),
        _columns(validation, data),
        rng=rng,
        max_seconds=task.deadline - time.time(),
    )
    weights = Weights.of(network.parameters)
    history = np.array([(update.training, update.validation) for update in result.history]).reshape(-1, 2)
    try:
        return Trained(weights, result.stop, *free_run_errors(network, weights, data, task.fold), history)
    except KeyboardInterrupt:  # only a second one loses the network
        return Trained(
            weights, Stop.INTERRUPTED, *free_run_errors(network, weights, data, task.fold), history
        )


def _validation_frame(recipe: Recipe, simulator: bool) -> tuple[int, int]:
    """A sensor is used long after its start, so early stopping judges it after a longer warm-up."""
    return (recipe.window, recipe.warmup) if simulator else (2 * recipe.window, 4 * recipe.warmup)


def _start(blueprint: Blueprint, systems: int, rng: np.random.Generator) -> Weights:
    one = Weights.of(blueprint.build(1, np.random.default_rng(0)).parameters)
    if (size := sum(x.size for x in one.arrays) + (systems - 1) * one.own.size) > MAX_PARAMETERS:
        raise InputError(f"the network would have {size:,} parameters; the limit is {MAX_PARAMETERS:,}.")
    return Weights.of(blueprint.build(systems, rng).parameters)


def _settings(recipe: Recipe, updates: int, validation_window: int) -> Settings:
    batch = max(_MIN_BATCH, _BATCH_LABELS // recipe.window)
    most = _MAX_BATCH_GROWTH * batch
    settings = Settings(max_updates=updates, patience=max(20, updates // 6), damping=_DAMPING)
    judged = 2 * batch * recipe.window // validation_window
    return replace(settings, gradient_batch=batch, max_batch=most, validation_batch=judged)


def _columns(windows: Windows, data: Dataset) -> list[Column]:
    """The mask carries the weights, scaled so that the loss is a mean over labels."""
    return [*windows.columns(data.weights / windows.label_counts.mean()), windows.systems]
