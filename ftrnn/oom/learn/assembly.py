"""From a learnt system to a model."""

from dataclasses import replace

import numpy as np

from ftrnn.oom.alphabet import Alphabet
from ftrnn.oom.filtering import Stabiliser
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.system import SequentialSystem


def assemble(
    alphabet: Alphabet, process: SequentialSystem, typical_state: np.ndarray, stabiliser: Stabiliser | None
) -> SequenceModel:
    """The model of a learnt process, with what is known exactly put right: f("") = 1, and strings restart."""
    total = process.sigma @ process.omega
    omega, tau = process.omega / (total if abs(total) > 1e-8 else 1), process.tau
    if alphabet.kind == "language":
        tau = np.concatenate([tau[:-1], [np.outer(omega, process.sigma @ tau[-1])]])
    return SequenceModel(alphabet, replace(process, tau=tau, omega=omega), typical_state, stabiliser)
