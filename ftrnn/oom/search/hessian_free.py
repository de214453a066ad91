"""A candidate from Hessian-free optimisation, for a small process that EM's probabilities cannot express."""

from dataclasses import replace

from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.learn.hessian_free import hessian_free
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.search.candidates import Candidate
from ftrnn.oom.search.state import Search

# From a spectral estimate, the likelihood has all but stopped rising by then.
_UPDATES, _UPDATES_ON_ALL_DATA = 6, 3
# Nothing regularises it, so it needs this many symbols for each number in the operators.
_SYMBOLS_PER_PARAMETER = 100
_MOST_PRODUCTS_A_PASS = 4e7
# Deriving and compiling the problem takes as long as this many operations of a matrix product.
_SETTING_UP = 1e11


def enter_hessian_free(search: Search, start: Candidate) -> None:
    """It is tried unless another refinement has clearly beaten the spectral `start`."""
    training, d = search.training, start.dimension
    gain, error = start.loss.excess(search.leader.loss)
    products = training.size * (d**2 + training.marker * (d + 8))
    too_little_data = training.size < _SYMBOLS_PER_PARAMETER * start.model.process.tau.size
    if d == 1 or gain > 3 * error or too_little_data or products > _MOST_PRODUCTS_A_PASS:
        return
    search.fraction_done = 0.9
    search.tick("refining by Hessian-free optimisation")
    search.afford(_SETTING_UP + 5000 * products, "Hessian-free optimisation")
    model = hessian_free(start.model, training, _UPDATES, search.tick)

    def refit(corpus: Corpus) -> SequenceModel:
        return hessian_free(model, corpus, _UPDATES_ON_ALL_DATA, search.tick)

    method = f"{start.method}, refined by Hessian-free"
    search.enter(
        replace(
            start,
            model=model,
            method=method,
            loss=search.judge(model),
            refit=refit,
            tuned=False,
            refined=True,
        )
    )
