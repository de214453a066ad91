"""Running a system along data, with the stabiliser that keeps its predictions a distribution."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ftrnn.checks import check_count
from ftrnn.errors import InputError
from ftrnn.oom.jit import kernel
from ftrnn.oom.system import SequentialSystem

_SMALLEST_DENOMINATOR = 1e-8
_CHUNK = 2**15
_REMEMBERED_NUMBERS = 2**23
MAX_REPLAY = 64


@dataclass(frozen=True)
class Stabiliser:
    """How a learnt system, which may predict negative numbers, is made a proper process.

    Every outcome gets at least `floor`. When that moves the prediction by more than `tolerance` (root mean
    square), the state is set back: rebuilt from a typical state and the last `replay` symbols, or fewer.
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
        _run(
            (self._operators, self.readout, self.start, self.typical),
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
        _make_proper(self.readout @ state, self.outcomes, self._rules[0], proper)
        return proper


def _normalised(system: SequentialSystem, state: np.ndarray, dtype: type) -> np.ndarray:
    total = system.sigma @ state
    return (state / total if abs(total) > _SMALLEST_DENOMINATOR else state).astype(dtype)


@kernel
def _multiply(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """Four rows at a time, which share the loads of the vector and hide each other's latency."""
    rows, zero = len(matrix), out.dtype.type(0)
    for i in range(0, rows - 3, 4):
        a = b = c = d = zero
        for j in range(len(vector)):
            a += matrix[i, j] * vector[j]
            b += matrix[i + 1, j] * vector[j]
            c += matrix[i + 2, j] * vector[j]
            d += matrix[i + 3, j] * vector[j]
        out[i], out[i + 1], out[i + 2], out[i + 3] = a, b, c, d
    for i in range(rows - rows % 4, rows):
        a = zero
        for j in range(len(vector)):
            a += matrix[i, j] * vector[j]
        out[i] = a


@kernel
def _make_proper(raw: np.ndarray, outcomes: int, floor: float, proper: np.ndarray) -> float:
    """Fill `proper` with one distribution per action, and return its distance from `raw`."""
    squares = 0.0
    for first in range(0, len(raw), outcomes):
        given, made = raw[first : first + outcomes], proper[first : first + outcomes]
        total = 0.0
        for z in range(outcomes):
            made[z] = max(given[z] - floor, 0.0)
            total += made[z]
        usable, scale = 1e-300 < total < np.inf, (1 - outcomes * floor) / total
        for z in range(outcomes):
            made[z] = floor + scale * made[z] if usable else 1 / outcomes
            squares += (made[z] - given[z]) ** 2
    return np.sqrt(squares / len(raw))


@kernel
def _advance(
    operator: np.ndarray, readout: np.ndarray, smallest: float, state: np.ndarray, scratch: np.ndarray
) -> bool:
    """state <- tau_z state / (sigma tau_z state), unless the system all but rules z out."""
    denominator = 0.0
    for i in range(len(state)):
        denominator += readout[i] * state[i]
    if not denominator > smallest:
        return False
    _multiply(operator, state, scratch)
    scale = 1 / denominator
    for i in range(len(state)):
        state[i] = scratch[i] * scale
    return True


@kernel
def _assign(target: np.ndarray, source: np.ndarray) -> None:
    # Slice assignment would triple the time to compile.
    for i in range(len(target)):
        target[i] = source[i]


@kernel
def _run(
    system: tuple,
    rules: tuple,
    codes: np.ndarray,
    first: int,
    state: np.ndarray,
    draws: np.ndarray,
    out: tuple,
) -> None:
    operators, readout, start, typical = system
    outcomes, end, floor, tolerance, smallest, replay = rules
    probabilities, setbacks, distributions, states = out
    marker = len(operators)
    raw, proper, scratch = np.empty(marker, state.dtype), np.empty(marker), np.empty_like(state)
    # A replayed state depends on its few symbols alone, so a trie remembers it; -1 marks an impossible word.
    # When the trie is full, it starts again.
    room = min(len(probabilities) * replay, _REMEMBERED_NUMBERS // (len(state) + marker)) + replay + 1
    replayed, children, nodes = (
        np.empty((room, len(state)), state.dtype),
        np.empty((room, marker), np.int32),
        1,
    )
    _assign(replayed[0], typical)
    children[0] = 0
    _multiply(readout, state, raw)
    _make_proper(raw, outcomes, floor, proper)
    for step in range(len(probabilities)):
        t = first + step
        if len(states):
            _assign(states[step], state)
        group = codes[t] - codes[t] % outcomes
        if len(draws):
            left = draws[step]
            for z in range(group, group + outcomes):
                if proper[z] > 0 and left >= 0:
                    codes[t], left = marker if z == end else z, left - proper[z]
        if codes[t] == marker:
            _assign(state, start)
            _multiply(readout, state, raw)
            _make_proper(raw, outcomes, floor, proper)
            continue
        probabilities[step] = proper[codes[t]]
        if len(distributions):
            _assign(distributions[step], proper[group:])

        if _advance(operators[codes[t]], readout[codes[t]], smallest, state, scratch):
            _multiply(readout, state, raw)
            if _make_proper(raw, outcomes, floor, proper) <= tolerance:
                continue

        setbacks[step], longest = True, 0
        while longest < min(replay, t + 1) and codes[t - longest] != marker:
            longest += 1
        for length in range(longest, -1, -1):
            if nodes + length > len(replayed):
                nodes = 1
                children[0] = 0
            node = 0
            for z in codes[t + 1 - length : t + 1]:
                if not children[node, z]:
                    _assign(replayed[nodes], replayed[node])
                    children[nodes] = 0
                    possible = _advance(operators[z], readout[z], smallest, replayed[nodes], scratch)
                    children[node, z] = nodes if possible else -1
                    nodes += possible
                node = children[node, z]
                if node < 0:
                    break
            if node >= 0:
                _assign(state, replayed[node])
                _multiply(readout, state, raw)
                if _make_proper(raw, outcomes, floor, proper) <= tolerance:
                    break
