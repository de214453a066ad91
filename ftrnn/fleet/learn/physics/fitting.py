"""Fit a physical cell without a fold, to measure its errors; and then on all rows, with error bars."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from ftrnn.budget import Budget, Deadline
from ftrnn.errors import InputError
from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.learn.physics import covariance
from ftrnn.fleet.learn.physics.arrow import inverse
from ftrnn.fleet.learn.physics.joint import Estimate, Joint, Labels
from ftrnn.fleet.learn.physics.residuals import autocorrelation
from ftrnn.fleet.learn.training import Task, Trained, free_run_errors
from ftrnn.fleet.model.defaults import DRAWS
from ftrnn.fleet.model.dynamics import Dynamics
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.network import Ensemble, NetworkSpec
from ftrnn.fleet.model.physical import entries_of
from ftrnn.fleet.model.physical_defaults import CAUTIOUS_LOGARITHM
from ftrnn.fleet.model.uncertainty import FleetUncertainty, OwnUncertainty
from ftrnn.optimize import Stop

_BLOWN_UP = 1e12  # a mean squared standardised error
_FROZEN = 1e6  # a decay that holds a learned term at its first weights


def train(spec: NetworkSpec, data: Dataset, task: Task, deadline: Deadline = Deadline()) -> Trained:
    """As `training.train`. A task with another seed than its `start` takes only the constants from that."""
    chosen, entries = task.hyperparameters, entries_of(spec)
    data = replace(data, warmup=chosen.warmup)
    dynamics, joint = _joint(spec, data, task, data.rows(task.fold, held_out=False))
    is_vague = entries.is_logarithm & ~entries.has_prior
    joint = replace(
        joint, entries=entries._replace(stds=np.where(is_vague, CAUTIOUS_LOGARITHM, entries.stds))
    )
    held_out = Labels(dynamics, data, data.rows(task.fold, held_out=True), chosen, task.loss)
    if not held_out.systems:
        raise InputError("too few rows: none is left to validate on after the warm-up or a logged state.")
    is_fresh = task.start is None or task.start.task.seed != task.seed
    own, shared = _values(task.start.weights if task.start else dynamics.weights)
    shared = np.where(is_fresh & entries.is_decayed[own.shape[1] :], joint.first[own.shape[1] :], shared)
    estimate, history, stop = joint.estimate(own, shared), [], Stop.CONVERGED
    if task.start is None:
        _check_first_values(joint, estimate)
    # The constants come first, so that the learned term takes only what they cannot.
    stages = [replace(joint, l2=_FROZEN)] * bool(is_fresh and entries.is_decayed.any()) + [joint]
    try:
        for stage in stages:
            steps = islice(stage.steps(estimate), task.updates)
            for estimate, squares in steps:
                history.append((joint.labels.loss(squares), held_out.loss(held_out.squares(estimate))))
                if deadline.passed:
                    raise TimeoutError
    except (KeyboardInterrupt, TimeoutError, FloatingPointError) as error:
        stops = {KeyboardInterrupt: Stop.INTERRUPTED, TimeoutError: Stop.TIME_LIMIT}
        stop = stops.get(type(error), Stop.NOT_FINITE)
    dynamics, finishing = replace(dynamics, weights=_ensemble(dynamics.weights, estimate)), Budget()
    errors, diverged = finishing.insist(lambda: free_run_errors(dynamics, data, task))
    losses = np.nan_to_num(np.reshape(history, (-1, 2)), nan=_BLOWN_UP).clip(0, _BLOWN_UP)
    stop = Stop.INTERRUPTED if finishing.interrupted else stop
    return Trained(task, dynamics.weights, stop, errors, diverged or stop is Stop.NOT_FINITE, losses)


def errors_by_age(spec: NetworkSpec, data: Dataset, pilot: Trained) -> np.ndarray:
    """(2, labels): the steps from the cell's start to each training label, and its squared error."""
    task = replace(pilot.task, hyperparameters=replace(pilot.task.hyperparameters, warmup=0))
    _, joint = _joint(spec, data, task, data.rows(task.fold, held_out=False))
    estimate = joint.estimate(*_values(pilot.weights))
    systems = joint.labels.systems.items()
    return np.hstack([(x.steps, x.errors(estimate.of_system(at)) ** 2) for at, x in systems])


@dataclass(frozen=True)
class Final:
    """One member, fitted on all rows. Arrays of systems have those as their first axis."""

    weights: Ensemble
    variances: np.ndarray
    correlation: np.ndarray
    hidden_scatter: np.ndarray
    common: np.ndarray
    unpooled: np.ndarray
    conditional: np.ndarray  # of the systems' own parameters, given the shared
    constants: np.ndarray  # their covariances
    groups: np.ndarray


def final(job: tuple[NetworkSpec, Dataset, Deadline], member: Trained) -> Final:
    """Past the deadline it only measures the errors of the constants that the member has."""
    (spec, data, deadline), task = job, member.task
    dynamics, joint = _joint(spec, data, task, data.counted)
    estimate, entries = joint.estimate(*_values(member.weights)), joint.entries
    try:
        for update in islice(joint.steps(estimate), 0 if deadline.passed else task.updates):
            estimate, _ = update
            if deadline.passed:
                break
        estimate = joint.with_variances(estimate, joint.labels.squares(estimate))
        of_labels = joint.labels.equations(estimate)
    except FloatingPointError:
        raise InputError(f"the fit ended where the equations' slopes are not finite. {_ADVICE}") from None
    estimate = replace(estimate, scatter=joint.scatter(of_labels, estimate))
    whole, size = joint.equations(of_labels, estimate), len(estimate.scatter)
    linears = (joint.labels.linear(estimate, at) for at in range(len(data.names)))
    correlation = autocorrelation(linears, spec.outputs)
    common, systems = covariance.of_fleet(joint, estimate, whole, correlation)
    own, shared = np.split(joint.precisions(estimate), [size])
    unpooled = of_labels.damped(own, shared)
    groups = [
        covariance.groups(unpooled, at, unpooled.covariance, estimate.of_system(at), entries)
        for at in range(len(systems))
    ]
    return Final(
        _ensemble(dynamics.weights, estimate),
        estimate.variances,
        correlation,
        joint.hidden_scatter(whole),
        common,
        unpooled.covariance,
        inverse(inverse(np.array(systems))[:, :size, :size]),
        np.array([x[np.ix_(*[entries.is_constant] * 2)] for x in systems]),
        np.array(groups),
    )


def with_finals(model: Model, data: Dataset, finals: Sequence[Final]) -> Model:
    """In place of the members that its held-out errors were measured on."""

    def each(name: str) -> np.ndarray:
        return np.array([getattr(x, name) for x in finals])

    weights, first = Ensemble.joined([x.weights for x in finals]), finals[0]
    conditional, constants = each("conditional").swapaxes(0, 1), each("constants").mean(0)
    settled = np.zeros((len(weights), DRAWS, weights.own.shape[2]))
    model = replace(
        model,
        dynamics=replace(model.dynamics, weights=weights),
        prior=replace(model.prior, own=weights.own_of(data.sources), hidden_scatter=each("hidden_scatter")),
        uncertainty=FleetUncertainty(
            each("variances").mean(0), first.correlation, each("common"), first.unpooled
        ),
    )
    if len(finals) == 1:  # no disagreement is left to explain a share of the errors
        calibration = model.calibration
        model = replace(model, calibration=replace(calibration, unexplained=calibration.squared_errors))
    facts: dict[str, Any] = {
        "deviations": [settled] * len(data.names),
        "covariance": conditional if conditional.size else [None] * len(data.names),
        "uncertainty": map(OwnUncertainty, constants, first.groups),
    }
    return model.with_facts(**{name: dict(zip(data.names, x, strict=True)) for name, x in facts.items()})


_ADVICE = (
    "Check the constants' first values, their units and the step. Fast states need more substeps, "
    "and a state under a root or a logarithm needs bounds."
)


def _check_first_values(joint: Joint, estimate: Estimate) -> None:
    data, entries = joint.labels.data, joint.entries
    for at, system in joint.labels.systems.items():
        linear = system.linear(estimate.of_system(at))
        with np.errstate(all="ignore"):
            blown, steep = ~(linear.errors**2 < _BLOWN_UP), ~np.isfinite(linear.jacobian**2)
        if blown.any():
            raise InputError(
                f"the equations blow up at their first values, by step {linear.ahead[blown].min():,} "
                f"of a run of {data.names[at]}. {_ADVICE}"
            )
        if steep.any():
            names = ", ".join(entries.names[steep.any(0) & entries.is_constant]) or "the learned term"
            raise InputError(
                f"at their first values, the equations have no finite slope by {names}, "
                f"as where a square root meets zero. {_ADVICE}"
            )


def _joint(spec: NetworkSpec, data: Dataset, task: Task, rows: np.ndarray) -> tuple[Dynamics, Joint]:
    """The dynamics have the cell's first values."""
    chosen, spec = task.hyperparameters, spec.sized(task.hyperparameters)
    first = Ensemble.of(spec.build(len(data.names), np.random.default_rng(task.seed)).parameters)
    dynamics = Dynamics(spec, data.scalings, first)
    labels = Labels(dynamics, data, rows, chosen, task.loss)
    if not labels.systems:
        raise InputError("too few rows: none is left to train on after the warm-up or a logged state.")
    return dynamics, Joint(labels, entries_of(spec), dynamics.unshared.weights.own[0].mean(0), chosen.l2)


def _values(weights: Ensemble) -> tuple[np.ndarray, np.ndarray]:
    return weights.own[0], np.concatenate([np.zeros(0), *(x.ravel() for x in weights.shared)])


def _ensemble(like: Ensemble, estimate: Estimate) -> Ensemble:
    ends = np.cumsum([x.size for x in like.shared], dtype=int)
    shared = [
        x.reshape(old.shape) for x, old in zip(np.split(estimate.shared, ends), like.shared, strict=False)
    ]
    return replace(like, arrays=(*like.split(estimate.own[None]), *shared))
