"""A Gaussian prior on a system's own parameters, learned from the sources' spread.

It is centred on the sources' mean. Its covariance mixes theirs with a sphere, and its strength, the
*pull*, counts as that many labelled rows. Both are found by treating each source in turn as a new
system, with as many labels as the real one, spread as widely. The model is linear for that purpose.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ftrnn.fleet.sensitivity import Linear, Quadratic

SPHERES = np.array([1, 0.3, 0.1, 0.01, 1e-3, 1e-4])  # the sphere's share of the covariance
PULLS = np.logspace(-6, 5, 23)
COUNTS = 8 * 2 ** np.arange(9)  # labelled rows
STRETCHES = np.array([1, 16])  # rows spanned for each labelled row
MAX_REHEARSED = 400  # own parameters

_BLOCKS = 5
_PLACEMENTS = 4


@dataclass(frozen=True)
class Spread:
    """The sources' mean, and their covariance by its eigenvectors, scaled to a mean variance of 1."""

    centre: np.ndarray
    axes: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, sources: np.ndarray) -> "Spread":
        centre = sources.mean(0)
        variances, axes = np.linalg.eigh((sources - centre).T @ (sources - centre))
        scaled = variances.clip(0) / variances.mean() if variances.mean() > 0 else np.ones_like(variances)
        return cls(centre, axes, scaled)

    def root(self, sphere: float) -> np.ndarray:
        return self.axes * np.sqrt(sphere + (1 - sphere) * self.variances)

    def precision(self, sphere: float, pull: float) -> np.ndarray:
        return pull * (self.axes / (sphere + (1 - sphere) * self.variances)) @ self.axes.T

    def moves(self, errors: Quadratic) -> np.ndarray:
        """(spheres, pulls, Q): the most probable move from the centre under every candidate prior."""
        roots = np.array([self.root(sphere) for sphere in SPHERES])
        curvatures, axes = np.linalg.eigh(roots.mT @ errors.gram @ roots)
        basis = roots @ axes
        return ((errors.moment @ basis)[:, None] / (curvatures.clip(0)[:, None] + PULLS[:, None])) @ basis.mT


def rehearse(linear: Linear, others: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(counts, stretches, spheres, pulls): a source's error after adapting on few rows, over its own fit's.

    NaN where the source has too few rows to hold half of them out.
    """
    spread = Spread.of(others)
    whole = linear.normal_equations(slice(None), spread.centre)
    label = np.unique(linear.rows, return_inverse=True)[1]
    labels = label[-1] + 1
    table = np.full((len(COUNTS), len(STRETCHES), len(SPHERES), len(PULLS)), np.nan)
    for at in np.ndindex(*table.shape[:2]):
        count, stretch = int(COUNTS[at[0]]), int(STRETCHES[at[1]])
        if 2 * count <= labels:
            ratios = []
            for chosen in _placements(labels, count, stretch, rng):
                few = linear.normal_equations(chosen[label], spread.centre)
                rest = whole - few
                ratios.append(np.sqrt(rest(spread.moves(few)) / rest(linear.at - spread.centre)))
            table[at] = np.mean(ratios, 0)
    return table


def _placements(labels: int, count: int, stretch: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    span, pieces = min(count * stretch, labels), min(stretch, count // 4)
    pattern = (np.arange(pieces)[:, None] * (span // pieces) + np.arange(count // pieces)).ravel()
    for share in (np.arange(_PLACEMENTS) + rng.random()) / _PLACEMENTS:
        chosen = np.zeros(labels, bool)
        chosen[int(share * (labels - pattern[-1])) + pattern] = True
        yield chosen


def summarise(rehearsals: Sequence[np.ndarray]) -> np.ndarray | None:
    """Their mean, for the counts that any of them reached."""
    tables = np.ma.masked_invalid(np.array(rehearsals)).mean(0) if rehearsals else np.ma.zeros((0, 1, 1, 1))
    reached = tables.filled(np.nan)[~np.ma.getmaskarray(tables).any((1, 2, 3))]
    return reached if len(reached) > 1 else None


def expected_errors(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(spheres, pulls): the table's entry for a system with labels in these rows."""
    count = len(np.unique(rows))
    for grid, value in ((COUNTS[: len(table)], count), (STRETCHES, (np.ptp(rows) + 1) / count)):
        shares = [np.interp(np.log(value), np.log(grid), unit) for unit in np.eye(len(grid))]
        table = np.tensordot(shares, table, 1)
    return table


def held_out_errors(linear: Linear, spread: Spread) -> np.ndarray:
    """(spheres, pulls): the mean squared error of block cross-validation on the system's own rows."""
    whole = linear.normal_equations(slice(None), spread.centre)
    total = np.zeros((len(SPHERES), len(PULLS)))
    for block in blocks_of(linear):
        held = linear.normal_equations(block, spread.centre)
        total += held(spread.moves(whole - held))
    return total / (linear.weight * len(linear.errors))


def blocks_of(linear: Linear) -> list[np.ndarray]:
    label = np.unique(linear.rows, return_inverse=True)[1]
    block = label * _BLOCKS // (label[-1] + 1)
    return [block == at for at in np.unique(block)]
