"""A ridge regression on moving means of the inputs. It measures the memory, and shapes the linear states."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ftrnn.data.record import Record
from ftrnn.data.scaling import Scaling, Scalings
from ftrnn.data.splits import FOLDS
from ftrnn.errors import InputError
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.linear_states import LinearStates

_PENALTIES = np.logspace(-9, -1, 9)
_ROWS = 200_000  # of all sources; more would hardly change a regression


@dataclass(frozen=True)
class _Sums:
    """Normal equations for each fold, of standardised outputs about each system's mean."""

    gram: np.ndarray  # (folds, features, features)
    moment: np.ndarray  # (folds, features, outputs)
    squares: float

    def solved(self, count: int) -> tuple[float, np.ndarray]:
        """The share of the variance that the first features leave on held-out folds; and their slopes."""
        gram, moment = self.gram[:, :count, :count], self.moment[:, :count]
        ridges = _PENALTIES[:, None, None] * (gram.sum(0).diagonal().mean() + 1) * np.eye(count)
        slopes = np.linalg.solve(gram.sum(0) - gram + ridges[:, None], moment.sum(0) - moment)
        errors = 1 + (slopes * (gram @ slopes - 2 * moment)).sum((1, 2, 3)) / self.squares
        return errors.min(), np.linalg.solve(gram.sum(0) + ridges[errors.argmin()], moment.sum(0))


@dataclass(frozen=True)
class LinearFit:
    record: Record
    scalings: Scalings
    folds: np.ndarray  # of each row
    sources: np.ndarray

    def memory(self) -> int:
        """The longest time constant that pays, or 0 if none does that a short window lacks.

        A slow mean has one independent value in each span of itself. With few spans it fits any drift, as
        a clock would. So each is charged one over their number, as in Akaike's criterion.
        """
        if not (lags := self._lags(np.diff(self.record.bounds).max() / defaults.MEMORY_SPANS)):
            return 0
        sums, inputs = self._sums(self._bank(lags, True)), self.record.inputs.shape[1]
        errors = np.array([sums.solved(inputs * (1 + count))[0] for count in range(len(lags) + 1)])
        if _integrates(sums, errors[-1]):
            return lags[-1]
        charges = np.cumsum([0, *lags]) * inputs / sum(map(len, self._rows))
        needed = np.argmin(np.log(errors.clip(1e-12)) + charges)
        return lags[needed - 1] if needed > 1 else 0

    def states(self, memory: int) -> LinearStates:
        """With time constants up to `memory`. The last signals are the regression's own predictions."""
        inputs, outputs = (x.mean.size for x in self.scalings)
        if not (lags := self._lags(memory)):
            least, most = defaults.TIME_CONSTANTS[0], defaults.MAX_LINEAR_INPUTS
            raise InputError(f"linear states take a memory of at least {least}, and up to {most} inputs.")
        sums = self._sums(bank := self._bank(lags, True))
        error, slopes = sums.solved(inputs * (1 + len(lags)))
        if _integrates(sums, error):
            slopes = sums.solved(sums.gram.shape[1])[1]
        else:
            bank = self._bank(lags, False)
        slopes = slopes[inputs:]
        if len(slopes) > defaults.MAX_SIGNALS:
            # One state for each time constant and output, in the direction of the slopes.
            groups = np.unique(bank.decay, return_inverse=True)[1]
            merge = np.hstack([slopes * (groups == at)[:, None] for at in range(groups.max() + 1)])
            merged = bank.drive @ merge, bank.push @ merge, bank.start @ merge
            bank = _plain(np.unique(bank.decay).repeat(outputs), *merged)
            slopes = np.tile(np.eye(outputs), (groups.max() + 1, 1))
        bank = replace(bank, readout=np.hstack([bank.readout, slopes]), offset=np.zeros(sum(slopes.shape)))
        signals = np.vstack([bank.signals(x) for x in self._inputs])
        scaling = Scaling.of(signals, np.ones(len(signals), bool))
        return replace(bank, readout=bank.readout / scaling.spread, offset=-scaling.mean / scaling.spread)

    def _lags(self, longest: float) -> list[int]:
        fits = self.record.inputs.shape[1] <= defaults.MAX_LINEAR_INPUTS
        return [lag for lag in defaults.TIME_CONSTANTS if lag <= longest and fits]

    def _bank(self, lags: list[int], integrals: bool) -> LinearStates:
        """A moving mean of every input for each lag; then the integrals of the inputs and of a constant."""
        each = np.eye(inputs := self.record.inputs.shape[1])
        decay = np.exp(-1 / np.repeat(lags, inputs))
        drive = np.tile(each, len(lags)) * (1 - decay)
        means = _plain(decay, drive, np.zeros(len(decay)), np.zeros_like(drive))
        # Before an episode, a mean is at its best guess from the first input: that input, if it seldom moves.
        alike = sum((np.tile(x, len(lags)) * means.signals(x)).sum(0) for x in self._inputs)
        squares = np.tile(sum((x**2).sum(0) for x in self._inputs), len(lags))
        start = np.tile(each, len(lags)) * (alike / np.maximum(squares, 1e-9)).clip(0, 1)
        if not integrals:
            return replace(means, start=start)
        rates, added = np.eye(inputs + 1) / lags[-1], (0, inputs + 1)
        return _plain(
            np.pad(decay, added, constant_values=1),
            np.hstack([drive, rates[:-1]]),
            np.append(means.push, rates[-1]),
            np.pad(start, ((0, 0), added)),
        )

    def _sums(self, bank: LinearStates) -> _Sums:
        parts = []
        for source in np.unique(self.record.episode_systems[self._episodes]):
            own = np.flatnonzero(self.record.episode_systems[self._episodes] == source)
            rows = np.concatenate([self._rows[at] for at in own])
            known = self.record.labelled[rows]
            features = np.vstack([np.hstack([x, bank.signals(x)]) for x in (self._inputs[at] for at in own)])
            labels = np.ma.masked_invalid(self.scalings.outputs.apply(self.record.outputs[rows[known]]))
            if known.any():
                centred = features[known] - features[known].mean(0), (labels - labels.mean(0)).filled(0)
                parts.append((*centred, self.folds[rows[known]]))
        features, outputs, folds = map(np.concatenate, zip(*parts, strict=True))
        pairs = [(features[folds == fold], outputs[folds == fold]) for fold in range(FOLDS)]
        gram, moment = np.array([x.T @ x for x, _ in pairs]), np.array([x.T @ y for x, y in pairs])
        return _Sums(gram, moment, float((outputs**2).sum()) + 1e-30)

    @cached_property
    def _episodes(self) -> np.ndarray:
        """The sources' labelled ones; if they are many, an even sample."""
        record = self.record
        labelled = np.add.reduceat(record.labelled, record.bounds[:-1]) > 0
        episodes = np.flatnonzero(labelled & np.isin(record.episode_systems, self.sources))
        return episodes[:: 1 + np.diff(record.bounds)[episodes].sum() // _ROWS]

    @cached_property
    def _rows(self) -> list[np.ndarray]:
        """Of each of those episodes. A very long one is used until so many rows after its first label."""
        spans = (np.arange(*self.record.bounds[at : at + 2]) for at in self._episodes)
        return [rows[: self.record.labelled[rows].argmax() + _ROWS] for rows in spans]

    @cached_property
    def _inputs(self) -> list[np.ndarray]:
        return [self.scalings.inputs.apply(self.record.inputs[rows]) for rows in self._rows]


def _plain(decay: np.ndarray, drive: np.ndarray, push: np.ndarray, start: np.ndarray) -> LinearStates:
    return LinearStates(decay, drive, push, start, np.eye(len(decay)), np.zeros(len(decay)))


def _integrates(sums: _Sums, error_without: float) -> bool:
    return sums.solved(sums.gram.shape[1])[0] < defaults.INTEGRAL_GAIN * error_without
