"""The one table of held-out errors. The search, expected errors, bands, the noise model and alarms use it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ftrnn.data.windows import Frame, Windows
from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.dynamics import Dynamics
from ftrnn.fleet.model.stretch import Stretch

_MOST_VALUES = 20_000_000  # of all members' outputs
_CASES_AT_ONCE = 1024


@dataclass(frozen=True)
class HeldOut:
    """Every member's free runs on the training logs, standardised. Arrays are (windows, steps, outputs)."""

    systems: np.ndarray  # (windows,)
    stretch: Stretch
    measured: np.ndarray  # NaN where nothing is scored
    members: np.ndarray  # with the members as a first axis; a run that diverges is cut off at `DIVERGED`
    unseen: np.ndarray  # (members, windows, steps): whether it did not train on that row

    @classmethod
    def of(
        cls,
        dynamics: Dynamics,
        frame: Frame,
        data: Dataset,
        folds: Sequence[int],
        steps: int,
        rows: np.ndarray | None = None,
    ) -> "HeldOut":
        """Member m did not train on `folds[m]`. Long logs are sampled, by about so many `steps`.

        Only the flagged `rows` are scored; by default, all that count.
        """
        dynamics, data = dynamics.of_windows, data.widened(dynamics.linear)
        record = data.kind.cut_at(data.record, np.flatnonzero(np.diff(data.folds)) + 1)
        windows = data.kind.windows(record, data.counted if rows is None else rows, frame, True)
        steps = min(steps, _MOST_VALUES // (len(folds) * dynamics.spec.outputs))
        chosen = _sample(windows, data, np.isin(data.folds, folds), steps)
        stretch, systems, scaling = (
            Stretch.of(windows, chosen),
            windows.systems[chosen],
            dynamics.scalings.outputs,
        )
        members = np.empty((len(folds), *stretch.measured.shape))
        for some in np.array_split(np.arange(len(chosen)), 1 + len(chosen) * len(folds) // _CASES_AT_ONCE):
            own = dynamics.weights.own_of(systems[some])
            members[:, some] = dynamics.run_each(own, stretch.first[some], stretch.inputs[some])
        with np.errstate(all="ignore"):
            members = np.nan_to_num(scaling.apply(members), nan=np.inf).clip(
                -defaults.DIVERGED, defaults.DIVERGED
            )
        unseen = np.equal.outer(folds, data.folds[stretch.rows])
        return cls(systems, stretch, scaling.apply(stretch.measured), members, unseen)

    @cached_property
    def predicted(self) -> np.ndarray:
        """The mean of the members that did not train on a row, or of all where each did."""
        weights = np.where(self.unseen.any(0), self.unseen, True)[..., None]
        return (self.members * weights).sum(0) / weights.sum(0)

    @cached_property
    def blended(self) -> np.ndarray:
        """All members together are too good on rows that most have seen, and one alone is too noisy."""
        return (self.members.mean(0) + self.predicted) / 2

    @property
    def errors(self) -> np.ndarray:
        return self.measured - self.predicted

    def of_system(self, system: int) -> "HeldOut":
        own = slice(*np.searchsorted(self.systems, [system, system + 1]))
        stretch = Stretch(*(x[own] for x in vars(self.stretch).values()))
        return HeldOut(
            self.systems[own], stretch, self.measured[own], self.members[:, own], self.unseen[:, own]
        )


def noise_sources(data: Dataset) -> np.ndarray:
    """Those that the noise model is learned on, which need longer samples than the others."""
    sources = data.sources[data.labels[data.sources] > 0]
    return sources[evenly(len(sources), defaults.TRIAL_SOURCES)]


def evenly(count: int, most: int) -> np.ndarray:
    """Up to `most` positions among `count`, and one at least."""
    return np.linspace(0, count - 1, min(count, max(most, 1))).astype(int)


def _sample(windows: Windows, data: Dataset, held_out: np.ndarray, steps: int) -> np.ndarray:
    """Each system gets an equal share of the steps, in runs of windows that are spread over its log."""
    shares, longer = np.full(len(data.names), steps // len(data.names)), noise_sources(data)
    shares[longer] = np.maximum(shares[longer], min(defaults.NOISE_ROWS, steps) // len(longer))
    useful, chosen = windows.count(held_out) > 0, []
    systems, starts = np.unique(windows.systems, return_index=True)
    for system, own in zip(systems, np.split(np.arange(len(windows)), starts[1:]), strict=False):
        most = max(shares[system] // windows.steps, 1)
        if len(own) > most and useful[own].any():
            own = own[useful[own]]
        if len(own) > most:
            run = int(np.clip(most // defaults.HELD_OUT_RUN, 1, defaults.HELD_OUT_RUN))
            own = own[(evenly(len(own) - run + 1, most // run)[:, None] + np.arange(run)).ravel()]
        chosen.append(own)
    return np.concatenate(chosen)
