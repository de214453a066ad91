"""A fit from top to bottom: choose settings, train members, measure their errors, and learn the prior."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ftrnn.budget import Budget, Deadline
from ftrnn.data.layout import Layout
from ftrnn.errors import DataWarning
from ftrnn.fleet.learn import sources
from ftrnn.fleet.learn.adapt import adapted, input_ranges
from ftrnn.fleet.learn.calibration import calibrate
from ftrnn.fleet.learn.cold_starts import cold_start_errors, starts_are_learned
from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.learn.describing import learn_descriptors
from ftrnn.fleet.learn.held_out import HeldOut
from ftrnn.fleet.learn.members import train_members
from ftrnn.fleet.learn.noise import with_noise
from ftrnn.fleet.learn.options import LearningOptions
from ftrnn.fleet.learn.padding import largest, padded
from ftrnn.fleet.learn.physics import fitting
from ftrnn.fleet.learn.physics.search import search as physical_search
from ftrnn.fleet.learn.posteriors import with_posteriors
from ftrnn.fleet.learn.search import search
from ftrnn.fleet.learn.sensitivity import SharedPart
from ftrnn.fleet.learn.trainer import Trainer
from ftrnn.fleet.learn.training import Trained, eased
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.fitted import Model, SystemFacts
from ftrnn.fleet.model.hyperparameters import Hyperparameters
from ftrnn.fleet.model.limits import MAX_OWN_PARAMETERS
from ftrnn.fleet.model.network import Ensemble, NetworkSpec
from ftrnn.fleet.model.physical import entries_of
from ftrnn.fleet.model.prior import Prior, PriorGrid
from ftrnn.parallel import Workers


def weighted(data: Dataset, spec: NetworkSpec, options: LearningOptions) -> Dataset:
    """The default adapts its targets afterwards, and its shared weights would only overfit their few rows."""
    adapts = spec.architecture == spec.kind.architecture("default") and options.pull is None
    return data if adapts or spec.kind.is_physical else data.upsampled()


def fit(trainer: Trainer, layout: Layout, options: LearningOptions) -> Model:
    if trainer.spec.kind.is_physical:
        return fit_physical(trainer, layout, options)
    pilots = search(trainer, options)
    return fit_chosen(trainer, layout, options, for_members(trainer, options, pilots), pilots[0])


def fit_chosen(
    trainer: Trainer,
    layout: Layout,
    options: LearningOptions,
    candidates: list[Hyperparameters],
    pilot: Trained,
) -> Model:
    """Ctrl-C and the clock can cut any step short, except that a model's errors are always measured."""
    data, budget = trainer.data, trainer.budget
    members = without_diverging(train_members(trainer, options, candidates, pilot))
    budget.report(defaults.TRAINING_ENDS, "measuring errors")
    model, errors = budget.insist(lambda: assemble(trainer, layout, options, members))
    # For one member, or with no time left, starting workers would cost more than they save.
    workers = Workers() if budget.cut_short or len(members) == 1 else trainer.workers
    with budget.interruptible():
        if not members[0].diverged and budget.allows(defaults.WORK_ENDS):
            model = with_trials(model, data, workers, budget)
        if not members[0].diverged and budget.allows(defaults.WORK_ENDS):
            systems = data.sources if options.pull is None else np.flatnonzero(data.labels)
            budget.report(defaults.WORK_ENDS, "measuring uncertainty")
            deadline = budget.deadline(defaults.WORK_ENDS)
            model = with_posteriors(model, systems, data, members[0].task.fold, workers, deadline)
        if not members[0].diverged and budget.allows(defaults.WORK_ENDS) and options.pull is None:
            model = with_targets_adapted(model, data, workers, budget, options.seed)
        if not members[0].diverged and budget.allows(defaults.WORK_ENDS):
            model = with_noise(model, data, errors)
            budget.allows(defaults.WORK_ENDS)
    return replace(model, cut_short=budget.cut_short)


def fit_physical(trainer: Trainer, layout: Layout, options: LearningOptions) -> Model:
    """The members serve to measure errors. Then they learn from all rows, and get their error bars."""
    budget, pilot = trainer.budget, physical_search(trainer, options)
    data = replace(trainer.data, warmup=pilot.task.hyperparameters.warmup)
    members = without_diverging(train_members(trainer, options, [pilot.task.hyperparameters], pilot))
    budget.report(defaults.TRAINING_ENDS, "measuring errors")
    plain = replace(trainer, data=replace(data, descriptors=None))
    model, errors = budget.insist(lambda: assemble(plain, layout, options, members))
    # Without a learned term, all members would come to the same constants.
    members = members if entries_of(trainer.spec).is_decayed.any() else members[:1]

    def finals() -> list[fitting.Final]:
        deadline = budget.deadline(defaults.WORK_ENDS if budget.allows(defaults.WORK_ENDS) else 0)
        workers = Workers() if budget.cut_short else trainer.workers
        with workers.map(fitting.final, (trainer.spec, data, deadline), members, Deadline()) as finished:
            return [x for _, x in sorted(finished, key=lambda pair: pair[0])]

    model = _with_descriptors(fitting.with_finals(model, data, budget.insist(finals)), data)
    with budget.interruptible():
        if not members[0].diverged and budget.allows(defaults.WORK_ENDS):
            model = with_noise(model, data, errors)
    return replace(model, cut_short=budget.cut_short)


def for_members(trainer: Trainer, options: LearningOptions, pilots: list[Trained]) -> list[Hyperparameters]:
    """The pilots' settings, with the penalties that suit the noise that the best has found."""
    candidates = [pilot.task.hyperparameters for pilot in pilots]
    if options.l2 is None:
        candidates = [replace(x, l2=eased(x.l2, pilots[0].history)) for x in candidates]
    pulls = _pulls(trainer, options, pilots[0]) if options.pull is None else {}
    return [replace(x, **pulls) for x in candidates]


def _pulls(trainer: Trainer, options: LearningOptions, pilot: Trained) -> dict[str, Any]:
    chosen, data, budget = pilot.task.hyperparameters, trainer.data, trainer.budget
    # The loss is half the squared error, summed over the outputs.
    label_variance = float(2 * pilot.history[:, 1].min(initial=1.0) / data.record.outputs.shape[1])
    pulls = dict.fromkeys(["source_pull", "target_pull"], label_variance / defaults.SOURCE_VARIANCE)
    if _has_targets(data, pilot.weights) and not (budget.cut_short or pilot.diverged):
        shared = SharedPart(data.dynamics(trainer.spec, chosen, pilot.weights), chosen, options.loss)
        with budget.interruptible():
            deadline = budget.deadline(defaults.TRAINING_ENDS)
            pulls["target_pull"] = sources.cross_validated_pull(shared, data, trainer.workers, deadline)
    return pulls


def without_diverging(members: list[Trained]) -> list[Trained]:
    """Those that hold in a long free run, unless none does."""
    stable = [member for member in members if not member.diverged]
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


def assemble(
    trainer: Trainer, layout: Layout, options: LearningOptions, members: list[Trained]
) -> tuple[Model, HeldOut]:
    """Also the held-out errors that its noise model is to be learned on."""
    data, chosen = trainer.data, largest([member.task.hyperparameters for member in members])
    whole = data.sized(trainer.spec, chosen)
    weights = Ensemble.joined(
        [padded(x.weights, data.sized(trainer.spec, x.task.hyperparameters), whole) for x in members]
    )
    dynamics, folds = data.dynamics(trainer.spec, chosen, weights), [member.task.fold for member in members]
    frames = data.kind.error_frames(chosen)
    tables = [HeldOut.of(dynamics, frame, data, folds, defaults.HELD_OUT_STEPS) for frame in frames]
    calibration, ratios = calibrate(tables, data)
    calibration = replace(calibration, cold_start=cold_start_errors(dynamics, chosen, data))
    if dynamics.linear is not None:
        signals = data.widened(dynamics.linear).record.inputs[:, len(layout.inputs) :]
        calibration = replace(calibration, signal_ranges=np.array([signals.min(0), signals.max(0)]))
    if starts_are_learned(data, calibration.settling):
        calibration = replace(calibration, cold_start=np.zeros((1, 1 + len(layout.outputs))))
    settled = np.zeros((len(weights), defaults.DRAWS, weights.own.shape[2]))

    def facts(at: int) -> SystemFacts:
        record = data.record.of_system(at)
        baseline = data.kind.baseline_error(record) / data.scalings.outputs.spread
        return SystemFacts(int(data.labels[at]), input_ranges(record), ratios[at], settled, baseline=baseline)

    systems = {name: facts(at) for at, name in enumerate(data.names)}
    prior = Prior(
        tuple(data.names[at] for at in data.sources), weights.own_of(data.sources), PriorGrid.default()
    )
    history = np.concatenate([_numbered(at, member.history) for at, member in enumerate(members)])
    model = Model(dynamics, layout, chosen, options.loss, systems, calibration, prior, history, False)
    return _with_descriptors(model, data), tables[0]


def _with_descriptors(model: Model, data: Dataset) -> Model:
    if data.descriptors is None:
        return model
    described = replace(model.prior, descriptors=learn_descriptors(model, data, data.descriptors))
    return replace(model, prior=described).described(data.descriptors)


def with_trials(model: Model, data: Dataset, workers: Workers, budget: Budget) -> Model:
    budget.report(defaults.TRAINING_ENDS, "learning the prior")
    shared, deadline = SharedPart.of(model), budget.deadline(defaults.WORK_ENDS)
    table = sources.trial_errors(shared, model.prior.grid, data, workers, deadline)
    described = model.prior.descriptors
    if described is not None and described.own.scale.any():
        found = sources.trial_errors(shared, model.prior.grid, data, workers, deadline, described.own)
        described = replace(described, trial_errors=found)
    return replace(model, prior=replace(model.prior, trial_errors=table, descriptors=described))


def with_targets_adapted(model: Model, data: Dataset, workers: Workers, budget: Budget, seed: int) -> Model:
    """The prior has a better shape than the penalty of the joint fit, so targets are fitted once more."""
    if not _has_targets(data, model.dynamics.weights):
        return model
    records = {data.names[at]: data.record.of_system(at) for at in data.targets}
    part = Budget(budget.remaining)
    try:
        return adapted(model, records, workers, part, seed=seed, skip_unusable=True)
    finally:
        budget.ran_out |= part.ran_out


def _has_targets(data: Dataset, weights: Ensemble) -> bool:
    return len(data.targets) > 0 and 0 < weights.own.shape[2] <= MAX_OWN_PARAMETERS


def _numbered(member: int, history: np.ndarray) -> np.ndarray:
    return np.column_stack([np.full(len(history), member), np.arange(len(history)) + 1, history])
