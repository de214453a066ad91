"""Choose the memory, the penalty and the network by short pilot fits, scored in free run on one fold."""

from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from ftrnn.fleet.learn.options import LearningOptions
from ftrnn.fleet.learn.trainer import Trainer
from ftrnn.fleet.learn.training import Task, Trained
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.hyperparameters import Hyperparameters
from ftrnn.fleet.model.kinds import SENSOR, Kind


def search(trainer: Trainer, options: LearningOptions) -> Trained:
    """The winning pilot."""
    data, kind, pilots = trainer.data, trainer.data.kind, count(1)
    expected, share = _expected_pilots(options, kind), search_progress(options, kind)
    updates = min(defaults.PILOT_UPDATES, options.updates or defaults.UPDATES)
    optimizer = options.optimizer and replace(
        options.optimizer, max_updates=min(updates, options.optimizer.max_updates)
    )

    def task(candidate: Hyperparameters, rival: tuple[float, ...] = ()) -> Task:
        return Task(candidate, 0, (options.seed, 0), updates, optimizer, options.loss, rival)

    def report(_: int) -> None:
        trainer.budget.report(share * min(next(pilots) / expected, 1), "choosing settings")

    def best_of(best: Trained, *changes: dict[str, Any]) -> Trained:
        # The loss on windows says little of a longer memory, which trains slowly and shows in free run.
        longer = any("memory" in change for change in changes)
        rival = () if longer or best.diverged else tuple(np.minimum.accumulate(best.history[:, 1]).tolist())
        tasks = [task(replace(best.task.hyperparameters, **change), rival) for change in changes]
        for trained in trainer.run(tasks, defaults.SEARCH_ENDS, report):
            if trained and _beats(trained, best, defaults.WINDOW_GAIN if longer else defaults.GAIN):
                best = trained
        return best

    def with_best_l2(best: Trained) -> Trained:
        others = [l2 for l2 in kind.search.l2s if l2 != best.task.hyperparameters.l2 and options.l2 is None]
        return best_of(best, *({"l2": l2} for l2 in others))

    def with_best_window(best: Trained) -> Trained:
        """It grows while that pays. Linear states that have won are met by the second longer window."""
        memory = options.memory or 0
        for window, warmup in _frames(options, kind)[1 + (best.task.hyperparameters.memory != memory) :]:
            before = best
            if window < np.diff(data.record.bounds).max():
                best = best_of(best, {"window": window, "warmup": warmup, "memory": memory})
            if best is before:
                break
        return best

    best = trainer.first(task(_start(options, kind)))
    report(1)
    if _chooses_memory(trainer, options) and (memory := data.linear_fit.memory()):
        best = best_of(best, {"memory": memory})
    # The penalty comes first: a longer window trains more slowly, and could win by overfitting less.
    short = with_best_l2(best)
    if (best := with_best_window(short)) is not short:
        best = with_best_l2(best)
    if options.hidden is None:
        sized = {"hidden": defaults.SMALL_HIDDEN if _overfits(best) else defaults.LARGE_HIDDEN}
        may_factor = trainer.spec.architecture == kind.architecture("default") and len(data.sources) > 1
        best = best_of(best, sized, *[{"factored": True}] * may_factor)
    return best


def search_progress(options: LearningOptions, kind: Kind) -> float:
    """The search's expected share of a fit, for the progress bar."""
    updates = options.updates or defaults.UPDATES
    searching = _expected_pilots(options, kind) * min(defaults.PILOT_UPDATES, updates)
    return defaults.TRAINING_ENDS * searching / (searching + options.members * options.restarts * updates)


def _expected_pilots(options: LearningOptions, kind: Kind) -> int:
    tries = ((options.l2, len(kind.search.l2s) - 1), (options.window, 2), (options.hidden, 2))
    return 1 + sum(pilots for given, pilots in tries if given is None)


def _chooses_memory(trainer: Trainer, options: LearningOptions) -> bool:
    """The thesis's models and a user's own stay as they are, and a given window says what the memory is."""
    kind = trainer.data.kind
    ours = kind is SENSOR and trainer.spec.architecture in [
        kind.architecture(x) for x in ("default", "pooled")
    ]
    return ours and options.memory is options.window is None and trainer.budget.allows(defaults.SEARCH_ENDS)


def _overfits(pilot: Trained) -> bool:
    """Its validation loss was lowest before the last quarter of its updates."""
    losses = pilot.history[:, 1]
    return bool(len(losses) and losses.argmin() < 0.75 * len(losses))


def _start(options: LearningOptions, kind: Kind) -> Hyperparameters:
    l2, pull = _given(options.l2, kind.search.l2s[0]), _given(options.pull, kind.search.pull)
    hidden, pulls = int(options.hidden or defaults.HIDDEN), (min(pull, kind.search.pull), pull)
    return Hyperparameters(hidden, *_frames(options, kind)[0], l2, *pulls, int(options.memory or 0))


def _beats(candidate: Trained, incumbent: Trained, gain: float) -> bool:
    """By the `gain`, and by a standard error: one lucky stretch of rows does not decide."""
    if candidate.diverged != incumbent.diverged:
        return incumbent.diverged
    differences = candidate.log_errors - incumbent.log_errors
    return bool(differences.mean() < min(np.log(gain), -differences.std() / np.sqrt(len(differences))))


def _frames(options: LearningOptions, kind: Kind) -> list[tuple[int, int]]:
    frames = (
        kind.search.frames if options.window is None else [(options.window, kind.warmup_for(options.window))]
    )
    return [(int(window), int(_given(options.warmup, warmup))) for window, warmup in frames]


def _given(value: float | None, default: float) -> float:
    return float(default if value is None else value)
