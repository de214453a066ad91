"""All systems' constants at once, by Levenberg-Marquardt on every label.

The systems' own constants scatter about a common mean. That scatter and each output's noise are estimated
too, as in a nonlinear mixed-effects model (Lindstrom and Bates, 1990).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.learn.physics.arrow import Arrow, inverse
from ftrnn.fleet.learn.sensitivity import Sensitivity
from ftrnn.fleet.model import physical_defaults as defaults
from ftrnn.fleet.model.defaults import ADAPT_SAMPLE
from ftrnn.fleet.model.dynamics import Dynamics
from ftrnn.fleet.model.hyperparameters import Hyperparameters
from ftrnn.fleet.model.linear import Linear
from ftrnn.fleet.model.physical import Entries
from ftrnn.fleet.model.uncertainty import guessed, scatter, shrunk
from ftrnn.optimize.steps import levenberg_marquardt

_FIRST_DAMPING, _MOST_DAMPING = 1e-2, 1e8
_SETTLED = 1e-3  # of the cost: a step that gains less leaves the estimates near enough to judge the scatter


@dataclass(frozen=True)
class Estimate:
    own: np.ndarray  # (systems, Q)
    common: np.ndarray  # (S + Q,): the shared parameters, and then the mean of the own
    scatter: np.ndarray  # (Q, Q): the covariance of the own about that mean
    variances: np.ndarray  # (outputs,)

    @property
    def shared(self) -> np.ndarray:
        return self.common[: len(self.common) - len(self.scatter)]

    @property
    def deviations(self) -> np.ndarray:
        return self.own - self.common[len(self.shared) :]

    def of_system(self, system: int) -> np.ndarray:
        return np.append(self.own[system], self.shared)

    def moved(self, own: np.ndarray, common: np.ndarray) -> "Estimate":
        return replace(self, own=self.own + own, common=self.common + common)


class Labels:
    """The errors on the flagged rows of each system."""

    def __init__(
        self, dynamics: Dynamics, data: Dataset, rows: np.ndarray, chosen: Hyperparameters, loss: str
    ) -> None:
        self.data, self.systems, unshared = data, {}, dynamics.unshared
        ends = np.cumsum(data.record.per_system(np.ones_like(rows)))
        for at, own in enumerate(np.split(rows, ends[:-1])):
            windows = data.kind.windows(data.record.of_system(at), own, chosen.training_frame, True)
            if len(windows):
                spreads = data.scalings.outputs.spread / np.sqrt(data.weights[at])
                self.systems[at] = Sensitivity(unshared, windows, spreads, loss, ADAPT_SAMPLE)
        self._outputs = len(data.scalings.outputs.spread)
        self.counts = np.sum([np.bincount(x.outputs, None, self._outputs) for x in self.systems.values()], 0)

    def squares(self, estimate: Estimate) -> np.ndarray:
        """(outputs,): their sums."""
        with np.errstate(all="ignore"):
            parts = ((x.outputs, x.errors(estimate.of_system(at)) ** 2) for at, x in self.systems.items())
            return sum((np.bincount(*part, self._outputs) for part in parts), np.zeros(self._outputs))

    def loss(self, squares: np.ndarray) -> float:
        """As a network's: half the mean square, summed over the outputs."""
        return float((squares / np.maximum(self.counts, 1)).sum() / 2)

    def linear(self, estimate: Estimate, system: int) -> Linear:
        """Its errors have a variance of 1."""
        at = estimate.of_system(system)
        if system not in self.systems:
            none = np.zeros(0, int)
            return Linear(at, np.zeros(0), np.zeros((0, len(at))), none, none, none, 1.0)
        found = self.systems[system].linear(at)
        spreads = np.sqrt(estimate.variances)[found.outputs]
        return replace(
            found, errors=found.errors / spreads, jacobian=found.jacobian / spreads[:, None], weight=1.0
        )

    def by_first_states(self, estimate: Estimate, system: int) -> np.ndarray:
        """As `Sensitivity` gives them, for the errors of `linear`."""
        if (labels := self.systems.get(system)) is None:
            return np.zeros((0, 0))
        slopes, spreads = labels.by_first_states(estimate.of_system(system)), np.sqrt(estimate.variances)
        return slopes * spreads[: slopes.shape[1]] / spreads[labels.outputs, None]

    def equations(self, estimate: Estimate) -> Arrow:
        """Raises FloatingPointError where a slope is not finite."""

        def of_system(system: int) -> tuple[np.ndarray, np.ndarray]:
            linear = self.linear(estimate, system)
            with np.errstate(all="ignore"):
                curvature, moment = linear.jacobian.T @ linear.jacobian, linear.errors @ linear.jacobian
            if not np.isfinite(curvature).all():
                raise FloatingPointError
            return curvature, moment

        return Arrow.of(map(of_system, range(len(estimate.own))), len(estimate.scatter))


@dataclass(frozen=True)
class Joint:
    """The cost sums the squares of the errors and of the priors' deviations, each over its variance."""

    labels: Labels
    entries: Entries
    first: np.ndarray  # (Q + S,): the priors' centre
    l2: float

    def estimate(self, own: np.ndarray, shared: np.ndarray) -> Estimate:
        """With a wide scatter, so that the systems are free to part."""
        common = np.append(shared, own[self.labels.data.sources].mean(0))
        return Estimate(own, common, np.eye(own.shape[1]), np.ones(len(self.labels.counts)))

    def steps(self, estimate: Estimate) -> Iterator[tuple[Estimate, np.ndarray]]:
        """Each update's estimate and sums of squares, until no step gains anything."""
        squares, damping, has_settled = self.labels.squares(estimate), _FIRST_DAMPING, False
        rounds = defaults.SCATTER_ROUNDS if estimate.own.size else 0
        while True:
            estimate = self.with_variances(estimate, squares)
            of_labels = self.labels.equations(estimate)
            if has_settled and rounds:
                estimate = replace(estimate, scatter=self.scatter(of_labels, estimate))
                rounds, damping = rounds - 1, min(damping, _FIRST_DAMPING)
            whole, before, gain = self.equations(of_labels, estimate), self._cost(estimate, squares), 0.0
            is_worth_it = whole.solved()[2] > defaults.TOLERANCE
            while is_worth_it and gain <= 0 and damping < _MOST_DAMPING:
                # Parameters are all of about one size, so they are damped alike.
                added = damping * before / len(estimate.own)
                *step, promised = whole.damped(*(np.full(n, added) for n in whole.border.shape[1:])).solved()
                tried = estimate.moved(*step)
                after = self.labels.squares(tried)
                gain = float(np.nan_to_num(before - self._cost(tried, after), nan=-1))
                damping = levenberg_marquardt(damping, gain / max(promised, 1e-300), 5.0)
            if gain > 0:
                estimate, squares = tried, after
            yield estimate, squares
            if gain <= 0 and not rounds:
                return
            has_settled = gain < _SETTLED * before

    def with_variances(self, estimate: Estimate, squares: np.ndarray) -> Estimate:
        """Each fitted number takes up about one label's error."""
        counts = np.maximum(self.labels.counts, 1)
        fitted = (estimate.own.size + len(estimate.shared)) / counts.sum()
        variances = np.where(self.labels.counts > 0, squares / counts / max(1 - fitted, 0.5), 1.0)
        return replace(estimate, variances=variances + defaults.LEAST_VARIANCE)

    def equations(self, of_labels: Arrow, estimate: Estimate) -> Arrow:
        pooled = of_labels.pooled(inverse(estimate.scatter), estimate.deviations)
        return pooled.with_prior(*self._prior(estimate))

    def precisions(self, estimate: Estimate) -> np.ndarray:
        """(Q + S,): of the priors. As for a network, the decay is beside half the mean squared error."""
        decay = 2 * self.l2 * (self.labels.counts / estimate.variances).mean()
        return 1 / self.entries.stds**2 + decay * self.entries.is_decayed

    def scatter(self, of_labels: Arrow, estimate: Estimate) -> np.ndarray:
        """By expectation maximisation, on the linearised errors."""
        for _ in range(defaults.SCATTER_STEPS):
            whole = self.equations(of_labels, estimate)
            deviations = estimate.moved(*whole.solved()[:2]).deviations[self.labels.data.sources]
            estimate = replace(estimate, scatter=scatter(deviations) + self.hidden_scatter(whole))
        return estimate.scatter

    def hidden_scatter(self, whole: Arrow) -> np.ndarray:
        """The part that the sources' estimates do not show, since they are uncertain and few."""
        sources, (_, size, common) = self.labels.data.sources, whole.border.shape
        coupling = whole.coupling[sources] - np.eye(size, common, common - size)
        doubt = (whole.conditional[sources] + coupling @ whole.covariance @ coupling.mT).sum(0)
        # Half of a prior's variance is taken to lie between the systems, and half in their mean.
        guess = np.where(self.entries.has_prior, self.entries.stds**2 / 2, defaults.SCATTER**2)[:size]
        return shrunk(doubt + guessed(len(sources)) * np.diag(guess), len(sources))

    def _prior(self, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
        """The precisions of the common parameters, and their deviations from the centre."""
        precisions = self.precisions(estimate) * (1 + self.entries.is_own)
        size = len(estimate.scatter)
        return np.roll(precisions, -size), estimate.common - np.roll(self.first, -size)

    def _cost(self, estimate: Estimate, squares: np.ndarray) -> float:
        precisions, deviations = self._prior(estimate)
        pooling = (estimate.deviations @ inverse(estimate.scatter) * estimate.deviations).sum()
        return float((squares / estimate.variances).sum() + pooling + precisions @ deviations**2)
