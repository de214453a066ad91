"""Candidates from EM, started at the leader."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.filtering import Stabiliser
from ftrnn.oom.learn.em import Automaton, expectation_maximisation, mixture, spectral_start, stepwise
from ftrnn.oom.model import Score, SequenceModel
from ftrnn.oom.report import Trial
from ftrnn.oom.search.candidates import Candidate, Contest

# EM is budgeted in arithmetic and not in seconds, so that a fit is reproducible.
EM_BUDGET = 1.4e11
# Times the spectral dimension. A nonnegative model often needs more states, and spare ones smooth EM's path.
_SIZES = (2, 1, 1.5, 3, 2, 1.5, 3)
_MOST_STATES = 96
_MOST_MIXED = 4
_SHRINK = 0.5


@dataclass(frozen=True, eq=False)
class _Result:
    parts: tuple[Automaton, ...]  # one, or those of a mixture
    shrink: float
    score: Score

    @property
    def bits(self) -> float:
        return self.score.bits_per_symbol

    @property
    def states(self) -> int:
        return sum(len(part.start) for part in self.parts)


def pass_cost(corpus: Corpus, states: int) -> int:
    return corpus.size * states * (states + 24) + 100 * corpus.marker * states**2


def enter_refinements(contest: Contest) -> None:
    """Of the results so far, even if time runs out, enter the simplest that is as good as the best."""
    start, results = contest.leader, list[_Result]()
    try:
        for result in _results(contest, start):
            results.append(result)
            contest.trials.append(_trial(start, result))
    finally:
        if results:
            best = min(results, key=lambda result: result.bits)
            equals = (result for result in results if _within_a_standard_error(result.score, best.score))
            chosen = min(equals, key=lambda result: (result.states, -result.shrink, result.bits))
            model, refit = _model(contest, chosen.parts), partial(_refit, contest, chosen)
            contest.offer(replace(start, model=model, trial=_trial(start, chosen), refit=refit))


def _results(contest: Contest, start: Candidate) -> Iterator[_Result]:
    """EM has many local optima, so it is restarted while the budget lasts."""
    training, budget, runs = contest.training, EM_BUDGET, list[_Result]()
    most = min(_MOST_STATES, math.isqrt(2**22 // training.marker))
    for factor in _SIZES:
        states = min(math.ceil(factor * start.model.dimension), most)
        cost = pass_cost(training, states)
        passes = min(max(int(EM_BUDGET / 6 / cost), 12), 120)
        if passes * cost > budget and (runs or not contest.settings.refine):
            continue
        contest.fraction_done = 1 - 0.5 * budget / EM_BUDGET
        budget -= passes * cost
        automaton = spectral_start(start.model, start.futures, training, states, contest.rng)
        for step in stepwise(automaton, training, passes * 2 // 3, contest.rng):
            automaton, passes = step, passes - 1
            contest.tick(f"refining with {states} states")
        runs.append(_climb(contest, automaton, passes * 2 // 3, shrink=0))
        yield runs[-1]
        yield _climb(contest, runs[-1].parts[0], min(passes // 3, 20), _SHRINK)
    if training.alphabet.kind in ("language", "runs"):  # along one long sequence, a mixture is its best part
        ranked = [run.parts[0] for run in sorted(runs, key=lambda run: run.bits)]
        for count in range(2, min(len(ranked), _MOST_MIXED) + 1):
            yield _judged(contest, tuple(ranked[:count]), shrink=0)


def _climb(contest: Contest, automaton: Automaton, passes: int, shrink: float) -> _Result:
    """Run EM on all the training data while held-out data improves, and return its best point."""
    best, best_at = None, 0
    steps = islice(expectation_maximisation(automaton, contest.training, shrink), passes)
    for number, reached in enumerate(steps, 1):
        if number in (2, passes) or number % 5 == 0:
            result = _judged(contest, (reached,), shrink)
            if best is None or result.bits < best.bits - 1e-5:
                best, best_at = result, number
            if number >= 2 * best_at + 6:
                break
        contest.tick()
    assert best is not None
    return best


def _refit(contest: Contest, result: _Result, corpus: Corpus) -> SequenceModel:
    parts = list(result.parts)
    for number, part in enumerate(result.parts):
        for step in islice(expectation_maximisation(part, corpus, result.shrink), 16 // len(parts)):
            parts[number] = step
            contest.tick()
    return _model(contest, tuple(parts))


def _model(contest: Contest, parts: tuple[Automaton, ...]) -> SequenceModel:
    stabiliser = contest.settings.stabiliser or Stabiliser(floor=1e-7)
    return mixture(parts).model(contest.training.alphabet, stabiliser)


def _judged(contest: Contest, parts: tuple[Automaton, ...], shrink: float) -> _Result:
    return _Result(parts, shrink, _model(contest, parts).score(contest.judged))


def _trial(start: Candidate, result: _Result) -> Trial:
    method = f"{start.trial.method}, refined by EM"
    return Trial(method, start.trial.words, result.states, result.bits, result.score.setback_rate)


def _within_a_standard_error(score: Score, best: Score) -> bool:
    losses = score.surprisals - best.surprisals
    return bool(losses.mean() <= losses.std() / np.sqrt(len(losses)))
