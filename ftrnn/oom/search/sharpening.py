"""Candidates from rounds of efficiency sharpening."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.learn.counting import estimate_hankel
from ftrnn.oom.learn.sharpening import SuffixPasts, sharpen, sharpen_by_suffixes
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.search.spectral import stabilised
from ftrnn.oom.search.state import Search


def enter_sharpened_models(search: Search) -> None:
    """Rounds do not improve steadily, so the best is kept, and that may be the start."""
    start, settings = search.leader, search.settings

    def rounds_from(model: SequenceModel, corpus: Corpus) -> Iterator[SequenceModel]:
        if settings.method == "suffix-es":
            # The count rises with the data, which bounds the number of pasts and so the memory.
            least = max(5, corpus.size * max(model.dimension, 128) >> 24)
            pasts = SuffixPasts(min_count=least).assign(corpus)
            while True:
                yield (model := sharpen_by_suffixes(model, corpus, pasts, search.tick))
        assert start.words is not None
        hankel = estimate_hankel(corpus, start.words)
        while True:
            yield (model := stabilised(search, sharpen(hankel, model.process), hankel))

    def refit(rounds: int, corpus: Corpus) -> SequenceModel:
        return next(islice(rounds_from(start.refit(corpus), corpus), rounds - 1, None))

    for rounds, model in enumerate(islice(rounds_from(start.model, search.training), settings.rounds), 1):
        search.fraction_done = 0.5 + 0.4 * rounds / settings.rounds
        method, loss = f"{settings.method}, round {rounds}", search.judge(model)
        search.enter(
            replace(start, model=model, method=method, loss=loss, refit=partial(refit, rounds), tuned=False)
        )
        search.tick(f"sharpening, round {rounds}: {loss.bits:.4f} bits")
