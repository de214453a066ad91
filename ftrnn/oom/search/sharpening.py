"""Candidates from rounds of efficiency sharpening."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.learn.counting import estimate_hankel
from ftrnn.oom.learn.sharpening import SuffixPasts, sharpen, sharpen_by_suffixes
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.search.candidates import Contest
from ftrnn.oom.search.spectral import stabilised


def enter_sharpened_models(contest: Contest) -> None:
    """Rounds do not improve steadily, so the best is kept, and that may be the start."""
    start, settings = contest.leader, contest.settings

    def rounds_from(model: SequenceModel, corpus: Corpus) -> Iterator[SequenceModel]:
        if settings.method == "suffix-es":
            # The count rises with the data, which bounds the number of pasts and so the memory.
            least = max(5, corpus.size * max(model.dimension, 128) >> 24)
            pasts = SuffixPasts(min_count=least).assign(corpus)
            while True:
                yield (model := sharpen_by_suffixes(model, corpus, pasts, contest.tick))
        assert start.words is not None
        hankel = estimate_hankel(corpus, start.words)
        while True:
            yield (model := stabilised(contest, sharpen(hankel, model.process), hankel))

    def refit(rounds: int, corpus: Corpus) -> SequenceModel:
        return next(islice(rounds_from(start.refit(corpus), corpus), rounds - 1, None))

    for rounds, model in enumerate(islice(rounds_from(start.model, contest.training), settings.rounds), 1):
        contest.fraction_done = 0.5 + 0.4 * rounds / settings.rounds
        trial = contest.judge(model, f"{settings.method}, round {rounds}", start.trial.words)
        contest.trials.append(trial)
        contest.offer(replace(start, model=model, trial=trial, refit=partial(refit, rounds)))
        contest.tick(f"sharpening, round {rounds}: {trial.bits:.4f} bits")
