"""From sequences to a model: hold some data out, search, and learn the winner again from all of it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, overload

from ftrnn.budget import Budget, Progress
from ftrnn.errors import DataWarning, InputError
from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.data.policy import Policy, known_propensities
from ftrnn.oom.data.symbol_files import SymbolFiles
from ftrnn.oom.limits import require_operator_room
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.search.fitting import LEAST_HELD_OUT, Fit, run_search
from ftrnn.oom.search.settings import LearnerSettings, corpus_for, refines
from ftrnn.oom.sharing import sources
from ftrnn.oom.sharing.fitting import FleetData, fit_members, fit_pooled
from ftrnn.oom.sharing.fleet import SequenceFleet


@dataclass(frozen=True, kw_only=True)
class SequenceLearner(LearnerSettings):
    """Learns a `SequenceModel`, or a `SequenceFleet`. What is left as None is chosen on held-out data.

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

    @overload
    def fit(
        self,
        data: Mapping[str, Any],
        *,
        validation: Any = None,
        policy: Policy | None = None,
        progress: Progress | None = None,
    ) -> SequenceFleet: ...

    @overload
    def fit(
        self,
        data: SymbolFiles,
        *,
        validation: Any = None,
        policy: Policy | None = None,
        progress: Progress | None = None,
    ) -> Any: ...

    @overload
    def fit(
        self,
        data: Any,
        *,
        validation: Any = None,
        policy: Policy | None = None,
        progress: Progress | None = None,
    ) -> SequenceModel: ...

    def fit(
        self,
        data: Any,
        *,
        validation: Any = None,
        policy: Policy | None = None,
        progress: Progress | None = None,
    ) -> Any:
        """Learn a model. The learner and the data stay as they are. Ctrl-C keeps the best model so far.

        Parameters
        ----------
        data : sequence, list of sequences, SymbolFiles, or dict
            Symbols are strings or integers. The model remembers how `SymbolFiles` were read. A dict holds
            the data of each of several systems, by name.
        validation : the same, optional
            Replaces the part of the data that would be held out, and is never learnt from.
        policy : callable, optional
            The one that chose the actions of controlled data: a function from the pairs so far to each
            action's probability. If it is not given, it is estimated.
        progress : callable, optional
            Called along the way with the share that is done and a note.

        Returns
        -------
        SequenceModel or SequenceFleet
            A fleet if the data is a dict, or was read with a `system_column`.
        """
        budget = Budget(self.max_seconds, progress)
        layout = data.layout if isinstance(data, SymbolFiles) else None
        if sources.names_systems(data):
            fleet = self._fit_fleet(sources.by_system(data), validation, policy, budget)
            return replace(fleet, pooled=replace(fleet.pooled, layout=layout))
        if isinstance(validation, Mapping):
            raise InputError("the validation data is a dict of systems, and the training data is not.")
        corpus = self._prepared(corpus_for(self, data), policy)
        settings, training, held_out = self._hold_out(corpus, validation)
        fit = run_search(settings, corpus, training, held_out, budget)
        self._warn_of_shortfalls(fit, fit.cut_short)
        return replace(fit.model, layout=layout)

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

    def _fit_fleet(
        self, parts: Mapping[str, Any], validation: Any, policy: Policy | None, budget: Budget
    ) -> SequenceFleet:
        alphabet = sources.common_alphabet(self, parts)
        corpora = {name: self._prepared(x, policy) for name, x in sources.learnable(alphabet, parts).items()}
        if validation is None:
            data = FleetData(corpora, *sources.split(corpora, self.seed))
        else:
            data = FleetData(corpora, corpora, sources.encoded(alphabet, sources.by_system(validation)))
            for name in data.held_out.keys() - corpora.keys():
                raise InputError(
                    f"the validation data has the system {name!r}, and the training data has not."
                )
        if sum(corpus.size for corpus in data.held_out.values()) < LEAST_HELD_OUT:
            raise InputError(
                "there are too few symbols to hold some out, and so to tell whether sharing helps. "
                "Fit them as the data of one system."
            )
        pooled = fit_pooled(self, data, budget)
        fleet = SequenceFleet(pooled.model, *fit_members(self, pooled, data, budget))
        self._warn_of_shortfalls(pooled, fleet.report.cut_short or pooled.cut_short)
        return fleet

    def _warn_of_shortfalls(self, fit: Fit, cut_short: bool) -> None:
        if cut_short:
            warnings.warn("the fit was cut short; this is its best model so far.", DataWarning, stacklevel=3)
        if self.dimension not in (None, "threshold") and fit.first_dimension != self.dimension:
            message = f"the dimension was lowered from {self.dimension} to {fit.first_dimension}"
            warnings.warn(f"{message}, the rank of the data's Hankel matrix.", DataWarning, stacklevel=3)

    def _prepared(self, corpus: Corpus, policy: Policy | None) -> Corpus:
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
        if held_out.size >= LEAST_HELD_OUT:
            return self, training, held_out
        if self.method in ("es", "suffix-es") or self.refine or self.method == "hmm":
            raise InputError(
                f"{corpus.size:,} symbols are too few to hold some out, which this fit needs. "
                "Use the method weighted without refinement, or give hmm a dimension."
            )
        message = f"{corpus.size:,} symbols are too few to hold some out, so a threshold picks the dimension."
        warnings.warn(message, DataWarning, stacklevel=3)
        return replace(self, dimension="threshold"), corpus, None
