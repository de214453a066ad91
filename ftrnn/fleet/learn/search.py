"""Try windows, memories, penalties and networks in short pilot fits, judged on the latest rows."""

from dataclasses import replace
from itertools import count, pairwise
from typing import Any

import numpy as np

from ftrnn.data.splits import LATEST
from ftrnn.fleet.learn.options import LearningOptions
from ftrnn.fleet.learn.trainer import Trainer
from ftrnn.fleet.learn.training import Task, Trained
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.hyperparameters import Hyperparameters
from ftrnn.fleet.model.kinds import SENSOR
from ftrnn.nn import Architecture


def search(trainer: Trainer, options: LearningOptions) -> list[Trained]:
    """The best pilot, and then those that one stretch of rows cannot tell from it."""
    data, plan, done = trainer.data, trainer.data.plan, count(1)
    expected, share = _expected_pilots(options, plan), search_progress(options, plan)
    updates = min(plan.pilot_updates, options.updates or plan.updates)
    optimizer = options.optimizer and replace(
        options.optimizer, max_updates=min(updates, options.optimizer.max_updates)
    )

    def task(candidate: Hyperparameters) -> Task:
        return Task(candidate, LATEST, (options.seed, 0), updates, optimizer, options.loss)

    def report(_: int) -> None:
        trainer.budget.report(share * min(next(done) / expected, 1), "choosing settings")

    def try_on_best(*changes: dict[str, Any]) -> None:
        tasks = [task(replace(pilots[0].task.hyperparameters, **change)) for change in changes]
        tasks = [x for x in dict.fromkeys(tasks) if all(x != pilot.task for pilot in pilots)]
        pilots.extend(filter(None, trainer.run(tasks, defaults.SEARCH_ENDS, report)))
        pilots.sort(key=_rank)

    frames, given = _frames(trainer, options), int(options.memory or 0)
    memory = data.linear_fit.memory() if _chooses_memory(trainer, options) else given
    pull = _given(options.pull, plan.pull)
    first = Hyperparameters(
        hidden=int(options.hidden or plan.sizes[0]),
        **frames[0],
        l2=_given(options.l2, plan.l2s[0]),
        source_pull=min(pull, plan.pull),
        target_pull=pull,
        memory=memory,
    )
    pilots = [trainer.first(task(first))]
    report(1)
    # Three windows are tried at once, since a slow system may gain nothing from the second.
    try_on_best({**frames[:2][-1], "memory": given}, *frames[2:3])
    for shorter, longer in pairwise(frames[1:]):
        if pilots[0].task.hyperparameters.window == shorter["window"]:
            try_on_best(longer)
    try_on_best({"memory": given}, {"memory": memory})  # each window has had only one of them
    if options.l2 is None:
        try_on_best(*({"l2": l2} for l2 in plan.l2s[1:]))
    if options.hidden is None and len(plan.sizes) > 1:
        may_factor = trainer.spec.architecture == data.kind.architecture("default") and len(data.sources) > 1
        try_on_best(*({"hidden": x} for x in plan.sizes[1:]), *[{"factored": True}] * may_factor)
    # The longest window among the members sets the whole model's warm-up.
    longest = max(pilots[0].task.hyperparameters.window, frames[:2][-1]["window"])
    others = (x for x in pilots[1:] if x.task.hyperparameters.window <= longest)
    return [pilots[0], *(x for x in others if _is_close(x, pilots[0], trainer))]


def search_progress(options: LearningOptions, plan: defaults.Plan) -> float:
    """The search's expected share of a fit, for the progress bar."""
    updates = options.updates or plan.updates
    searching = _expected_pilots(options, plan) * min(plan.pilot_updates, updates)
    return defaults.TRAINING_ENDS * searching / (searching + options.members * options.restarts * updates)


def _expected_pilots(options: LearningOptions, plan: defaults.Plan) -> int:
    tries = ((options.l2, len(plan.l2s) - 1), (options.window, 3), (options.hidden, len(plan.sizes)))
    return 1 + sum(pilots for given, pilots in tries if given is None)


def _chooses_memory(trainer: Trainer, options: LearningOptions) -> bool:
    """The thesis's models and a user's own stay as they are, and a given window says what the memory is."""
    kind = trainer.data.kind
    ours = kind is SENSOR and trainer.spec.architecture in [*map(kind.architecture, ("default", "pooled"))]
    return ours and options.memory is options.window is None and trainer.budget.allows(defaults.SEARCH_ENDS)


def _rank(pilot: Trained) -> tuple[bool, float]:
    return pilot.diverged, pilot.error * pilot.task.hyperparameters.window**defaults.WINDOW_CHARGE


def _is_close(pilot: Trained, best: Trained, trainer: Trainer) -> bool:
    """A user's cell cannot be padded, so its members must be of one size."""
    is_alike = pilot.task.hyperparameters.hidden == best.task.hyperparameters.hidden
    can_join = is_alike or isinstance(trainer.spec.architecture, Architecture)
    return can_join and pilot.complete and not pilot.diverged and pilot.error <= defaults.CLOSE * best.error


def _frames(trainer: Trainer, options: LearningOptions) -> list[dict[str, Any]]:
    """Past the first, a window must be shorter than some recording."""
    data, window = trainer.data, options.window
    frames = data.plan.frames if window is None else [(window, data.kind.warmup_for(window))]
    longest = max(np.diff(data.record.bounds).max(), frames[0][0] + 1)
    return [
        {"window": int(length), "warmup": int(_given(options.warmup, warmup))}
        for length, warmup in frames
        if length < longest
    ]


def _given(value: float | None, default: float) -> float:
    return float(default if value is None else value)
