"""The probability with which each action of controlled data was chosen."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ftrnn.errors import InputError
from ftrnn.oom.alphabet import Symbol
from ftrnn.oom.data.corpus import Corpus

# From the (action, observation) pairs so far to each action's probability.
Policy = Callable[[Sequence[tuple[Symbol, Symbol]]], Mapping[Symbol, float]]

_LONGEST_MEMORY = 4


def known_propensities(corpus: Corpus, policy: Policy) -> np.ndarray:
    propensities = np.ones(len(corpus.codes))
    history: list = []
    for position, code in enumerate(corpus.codes.tolist()):
        if code == corpus.marker:
            history = []
            continue
        action = corpus.alphabet.actions[code // corpus.alphabet.outcomes]
        propensities[position] = chance = policy(history).get(action, 0.0)
        if not 0 < chance <= 1:
            raise InputError(
                f"the policy gives probability {chance} to the action {action!r}, which the data takes at "
                f"step {len(history) + 1:,} of a sequence."
            )
        history.append(corpus.alphabet.letters[code])
    return propensities


def estimated_propensities(corpus: Corpus) -> np.ndarray:
    """From the Markov policy on the last few steps whose memory is best by the Bayesian criterion."""
    propensities, actions = np.ones(len(corpus.codes)), len(corpus.alphabet.actions)
    if actions < 2:
        return propensities
    at = corpus.positions
    taken = corpus.codes[at] // corpus.alphabet.outcomes
    context, best = np.zeros(len(at), dtype=np.int64), -np.inf
    for memory in range(_LONGEST_MEMORY + 1):
        if memory:
            earlier = corpus.codes.take(at - memory, mode="clip")
            context = np.unique(context * (corpus.marker + 1) + earlier, return_inverse=True)[1]
        visits = np.bincount(context)
        parameters = len(visits) * (actions - 1)
        if memory and parameters > len(at):
            break
        choice = context * actions + taken
        chances = np.bincount(choice)[choice] / visits[context]
        criterion = np.log(chances).sum() - parameters * np.log(len(at)) / 2
        if criterion > best:
            best, propensities[at] = criterion, chances
    return propensities
