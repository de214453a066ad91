"""A Gaussian prior on a system's own parameters, learned from the sources' spread.

It is centred on the sources' mean. Its *isotropy* is the share of its covariance that is equal in all
directions; the rest is the sources' own. Its strength, the *pull*, counts as that many labelled rows.
Both are chosen by *trials*: each source in turn plays a new system with few labels. The model is linear
for that purpose. A physical cell needs no trials: its fit has estimated the systems' covariance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.belief import Belief
from ftrnn.fleet.model.descriptors import Descriptors
from ftrnn.fleet.model.linear import Linear, Quadratic
from ftrnn.fleet.model.uncertainty import scatter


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

    def root(self, isotropy: float) -> np.ndarray:
        return self.axes * np.sqrt(isotropy + (1 - isotropy) * self.variances)

    def belief(self, isotropy: float, strength: float) -> Belief:
        precision = (self.axes / (isotropy + (1 - isotropy) * self.variances)) @ self.axes.T
        return Belief(self.centre, strength * precision)


@dataclass(frozen=True)
class PriorGrid:
    """The candidate priors, and the sizes of log that they are tried on. A model keeps its own grid."""

    isotropies: np.ndarray
    pulls: np.ndarray
    counts: np.ndarray  # labelled rows
    spacings: np.ndarray  # rows spanned for each labelled row

    @classmethod
    def default(cls) -> "PriorGrid":
        return cls(defaults.ISOTROPIES, defaults.PULLS, defaults.TRIAL_COUNTS, defaults.TRIAL_SPACINGS)

    def moves(self, spread: Spread, errors: Quadratic) -> np.ndarray:
        """(isotropies, pulls, Q): the most probable move from the centre under every candidate."""
        roots = np.array([spread.root(isotropy) for isotropy in self.isotropies])
        curvatures, axes = np.linalg.eigh(roots.mT @ errors.gram @ roots)
        basis = roots @ axes
        return (
            (errors.moment @ basis)[:, None] / (curvatures.clip(0)[:, None] + self.pulls[:, None])
        ) @ basis.mT

    def trial(self, linear: Linear, spread: Spread, rng: np.random.Generator) -> np.ndarray:
        """(counts, spacings, isotropies, pulls): a source's error after few rows, over that of its own fit.

        NaN where the source has too few rows to hold half of them out.
        """
        whole = linear.normal_equations(slice(None), spread.centre)
        label = np.unique(linear.rows, return_inverse=True)[1]
        labels = label[-1] + 1
        table = np.full([len(x) for x in (self.counts, self.spacings, self.isotropies, self.pulls)], np.nan)
        for at in np.ndindex(*table.shape[:2]):
            count, spacing = int(self.counts[at[0]]), int(self.spacings[at[1]])
            if 2 * count <= labels:
                ratios = []
                for chosen in _placements(labels, count, spacing, rng):
                    few = linear.normal_equations(chosen[label], spread.centre)
                    rest = whole - few
                    ratios.append(np.sqrt(rest(self.moves(spread, few)) / rest(linear.at - spread.centre)))
                table[at] = np.mean(ratios, 0)
        return table

    @staticmethod
    def summarise(trials: Sequence[np.ndarray]) -> np.ndarray | None:
        """Their mean, for the counts that any of them reached."""
        tables = np.ma.masked_invalid(np.array(trials)).mean(0) if trials else np.ma.zeros((0, 1, 1, 1))
        reached = tables.filled(np.nan)[~np.ma.getmaskarray(tables).any((1, 2, 3))]
        return reached if len(reached) > 1 else None

    def expected_errors(self, table: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(isotropies, pulls): the summary's entry for a system with labels in these rows."""
        count = len(np.unique(rows))
        for grid, value in ((self.counts[: len(table)], count), (self.spacings, (np.ptp(rows) + 1) / count)):
            shares = [np.interp(np.log(value), np.log(grid), unit) for unit in np.eye(len(grid))]
            table = np.tensordot(shares, table, 1)
        return table

    def choose(self, linear: Linear, spread: Spread, expected: np.ndarray | None) -> tuple[float, float]:
        """An isotropy and a pull, by the errors in the trials and on the system's own held-out rows."""
        own = self._held_out_errors(linear, spread)
        if expected is None:
            return self.isotropies[0], self.pulls[own[0] <= defaults.NEARLY_BEST * own[0].min()][-1]
        both = expected**2 * own[: len(expected)] ** defaults.OWN_SAY
        isotropy, pull = np.unravel_index(both.argmin(), both.shape)
        return self.isotropies[isotropy], self.pulls[pull]

    def _held_out_errors(self, linear: Linear, spread: Spread) -> np.ndarray:
        """(isotropies, pulls): the mean squared error of block cross-validation on the system's own rows."""
        whole = linear.normal_equations(slice(None), spread.centre)
        total = np.zeros((len(self.isotropies), len(self.pulls)))
        for block in linear.blocks:
            held = linear.normal_equations(block, spread.centre)
            total += held(self.moves(spread, whole - held))
        return total / (linear.weight * len(linear.errors))


@dataclass(frozen=True)
class Prior:
    """What the sources say of a new system. It stays as fitted when they are adapted or removed."""

    names: tuple[str | None, ...]  # None where a file of format 1 does not show it
    own: np.ndarray  # (members, sources, Q)
    grid: PriorGrid
    trial_errors: np.ndarray | None = None  # `PriorGrid.summarise`
    descriptors: Descriptors | None = None
    hidden_scatter: np.ndarray | None = None  # (members, Q, Q): the part of that covariance that `own` lacks

    def given(self, descriptors: np.ndarray | None) -> "Prior":
        """For a system that is described so."""
        if descriptors is None or self.descriptors is None or not self.descriptors.own.scale.any():
            return self
        own = self.descriptors.sources_for(descriptors, len(self.own))
        return replace(self, own=own, trial_errors=self.descriptors.trial_errors)

    def without_labels(self, member: int) -> Belief:
        """As wide as the sources' own scatter."""
        if self.hidden_scatter is not None:
            centre = self.own[member].mean(0)
            return Belief.of(centre, scatter(self.own[member] - centre) + self.hidden_scatter[member])
        spread, variance = Spread.of(self.own[member]), max(self.own[member].var(0).mean(), 1e-12)
        return spread.belief(self.grid.isotropies[1], 1 / variance)

    def for_labels(self, member: int, linear: Linear, label_variance: float) -> Belief:
        """The candidate that serves best for these labels."""
        if self.hidden_scatter is not None:
            return self.without_labels(member)
        spread = Spread.of(self.own[member])
        isotropy, pull = self.grid.choose(linear, spread, self._expected(linear.rows))
        return spread.belief(isotropy, pull / label_variance)

    def error_ratio(self, rows: np.ndarray) -> float:
        """The factor on the squared error that sources met, when they had labels only in such rows."""
        if self.trial_errors is None:
            return 1.0
        # Under the strongest pull, a trial's few labels move nothing.
        expected = self._expected(rows) if len(rows) else self.trial_errors[0, 0, 0, -1]
        return max(float(np.min(expected)) ** 2, 1.0)  # type: ignore[arg-type]

    def _expected(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.trial_errors is None else self.grid.expected_errors(self.trial_errors, rows)


def _placements(labels: int, count: int, spacing: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    span, pieces = min(count * spacing, labels), min(spacing, count // 4)
    pattern = (np.arange(pieces)[:, None] * (span // pieces) + np.arange(count // pieces)).ravel()
    for share in (np.arange(defaults.TRIAL_PLACEMENTS) + rng.random()) / defaults.TRIAL_PLACEMENTS:
        chosen = np.zeros(labels, bool)
        chosen[int(share * (labels - pattern[-1])) + pattern] = True
        yield chosen
