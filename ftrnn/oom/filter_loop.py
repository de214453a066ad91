"""The filter's compiled loop. An operator comes with its spans: where each four rows are not zero."""

import numpy as np

from ftrnn.oom.jit import kernel

_REMEMBERED_NUMBERS = 2**23


def spans_of(matrices: np.ndarray) -> np.ndarray:
    """(matrices, groups of four rows, 2): the first column that is not zero, and one past the last.

    N-grams and mixtures are mostly zeros, which the loop then never reads.
    """
    count, rows, columns = matrices.shape
    filled = np.zeros((count, -(-rows // 4) * 4, columns), dtype=bool)
    np.not_equal(matrices, 0, out=filled[:, :rows])
    used = np.logical_or.reduce(filled.reshape(count, -1, 4, columns), axis=2)
    ends = (columns - used[..., ::-1].argmax(axis=2)) * used.any(axis=2)
    # Unsigned indices need no test for a negative one, which lets the sums be vectorised.
    return np.stack([used.argmax(axis=2), ends], axis=2).astype(np.uint64)


@kernel
def _multiply(matrix: np.ndarray, spans: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """Four rows at a time, which share the loads of the vector and hide each other's latency."""
    rows, zero = len(matrix), out.dtype.type(0)
    for i in range(0, rows - 3, 4):
        a = b = c = d = zero
        for j in range(spans[i // 4, 0], spans[i // 4, 1]):
            a += matrix[i, j] * vector[j]
            b += matrix[i + 1, j] * vector[j]
            c += matrix[i + 2, j] * vector[j]
            d += matrix[i + 3, j] * vector[j]
        out[i], out[i + 1], out[i + 2], out[i + 3] = a, b, c, d
    for i in range(rows - rows % 4, rows):
        a = zero
        for j in range(spans[i // 4, 0], spans[i // 4, 1]):
            a += matrix[i, j] * vector[j]
        out[i] = a


@kernel
def make_proper(raw: np.ndarray, outcomes: int, floor: float, proper: np.ndarray) -> float:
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
    operator: np.ndarray,
    spans: np.ndarray,
    readout: np.ndarray,
    smallest: float,
    state: np.ndarray,
    scratch: np.ndarray,
) -> bool:
    """state <- tau_z state / (sigma tau_z state), unless the system all but rules z out."""
    denominator = 0.0
    for i in range(len(state)):
        denominator += readout[i] * state[i]
    if not denominator > smallest:
        return False
    _multiply(operator, spans, state, scratch)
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
def run_filter(
    system: tuple,
    rules: tuple,
    codes: np.ndarray,
    first: int,
    state: np.ndarray,
    draws: np.ndarray,
    out: tuple,
) -> None:
    operators, spans, readout, readout_spans, start, typical = system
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
    _multiply(readout, readout_spans, state, raw)
    make_proper(raw, outcomes, floor, proper)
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
            _multiply(readout, readout_spans, state, raw)
            make_proper(raw, outcomes, floor, proper)
            continue
        probabilities[step] = proper[codes[t]]
        if len(distributions):
            _assign(distributions[step], proper[group:])

        if _advance(operators[codes[t]], spans[codes[t]], readout[codes[t]], smallest, state, scratch):
            _multiply(readout, readout_spans, state, raw)
            if make_proper(raw, outcomes, floor, proper) <= tolerance:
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
                    possible = _advance(
                        operators[z], spans[z], readout[z], smallest, replayed[nodes], scratch
                    )
                    children[node, z] = nodes if possible else -1
                    nodes += possible
                node = children[node, z]
                if node < 0:
                    break
            if node >= 0:
                _assign(state, replayed[node])
                _multiply(readout, readout_spans, state, raw)
                if make_proper(raw, outcomes, floor, proper) <= tolerance:
                    break
