"""Normal equations in which each system's own parameters meet the others' only through common ones."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

_ROUNDING = 1e-12  # of a curvature


@dataclass(frozen=True)
class Arrow:
    """The matrix has a block for each system, and a border. A step gains 2 moment.x - x.curvature.x."""

    own: np.ndarray  # (systems, Q, Q)
    border: np.ndarray  # (systems, Q, Z)
    common: np.ndarray  # (Z, Z)
    own_moment: np.ndarray  # (systems, Q)
    common_moment: np.ndarray  # (Z,)

    @classmethod
    def of(cls, systems: Iterable[tuple[np.ndarray, np.ndarray]], size: int) -> "Arrow":
        """From each system's curvature and moment, by its `size` own parameters and then the shared ones."""
        blocks, own_moments, common, moment = [], [], 0.0, 0.0
        for curvature, moments in systems:
            blocks.append(curvature[:size].copy())
            own_moments.append(moments[:size])
            common, moment = common + curvature[size:, size:], moment + moments[size:]
        own, border = np.split(np.array(blocks), [size], 2)
        return cls(own, border, np.asarray(common), np.array(own_moments), np.asarray(moment))

    def pooled(self, precision: np.ndarray, deviations: np.ndarray) -> "Arrow":
        """With the systems' mean as further common parameters. They deviate from it with this precision."""
        (systems, size, shared), pulls = self.border.shape, deviations @ precision
        common = np.pad(self.common, (0, size))
        common[shared:, shared:] = systems * precision
        border = np.dstack([self.border, np.broadcast_to(-precision, self.own.shape)])
        moment = np.append(self.common_moment, pulls.sum(0))
        return Arrow(self.own + precision, border, common, self.own_moment - pulls, moment)

    def with_prior(
        self, precisions: np.ndarray, deviations: np.ndarray, own: np.ndarray | None = None
    ) -> "Arrow":
        """Independent Gaussians on the common parameters, and with `own` on each system's."""
        blocks = self.own if own is None else self.own + np.diag(own)
        moment = self.common_moment - precisions * deviations
        return Arrow(blocks, self.border, self.common + np.diag(precisions), self.own_moment, moment)

    def damped(self, own: np.ndarray, common: np.ndarray) -> "Arrow":
        return self.with_prior(common, 0 * common, own)

    @cached_property
    def conditional(self) -> np.ndarray:
        """(systems, Q, Q): the covariance of each one's own parameters, given the common ones."""
        return inverse(self.own)

    @cached_property
    def coupling(self) -> np.ndarray:
        """(systems, Q, Z): how the best own parameters move with the common ones."""
        return -self.conditional @ self.border

    @cached_property
    def covariance(self) -> np.ndarray:
        """(Z, Z): of the common parameters."""
        rounding = _ROUNDING * np.diag(self.common.diagonal())
        return inverse(self.common + rounding + np.tensordot(self.border, self.coupling, ([0, 1], [0, 1])))

    def solved(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The best step of the own parameters and of the common ones, and what it promises to gain."""
        common = self.covariance @ (self.common_moment + np.tensordot(self.own_moment, self.coupling, 2))
        own = np.einsum("sij,sj->si", self.conditional, self.own_moment) + self.coupling @ common
        return own, common, float((own * self.own_moment).sum() + common @ self.common_moment)


def inverse(matrices: np.ndarray) -> np.ndarray:
    """Of positive definite ones. Whatever rounding has made of a flat direction, it gets a large variance."""
    scales = 1 / np.sqrt(np.abs(matrices.diagonal(0, -2, -1)))
    values, axes = np.linalg.eigh(matrices * scales[..., None] * scales[..., None, :])
    roots = scales[..., None] * axes / np.sqrt(values.clip(0) + _ROUNDING)[..., None, :]
    return roots @ roots.mT
