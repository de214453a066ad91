"""A known system as the process that a model runs."""

from dataclasses import replace
from typing import Any

import numpy as np

from ftrnn.errors import InputError
from ftrnn.oom.alphabet import Alphabet, Kind
from ftrnn.oom.system import SequentialSystem


def as_process(system: SequentialSystem, kind: Kind, stabilised: bool) -> tuple[Alphabet, SequentialSystem]:
    """With operators in the alphabet's order. A language's strings are laid end to end."""
    letters: tuple[Any, ...] = system.alphabet
    if kind == "controlled":
        if not all(isinstance(letter, tuple) and len(letter) == 2 for letter in letters):
            raise InputError("the letters of a controlled system are (action, observation) pairs.")
        actions, symbols = (tuple(dict.fromkeys(part)) for part in zip(*letters, strict=True))
        alphabet = Alphabet(kind, symbols, actions)
        system = replace(system, alphabet=alphabet.letters, tau=system.tau[system.encode(alphabet.letters)])
    else:
        alphabet = Alphabet(kind, letters)
    if kind == "language":
        tau = np.concatenate([system.tau, [np.outer(system.omega, system.sigma)]])
        system = SequentialSystem(alphabet.letters, system.prefixes().sigma, tau, system.omega)
    elif not stabilised:
        state, sums = (
            system.omega,
            system.tau.reshape(-1, alphabet.outcomes, *system.tau.shape[1:]).sum(1),
        )
        if not np.allclose(system.sigma @ sums @ state, system.sigma @ state, rtol=1e-3):
            raise InputError(
                "this system is not a process: the values of the first letter do not sum to 1. "
                'Use the kind "language", or give a stabiliser.'
            )
    return alphabet, system
