"""Choose the window, the penalty and the size by short pilot fits, scored in free run on one fold."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from ftrnn.fleet import defaults
from ftrnn.fleet.fit.trainer import Trainer
from ftrnn.fleet.fit.training import Task, Trained
from ftrnn.fleet.hyperparameters import Hyperparameters
from ftrnn.fleet.kinds import Kind
from ftrnn.fleet.options import LearningOptions


def search(trainer: Trainer, options: LearningOptions) -> Trained:
    """The winning pilot."""
    kind, pilots = trainer.data.kind, count(1)
    expected, share = _expected_pilots(options, kind), search_progress(options, kind)
    updates = min(defaults.PILOT_UPDATES, options.updates or defaults.UPDATES)
    optimizer = options.optimizer and replace(
        options.optimizer, max_updates=min(updates, options.optimizer.max_updates)
    )

    def task(candidate: Hyperparameters, rival: tuple[float, ...] = ()) -> Task:
        return Task(candidate, 0, (options.seed, 0), updates, optimizer, options.loss, rival)

    def report(_: int) -> None:
        trainer.budget.report(share * min(next(pilots) / expected, 1), "choosing settings")

    def best_of(best: Trained, changes: Sequence[dict], gain: float = defaults.GAIN) -> Trained:
        # The loss on windows says little of a longer memory, which trains slowly and shows in free run.
        racing = not best.diverged and not any("window" in change for change in changes)
        rival = tuple(np.minimum.accumulate(best.history[:, 1]).tolist()) if racing else ()
        tasks = [task(replace(best.task.hyperparameters, **change), rival) for change in changes]
        for trained in trainer.run(tasks, defaults.SEARCH_ENDS, report):
            if trained and _beats(trained, best, gain):
                best = trained
        return best

    def with_best_l2(best: Trained) -> Trained:
        others = [l2 for l2 in kind.search.l2s if l2 != best.task.hyperparameters.l2 and options.l2 is None]
        return best_of(best, [{"l2": l2} for l2 in others])

    def with_best_window(best: Trained, frames: Sequence[tuple[int, int]]) -> Trained:
        return best_of(best, [{"window": x, "warmup": y} for x, y in frames], defaults.WINDOW_GAIN)

    # The penalty comes first: a longer window trains more slowly, and could win by overfitting less.
    first = trainer.first(task(_start(options, kind)))
    report(1)
    best = short = with_best_l2(first)
    longest = np.diff(trainer.data.record.bounds).max()
    frames = [(window, warmup) for window, warmup in _frames(options, kind)[1:] if window < longest]
    last = max(len(frames) - 1, 1)
    best = with_best_window(best, frames[:last])
    if best is not short:
        before, best = best, with_best_l2(best)
        # Memory matters, then. A longer window overfits sooner, and may have lost only for its penalty.
        tried, now = before.task.hyperparameters, best.task.hyperparameters
        l2 = now.l2 if best is not before or options.l2 is not None else max(kind.search.l2s)
        longer = [{"window": x, "warmup": y, "l2": l2} for x, y in frames[:last] if x > now.window]
        best = best_of(best, longer[:1] if l2 != tried.l2 else [], defaults.WINDOW_GAIN)
    if options.hidden is None:
        best = best_of(best, [{"hidden": hidden} for hidden in defaults.HIDDEN_SIZES[1:]])
    # The costliest window is tried once, and only if the one before it has won.
    if (best.task.hyperparameters.window, best.task.hyperparameters.warmup) in frames[last - 1 : last]:
        best = with_best_window(best, frames[last:])
    return best


def search_progress(options: LearningOptions, kind: Kind) -> float:
    """The search's expected share of a fit, for the progress bar."""
    updates = options.updates or defaults.UPDATES
    searching = _expected_pilots(options, kind) * min(defaults.PILOT_UPDATES, updates)
    return defaults.TRAINING_ENDS * searching / (searching + options.members * options.restarts * updates)


def _expected_pilots(options: LearningOptions, kind: Kind) -> int:
    ladders = (
        (options.l2, kind.search.l2s),
        (options.window, kind.search.frames),
        (options.hidden, defaults.HIDDEN_SIZES),
    )
    return 1 + sum(len(ladder) - 1 for given, ladder in ladders if given is None)


def _start(options: LearningOptions, kind: Kind) -> Hyperparameters:
    l2, pull = _given(options.l2, kind.search.l2s[0]), _given(options.pull, kind.search.pull)
    hidden = int(options.hidden or defaults.HIDDEN_SIZES[0])
    return Hyperparameters(hidden, *_frames(options, kind)[0], l2, min(pull, kind.search.pull), pull)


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
