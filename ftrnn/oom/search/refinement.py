"""Past the spectral estimate: a pruned n-gram, EM from both, mixtures, and Hessian-free optimisation."""

from ftrnn.oom.search import em
from ftrnn.oom.search.candidates import Candidate
from ftrnn.oom.search.em import Refined
from ftrnn.oom.search.hessian_free import enter_hessian_free
from ftrnn.oom.search.ngrams import from_ngram, ngram_sizes, rival_ngram
from ftrnn.oom.search.state import Search

_MOST_MIXED = 4
_MIXED_WITH_THE_NGRAM = 3


def enter_refinements(search: Search) -> None:
    start, small = search.leader, search.simplest()
    _enter_automata(search, start)
    enter_hessian_free(search, small)


def _enter_automata(search: Search, start: Candidate) -> None:
    runs = list[Refined]()
    ngram, rival = rival_ngram(search), None
    if ngram:
        for size in ngram_sizes(len(ngram.contexts)):
            sized = ngram.first(search, size)
            em.enter(search, start, sized)
            rival = sized if rival is None or not _clearly_beats(rival, sized) else rival
        for run in from_ngram(search, ngram):
            em.enter(search, start, run)
            runs.append(run)
    runs += em.from_spectral(search, start)

    # Along one long sequence, a mixture is no better than its best part.
    if search.training.alphabet.kind in ("language", "runs"):
        runs.sort(key=lambda run: run.loss.bits)
        for count in range(2, min(len(runs), _MOST_MIXED) + 1):
            search.tick("mixing")
            em.enter(search, start, em.mixed(search, runs[0].method, runs[:count], [1 / count] * count))
        if rival:
            parts = runs[:_MIXED_WITH_THE_NGRAM]
            shares = [0.5, *(0.5 / len(parts) for _ in parts)]
            both = (
                em.mixed(search, "pruned n-gram, mixed with EM", [rival, *parts], shares) if parts else rival
            )
            search.safe = em.enter(search, start, both)


def _clearly_beats(one: Refined, other: Refined) -> bool:
    """Smoothing makes spare contexts nearly harmless, so they are given up only on good evidence."""
    mean, error = other.loss.excess(one.loss)
    return mean > 2 * error
