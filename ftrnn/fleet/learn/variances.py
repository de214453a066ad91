"""The variances of a sum of Gaussian processes, by maximum likelihood on many short sets of errors."""

import numpy as np
from scipy.optimize import nnls

from ftrnn.fleet.model import defaults

TINY = 1e-14  # keeps a variance positive


def most_likely(errors: np.ndarray, kernels: np.ndarray) -> np.ndarray:
    """The variances (C,), where set s of the `errors` has the covariance `sum(variances[c] * kernels[s, c])`.

    Errors are (sets, N), with NaN where there is none. Kernels are (sets, C, N, N), in single precision.
    """
    known, (count, kinds, size, _) = ~np.isnan(errors), kernels.shape
    errors = np.where(known, errors, 0)[..., None]
    if not known.all():
        kernels = kernels * (known[:, :, None] & known[:, None])[:, None]
    flat, total = kernels.reshape(count, kinds, -1), np.square(errors).sum() + 1e-20 * known.sum()
    sizes = np.einsum("scnn->c", kernels).astype(float)
    variances = np.divide(total / kinds, sizes, out=np.zeros(kinds), where=sizes > 0)
    for step in range(defaults.NOISE_STEPS):
        covariance = (variances.astype(np.float32) @ flat).reshape(count, size, size).astype(float)
        diagonal = np.einsum("snn->sn", covariance)
        diagonal += 1e-5 * diagonal + 1e-8 * total / known.sum() + ~known  # the first two outweigh rounding
        precision = np.linalg.inv(covariance)
        whitened = precision @ errors
        pulls = (kernels.reshape(count, -1, size) @ whitened.astype(np.float32)).reshape(count, kinds, size)
        # The likelihood's slope by each variance is half the difference of these two.
        found = (pulls @ whitened).sum((0, 2)).clip(0)
        expected = (flat @ precision.reshape(count, -1, 1).astype(np.float32)).sum((0, 2), dtype=float)
        if step < defaults.NOISE_SAFE_STEPS:
            variances *= np.divide(found, expected, out=np.zeros(kinds), where=expected > 0)
        else:
            information, aim = (pulls @ precision @ pulls.mT).sum(0), np.zeros(kinds)
            if (free := (sizes > 0) & (np.diag(information) > 0)).any():
                aim[free] = _newton(variances[free], (found - expected)[free], information[free][:, free])
            # Only the last step goes all the way, and so sets the needless variances to zero.
            variances += (aim - variances) * (1 if step + 1 == defaults.NOISE_STEPS else 0.7)
    return variances


def _newton(variances: np.ndarray, gradient: np.ndarray, information: np.ndarray) -> np.ndarray:
    """The best variances that are not negative, by the average information (Gilmour et al. 1995)."""
    units = np.sqrt(np.diag(information))
    root = np.linalg.cholesky(information / np.outer(units, units) + 1e-4 * np.eye(len(units)))
    target = root.T @ (variances * units) + np.linalg.solve(root, gradient / units)
    return nnls(root.T, target, maxiter=100 * len(units))[0] / units
