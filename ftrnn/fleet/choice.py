"""Choose the window, the penalty and the size by short pilot fits, scored in free run on one fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ftrnn.fleet.options import Options
from ftrnn.fleet.training import Recipe, Task, Trained
from ftrnn.fleet.workshop import Workshop

SEARCH_SHARE, TRAINING_SHARE = 0.4, 0.85  # of a time budget, from its start

# A candidate must lower the error to this share; a longer window, which costs far more, to a smaller one.
_GAIN, _WINDOW_GAIN = 0.97, 0.9
_EXPECTED_PILOTS = 9
_PILOT_UPDATES, _UPDATES = 40, 120


@dataclass(frozen=True)
class Habits:
    """Where the search starts, and its ladders. Simulators fit far more closely, so need weaker penalties."""

    frames: Sequence[tuple[int, int]]  # window and warm-up
    l2s: Sequence[float]
    pull: float


SENSOR = Habits([(16, 8), (48, 24), (144, 72), (432, 216)], (5e-5, 3e-4, 1e-5), 10.0)
SIMULATOR = Habits([(10, 0), (30, 0), (90, 0)], (1e-7, 1e-5, 1e-9), 0.1)


@dataclass(frozen=True)
class Pilot:
    recipe: Recipe
    trained: Trained


def _habits_of(simulator: bool) -> Habits:
    return SIMULATOR if simulator else SENSOR


def first_recipe(options: Options, simulator: bool) -> Recipe:
    habits = _habits_of(simulator)
    l2, pull = _given(options.l2, habits.l2s[0]), _given(options.pull, habits.pull)
    window, warmup = _frames(options, simulator)[0]
    return Recipe(int(options.hidden or 16), window, warmup, l2, min(pull, habits.pull), pull)


def search(workshop: Workshop, options: Options) -> Pilot:
    data, habits = workshop.data, _habits_of(workshop.data.simulator)
    updates = min(_PILOT_UPDATES, options.updates or _UPDATES)
    optimizer = options.optimizer and replace(
        options.optimizer, max_updates=min(updates, options.optimizer.max_updates)
    )
    finished = 1

    def task(recipe: Recipe) -> Task:
        return Task(recipe, 0, (options.seed, 0), updates, optimizer)

    def done() -> None:
        nonlocal finished
        finished += 1
        workshop.resources.report(SEARCH_SHARE * min(finished / _EXPECTED_PILOTS, 1), "choosing settings")

    def best_of(best: Pilot, recipes: Sequence[Recipe], gain: float = _GAIN) -> Pilot:
        results = workshop.run([task(recipe) for recipe in recipes], SEARCH_SHARE, done)
        for recipe, trained in zip(recipes, results, strict=True):
            if trained and _beats(trained, best.trained, gain):
                best = Pilot(recipe, trained)
        return best

    def with_best_l2(best: Pilot) -> Pilot:
        others = [l2 for l2 in habits.l2s if l2 != best.recipe.l2 and options.l2 is None]
        return best_of(best, [replace(best.recipe, l2=l2) for l2 in others])

    # The penalty comes first: a longer window trains more slowly, and could win by overfitting less.
    start = first_recipe(options, data.simulator)
    best = short = with_best_l2(Pilot(start, workshop.first(task(start), TRAINING_SHARE)))
    longest = np.diff(data.record.bounds).max()
    frames = [(window, warmup) for window, warmup in _frames(options, data.simulator)[1:] if window < longest]
    last = max(len(frames) - 1, 1)

    def with_best_window(best: Pilot, frames: Sequence[tuple[int, int]]) -> Pilot:
        return best_of(best, [replace(best.recipe, window=x, warmup=y) for x, y in frames], _WINDOW_GAIN)

    best = with_best_window(best, frames[:last])
    if best is not short:
        best = with_best_l2(best)
    if options.hidden is None:
        best = best_of(best, [replace(best.recipe, hidden=hidden) for hidden in (8, 24)])
    # The costliest window is tried once, and only if the one before it has won.
    if (best.recipe.window, best.recipe.warmup) in frames[last - 1 : last]:
        best = with_best_window(best, frames[last:])
    return best


def updates_for(recipe: Recipe) -> int:
    """An update on long windows sees more rows, so fewer are needed."""
    return round(_UPDATES * min(1, (100 / recipe.window) ** 0.5))


def _beats(candidate: Trained, incumbent: Trained, gain: float) -> bool:
    """By the `gain`, and by a standard error: one lucky stretch of rows does not decide."""
    if candidate.diverged != incumbent.diverged:
        return incumbent.diverged
    differences = candidate.log_errors - incumbent.log_errors
    return bool(differences.mean() < min(np.log(gain), -differences.std() / np.sqrt(len(differences))))


def _frames(options: Options, simulator: bool) -> list[tuple[int, int]]:
    frames = _habits_of(simulator).frames
    if options.window is not None:
        frames = [(options.window, 0 if simulator else max(options.window // 2, frames[0][1]))]
    return [(int(window), int(_given(options.warmup, warmup))) for window, warmup in frames]


def _given(value: float | None, default: float) -> float:
    return float(default if value is None else value)
