"""Candidates from EM: started at the spectral model or at an n-gram, and mixtures of them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.filtering import Stabiliser
from ftrnn.oom.learn.em import Automaton, expectation_maximisation, mixture, spectral_start, stepwise
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.search.candidates import Candidate, Judgement
from ftrnn.oom.search.state import Search

# EM is budgeted in arithmetic and not in seconds, so that a fit is reproducible.
EM_BUDGET = 1.4e11
# Times the spectral dimension. A nonnegative model often needs more states, and spare ones smooth EM's path.
_SIZES = (2, 1, 1.5, 3, 2, 1.5, 3)
_MOST_STATES = 96
_SHRINK = 0.5
_PASSES_ON_ALL_DATA = 16


@dataclass(frozen=True, eq=False)
class Refined:
    """An automaton, its held-out loss, and how to learn it again from more data in so many passes."""

    automaton: Automaton
    method: str
    loss: Judgement
    again: Callable[[Corpus, int], Automaton]


def pass_cost(corpus: Corpus, states: int) -> int:
    return corpus.size * states * (states + 24) + 100 * corpus.marker * states**2


def afford_a_pass(search: Search, states: int) -> None:
    # The compiled loop does about a twentieth of the operations that a matrix product does in that time.
    search.afford(20 * pass_cost(search.training, states), f"one pass of EM with {states:,} states")


def most_states(search: Search) -> int:
    return min(_MOST_STATES, math.isqrt(2**22 // search.training.marker))


def from_spectral(search: Search, start: Candidate) -> Iterator[Refined]:
    """EM has many local optima, so it is restarted while the budget lasts."""
    training, budget, method = search.training, EM_BUDGET, f"{start.method}, refined by EM"
    for factor in _SIZES:
        states = min(math.ceil(factor * start.dimension), most_states(search))
        cost = pass_cost(training, states)
        passes = min(max(int(EM_BUDGET / 6 / cost), 12), 120)
        if passes * cost > budget and (budget < EM_BUDGET or not search.settings.refine):
            continue
        search.fraction_done = 0.9 - 0.35 * budget / EM_BUDGET
        budget -= passes * cost
        afford_a_pass(search, states)
        automaton = spectral_start(start.model, start.futures, training, states, search.rng)
        for step in stepwise(automaton, training, passes * 2 // 3, search.rng):
            automaton, passes = step, passes - 1
            search.tick(f"refining with {states} states")
        run = climb(search, method, automaton, passes * 2 // 3)
        enter(search, start, run)
        enter(search, start, climb(search, method, run.automaton, min(passes // 3, 20), shrink=_SHRINK))
        yield run


def climb(
    search: Search,
    method: str,
    automaton: Automaton,
    passes: int,
    shrink: float = 0.0,
    back_off: bool = False,
) -> Refined:
    """Run EM on all the training data while held-out data improves, and return its best point."""
    best, least, best_at = automaton, None, 0
    steps = islice(expectation_maximisation(automaton, search.training, shrink, back_off), passes)
    for number, reached in enumerate(steps, 1):
        if number in (2, passes) or number % 5 == 0:
            loss = search.judge(as_model(search, reached))
            if least is None or loss.bits < least.bits - 1e-5:
                best, least, best_at = reached, loss, number
            if number >= 2 * best_at + 6:
                break
        search.tick()

    def again(corpus: Corpus, passes: int) -> Automaton:
        for reached in islice(expectation_maximisation(best, corpus, shrink, back_off), passes):  # noqa: B007
            search.tick()
        return reached

    assert least is not None
    return Refined(best, method, least, again)


def mixed(search: Search, method: str, parts: Sequence[Refined], shares: Sequence[float]) -> Refined:
    def again(corpus: Corpus, passes: int) -> Automaton:
        return mixture([part.again(corpus, passes // len(parts)) for part in parts], shares)

    automaton = mixture([part.automaton for part in parts], shares)
    return Refined(automaton, method, search.judge(as_model(search, automaton)), again)


def enter(search: Search, start: Candidate, refined: Refined) -> Candidate:
    """The candidate keeps the words and the spectrum of `start`, for the report."""

    def refit(corpus: Corpus) -> SequenceModel:
        return as_model(search, again(corpus, _PASSES_ON_ALL_DATA))

    model, again = as_model(search, refined.automaton), refined.again
    candidate = replace(
        start, model=model, method=refined.method, loss=refined.loss, refit=refit, tuned=False, refined=True
    )
    search.enter(candidate)
    return candidate


def as_model(search: Search, automaton: Automaton) -> SequenceModel:
    return automaton.model(search.training.alphabet, search.settings.stabiliser or Stabiliser(floor=1e-7))
