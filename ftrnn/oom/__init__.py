"""Observable operator models, predictive state representations and multiplicity automata, as one theory.

The learners' separate stages are in `ftrnn.oom.stages`, PyTensor graphs in `ftrnn.oom.graphs`, and
pictures in `ftrnn.oom.plots`. Other modules are private.
"""

from ftrnn.oom.automata import Pomdp, pfa_system
from ftrnn.oom.comparison import compare
from ftrnn.oom.data.pautomac import read_pautomac, read_pautomac_model
from ftrnn.oom.data.pomdp import read_pomdp
from ftrnn.oom.data.symbols import read_fasta, read_tokens
from ftrnn.oom.data.words import FrequentWords, WordsOfLength
from ftrnn.oom.filtering import Stabiliser
from ftrnn.oom.hmm import HiddenMarkovModel
from ftrnn.oom.learner import SequenceLearner
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.old_pickles import answer_to_old_names
from ftrnn.oom.system import SequentialSystem

__all__ = [
    "FrequentWords",
    "HiddenMarkovModel",
    "Pomdp",
    "SequenceLearner",
    "SequenceModel",
    "SequentialSystem",
    "Stabiliser",
    "WordsOfLength",
    "compare",
    "pfa_system",
    "read_fasta",
    "read_pautomac",
    "read_pautomac_model",
    "read_pomdp",
    "read_tokens",
]

answer_to_old_names()
