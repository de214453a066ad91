"""One fitted system as a state-space model, on plain arrays in the log's units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ftrnn.data.episodes import Episode, Past
from ftrnn.data.layout import Layout
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.dynamics import Dynamics
from ftrnn.fleet.model.errors import horizon_bins
from ftrnn.fleet.model.fitted import Model, SystemFacts
from ftrnn.fleet.model.kinds import Kind
from ftrnn.fleet.model.physical import entries_of
from ftrnn.fleet.model.stepper import Stepper


@dataclass(frozen=True)
class System:
    model: Model
    name: str
    dynamics: Dynamics  # in this system's units
    own: np.ndarray  # (members, 1, Q): the mean of its belief

    @classmethod
    def of(cls, model: Model, name: object | None) -> "System":
        name = model.system_name(name)
        scalings = model.dynamics.scalings._replace(outputs=model.output_scaling(name))
        return cls(model, name, replace(model.dynamics, scalings=scalings), model.own_of(name))

    @property
    def facts(self) -> SystemFacts:
        return self.model.systems[self.name]

    @property
    def layout(self) -> Layout:
        return self.model.layout

    @property
    def kind(self) -> Kind:
        return self.model.kind

    @property
    def measured_states(self) -> tuple[str, ...]:
        return self.kind.measured_states(self.layout.outputs)

    @property
    def of_windows(self) -> "System":
        """For windows of a `widened` record."""
        return replace(self, dynamics=self.dynamics.of_windows)

    @property
    def input_limits(self) -> np.ndarray:
        """(2, inputs): beyond these, an input is reported as outside the range that it was fitted on."""
        low, high = self.facts.ranges
        margin = defaults.RANGE_MARGIN * np.maximum(high - low, self.dynamics.scalings.inputs.spread)
        return np.array([low - margin, high + margin])

    def run(
        self, first: np.ndarray, inputs: np.ndarray, bands: bool = False, past: Past | None = None
    ) -> np.ndarray:
        """(1 or 2, windows, steps, outputs): the members' mean and, for bands, the variance of its error."""
        result = np.zeros((1 + bands, *inputs.shape[:2], len(self.layout.outputs)))
        with np.errstate(all="ignore"):  # a divergence is reported with its row
            for place, outputs in self.dynamics.run_all(self._cases(bands), first, inputs, past):
                result[0][place] = outputs[:, :1].mean((0, 1))
                if bands:
                    ahead = np.arange(inputs.shape[1])[place[1]] + 1 + (past.age if past else 0)
                    result[1][place] = self.error_variance(outputs, ahead)
        return result

    def stepper(self, bands: bool = False) -> Stepper:
        """To step row by row."""
        return Stepper(self.dynamics, self._cases(bands))

    @cached_property
    def constants(self) -> dict[str, np.ndarray]:
        """Of a physical cell: the change of `unshared.own` that doubles each, to first order."""
        if not self.kind.is_physical:
            return {}
        entries = entries_of(self.dynamics.spec)
        changes = np.diag(np.divide(*entries.values(self.unshared.own.mean((0, 1)))))
        return {str(entries.names[at]): changes[at] for at in np.flatnonzero(~entries.is_decayed)}

    @cached_property
    def unshared(self) -> "System":
        """The same system, with the shared parameters as further ones of its own."""
        dynamics = replace(self.dynamics, weights=self.dynamics.weights.with_own(self.own)).unshared
        return replace(self, dynamics=dynamics, own=dynamics.weights.own)

    def nudged_stepper(self, share: float) -> Stepper:
        """The cases of one with bands, and then one with each of the `constants` changed by this share."""
        if not self.constants:
            return self.stepper(bands=True)
        usual, whole = self._cases(bands=True), self.unshared
        cases = whole.own.repeat(usual.shape[1], 1)
        cases[..., : usual.shape[2]] = usual
        nudged = whole.own + share * np.array([*self.constants.values()])
        return Stepper(whole.dynamics, np.concatenate([cases, nudged], 1))

    def jacobian(
        self,
        first: np.ndarray,
        inputs: np.ndarray,
        directions: np.ndarray,
        first_directions: np.ndarray | None = None,
    ) -> np.ndarray:
        """(windows, steps, outputs, directions), as `Dynamics.jacobian` gives it.

        Members move much alike, so the first one's serves for all, at a fraction of the cost.
        """
        return self.dynamics.member(0).jacobian(self.own[0, 0], first, inputs, directions, first_directions)[
            1
        ]

    def error_variance(self, outputs: np.ndarray, ahead: np.ndarray) -> np.ndarray:
        """From the `outputs` (members, cases, ..., steps, outputs), which lie so many steps `ahead`."""
        members, draws, calibration = outputs[:, :1], outputs[:, 1:], self.model.calibration
        variance = self.facts.disagreement * members.var((0, 1))
        if draws.size:
            variance += np.square(draws - members).mean((0, 1))
        rest = self.facts.error_ratio * calibration.unexplained[horizon_bins(calibration.horizons, ahead)]
        level = self.dynamics.scalings.outputs.apply(members.mean((0, 1)))
        rest = rest * calibration.relative_sizes(level) ** 2
        if self.dynamics.linear is not None:
            rest = rest + calibration.cold_start_errors(ahead)
        return variance + rest * self.dynamics.scalings.outputs.spread**2

    def resumed(self, episodes: list[Episode]) -> list[Episode]:
        """With their past, where they go on from what has been learned. A measured state needs none."""
        if self.facts.bookmark is None or self.measured_states:
            return episodes
        return list(self.facts.bookmark.resumed(episodes, self.layout))

    def _cases(self, bands: bool) -> np.ndarray:
        """(members, cases, Q): the own parameters and, for bands, draws from the belief."""
        deviations = self.facts.deviations
        return (
            np.concatenate([self.own, self.own + deviations], 1) if bands and deviations.any() else self.own
        )
