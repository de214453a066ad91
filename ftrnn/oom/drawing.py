"""Running a filter past the data: samples, simulations and forecasts."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ftrnn.checks import check_count
from ftrnn.errors import InputError
from ftrnn.oom.alphabet import Alphabet, Kind, Symbol
from ftrnn.oom.data.policy import Policy
from ftrnn.oom.filtering import Filter
from ftrnn.oom.limits import MAX_SAMPLE, require_room
from ftrnn.oom.stream import SymbolStream
from ftrnn.oom.system import SequentialSystem

Seed = int | np.random.Generator | None


def sample(alphabet: Alphabet, filter_: Filter, length: int, seed: Seed) -> list[Symbol]:
    _require_kind(alphabet, "sample", "stationary", "runs")
    check_count("length", length, 0, MAX_SAMPLE)
    codes = np.zeros(length, dtype=np.int32)
    filter_.run(codes, draws=np.random.default_rng(seed).random(length))
    return [alphabet.symbols[code] for code in codes.tolist()]


def sample_strings(alphabet: Alphabet, filter_: Filter, count: int, seed: Seed) -> list[list[Symbol]]:
    _require_kind(alphabet, "sample_strings", "language")
    check_count("count", count, 0, MAX_SAMPLE)
    rng, marker = np.random.default_rng(seed), alphabet.size
    codes, state, drawn = np.zeros(0, dtype=np.int32), filter_.start.copy(), 0
    while np.sum(codes == marker) < count:
        if drawn >= MAX_SAMPLE:
            raise InputError(f"{count:,} strings take over {MAX_SAMPLE:,} symbols. Ask for fewer (--count).")
        codes = np.pad(codes, (0, drawn + 1024))
        draws = rng.random(len(codes) - drawn)
        filter_.run(codes, state, range(drawn, len(codes)), draws=draws, end=marker - 1)
        drawn = len(codes)
    ends = np.r_[-1, np.flatnonzero(codes == marker)[:count]]
    return [[alphabet.symbols[c] for c in codes[a + 1 : b].tolist()] for a, b in pairwise(ends)]


def simulate(
    alphabet: Alphabet, filter_: Filter, steps: int | Sequence[Symbol], seed: Seed, policy: Policy | None
) -> list[tuple[Symbol, Symbol]]:
    _require_kind(alphabet, "simulate", "controlled")
    rng = np.random.default_rng(seed)
    if isinstance(steps, int | np.integer):
        check_count("the number of steps", steps, 0, MAX_SAMPLE)
        if policy is not None:
            return _follow(SymbolStream(alphabet, filter_, np.zeros(0, np.int32)), policy, int(steps), rng)
        codes = (rng.integers(len(alphabet.actions), size=steps) * alphabet.outcomes).astype(np.int32)
    elif policy is None:
        codes = np.array([alphabet.first_code(action) for action in steps], dtype=np.int32)
    else:
        raise InputError("give planned actions or a policy, not both.")
    filter_.run(codes, draws=rng.random(len(codes)))
    pairs: tuple[Any, ...] = alphabet.letters
    return [pairs[code] for code in codes.tolist()]


def forecast(
    alphabet: Alphabet,
    filter_: Filter,
    process: SequentialSystem,
    state: np.ndarray,
    ahead: int | Sequence[Symbol],
) -> np.ndarray:
    kind = alphabet.kind
    if kind == "language" or isinstance(ahead, int | np.integer) == (kind == "controlled"):
        raise InputError("forecast takes planned actions if controlled, and a number of steps for a process.")
    steps = ahead if isinstance(ahead, int | np.integer) else len(ahead)
    check_count("the number of steps", steps, 0, MAX_SAMPLE)
    outcomes = alphabet.outcomes
    require_room(steps * outcomes, "the forecast", "Look fewer steps ahead.")
    plan: Sequence[Symbol | None] = [None] * steps if isinstance(ahead, int | np.integer) else ahead
    marginal = process.tau.reshape(-1, outcomes, process.dimension, process.dimension).sum(axis=1)
    rows = np.empty((len(plan), outcomes))
    for row, first in zip(rows, map(alphabet.first_code, plan), strict=True):
        row[:] = filter_.distribution(state)[first : first + outcomes]
        state = marginal[first // outcomes] @ state
        total = process.sigma @ state
        state = state / total if total > 1e-8 else filter_.typical
    return rows


def _follow(
    stream: SymbolStream, policy: Policy, steps: int, rng: np.random.Generator
) -> list[tuple[Symbol, Symbol]]:
    history = list[Any]()
    for left in rng.random(steps).tolist():
        chances = policy(history)
        if not (abs(sum(chances.values()) - 1) <= 1e-6 and min(chances.values()) >= 0):
            raise InputError(f"the policy must return probabilities that sum to 1, not {dict(chances)}.")
        for candidate, chance in chances.items():
            if chance > 0 and left >= 0:
                action, left = candidate, left - chance
        history.append((action, stream.draw(rng, action)))
    return history


def _require_kind(alphabet: Alphabet, method: str, *kinds: Kind) -> None:
    if alphabet.kind not in kinds:
        right = {"language": "sample_strings", "controlled": "simulate"}.get(alphabet.kind, "sample")
        raise InputError(f"this model's kind is {alphabet.kind}, so use {right} and not {method}.")
