"""The settings of a fit, and the defaults that follow from the data's size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from ftrnn.checks import check_choice, check_count
from ftrnn.errors import InputError
from ftrnn.oom.alphabet import KINDS, Kind, Symbol
from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.data.words import FrequentWords, Words, WordsOfLength
from ftrnn.oom.filtering import Stabiliser
from ftrnn.oom.learn.element_weighted import ElementWeighted
from ftrnn.oom.learn.spectral import SOLVERS, Solver, Spectral
from ftrnn.oom.limits import MAX_DIMENSION

Method = Literal["spectral", "weighted", "mlpca", "es", "suffix-es", "hmm"]
METHODS: tuple[Method, ...] = get_args(Method)
Learner = Spectral | ElementWeighted

_DIMENSIONS = (
    1,
    2,
    3,
    4,
    5,
    6,
    8,
    10,
    12,
    15,
    19,
    24,
    30,
    38,
    48,
    60,
    76,
    96,
    120,
    150,
    190,
    260,
    360,
    512,
    768,
)
# The operators of a system that the search chooses take at most 128 MiB, before any mixing.
MOST_OPERATOR_CELLS = 2**24
_MOST_CHOSEN_WORDS = 4096


@dataclass(frozen=True, kw_only=True)
class LearnerSettings:
    """The fields of `SequenceLearner`, which explains them."""

    kind: Kind = "stationary"
    method: Method | None = None
    solver: Solver = "ls"
    dimension: int | Literal["threshold"] | None = None
    words: Words | None = None
    stabiliser: Stabiliser | None = None
    refine: bool | None = None
    rounds: int = 5
    symbols: Sequence[Symbol] | None = None
    actions: Sequence[Symbol] | None = None
    seed: int = 0
    max_seconds: float | None = None

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, KINDS)
        check_choice("solver", self.solver, SOLVERS)
        if self.method is not None:
            check_choice("method", self.method, METHODS)
        if self.dimension not in (None, "threshold"):
            check_count("dimension", self.dimension, 1, MAX_DIMENSION)
        check_count("rounds", self.rounds, 1, 1000)
        check_count("seed", self.seed, 0, 2**64)
        if not isinstance(self.words, FrequentWords | WordsOfLength | None):
            raise InputError(
                f"words must be FrequentWords(count) or WordsOfLength(length), not {self.words!r}."
            )
        if not isinstance(self.stabiliser, Stabiliser | None):
            raise InputError(f"stabiliser must be a Stabiliser, not {self.stabiliser!r}.")
        if self.max_seconds is not None and not self.max_seconds > 0:
            raise InputError(f"max_seconds must be positive, not {self.max_seconds}.")
        if self.kind == "controlled" and self.method in ("suffix-es", "hmm"):
            raise InputError(f"the method {self.method} has no actions. Use spectral, weighted, mlpca or es.")
        if self.method == "hmm" and (self.dimension == "threshold" or self.refine or self.words):
            raise InputError("the method hmm has no words, singular values or spectral start to refine.")


def corpus_for(settings: LearnerSettings, data: Any) -> Corpus:
    if not isinstance(data, Corpus):
        return Corpus.of(data, settings.kind, settings.symbols, settings.actions)
    if data.alphabet.kind != settings.kind:
        raise InputError(
            f"the corpus is of the kind {data.alphabet.kind}, and the learner of {settings.kind}."
        )
    return data


def refines(settings: LearnerSettings) -> bool:
    return (
        settings.method is None and settings.dimension is None if settings.refine is None else settings.refine
    )


def learners(settings: LearnerSettings) -> dict[str, Learner]:
    """The first stage's candidates, by name. Sharpening starts from the better of the spectral ones."""
    weighted, plain = Spectral(True, settings.solver), Spectral(False, settings.solver)
    if settings.method == "mlpca":
        return {"mlpca": ElementWeighted(settings.solver)}
    if settings.method == "spectral":
        return {"spectral": plain}
    if settings.method == "weighted" or settings.dimension is not None:
        return {"weighted": weighted}
    return {"weighted": weighted, "spectral": plain}


def word_choices(settings: LearnerSettings, corpus: Corpus) -> list[Words]:
    """Small sets first. Noise outgrows the signal at about as many words as the root of the data's size."""
    if settings.words is not None:
        return [settings.words]
    supported = int(min(2 * math.sqrt(corpus.size), 2**22 / corpus.alphabet.size))
    if settings.method == "mlpca":
        supported = min(supported, 256)
    if settings.dimension is not None:
        needed = 0 if settings.dimension == "threshold" else 2 * settings.dimension
        return [FrequentWords(min(max(min(supported, 1024), needed, 16), _MOST_CHOSEN_WORDS))]
    # Counting is a pass over the data, so much data takes longer strides.
    ladder = (64, 512, _MOST_CHOSEN_WORDS) if 2 * supported >= _MOST_CHOSEN_WORDS else (32, 128, 512, 2048)
    counts = [count for count in ladder if count <= max(2 * supported, 32)]
    choices: list[Words] = [FrequentWords(count) for count in counts]
    if settings.kind in ("runs", "controlled") and len(corpus.lengths) >= 100:
        choices.insert(1, FrequentWords(min(counts[-1], 128), from_start=True))
    return choices


def dimension_grid(settings: LearnerSettings, letters: int, rank: int) -> list[int]:
    """Up to the rank, and to where operators would take 128 MiB or the method would take minutes."""
    if isinstance(settings.dimension, str):
        raise TypeError("the threshold needs no grid")
    if settings.dimension is not None:
        return [min(settings.dimension, rank)]
    most = min(
        rank,
        math.isqrt(MOST_OPERATOR_CELLS // letters),
        {"mlpca": 48, "hmm": 48}.get(settings.method or "", rank),
    )
    return sorted({min(dimension, most) for dimension in _DIMENSIONS})


def first_stabiliser(settings: LearnerSettings, outcomes: int) -> Stabiliser:
    """Thon's defaults for text. Strings and controlled systems rule more out, and want a lower floor."""
    if settings.stabiliser is not None:
        return settings.stabiliser
    floor, tolerance = (1e-5, 0.1) if settings.kind in ("language", "controlled") else (2e-4, 0.03)
    return Stabiliser(min(floor, 0.05 / outcomes), tolerance)
