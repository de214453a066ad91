"""Choose a physical cell's window, warm-up and decay. Each pilot goes on from the last."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ftrnn.data.splits import LATEST
from ftrnn.errors import DataWarning
from ftrnn.fleet.learn.options import LearningOptions
from ftrnn.fleet.learn.physics.fitting import errors_by_age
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
        if options.window is None and _is_worse(longer, best):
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


def _is_worse(longer: Trained, shorter: Trained) -> bool:
    """Held-out runs start from guessed states too, which flatters a short window. So the fits count."""
    losses = [x.history[-1:, 0].min(initial=np.inf) for x in (longer, shorter)]
    fits_worse = losses[0] > defaults.CLOSE * losses[1]
    return longer.diverged > shorter.diverged or (
        fits_worse and longer.error > defaults.CLOSE * shorter.error
    )


def _unsettled(trainer: Trainer, pilot: Trained) -> int:
    """The rows for which the errors show that a cell's `start` misses the first states."""
    if pilot.diverged:
        return 0
    chosen = pilot.task.hyperparameters
    ages, squares = errors_by_age(trainer.spec, trainer.data, pilot)
    most = int(np.quantile(ages, UNSETTLED_SHARE))

    def excess(start: int, end: int) -> float:
        early = squares[(start <= ages) & (ages < min(end, most))]
        return float(early.sum() / max(len(early) * squares[ages >= most].mean(), 1e-300))

    # A state that is not measured may take a while to show.
    end = max(2 * chosen.warmup, _LEAST_WARMUP)
    while excess(chosen.warmup, end) <= UNSETTLED:
        if end >= most:
            return chosen.warmup
        end *= 2
    while excess(end, 2 * end) > np.sqrt(UNSETTLED):
        end *= 2
    # What is left of a wrong start is still a bias when it has sunk into the noise.
    return min(2 * end, most)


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
