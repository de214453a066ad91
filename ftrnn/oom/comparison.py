"""The learners beside an n-gram, on data that none of them saw."""

import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ftrnn.errors import DataWarning, InputError
from ftrnn.oom.data.corpus import MOST_HELD_OUT
from ftrnn.oom.learn.ngram import best_ngram
from ftrnn.oom.learner import SequenceLearner
from ftrnn.oom.limits import TooLargeError
from ftrnn.oom.search.candidates import Progress
from ftrnn.oom.search.settings import METHODS, Method, corpus_for

_LEAST_TESTED = 20


@dataclass(frozen=True)
class ComparedModel:
    name: str
    size: str
    test_bits: float
    setback_rate: float | None
    seconds: float


def compare(
    data: Any,
    learner: SequenceLearner | None = None,
    methods: Sequence[Method | None] | None = None,
    progress: Progress | None = None,
) -> list[ComparedModel]:
    """Set a test part aside, fit the n-gram and each method on the rest, and rank them by test loss.

    Each makes its own choices on the rest alone. The method `None` is the default fit. The learner's other
    settings apply to every method, and its `max_seconds` is shared among them.
    """
    learner = learner or SequenceLearner()
    deadline = time.monotonic() + (learner.max_seconds or np.inf)
    corpus = corpus_for(learner, data)
    training, test = corpus.split(learner.seed, most=2 * MOST_HELD_OUT)
    if test.size < _LEAST_TESTED:
        raise InputError(
            f"{corpus.size:,} symbols are too few to compare on: a test needs {_LEAST_TESTED} of them."
        )
    if methods is None:
        methods = [None, *_applicable(learner)]
    learners = [replace(learner, method=method) for method in methods]
    began = time.monotonic()
    order, bits = best_ngram(training, test, learner.seed)
    contenders = [ComparedModel("Kneser-Ney n-gram", f"order {order}", bits, None, time.monotonic() - began)]
    for number, each in enumerate(learners):
        name, began = each.method or "default", time.monotonic()
        if progress:
            progress(number / len(learners), name)
        if began >= deadline:
            warnings.warn(f"the comparison was cut short before {name}.", DataWarning, stacklevel=2)
            break
        share = None if learner.max_seconds is None else (deadline - began) / (len(learners) - number)
        try:
            model = replace(each, max_seconds=share).fit(training)
        except TooLargeError as error:
            warnings.warn(f"{name} is left out: {error}", DataWarning, stacklevel=2)
            continue
        score = model.score(test)
        size = f"dimension {model.dimension}" + (
            ", cut short" if model.report and model.report.cut_short else ""
        )
        contenders.append(
            ComparedModel(name, size, score.bits_per_symbol, score.setback_rate, time.monotonic() - began)
        )
    return sorted(contenders, key=lambda contender: contender.test_bits)


def _applicable(learner: SequenceLearner) -> Iterator[Method]:
    for method in METHODS:
        try:
            replace(learner, method=method)
        except InputError:
            continue
        yield method
