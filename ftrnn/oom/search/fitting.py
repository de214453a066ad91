"""One whole search: run its stages, learn the winner again from all the data, and write the report."""

from contextlib import suppress
from dataclasses import dataclass, replace

from ftrnn.budget import Budget
from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.report import Report
from ftrnn.oom.search import run_stages
from ftrnn.oom.search.settings import LearnerSettings
from ftrnn.oom.search.state import Search, SearchEndedError
from ftrnn.oom.system import Word

LEAST_HELD_OUT = 8
_SETBACK_SAMPLE = 2**12


@dataclass(frozen=True)
class Fit:
    model: SequenceModel  # with its report
    winner: SequenceModel  # before it saw the held-out data
    futures: tuple[Word, ...]  # of its Hankel matrix, if it has one
    first_dimension: int  # of the first candidate
    cut_short: bool


def run_search(
    settings: LearnerSettings, corpus: Corpus, training: Corpus, held_out: Corpus | None, budget: Budget
) -> Fit:
    # With nothing held out there is one candidate, and a sample of the data gives its setback rate.
    search = Search(settings, training, held_out or corpus.beginning(_SETBACK_SAMPLE), budget)
    final, finished = None, False
    with budget.interruptible(), suppress(SearchEndedError):
        run_stages(search)
        if len(search.leader.loss.surprisals) < search.judged.size:
            search.tick("scoring all the held-out data")
            search.best = replace(search.leader, loss=search.judge(search.leader.model, in_full=True))
        if training.size < 0.98 * corpus.size:
            search.tick("learning from all the data")
            final = _learn_again(search, corpus)
        finished = True
    if search.best is None:
        raise KeyboardInterrupt
    if cut_short := not finished or budget.cut_short:
        search.settle()
    best = search.leader
    report = Report(
        method=best.method,
        words=best.trial.words,
        training_symbols=(training if final is None else corpus).size,
        held_out_bits=None if held_out is None else best.loss.bits,
        setback_rate=best.loss.setback_rate,
        singular_values=best.singular_values,
        trials=() if held_out is None else tuple(search.trials),
        cut_short=cut_short,
        interrupted=budget.interrupted,
    )
    model = replace(final or best.model, report=report)
    return Fit(model, best.model, best.futures, search.trials[0].dimension, cut_short)


def _learn_again(search: Search, corpus: Corpus) -> SequenceModel | None:
    """The same choices on all the data, unless they now do worse even on the part they have gained."""
    best = search.leader
    model = replace(best.refit(corpus), stabiliser=best.model.stabiliser)
    return model if search.judge(model).bits <= best.loss.bits + 1e-3 else None
