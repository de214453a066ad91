"""The errors of fitted constants: a sandwich estimate, carried through the joint fit's equations."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from ftrnn.fleet.learn.physics.arrow import Arrow, inverse
from ftrnn.fleet.learn.physics.joint import Estimate, Joint
from ftrnn.fleet.learn.physics.residuals import excess
from ftrnn.fleet.model import physical_defaults as defaults
from ftrnn.fleet.model.physical import Entries


def of_fleet(
    joint: Joint, estimate: Estimate, whole: Arrow, correlation: np.ndarray
) -> tuple[np.ndarray, Sequence[np.ndarray]]:
    """The covariance of the common parameters; and for each system, that of its own and the shared."""
    total, parts = np.zeros_like(whole.covariance), []
    for system in range(len(estimate.own)):
        local = carried(whole.coupling[system])
        plain = with_common(whole.conditional[system], whole.coupling[system], whole.covariance)
        by_first = joint.labels.by_first_states(estimate, system)
        added = excess(joint.labels.linear(estimate, system), plain, correlation, by_first)
        # A system's errors reach the common parameters through its own and the shared ones.
        onward = whole.covariance @ local.T @ inverse(plain)
        shared_out = onward @ added @ onward.T
        total += shared_out
        parts.append((plain + added - local @ shared_out @ local.T, local))
    return whole.covariance + total, [x + local @ total @ local.T for x, local in parts]


def carried(coupling: np.ndarray, shared: int | None = None) -> np.ndarray:
    """(Q + S, Z): how a system's own parameters and the shared ones move with the common ones."""
    size, common = coupling.shape
    return np.vstack([coupling, np.eye(common - size if shared is None else shared, common)])


def with_common(
    conditional: np.ndarray, coupling: np.ndarray, common: np.ndarray, shared: int | None = None
) -> np.ndarray:
    """(Q + S, Q + S): the covariance of a system's own parameters and the shared ones."""
    local = carried(coupling, shared)
    return np.pad(conditional, (0, len(local) - len(conditional))) + local @ common @ local.T


def groups(
    unpooled: Arrow, system: int, shared: np.ndarray, held: np.ndarray, entries: Entries
) -> np.ndarray:
    """(K,): equal for constants that the logs cannot tell apart. `shared` is the shared ones' covariance."""
    covariance = with_common(unpooled.conditional[system], unpooled.coupling[system], shared, len(shared))
    stds = np.sqrt(covariance.diagonal())
    is_open = stds > np.where(entries.is_logarithm, 1, np.abs(held).clip(1))
    correlations, (both, one) = np.abs(covariance) / np.outer(stds, stds), defaults.CONFOUNDED
    linked = is_open[:, None] & (correlations > np.where(is_open, both, one))
    return connected_components(linked[np.ix_(*[entries.is_constant] * 2)], directed=False)[1]
