"""Choose a physical cell's window, warm-up and decay. Each pilot goes on from the last."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ftrnn.data.splits import LATEST
from ftrnn.errors import DataWarning
from ftrnn.fleet.learn.held_out import HeldOut
from ftrnn.fleet.learn.options import LearningOptions
from ftrnn.fleet.learn.trainer import Trainer
from ftrnn.fleet.learn.training import Task, Trained
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.hyperparameters import Hyperparameters
from ftrnn.fleet.model.physical import entries_of
from ftrnn.fleet.model.physical_defaults import UNSETTLED, UNSETTLED_SHARE

_LEAST_WARMUP = 8


def search(trainer: Trainer, options: LearningOptions) -> Trained:
    plan = trainer.data.plan
    for name in (name for name in ("pull", "optimizer") if getattr(options, name)):
        warnings.warn(f"{name} has no effect on a physical cell.", DataWarning, stacklevel=2)

    def tried(start: Trained, **change: Any) -> Trained:
        task = replace(start.task, hyperparameters=replace(start.task.hyperparameters, **change), start=start)
        trainer.budget.report(defaults.SEARCH_ENDS / 2, "choosing settings")
        return trainer.run([task], defaults.SEARCH_ENDS, lambda _: None)[0] or start

    windows, l2s = _windows(trainer, options), plan.l2s if options.l2 is None else (float(options.l2),)
    l2s = l2s if entries_of(trainer.spec).is_decayed.any() else (0.0,)
    first = Hyperparameters(
        int(options.hidden or plan.sizes[0]), windows[0], int(options.warmup or 0), l2s[0], 0.0, 0.0
    )
    best = trainer.first(
        Task(first, LATEST, (options.seed, 0), options.updates or plan.updates, loss=options.loss)
    )
    # A short window starts from a noisy or a guessed state, which biases the constants. So the longest is
    # taken that is not clearly worse.
    for window in windows[1:]:
        longer = tried(best, window=window)
        if options.window is None and longer.rank > (best.diverged, defaults.CLOSE * best.error):
            break
        best = longer
    while options.warmup is None and (warmup := _unsettled(trainer, best)) > best.task.hyperparameters.warmup:
        if (settled := tried(best, warmup=warmup)) is best:
            break
        best = settled
    last = best
    for l2 in l2s[1:]:
        last = tried(last, l2=l2)
        best = min(best, last, key=lambda pilot: pilot.rank)
        if last.rank > (best.diverged, defaults.CLOSE**2 * best.error):
            break
    return best


def _unsettled(trainer: Trainer, pilot: Trained) -> int:
    """The rows for which a soft sensor's errors show that its `start` misses the recordings' first states."""
    data, chosen = trainer.data, pilot.task.hyperparameters
    if data.kind.lead or pilot.diverged:
        return 0
    dynamics = data.dynamics(trainer.spec, chosen, pilot.weights)
    table = HeldOut.of(dynamics, chosen.training_frame, data, [LATEST], defaults.FREE_RUN_STEPS)
    scored = table.stretch.scored
    ages, squares = data.record.ages[table.stretch.rows[scored]], np.nanmean(table.errors[scored] ** 2, 1)
    most, warmup = int(np.quantile(ages, UNSETTLED_SHARE)), chosen.warmup
    while warmup < most:
        end = min(max(2 * warmup, _LEAST_WARMUP, ages.min() + 1), most)
        early = squares[(warmup <= ages) & (ages < end)]
        if not early.size or early.mean() <= UNSETTLED * squares[ages >= most].mean():
            break
        warmup = int(end)
    # What is left of a wrong start is still a bias when it has sunk into the noise.
    return warmup if warmup == chosen.warmup else min(2 * warmup, most)


def _windows(trainer: Trainer, options: LearningOptions) -> list[int]:
    """Ascending. A soft sensor's is never below the plan's."""
    data = trainer.data
    planned = [length for length, _ in data.plan.frames]
    if options.window is None:
        longest = max(data.record.bounds[1:] - data.record.bounds[:-1])
        return [x for at, x in enumerate(planned) if not at or planned[at - 1] < longest]
    if not data.kind.lead:
        return [max(int(options.window), *planned)]
    return [*(x for x in planned if x < options.window), int(options.window)]
