"""Hidden Markov models, the special case of an OOM whose states are probabilities."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from ftrnn.checks import check_count
from ftrnn.errors import InputError
from ftrnn.oom.alphabet import Alphabet, Symbol
from ftrnn.oom.automata import distributions
from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.drawing import Seed
from ftrnn.oom.jit import kernel
from ftrnn.oom.learn.baum_welch import HmmParameters, baum_welch_steps
from ftrnn.oom.limits import MAX_SAMPLE, require_room
from ftrnn.oom.system import SequentialSystem


@dataclass(frozen=True, eq=False)
class StatePath:
    states: np.ndarray
    symbols: list[Symbol]
    log_probability: float  # of the states and the symbols together, natural


@dataclass(frozen=True, eq=False)
class HiddenMarkovModel:
    """Each step emits a symbol from the current state, and then moves.

    Parameters
    ----------
    start : ndarray (states,)
        The distribution of the first state.
    transitions : ndarray (states, states)
        Row i is the distribution of the state after i.
    emissions : ndarray (states, symbols)
        Row i is the distribution of the symbol in state i.
    symbols : tuple, optional
        Their names. The default is 0, 1, and so on.

    Examples
    --------
    >>> from ftrnn.oom import HiddenMarkovModel
    >>> hmm = HiddenMarkovModel([1, 0], [[0.9, 0.1], [0.2, 0.8]], [[0.9, 0.1], [0.1, 0.9]], "ab")
    >>> hmm.viterbi("aabbb").states.tolist()
    [0, 0, 1, 1, 1]
    """

    start: np.ndarray
    transitions: np.ndarray
    emissions: np.ndarray
    symbols: tuple[Symbol, ...] = ()

    def __post_init__(self) -> None:
        symbols = tuple(self.symbols) or tuple(range(np.shape(self.emissions)[-1]))
        object.__setattr__(self, "symbols", Alphabet("runs", symbols).symbols)
        d = len(self.start)
        for name, shape in (("start", (d,)), ("transitions", (d, d)), ("emissions", (d, len(symbols)))):
            object.__setattr__(self, name, distributions(name, getattr(self, name), shape))

    @classmethod
    def random(
        cls, states: int, symbols: Iterable[Symbol], seed: Seed = None, concentration: float = 1.0
    ) -> "HiddenMarkovModel":
        """A model whose rows are drawn from a Dirichlet distribution.

        Parameters
        ----------
        states : int
            How many hidden states.
        symbols : iterable
            The alphabet.
        seed : int or numpy.random.Generator, optional
            The source of randomness.
        concentration : float
            Of the Dirichlet distribution. A low one gives sharp rows.
        """
        rng, symbols = np.random.default_rng(seed), tuple(symbols)
        check_count("states", states, 1, 2**12)
        drawn = HmmParameters.random(states, len(symbols), rng, concentration)
        return cls(drawn.start, drawn.transitions, drawn.emissions, symbols)

    def system(self) -> SequentialSystem:
        """The same process as an OOM."""
        tau = self._parameters.automaton().moves.mT
        return SequentialSystem(self.symbols, np.ones(len(self.start)), tau, self.start)

    def log_likelihood(self, sequence: Iterable[Symbol]) -> float:
        """The natural logarithm of a sequence's probability; minus infinity if it is impossible.

        Parameters
        ----------
        sequence : iterable
            The symbols that were seen.
        """
        with np.errstate(divide="ignore"):
            return float(np.log(_forward(self.start, self.transitions, self._evidence(sequence))[1]).sum())

    def filter(self, sequence: Iterable[Symbol]) -> np.ndarray:
        """Row t is the distribution of the state at t, given the symbols up to t.

        Parameters
        ----------
        sequence : iterable
            The symbols that were seen.
        """
        return self._filtered(self._evidence(sequence))

    def smooth(self, sequence: Iterable[Symbol]) -> np.ndarray:
        """Row t is the distribution of the state at t, given all the symbols.

        Parameters
        ----------
        sequence : iterable
            The symbols that were seen.
        """
        evidence = self._evidence(sequence)
        filtered, reverse = self._filtered(evidence), self.transitions.T.copy()
        # The backward pass is the forward pass of the reversed chain, and counts step t's symbol again.
        backward = _forward(np.ones_like(self.start), reverse, evidence[::-1].copy())[0][::-1]
        joint = np.divide(filtered * backward, evidence, out=np.zeros_like(filtered), where=evidence > 0)
        return joint / joint.sum(axis=1, keepdims=True)

    def predict(self, sequence: Iterable[Symbol], steps: int = 1) -> np.ndarray:
        """The state's distribution `steps` after the last symbol. Times `emissions`, that of its symbol.

        Parameters
        ----------
        sequence : iterable
            The symbols that were seen.
        steps : int
            How far ahead.
        """
        check_count("steps", steps, 1, 2**62)
        filtered = self.filter(sequence)
        following = filtered[-1] @ self.transitions if len(filtered) else self.start
        return following @ np.linalg.matrix_power(self.transitions, steps - 1)

    def viterbi(self, sequence: Iterable[Symbol]) -> StatePath:
        """The most probable `states`, with the `symbols` and their joint `log_probability`.

        Parameters
        ----------
        sequence : iterable
            The symbols that were seen.
        """
        symbols = list(sequence)
        evidence = self._evidence(symbols)
        self._filtered(evidence)
        if not symbols:
            return StatePath(np.zeros(0, dtype=np.int64), [], 0.0)
        with np.errstate(divide="ignore"):
            states, best = _viterbi(np.log(self.start), np.log(self.transitions), np.log(evidence))
        return StatePath(states, symbols, best)

    def sample(self, length: int, seed: Seed = None) -> StatePath:
        """Draw `states` and their `symbols`, with their joint `log_probability`.

        Parameters
        ----------
        length : int
            How many steps.
        seed : int or numpy.random.Generator, optional
            The source of randomness.
        """
        check_count("length", length, 0, MAX_SAMPLE)
        moves = np.vstack([self.transitions, self.start])
        draws = np.random.default_rng(seed).random((length, 2))
        states, codes = _walk(moves.cumsum(axis=1), self.emissions.cumsum(axis=1), draws)
        chances = moves[np.r_[-1, states][:-1], states] * self.emissions[states, codes]
        return StatePath(
            states, [self.symbols[code] for code in codes.tolist()], float(np.log(chances).sum())
        )

    def baum_welch(self, data: Any, iterations: int = 100, tolerance: float = 1e-7) -> "HiddenMarkovModel":
        """The model that EM reaches from this one.

        Parameters
        ----------
        data : sequence or list of sequences
            The training data.
        iterations : int
            The most that are run.
        tolerance : float
            It stops when an iteration gains less than this, in nats per symbol.
        """
        corpus = Corpus.of(data, "runs", self.symbols)
        check_count("iterations", iterations, 1, 2**62)
        (last,) = deque(islice(baum_welch_steps(self._parameters, corpus, tolerance), iterations), maxlen=1)
        return HiddenMarkovModel(last.start, last.transitions, last.emissions, self.symbols)

    @property
    def _parameters(self) -> HmmParameters:
        return HmmParameters(self.start, self.transitions, self.emissions, self.start)

    def _evidence(self, sequence: Iterable[Symbol]) -> np.ndarray:
        codes = Corpus.encode([list(sequence)], Alphabet("runs", self.symbols)).codes[1:-1]
        require_room(len(codes) * len(self.start), "the states' probabilities", "Split the sequence.")
        return self.emissions.T[codes]

    def _filtered(self, evidence: np.ndarray) -> np.ndarray:
        filtered, scales = _forward(self.start, self.transitions, evidence)
        if not scales.all():
            raise InputError(f"the model rules out the symbol at position {np.argmin(scales) + 1:,}.")
        return filtered


@kernel
def _forward(
    start: np.ndarray, transitions: np.ndarray, evidence: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    steps, states = evidence.shape
    filtered, scales = np.zeros((steps, states)), np.zeros(steps)
    for t in range(steps):
        for j in range(states):
            prior = 0.0 if t else start[j]
            for i in range(states if t else 0):
                prior += filtered[t - 1, i] * transitions[i, j]
            filtered[t, j] = prior * evidence[t, j]
            scales[t] += filtered[t, j]
        for j in range(states if scales[t] else 0):
            filtered[t, j] /= scales[t]
    return filtered, scales


@kernel
def _viterbi(start: np.ndarray, transitions: np.ndarray, evidence: np.ndarray) -> tuple[np.ndarray, float]:
    """All three are logarithms."""
    steps, states = evidence.shape
    best, came_from = np.full((steps, states), -np.inf), np.zeros((steps, states), dtype=np.int32)
    for t in range(steps):
        for j in range(states):
            for i in range(states):
                candidate = (best[t - 1, i] + transitions[i, j] if t else start[j]) + evidence[t, j]
                if candidate > best[t, j]:
                    best[t, j], came_from[t, j] = candidate, i
    path = np.full(steps, np.argmax(best[-1]))
    for t in range(steps - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path, best[-1, path[-1]]


@kernel
def _walk(moves: np.ndarray, emissions: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both tables are cumulative, and the last row of `moves` is the start."""
    states, codes = np.empty(len(draws), dtype=np.int64), np.empty(len(draws), dtype=np.int64)
    for t in range(len(draws)):
        row = moves[states[t - 1] if t else -1]
        states[t] = np.searchsorted(row, draws[t, 0] * row[-1], side="right")
        row = emissions[states[t]]
        codes[t] = np.searchsorted(row, draws[t, 1] * row[-1], side="right")
    return states, codes
