"""What a model's errors are like: the noise model that tracking, updating and alarms rest on.

An error is white noise plus a sum of *processes*. Each is a coefficient that wanders about zero and forgets
its past with a time constant, times a *signal*. A soft sensor's processes add to its outputs, and a
simulator's to each step of its states. All values are in standard deviations of the outputs.
"""

import math
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

FIRST_MODE = 2  # a row's signals are 1, the prediction, and then its change along each mode
# A filter's work grows with the cube of its outputs, so a sensor's are filtered in groups of at most so many.
_GROUP_OUTPUTS = 6


class Signal(IntEnum):
    OFFSET = 0  # 1; the outputs' offsets are correlated
    GAIN = 1  # the prediction
    MODES = 2  # its change along each mode of the own parameters; the outputs share these coefficients
    LEVEL = 3  # 1, for each output alone; these take up a jump


class Latent(NamedTuple):
    """The processes as N independent coefficients of variance 1. Two in a row make up a cycle."""

    rates: np.ndarray  # (N,): one over the time constant
    turns: np.ndarray  # (N,): radians a step, for the first coefficient of a cycle; otherwise 0
    signals: np.ndarray  # (N,): the position of its signal
    processes: np.ndarray  # (N,): that of its process
    loadings: np.ndarray  # (outputs, N): an output's error is the sum of loading * signal * coefficient
    levels: np.ndarray  # (outputs, L): the coefficients that are each one's levels, the slowest first
    gains: np.ndarray  # (outputs,): that of its slowest gain, or -1
    modes: np.ndarray  # those of the slowest process along the modes, if there is one
    groups: np.ndarray  # (outputs,): the copy of the coefficients that each one reads


@dataclass(frozen=True)
class NoiseModel:
    """Only release 0.2 learned `centres`, `trust`, `correlation` and periods. Its models still use them."""

    modes: np.ndarray  # (K, Q): changes of the first member's own parameters
    centres: np.ndarray  # (outputs, K): the mean of each mode's signal, which is taken off
    trust: np.ndarray  # (outputs,): the share of the network's prediction that is believed
    processes: np.ndarray  # (C, 3): a `Signal`, a time constant, and a period or 0
    variances: np.ndarray  # (C, outputs)
    white: np.ndarray  # (outputs,): the variance of a measurement
    shocks: np.ndarray  # (outputs,): that of the white noise in a simulator's step
    correlation: np.ndarray  # (outputs, outputs), of the offsets
    usual: np.ndarray  # (any, channels): only release 0.2 reads it, and needs it in the file

    @classmethod
    def of(
        cls, modes: np.ndarray, processes: np.ndarray, variances: np.ndarray, white: np.ndarray
    ) -> "NoiseModel":
        """With no shocks."""
        outputs = len(white)
        centres, usual = np.zeros((outputs, len(modes))), np.zeros((0, outputs))
        return cls(
            modes, centres, np.ones(outputs), processes, variances, white, 0 * white, np.eye(outputs), usual
        )

    def with_variances(self, variances: np.ndarray) -> "NoiseModel":
        """(C + 1, outputs): those of the processes, and then that of a measurement."""
        return replace(self, variances=variances[:-1], white=variances[-1])

    def checked(self) -> "NoiseModel":
        """Compiled code checks nothing, so a noise model is refused unless it is sound."""
        signals, memories, periods = self.processes.T
        levels = self.variances[signals == Signal.LEVEL]
        sound = (
            all(np.isfinite(getattr(self, x.name)).all() for x in fields(self))
            and set(signals) <= set(Signal)
            and min(memories.min(), self.white.min(), np.linalg.eigvalsh(self.correlation)[0]) > 0
            and min(periods.min(), self.variances.min(), self.shocks.min()) >= 0
            and self.usual.shape[1] - len(self.white) in range(0, 2 * len(self.modes) + 1, 2)
            and levels.min() > 0
            and not periods[signals == Signal.LEVEL].any()
        )
        if not sound:
            raise ValueError("the noise model is not sound")
        return self

    @cached_property
    def latent(self) -> Latent:
        """With all outputs in one group."""
        return self.in_groups(len(self.white))

    def in_groups(self, most: int = _GROUP_OUTPUTS) -> Latent:
        """Each group of up to so many outputs has its own copy of the coefficients, in the same layout."""
        outputs = len(self.white)
        size = math.ceil(outputs / math.ceil(outputs / most))
        groups, places = np.divmod(np.arange(outputs), size)
        together, apart = np.zeros((outputs, size)), np.eye(size)[places]
        for start in range(0, outputs, size):
            group = slice(start, start + size)
            root = np.linalg.cholesky(self.correlation[group, group])
            together[group, : len(root)] = root
        columns: list[tuple[float, float, int, int, np.ndarray]] = []
        levels: list[np.ndarray] = []
        gains, modes = np.full(outputs, -1), np.arange(0)
        for process, (signal, memory, period) in enumerate(self.processes):
            sizes = np.sqrt(self.variances[process])
            if signal == Signal.MODES:
                loadings = [(FIRST_MODE + at, sizes) for at in range(len(self.modes))]
                if sizes.any():
                    modes = len(columns) + np.arange(len(self.modes))
            else:
                mixed = sizes[:, None] * (together if signal == Signal.OFFSET else apart)
                loadings = [(int(signal == Signal.GAIN), x) for x in mixed.T]
            if signal == Signal.LEVEL:
                levels.insert(0, len(columns) + places)
            if signal == Signal.GAIN and sizes.all() and not period:
                gains = len(columns) + places
            for position, loading in loadings:
                if loading.any():
                    columns.append((1 / memory, period and 2 * np.pi / period, position, process, loading))
                    columns += [(1 / memory, 0.0, position, process, 0 * loading)] * bool(period)
        rates, turns, signals, processes, found = map(np.array, zip(*columns, strict=True))
        return Latent(rates, turns, signals, processes, found.T, np.transpose(levels), gains, modes, groups)
