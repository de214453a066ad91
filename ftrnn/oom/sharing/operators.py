"""Shared operators, and the sequential system that one source's gains make of them.

A source's operators are tau[z, j, i] * exp(symbols[z] + emissions[z, i] + transitions[j, i]), for the letter
z and the move from state i to state j, rescaled so that the moves out of each state sum to 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ftrnn.oom.learn.assembly import assemble
from ftrnn.oom.model import SequenceModel

# The axes of tau (letter, to, from) along which each factor of the gains varies.
FACTORS = {"symbols": (0,), "emissions": (0, 2), "transitions": (1, 2)}

Gains = Mapping[str, np.ndarray]  # for each factor in use, one source's log gains
Spreads = Mapping[str, float]  # for each factor in use, the standard deviation of the pull toward 0


def gain_shape(factor: str, model: SequenceModel) -> tuple[int, ...]:
    return tuple(size if axis in FACTORS[factor] else 1 for axis, size in enumerate(model.process.tau.shape))


def is_automaton(model: SequenceModel) -> bool:
    """Whether its numbers are probabilities. Only then do all gains give a process."""
    process = model.process
    return bool((process.sigma == 1).all() and process.tau.min() >= 0 and process.omega.min() >= 0)


@dataclass(frozen=True, eq=False)
class SharedOperators:
    """`base` is the model of a source whose gains are all 1: the pooled one, unless it was `trained` too."""

    base: SequenceModel
    spreads: Spreads
    trained: bool

    def model(self, gains: Gains) -> SequenceModel:
        base, alphabet = self.base, self.base.alphabet
        tau = base.process.tau * np.exp(sum(gains.values()))
        by_action = tau.reshape(-1, alphabet.outcomes, *tau.shape[1:])
        by_action /= by_action.sum(axis=(1, 2), keepdims=True)
        process, typical = replace(base.process, tau=by_action.reshape(tau.shape)), base.typical_state
        if alphabet.kind == "stationary":
            typical = np.maximum(process.stationary_state(), 0)  # rounding may leave a state below 0
            process = replace(process, omega=typical)
        return assemble(alphabet, process, typical, base.stabiliser)
