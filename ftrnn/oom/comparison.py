"""The learners beside an n-gram, on data that none of them saw."""

import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ftrnn.budget import Budget, Progress
from ftrnn.errors import DataWarning, InputError
from ftrnn.oom.data.corpus import MOST_HELD_OUT, Corpus
from ftrnn.oom.learn.ngram import best_ngram
from ftrnn.oom.learner import SequenceLearner
from ftrnn.oom.limits import TooLargeError
from ftrnn.oom.search.settings import METHODS, Method, corpus_for

_LEAST_TESTED = 20


@dataclass(frozen=True)
class ComparedModel:
    """One row of `compare`."""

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

    Each makes its own choices on the rest alone. Ctrl-C ends the comparison with the rows that it has.

    Parameters
    ----------
    data : sequence, list of sequences, or SymbolFiles
        15% of it, or at most 65,536 symbols, is the test part.
    learner : SequenceLearner, optional
        Its settings apply to every method, and its `max_seconds` is shared among them.
    methods : sequence, optional
        The methods to try, where None is the default fit. By default, all that suit the learner.
    progress : callable, optional
        Called before each method with the share that is done and the method's name.

    Returns
    -------
    list
        Records of `name`, `size`, `test_bits`, `setback_rate` and `seconds`, the best first.

    Examples
    --------
    >>> from ftrnn.oom import SequenceLearner, compare
    >>> ranking = compare("aabac" * 200, SequenceLearner(dimension=1), ["weighted"])
    >>> [row.name for row in ranking]
    ['Kneser-Ney n-gram', 'weighted']
    """
    learner = learner or SequenceLearner()
    budget = Budget(learner.max_seconds, progress)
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
    ranking = [ComparedModel("Kneser-Ney n-gram", f"order {order}", bits, None, time.monotonic() - began)]
    for number, each in enumerate(learners):
        name, left = each.method or "default", budget.remaining
        budget.report(number / len(learners), name)
        if not budget.allows():
            warnings.warn(f"the comparison was cut short before {name}.", DataWarning, stacklevel=2)
            break
        try:
            with budget.interruptible():
                share = left and left / (len(learners) - number)
                ranking.append(_tested(name, replace(each, max_seconds=share), training, test, budget))
        except TooLargeError as error:
            warnings.warn(f"{name} is left out: {error}", DataWarning, stacklevel=2)
    return sorted(ranking, key=lambda row: row.test_bits)


def _tested(
    name: str, learner: SequenceLearner, training: Corpus, test: Corpus, budget: Budget
) -> ComparedModel:
    began = time.monotonic()
    model = learner.fit(training)
    assert model.report is not None
    budget.interrupted = model.report.interrupted
    score, size = model.score(test), f"dimension {model.dimension}" + ", cut short" * model.report.cut_short
    return ComparedModel(name, size, score.bits_per_symbol, score.setback_rate, time.monotonic() - began)


def _applicable(learner: SequenceLearner) -> Iterator[Method]:
    for method in METHODS:
        try:
            replace(learner, method=method)
        except InputError:
            continue
        yield method
