"""Candidates from EM, started at the leader."""

import math
from dataclasses import replace
from functools import partial
from itertools import islice

from ftrnn.oom.corpus import Corpus
from ftrnn.oom.filtering import Stabiliser
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.refinement import Automaton, expectation_maximisation, spectral_start
from ftrnn.oom.report import Trial
from ftrnn.oom.search.contest import Candidate, Contest, beats

# EM is budgeted in arithmetic and not in seconds, so that a fit is reproducible.
EM_BUDGET = 1.6e11
_MOST_STATES = 96
_SHRINK = 0.5


def pass_cost(corpus: Corpus, states: int) -> int:
    return corpus.size * states * (states + 24) + 100 * corpus.marker * states**2


def enter_refinements(contest: Contest) -> None:
    """Race automata of several sizes, run the winner on, and then prune it.

    A nonnegative model often needs more states than the rank, and spare ones smooth EM's path.
    """
    start, training, budget = contest.leader, contest.training, EM_BUDGET
    most = min(_MOST_STATES, math.isqrt(2**22 // training.marker))
    sizes = dict.fromkeys(min(math.ceil(factor * start.model.dimension), most) for factor in (2, 1, 3, 1.5))
    race = []
    for states in sizes:
        passes = min(80, int((budget - EM_BUDGET / 3) / pass_cost(training, states)))
        if passes < 30 and (race or not contest.settings.refine):
            continue
        contest.fraction_done = 1 - 0.5 * budget / EM_BUDGET
        automaton = spectral_start(start.model, start.futures, training, states, contest.rng)
        race.append(_climb(contest, start, automaton, max(passes, 30), shrink=0))
        budget -= passes * pass_cost(training, states)
    if race:
        _, automaton = min(race, key=lambda result: result[0].bits)
        passes = int(budget / pass_cost(training, len(automaton.start)))
        _, automaton = _climb(contest, start, automaton, min(max(passes * 2 // 3, 10), 600), shrink=0)
        _climb(contest, start, automaton, min(max(passes // 3, 10), 200), shrink=_SHRINK)


def _climb(
    contest: Contest, start: Candidate, automaton: Automaton, passes: int, shrink: float
) -> tuple[Trial, Automaton]:
    """Run EM while held-out data improves, and return its best point."""
    alphabet, method = contest.training.alphabet, f"{start.trial.method}, refined by EM"
    stabiliser = contest.settings.stabiliser or Stabiliser(floor=1e-7)

    def refit(reached: Automaton, corpus: Corpus) -> SequenceModel:
        for step in islice(expectation_maximisation(reached, corpus, shrink), 12):
            reached = step
            contest.tick()
        return reached.model(alphabet, stabiliser)

    best, best_at = None, 0
    steps = islice(expectation_maximisation(automaton, contest.training, shrink), passes)
    for number, reached in enumerate(steps, 1):
        if number in (2, 5, passes) or number % 10 == 0:
            model = reached.model(alphabet, stabiliser)
            trial = contest.judge(model, method, start.trial.words)
            if best is None or beats(trial, best[0]):
                best, best_at = (trial, reached), number
                contest.offer(replace(start, model=model, trial=trial, refit=partial(refit, reached)))
            if number >= 2 * best_at + 40:
                break
        contest.tick(f"refining with {len(reached.start)} states, pass {number}")
    assert best is not None
    contest.trials.append(best[0])
    return best
