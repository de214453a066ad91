"""Train the networks that a model averages."""

from dataclasses import replace

from ftrnn.data.splits import FOLDS, LATEST
from ftrnn.fleet.learn.options import LearningOptions
from ftrnn.fleet.learn.search import search_progress
from ftrnn.fleet.learn.trainer import Trainer
from ftrnn.fleet.learn.training import Task, Trained
from ftrnn.fleet.model.defaults import TRAINING_ENDS
from ftrnn.fleet.model.hyperparameters import Hyperparameters


def train_members(
    trainer: Trainer, options: LearningOptions, candidates: list[Hyperparameters], pilot: Trained
) -> list[Trained]:
    """Members take the candidates in turn, and hold out the folds in turn: together they see every row."""
    plan = trainer.data.plan
    updates = options.updates or plan.updates
    optimizer = options.optimizer and replace(
        options.optimizer, max_updates=options.updates or options.optimizer.max_updates
    )
    most = 0 if options.updates or optimizer else plan.most_updates
    weights = tuple(trainer.data.kind.output_weights(pilot.errors**2).tolist())
    shared = Task(candidates[0], 0, (), updates, optimizer, options.loss, most, options.l2 is None, weights)
    tasks = [
        replace(
            shared,
            hyperparameters=candidates[member % len(candidates)],
            fold=member % FOLDS,
            draws=bool(trainer.data.mapped),
            seed=(options.seed, 1 + member, restart),
        )
        for member in range(options.members)
        for restart in range(options.restarts)
    ]
    # Only the first member may go on from the pilot: the others hold out rows that it has learned from.
    left = updates - len(pilot.history)
    if trainer.data.kind.is_physical:  # its fits converge, and so forget where they began
        tasks = [replace(task, start=pilot) for task in tasks]
    elif (
        left > 0
        and not optimizer
        and pilot.complete
        and not pilot.diverged
        and pilot.task.seed[0] == options.seed
    ):
        tasks[0] = replace(tasks[0], start=pilot, updates=left)
    begun = search_progress(options, plan)

    def report(done: int) -> None:
        share = begun + (TRAINING_ENDS - begun) * done / len(tasks)
        trainer.budget.report(share, f"trained {done} of {len(tasks)}")

    results, members = trainer.run(tasks, TRAINING_ENDS, report), []
    for start in range(0, len(tasks), options.restarts):
        if tries := [trained for trained in results[start : start + options.restarts] if trained]:
            members.append(min(tries, key=lambda trained: (not trained.complete, trained.rank)))
    # Half-trained members would spoil an average. Without a whole and stable one,
    # keep the best that the pilots' fold can judge.
    judged = [pilot, *(member for member in members if member.task.fold == LATEST)]
    fallback = min(judged, key=lambda trained: trained.rank)
    whole = [member for member in members if member.complete]
    return whole if whole and (fallback.diverged or not all(x.diverged for x in whole)) else [fallback]
