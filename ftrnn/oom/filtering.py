"""Running a system along data, with the stabiliser that keeps its predictions a distribution."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ftrnn.checks import check_count
from ftrnn.errors import InputError
from ftrnn.oom.filter_loop import make_proper, run_filter, spans_of
from ftrnn.oom.system import SequentialSystem

_SMALLEST_DENOMINATOR = 1e-8
_CHUNK = 2**15
MAX_REPLAY = 64


@dataclass(frozen=True)
class Stabiliser:
    """How a learnt system, which may predict negative numbers, is made a proper process.

    Parameters
    ----------
    floor : float
        The least probability of any outcome.
    tolerance : float
        When the floor moves a prediction by more than this (root mean square), the state is set back.
    replay : int
        A state that is set back is rebuilt from a typical state and this many of the last symbols, or fewer.
    """

    floor: float = 2e-4
    tolerance: float = 0.03
    replay: int = 5

    def __post_init__(self) -> None:
        if not (0 < self.floor < 1 and 0 < self.tolerance < np.inf):
            raise InputError("a stabiliser needs a floor between 0 and 1 and a finite, positive tolerance.")
        check_count("replay", self.replay, 0, MAX_REPLAY)


@dataclass(frozen=True, eq=False)
class Filtered:
    """What the filter saw at each position of a stretch of codes. Rows at markers hold no prediction."""

    probabilities: np.ndarray  # of the letter that came
    setbacks: np.ndarray  # whether the state was set back after it
    distributions: np.ndarray  # over the outcomes of its action, if asked for
    states: np.ndarray  # before it, if asked for


class Filter:
    """A system laid out for the compiled loop. It holds no running state."""

    def __init__(
        self,
        system: SequentialSystem,
        outcomes: int,
        typical: np.ndarray,
        stabiliser: Stabiliser | None,
        dtype: type = np.float64,
    ) -> None:
        self.outcomes = outcomes
        self.readout: np.ndarray = (system.sigma @ system.tau).astype(dtype)
        self.start, self.typical = (_normalised(system, state, dtype) for state in (system.omega, typical))
        self._operators: np.ndarray = system.tau.astype(dtype, copy=False)
        self._rules = (
            (0.0, np.inf, 0.0, 0)
            if stabiliser is None
            else (
                float(stabiliser.floor),
                float(stabiliser.tolerance),
                _SMALLEST_DENOMINATOR,
                int(stabiliser.replay),
            )
        )

    def run(
        self,
        codes: np.ndarray,
        state: np.ndarray | None = None,
        stretch: range | None = None,
        *,
        distributions: bool = False,
        states: bool = False,
        draws: np.ndarray | None = None,
        end: int = -1,
    ) -> Filtered:
        """Advance `state` in place over a stretch of the codes; earlier codes serve for replays.

        With `draws`, one uniform number a position, each code is overwritten by a sample with its action.
        A sample of the letter `end` becomes a marker, so that the next string starts afresh.
        """
        stretch = range(len(codes)) if stretch is None else stretch
        trace = Filtered(
            np.ones(len(stretch)),
            np.zeros(len(stretch), dtype=bool),
            np.zeros((len(stretch) * distributions, self.outcomes)),
            np.zeros((len(stretch) * states, len(self.start)), dtype=self.start.dtype),
        )
        spans, readout_spans = self._spans
        run_filter(
            (self._operators, spans, self.readout, readout_spans, self.start, self.typical),
            (self.outcomes, end, *self._rules),
            codes,
            stretch.start,
            self.start.copy() if state is None else state,
            np.empty(0) if draws is None else draws,
            (trace.probabilities, trace.setbacks, trace.distributions, trace.states),
        )
        return trace

    def states(self, codes: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """The state before every position, a stretch at a time, so that they are never all in memory."""
        state = self.start.copy()
        for first in range(0, len(codes), _CHUNK):
            stretch = range(first, min(first + _CHUNK, len(codes)))
            yield slice(first, stretch.stop), self.run(codes, state, stretch, states=True).states

    def distribution(self, state: np.ndarray) -> np.ndarray:
        """The probability of every letter, given its action."""
        proper = np.empty(len(self.readout))
        make_proper(self.readout @ state, self.outcomes, self.floor, proper)
        return proper

    @property
    def floor(self) -> float:
        return self._rules[0]

    @property
    def work(self) -> float:
        """About how many products a step takes."""
        spans = self._spans[0]
        return 4 * float(np.sum(spans[..., 1] - spans[..., 0])) / len(spans)

    @cached_property
    def _spans(self) -> tuple[np.ndarray, np.ndarray]:
        return spans_of(self._operators), spans_of(self.readout[None])[0]


def _normalised(system: SequentialSystem, state: np.ndarray, dtype: type) -> np.ndarray:
    total = system.sigma @ state
    return (state / total if abs(total) > _SMALLEST_DENOMINATOR else state).astype(dtype)
