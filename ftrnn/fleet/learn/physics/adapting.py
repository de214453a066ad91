"""The error bars of a system that is adapted while the shared parameters stay as they are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ftrnn.data.record import Record
from ftrnn.fleet.learn.physics import covariance
from ftrnn.fleet.learn.physics.arrow import Arrow, inverse
from ftrnn.fleet.learn.physics.residuals import excess
from ftrnn.fleet.learn.sensitivity import SharedPart
from ftrnn.fleet.model.belief import Belief
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.physical import entries_of
from ftrnn.fleet.model.uncertainty import OwnUncertainty


def posteriors(
    model: Model, record: Record, own: np.ndarray, priors: Sequence[tuple[Belief, Belief]], labels: int
) -> tuple[list[Belief], OwnUncertainty]:
    """For each member's `own` parameters, with the prior that they were fitted under and the fleet's.

    Those two differ in an update. The system's earlier `labels` are then taken to have leaned on the common
    parameters as the record's do.
    """
    assert model.uncertainty is not None
    entries, fleet, size = entries_of(model.dynamics.spec), model.uncertainty, own.shape[1]
    vague, beliefs, found = 1 / entries.stds[:size] ** 2, [], []
    shared = replace(SharedPart.of(model), dynamics=model.dynamics.unshared)
    for member, (prior, pool) in enumerate(priors):
        held = np.append(own[member], shared.dynamics.weights.own[member, 0, size:])
        errors = shared.sensitivity(record, member, sliding=False)
        linear = errors.linear(held)
        spread = np.sqrt(model.label_variance)
        linear = replace(linear, errors=linear.errors / spread, jacobian=linear.jacobian / spread)
        of_labels = Arrow.of([(linear.jacobian.T @ linear.jacobian, 0 * held)], size)
        floor = np.diag(vague * (not prior.precision.any()))
        plain = inverse(of_labels.own[0] + prior.precision + floor)
        by_own = replace(linear, jacobian=linear.jacobian[:, :size])
        conditional = plain + excess(by_own, plain, fleet.correlation, errors.by_first_states(held))
        weight = 1 + labels / record.labelled.sum()
        curvature = weight * of_labels.own[0] + pool.precision + floor
        coupling = inverse(curvature) @ np.hstack([-weight * of_labels.border[0], pool.precision])
        beliefs.append(Belief(own[member], inverse(conditional)))
        found.append(covariance.with_common(conditional, coupling, fleet.common[member]))
        if not member:
            unpooled = replace(
                of_labels, own=weight * of_labels.own + np.diag(vague), border=weight * of_labels.border
            )
            groups = covariance.groups(unpooled, 0, fleet.unpooled, held, entries)
    return beliefs, OwnUncertainty(np.mean(found, 0)[np.ix_(*[entries.is_constant] * 2)], groups)
