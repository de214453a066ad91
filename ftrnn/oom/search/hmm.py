"""Candidates from Baum-Welch, with rising numbers of states."""

from itertools import islice

from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.filtering import Stabiliser
from ftrnn.oom.learn.baum_welch import HmmParameters, baum_welch_steps
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.search.candidates import Candidate
from ftrnn.oom.search.em import EM_BUDGET, afford_a_pass, pass_cost
from ftrnn.oom.search.settings import dimension_grid
from ftrnn.oom.search.state import Search

_STATES = (1, 2, 3, 5, 8, 12, 19, 30, 48)


def enter_hidden_markov_models(search: Search) -> None:
    training = search.training
    grid = dimension_grid(search.settings, training.marker, rank=2**12)
    for states in grid if len(grid) == 1 else [size for size in grid if size in _STATES]:
        if search.best and (
            states > 4 * search.best.dimension + 8 or 100 * pass_cost(training, states) > EM_BUDGET
        ):
            break
        search.fraction_done = states / grid[-1]
        afford_a_pass(search, states)
        _baum_welch(search, HmmParameters.random(states, training.marker, search.rng))


def _baum_welch(search: Search, start: HmmParameters) -> None:
    """Run to convergence, and offer what was reached even if the clock cuts that short."""
    alphabet, stabiliser = search.training.alphabet, search.settings.stabiliser or Stabiliser(floor=1e-6)

    def converge(reached: HmmParameters, corpus: Corpus, iterations: int) -> HmmParameters:
        for number, step in enumerate(islice(baum_welch_steps(reached, corpus), iterations), 1):
            search.note(f"Baum-Welch with {len(step.start)} states, iteration {number}")
            reached = step
            if not search.budget.allows():
                break
        return reached

    def refit(corpus: Corpus) -> SequenceModel:
        return converge(fitted.softened(), corpus, 10).automaton().model(alphabet, stabiliser)

    fitted = converge(start, search.training, 200)
    model = fitted.automaton().model(alphabet, stabiliser)
    search.enter(Candidate(model, "hmm", search.judge(model), refit))
    search.tick()
