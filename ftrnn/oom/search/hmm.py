"""Candidates from Baum-Welch, with rising numbers of states."""

from itertools import islice

from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.filtering import Stabiliser
from ftrnn.oom.hmm import HmmParameters, baum_welch_steps
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.search.candidates import Candidate, Contest
from ftrnn.oom.search.em import EM_BUDGET, pass_cost
from ftrnn.oom.search.settings import dimension_grid

_STATES = (1, 2, 3, 5, 8, 12, 19, 30, 48)


def enter_hidden_markov_models(contest: Contest) -> None:
    training = contest.training
    grid = dimension_grid(contest.settings, training.marker, rank=2**12)
    for states in grid if len(grid) == 1 else [size for size in grid if size in _STATES]:
        if contest.best and (
            states > 4 * contest.best.model.dimension + 8 or 100 * pass_cost(training, states) > EM_BUDGET
        ):
            break
        contest.fraction_done = states / grid[-1]
        _baum_welch(contest, HmmParameters.random(states, training.marker, contest.rng))


def _baum_welch(contest: Contest, start: HmmParameters) -> None:
    """Run to convergence, and offer what was reached even if the clock cuts that short."""
    alphabet, stabiliser = contest.training.alphabet, contest.settings.stabiliser or Stabiliser(floor=1e-6)

    def converge(reached: HmmParameters, corpus: Corpus, iterations: int) -> HmmParameters:
        for number, step in enumerate(islice(baum_welch_steps(reached, corpus), iterations), 1):
            contest.note(f"Baum-Welch with {len(step.start)} states, iteration {number}")
            reached = step
            if contest.out_of_time:
                break
        return reached

    def refit(corpus: Corpus) -> SequenceModel:
        return converge(fitted, corpus, 10).automaton().model(alphabet, stabiliser)

    fitted = converge(start, contest.training, 200)
    model = fitted.automaton().model(alphabet, stabiliser)
    contest.trials.append(contest.judge(model, "hmm", "none"))
    contest.offer(Candidate(model, contest.trials[-1], refit))
    contest.tick()
