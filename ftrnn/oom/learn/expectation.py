"""The E-step shared by Baum-Welch and the refinement: forward-backward on a probabilistic automaton."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.jit import kernel

# Longer sequences are smoothed piece by piece, in bounded memory. The likelihood stays exact.
_SEGMENT = 2**12


@dataclass(frozen=True, eq=False)
class ExpectedCounts:
    moves: np.ndarray  # (letters, from, to)
    firsts: np.ndarray  # the state at the start of a sequence
    lasts: np.ndarray  # the state at the last letter of a piece, whose move nothing later confirms
    log_likelihood: float


class Expectation:
    """A corpus laid out for many passes, in which equal sequences are visited once."""

    def __init__(self, corpus: Corpus) -> None:
        spans = list(zip((corpus.bounds[:-1] + 1).tolist(), corpus.bounds[1:].tolist(), strict=True))
        keys = [corpus.codes[first:last].tobytes() for first, last in spans]
        repeats, distinct = Counter(keys), dict(zip(keys, spans, strict=True))
        self._codes = corpus.codes
        self._segments = np.array(
            [
                (piece, min(piece + _SEGMENT, last), repeats[key])
                for key, (first, last) in distinct.items()
                for piece in range(first, last, _SEGMENT)
            ]
        )

    def __call__(self, start: np.ndarray, moves: np.ndarray, negligible: float = 0.0) -> ExpectedCounts:
        """`moves[z, i, j]` is the probability in state i of the letter z and the next state j.

        States whose filtered probability is `negligible` are skipped, which makes sharp automata cheap.
        """
        out = (np.zeros(moves.shape), np.zeros(len(start)), np.zeros(len(start)))
        arrays = (np.array(moves, order="C"), np.array(start), self._codes, self._segments)
        return ExpectedCounts(*out, _forward_backward(*arrays, negligible, out))


@kernel
def _forward_backward(
    moves: np.ndarray,
    start: np.ndarray,
    codes: np.ndarray,
    segments: np.ndarray,
    negligible: float,
    out: tuple,
) -> float:
    counts, firsts, lasts = out
    marker, states = len(moves), len(start)
    forward, scales = np.zeros((_SEGMENT + 1, states)), np.empty(_SEGMENT)
    later, earlier = np.empty(states), np.empty(states)
    likelihood, length = 0.0, 0
    for segment in range(len(segments)):
        first, repeats = segments[segment, 0], segments[segment, 2]
        fresh = codes[first - 1] == marker
        for i in range(states):
            forward[0, i] = start[i] if fresh else forward[length, i]
        length = segments[segment, 1] - first
        for t in range(length):
            z, total = codes[first + t], 0.0
            for j in range(states):
                later[j] = 0.0
            for i in range(states):
                belief = forward[t, i]
                if belief > negligible:
                    for j in range(states):
                        later[j] += belief * moves[z, i, j]
            for j in range(states):
                total += later[j]
            scales[t] = scale = 1 / total
            for j in range(states):
                forward[t + 1, j] = later[j] * scale
            likelihood += repeats * np.log(total)
        for j in range(states):
            later[j] = repeats
        for t in range(length - 1, -1, -1):
            z = codes[first + t]
            for i in range(states):
                weight, total = forward[t, i] * scales[t], 0.0
                if forward[t, i] > negligible:
                    for j in range(states):
                        flow = moves[z, i, j] * later[j]
                        counts[z, i, j] += weight * flow
                        total += flow
                earlier[i] = total * scales[t]
                if t == length - 1:
                    lasts[i] += weight * total
            for i in range(states):
                later[i] = earlier[i]
        if fresh:
            for i in range(states):
                firsts[i] += start[i] * later[i]
    return likelihood
