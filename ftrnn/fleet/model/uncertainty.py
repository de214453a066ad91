"""What a model with a physical cell keeps about the errors of its constants.

A system has Q own parameters, and S are shared. K of those are constants. The fleet's *common* parameters
are the shared ones, and then the mean of the systems' own.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class FleetUncertainty:
    variances: np.ndarray  # (outputs,): of the standardised errors that the fit left
    correlation: np.ndarray  # (lags, outputs, outputs): of such an error with a later one
    common: np.ndarray  # (members, S + Q, S + Q): the common parameters' covariance
    unpooled: np.ndarray  # (S, S): the shared ones' covariance, if systems said nothing of each other's own


@dataclass(frozen=True)
class OwnUncertainty:
    covariance: np.ndarray  # (K, K): the members' mean
    groups: np.ndarray  # (K,): constants that the logs cannot tell apart have the same number


def scatter(deviations: np.ndarray) -> np.ndarray:
    """The share of the systems' covariance that the sources' deviations (sources, Q) from their mean show."""
    return shrunk(deviations.T @ deviations, len(deviations))


def shrunk(products: np.ndarray, sources: int) -> np.ndarray:
    """Their sum over the sources, as a mean. Few sources show correlations that are not there."""
    trust = sources / (sources + len(products))
    return (trust * products + (1 - trust) * np.diag(products.diagonal())) / (sources + guessed(sources))


def guessed(sources: int) -> float:
    """The number of sources that the first guess of their covariance counts as."""
    return 1 / sources**2
