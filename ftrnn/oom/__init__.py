"""Observable operator models, predictive state representations and multiplicity automata, as one theory.

The learners' separate stages are in `ftrnn.oom.stages`, PyTensor graphs in `ftrnn.oom.graphs`, and
pictures in `ftrnn.oom.plots`. Other modules are private.
"""

from ftrnn.oom.automata import Pomdp, pfa_system
from ftrnn.oom.comparison import compare
from ftrnn.oom.data.files import read_events, read_symbols
from ftrnn.oom.data.lines import read_fasta, read_tokens
from ftrnn.oom.data.pautomac import read_pautomac, read_pautomac_model
from ftrnn.oom.data.pomdp import read_pomdp
from ftrnn.oom.data.symbol_files import FileLayout, SymbolFiles
from ftrnn.oom.data.words import FrequentWords, WordsOfLength
from ftrnn.oom.filtering import Stabiliser
from ftrnn.oom.hmm import HiddenMarkovModel
from ftrnn.oom.learner import SequenceLearner
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.old_pickles import answer_to_old_names
from ftrnn.oom.scores import Score
from ftrnn.oom.sharing.fleet import SequenceFleet
from ftrnn.oom.system import SequentialSystem

__all__ = [
    "FileLayout",
    "FrequentWords",
    "HiddenMarkovModel",
    "Pomdp",
    "Score",
    "SequenceFleet",
    "SequenceLearner",
    "SequenceModel",
    "SequentialSystem",
    "Stabiliser",
    "SymbolFiles",
    "WordsOfLength",
    "compare",
    "pfa_system",
    "read_events",
    "read_fasta",
    "read_pautomac",
    "read_pautomac_model",
    "read_pomdp",
    "read_symbols",
    "read_tokens",
]

answer_to_old_names()
