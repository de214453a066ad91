"""From sequences to a model: hold some data out, search, and learn the winner again from all of it."""

import time
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ftrnn.errors import DataWarning, InputError
from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.data.policy import Policy, known_propensities
from ftrnn.oom.limits import require_operator_room
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.report import Report
from ftrnn.oom.search import search
from ftrnn.oom.search.candidates import Candidate, Contest, OutOfTimeError, Progress
from ftrnn.oom.search.settings import LearnerSettings, corpus_for, refines

_LEAST_HELD_OUT = 8
_SETBACK_SAMPLE = 2**12


@dataclass(frozen=True, kw_only=True)
class SequenceLearner(LearnerSettings):
    __doc__ = LearnerSettings.__doc__

    def fit(
        self,
        data: Any,
        *,
        validation: Any = None,
        policy: Policy | None = None,
        progress: Progress | None = None,
    ) -> SequenceModel:
        """Learn from one sequence or a list of them. The learner and the data stay as they are.

        `validation` replaces the part of the data that would be held out, and is never learnt from.
        `policy` is the one that chose the actions of controlled data; if not given, it is estimated.
        `progress(fraction, note)` is called along the way. Ctrl-C keeps the best model so far.
        """
        deadline = time.monotonic() + (self.max_seconds or np.inf)
        corpus = corpus_for(self, data)
        if self.dimension is not None and not isinstance(self.dimension, str):
            require_operator_room(corpus.alphabet.size, self.dimension)
        if policy is not None:
            if self.kind != "controlled":
                raise InputError("a policy belongs to the kind 'controlled'.")
            corpus = replace(corpus, propensities=known_propensities(corpus, policy))
        settings, training, held_out = self._hold_out(corpus, validation)
        # With nothing held out there is one candidate, and a sample of the data gives its setback rate.
        judged = held_out or Corpus(
            corpus.alphabet, np.append(corpus.codes[:_SETBACK_SAMPLE], np.int32(corpus.marker))
        )
        contest = Contest(settings, training, judged, deadline, progress or (lambda fraction, note: None))
        final, cut_short = None, False
        try:
            search(contest)
            if training.size < 0.98 * corpus.size:
                contest.tick("learning from all the data")
                final = _learn_again(contest.leader, corpus, judged)
        except (OutOfTimeError, KeyboardInterrupt):
            if contest.best is None:
                raise
            cut_short = True
            warnings.warn("the fit was cut short; this is its best model so far.", DataWarning, stacklevel=2)
        best = contest.leader
        model, learnt_from = (best.model, training) if final is None else (final, corpus)
        if self.dimension not in (None, "threshold") and contest.trials[0].dimension != self.dimension:
            message = f"the dimension was lowered from {self.dimension} to {contest.trials[0].dimension}"
            warnings.warn(f"{message}, the rank of the data's Hankel matrix.", DataWarning, stacklevel=2)
        report = Report(
            method=best.trial.method,
            words=best.trial.words,
            training_symbols=learnt_from.size,
            held_out_bits=None if held_out is None else best.trial.bits,
            setback_rate=best.trial.setback_rate,
            singular_values=best.singular_values,
            trials=() if held_out is None else tuple(contest.trials),
            cut_short=cut_short,
        )
        return replace(model, report=report)

    def _hold_out(self, corpus: Corpus, validation: Any) -> tuple[LearnerSettings, Corpus, Corpus | None]:
        if validation is not None:
            held_out = Corpus.over(corpus.alphabet, validation)
            if not held_out.size:
                raise InputError("the validation data holds no symbols.")
            return self, corpus, held_out
        if self.dimension is not None and self.method not in ("es", "suffix-es") and not refines(self):
            return self, corpus, None
        training, held_out = corpus.split(self.seed)
        if held_out.size >= _LEAST_HELD_OUT:
            return self, training, held_out
        if self.method in ("es", "suffix-es") or self.refine or self.method == "hmm":
            raise InputError(
                f"{corpus.size:,} symbols are too few to hold some out, which this fit needs. "
                "Use the method weighted without refinement, or give hmm a dimension."
            )
        message = f"{corpus.size:,} symbols are too few to hold some out, so a threshold picks the dimension."
        warnings.warn(message, DataWarning, stacklevel=3)
        return replace(self, dimension="threshold"), corpus, None


def _learn_again(best: Candidate, corpus: Corpus, judged: Corpus) -> SequenceModel | None:
    """The same choices on all the data, unless they now do worse even on the part they have gained."""
    model = replace(best.refit(corpus), stabiliser=best.model.stabiliser)
    return model if model.score(judged).bits_per_symbol <= best.trial.bits + 1e-3 else None
