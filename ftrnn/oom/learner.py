"""From sequences to a model: hold some data out, search, and learn the winner again from all of it."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any

from ftrnn.budget import Budget, Progress
from ftrnn.errors import DataWarning, InputError
from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.data.policy import Policy, known_propensities
from ftrnn.oom.data.symbol_files import SymbolFiles
from ftrnn.oom.limits import require_operator_room
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.report import Report
from ftrnn.oom.search import run_stages
from ftrnn.oom.search.settings import LearnerSettings, corpus_for, refines
from ftrnn.oom.search.state import Search, SearchEndedError

_LEAST_HELD_OUT = 8
_SETBACK_SAMPLE = 2**12


@dataclass(frozen=True, kw_only=True)
class SequenceLearner(LearnerSettings):
    """Learns a `SequenceModel`. What is left as None is chosen on held-out data.

    Parameters
    ----------
    kind : {"stationary", "runs", "language", "controlled"}
        What the data is: stretches of one endless process, sequences from a common start, whole strings,
        or (action, observation) pairs.
    method : {"spectral", "weighted", "mlpca", "es", "suffix-es", "hmm"}, optional
        The learner. By default the better of "spectral" and "weighted" is refined.
    solver : {"ls", "tls"}
        Least squares, or total least squares.
    dimension : int or "threshold", optional
        The size of the state, or "threshold" to read it off the singular values. With either there is no
        search, and all the data goes into one fit unless the method or `refine` needs held-out data.
    words : FrequentWords or WordsOfLength, optional
        The pasts and futures that are counted.
    stabiliser : Stabiliser, optional
        How negative predictions are put right.
    refine : bool, optional
        Also try a pruned n-gram, EM, and Hessian-free optimisation. By default they are tried when
        neither a method nor a dimension is given.
    rounds : int
        The rounds of the methods "es" and "suffix-es".
    symbols : sequence, optional
        The whole alphabet, where the training data may lack some of it.
    actions : sequence, optional
        The same, for the actions of controlled data.
    seed : int
        The seed of all random choices.
    max_seconds : float, optional
        Stop about then, and keep the best model so far. A fit that could have no model by then is refused.

    Examples
    --------
    >>> from ftrnn.oom import SequenceLearner
    >>> cases = [["open", "read", "close"], ["open", "write", "close"]] * 50
    >>> model = SequenceLearner(kind="runs").fit(cases)
    >>> round(model.next_distribution(["open", "read"])["close"], 2)
    1.0
    """

    def fit(
        self,
        data: Any,
        *,
        validation: Any = None,
        policy: Policy | None = None,
        progress: Progress | None = None,
    ) -> SequenceModel:
        """Learn a model. The learner and the data stay as they are. Ctrl-C keeps the best model so far.

        Parameters
        ----------
        data : sequence, list of sequences, or SymbolFiles
            Symbols are strings or integers. The model remembers how `SymbolFiles` were read.
        validation : the same, optional
            Replaces the part of the data that would be held out, and is never learnt from.
        policy : callable, optional
            The one that chose the actions of controlled data: a function from the pairs so far to each
            action's probability. If it is not given, it is estimated.
        progress : callable, optional
            Called along the way with the share that is done and a note.
        """
        budget = Budget(self.max_seconds, progress)
        corpus = self._corpus(data, policy)
        settings, training, held_out = self._hold_out(corpus, validation)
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
        if not finished or budget.cut_short:
            search.settle()
            warnings.warn("the fit was cut short; this is its best model so far.", DataWarning, stacklevel=2)
        if self.dimension not in (None, "threshold") and search.trials[0].dimension != self.dimension:
            message = f"the dimension was lowered from {self.dimension} to {search.trials[0].dimension}"
            warnings.warn(f"{message}, the rank of the data's Hankel matrix.", DataWarning, stacklevel=2)
        best = search.leader
        report = Report(
            method=best.method,
            words=best.trial.words,
            training_symbols=(training if final is None else corpus).size,
            held_out_bits=None if held_out is None else best.loss.bits,
            setback_rate=best.loss.setback_rate,
            singular_values=best.singular_values,
            trials=() if held_out is None else tuple(search.trials),
            cut_short=not finished or budget.cut_short,
            interrupted=budget.interrupted,
        )
        layout = data.layout if isinstance(data, SymbolFiles) else None
        return replace(final or best.model, report=report, layout=layout)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings by name, as in scikit-learn, whose `clone` works.

        Parameters
        ----------
        deep : bool
            Has no effect, since no setting is an estimator.
        """
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **settings: Any) -> "SequenceLearner":
        """Change settings in place and return the learner, as in scikit-learn. A bad value changes nothing.

        Parameters
        ----------
        **settings
            New values for any of the learner's parameters.
        """
        known = self.get_params()
        for name in settings.keys() - known.keys():
            raise InputError(f"SequenceLearner has no parameter {name!r}. It has: {', '.join(known)}.")
        vars(self).update(vars(replace(self, **settings)))
        return self

    def _corpus(self, data: Any, policy: Policy | None) -> Corpus:
        corpus = corpus_for(self, data)
        if self.dimension is not None and not isinstance(self.dimension, str):
            require_operator_room(corpus.alphabet.size, self.dimension)
        if policy is None:
            return corpus
        if self.kind != "controlled":
            raise InputError("a policy belongs to the kind 'controlled'.")
        return replace(corpus, propensities=known_propensities(corpus, policy))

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


def _learn_again(search: Search, corpus: Corpus) -> SequenceModel | None:
    """The same choices on all the data, unless they now do worse even on the part they have gained."""
    best = search.leader
    model = replace(best.refit(corpus), stabiliser=best.model.stabiliser)
    return model if search.judge(model).bits <= best.loss.bits + 1e-3 else None
