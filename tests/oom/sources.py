"""Small known sources of each kind, and brute-force helpers."""

from contextlib import contextmanager
from functools import cache
from itertools import product
from unittest.mock import patch

import numpy as np

from ftrnn.oom import (
    FrequentWords,
    HiddenMarkovModel,
    Pomdp,
    SequenceLearner,
    SequenceModel,
    SequentialSystem,
    pfa_system,
)
from ftrnn.oom.search import em, hmm

KINDS = ("stationary", "runs", "language", "controlled")

HMM = HiddenMarkovModel(
    [1.0, 0.0, 0.0],
    [[0.7, 0.3, 0.0], [0.0, 0.6, 0.4], [0.3, 0.0, 0.7]],
    [[0.85, 0.1, 0.05], [0.1, 0.8, 0.1], [0.05, 0.15, 0.8]],
    ("a", "b", "c"),
)
LANGUAGE = pfa_system(
    [1.0, 0.0], [0.1, 0.4], [[[0.1, 0.6], [0.2, 0.0]], [[0.05, 0.05], [0.4, 0.1]]], ("a", "b")
)
TIGER = Pomdp(
    ("left", "right"),
    ("listen", "open"),
    ("hear-left", "hear-right"),
    [0.5, 0.5],
    [np.eye(2), np.full((2, 2), 0.5)],
    [[[0.85, 0.15], [0.15, 0.85]], np.full((2, 2), 0.5)],
)


@cache
def truth(kind):
    system = {"language": LANGUAGE, "controlled": TIGER.system()}.get(kind) or HMM.system()
    return SequenceModel.from_system(system, kind)


def draw(kind, size, seed):
    """About `size` symbols, as a list of sequences."""
    model, rng = truth(kind), np.random.default_rng(seed)
    if kind == "language":
        return model.sample_strings(size // 4, rng)
    if kind == "runs":
        return [model.sample(length, rng) for length in rng.integers(21, size=size // 10)]
    return [model.simulate(size, rng) if kind == "controlled" else model.sample(size, rng)]


@contextmanager
def few_restarts():
    """These sources need no more. `test_search.py` runs the whole search."""
    with patch.object(em, "_SIZES", em._SIZES[:2]), patch.object(hmm, "_STATES", hmm._STATES[:4]):
        yield


@cache
@few_restarts()
def fitted(kind, method):
    """Learnt from `draw(kind, 8000, 0)`, once for all tests. Models are immutable."""
    fixed = {"words": FrequentWords(24)} if method == "mlpca" else {}
    return SequenceLearner(kind=kind, method=method, **fixed).fit(draw(kind, 8000, 0))


def excess(model, kind):
    """Bits per symbol over the true model's, on fresh data."""
    test, least = _fresh(kind)
    return model.score(test).bits_per_symbol - least


@cache
def _fresh(kind):
    test = draw(kind, 20_000, 99)
    return test, truth(kind).score(test).bits_per_symbol


def reactive(history):
    """Listen mostly after hearing left, and open mostly after hearing right."""
    listen = 0.9 if not history or history[-1][1] == "hear-left" else 0.3
    return {"listen": listen, "open": 1 - listen}


def words(alphabet, longest):
    return [word for length in range(longest + 1) for word in product(alphabet, repeat=length)]


def values(system, longest=4):
    return np.array([system(word) for word in words(system.alphabet, longest)])


def random_system(seed, dimension=3, alphabet=("a", "b")):
    normal = np.random.default_rng(seed).standard_normal
    tau = normal((len(alphabet), dimension, dimension)) / np.sqrt(dimension)
    return SequentialSystem(alphabet, normal(dimension), tau, normal(dimension))
