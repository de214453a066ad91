"""From a fleet's data to a model: choose settings, train members, then learn the prior and the bands."""

import time
import warnings
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ftrnn.data.episodes import Layout
from ftrnn.data.splits import FOLDS
from ftrnn.errors import DataWarning
from ftrnn.fleet import choice, transfer
from ftrnn.fleet.adaptation import DRAWS
from ftrnn.fleet.calibration import calibrate
from ftrnn.fleet.choice import SEARCH_SHARE, TRAINING_SHARE, Pilot
from ftrnn.fleet.limits import MAX_OWN_PARAMETERS
from ftrnn.fleet.model import Model, SystemFacts
from ftrnn.fleet.network import Weights
from ftrnn.fleet.options import Options
from ftrnn.fleet.training import Recipe, Task, Trained
from ftrnn.fleet.workshop import Workshop
from ftrnn.optimize import Stop

# Of a source's own parameters about the fleet's mean: tight, so that what can be shared is shared.
_SOURCE_VARIANCE = 0.002


@dataclass(frozen=True)
class Member:
    fold: int
    trained: Trained


def fit(workshop: Workshop, layout: Layout, names: list[str], options: Options) -> Model:
    recipe, pilot = choose_recipe(workshop, options)
    return fit_recipe(workshop, layout, names, options, recipe, pilot)


def choose_recipe(workshop: Workshop, options: Options) -> tuple[Recipe, Pilot]:
    pilot, data = choice.search(workshop, options), workshop.data
    recipe, weights = pilot.recipe, pilot.trained.weights
    if options.pull is not None:
        return recipe, pilot
    noise = _noise([Member(0, pilot.trained)], workshop)
    recipe = replace(recipe, source_pull=noise / _SOURCE_VARIANCE, target_pull=noise / _SOURCE_VARIANCE)
    if _has_targets(workshop, weights) and not (workshop.cut or pilot.trained.diverged):
        blueprint = workshop.blueprint.sized(recipe.hidden, recipe.warmup)
        try:
            pull = transfer.cross_validated_pull(blueprint, recipe, weights, noise, data, workshop.resources)
            recipe = replace(recipe, target_pull=pull)
        except KeyboardInterrupt:
            workshop.cut = Stop.INTERRUPTED
    return recipe, pilot


def fit_recipe(
    workshop: Workshop, layout: Layout, names: list[str], options: Options, recipe: Recipe, pilot: Pilot
) -> Model:
    members = _train_members(workshop, options, recipe)
    # Half-trained members would spoil an average. Without a whole one, keep the best that fold 0 can judge.
    judged = [Member(0, pilot.trained), *(member for member in members if member.fold == 0)]
    fallback = min(judged, key=lambda member: (member.trained.diverged, member.trained.score))
    members = _sound([member for member in members if member.trained.complete] or [fallback])
    data, resources = workshop.data, replace(workshop.resources, progress=None, max_seconds=None)
    workshop.resources.report(TRAINING_SHARE, "measuring errors")
    blueprint = workshop.blueprint.sized(recipe.hidden, recipe.warmup)
    weights = Weights.joined([member.trained.weights for member in members])
    measure = partial(calibrate, blueprint.network, weights, [member.fold for member in members], data)
    try:
        calibration, ratios = measure()
    except KeyboardInterrupt:  # a model needs this much; a second Ctrl-C gives up
        workshop.cut = Stop.INTERRUPTED
        calibration, ratios = measure()
    settled = np.zeros((len(weights), DRAWS, weights.own.shape[2]))
    records = {name: data.record.of_system(at) for at, name in enumerate(names)}
    systems = {
        name: SystemFacts(int(labels), transfer.input_ranges(records[name]), ratio, settled)
        for name, labels, ratio in zip(names, data.labels, ratios, strict=True)
    }
    model = Model(
        *(blueprint, layout, data.scalings, recipe, weights, systems, calibration),
        sources=weights.own_of(np.flatnonzero(~data.is_target)),
        rehearsed=None,
        noise=_noise(members, workshop),
        history=np.concatenate([_numbered(at, member.trained.history) for at, member in enumerate(members)]),
        cut_short=False,
    )
    if workshop.cut or len(members) == 1:  # starting workers would cost more than they save
        resources = replace(resources, jobs=1, scheduler=None)
    try:
        if _in_time(workshop) and not members[0].trained.diverged:
            model = replace(model, rehearsed=transfer.rehearse(blueprint, recipe, weights, data, resources))
            if options.pull is None and _has_targets(workshop, weights) and _in_time(workshop):
                targets = {
                    name: records[name] for name in np.array(names)[data.is_target & (data.labels > 0)]
                }
                model = transfer.adapted(model, targets, True, options.seed, resources)
    except KeyboardInterrupt:
        workshop.cut = Stop.INTERRUPTED
    return replace(model, cut_short=workshop.cut is not None)


def _train_members(workshop: Workshop, options: Options, recipe: Recipe) -> list[Member]:
    """Members hold out the folds in turn, so that together they learn from every row."""
    updates = options.updates or choice.updates_for(recipe)
    optimizer = options.optimizer and replace(
        options.optimizer, max_updates=options.updates or options.optimizer.max_updates
    )
    tasks = [
        Task(recipe, member % FOLDS, (options.seed, 1 + member, restart), updates, optimizer)
        for member in range(options.members)
        for restart in range(options.restarts)
    ]
    finished = 0

    def done() -> None:
        nonlocal finished
        finished += 1
        share = SEARCH_SHARE + (TRAINING_SHARE - SEARCH_SHARE) * finished / len(tasks)
        workshop.resources.report(share, f"trained {finished} of {len(tasks)}")

    results, members = workshop.run(tasks, TRAINING_SHARE, done), []
    for start in range(0, len(tasks), options.restarts):
        tries = [trained for trained in results[start : start + options.restarts] if trained]
        if tries:
            best = min(tries, key=lambda trained: (not trained.complete, trained.diverged, trained.score))
            members.append(Member(tasks[start].fold, best))
    return members


def _sound(members: list[Member]) -> list[Member]:
    """Without those that diverge in a long free run, unless all do."""
    stable = [member for member in members if not member.trained.diverged]
    if not stable:
        warnings.warn(
            "the model diverges in a long free run on held-out rows. Predict with a short horizon, "
            "or fit with a longer window or a larger l2.",
            DataWarning,
            stacklevel=2,
        )
    elif len(stable) < len(members):
        warnings.warn(
            f"left out {len(members) - len(stable)} of {len(members)} members: they diverge in free run.",
            DataWarning,
            stacklevel=2,
        )
    return stable or members


def _has_targets(workshop: Workshop, weights: Weights) -> bool:
    data = workshop.data
    return bool((data.is_target & (data.labels > 0)).any()) and 0 < weights.own.shape[2] <= MAX_OWN_PARAMETERS


def _in_time(workshop: Workshop) -> bool:
    if workshop.cut is None and time.time() > workshop.resources.deadline(0.95):
        workshop.cut = Stop.TIME_LIMIT
    return workshop.cut is not Stop.INTERRUPTED and time.time() < workshop.resources.deadline(0.95)


def _noise(members: list[Member], workshop: Workshop) -> float:
    """The loss is half the squared error, summed over the outputs."""
    losses = [member.trained.history[:, 1].min(initial=1.0) for member in members]
    return float(2 * np.mean(losses) / workshop.blueprint.outputs)


def _numbered(member: int, history: np.ndarray) -> np.ndarray:
    return np.column_stack([np.full(len(history), member), np.arange(len(history)) + 1, history])
