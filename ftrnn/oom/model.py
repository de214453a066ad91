"""A sequential system put to use: predictions, scores and samples."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ftrnn import storage
from ftrnn.errors import InputError, ModelFileError
from ftrnn.oom import drawing, model_file
from ftrnn.oom.alphabet import Alphabet, Kind, Symbol
from ftrnn.oom.conversion import as_process
from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.data.files import read_for_model
from ftrnn.oom.data.policy import Policy
from ftrnn.oom.data.sequences import as_sequences
from ftrnn.oom.data.symbol_files import FileLayout, SymbolFiles
from ftrnn.oom.drawing import Seed
from ftrnn.oom.filtering import Filter, Stabiliser
from ftrnn.oom.limits import require_room
from ftrnn.oom.report import Report
from ftrnn.oom.scores import Score, score_corpus, score_with_unknowns
from ftrnn.oom.stream import SymbolStream
from ftrnn.oom.system import SequentialSystem, frozen_array


@dataclass(frozen=True, eq=False)
class SequenceModel:
    """An immutable model of symbol sequences, from `SequenceLearner.fit`, `from_system` or `load`.

    Parameters
    ----------
    alphabet : Alphabet
        Holds the `kind` of data, its `symbols` and its `actions`.
    process : SequentialSystem
        What runs along the data. For a language, that is its strings laid end to end.
    typical_state : ndarray
        Where a setback restarts.
    stabiliser : Stabiliser, optional
        Keeps the predictions a distribution.
    report : Report, optional
        What the fit tried and chose: its `method`, `held_out_bits`, `singular_values` and `trials`.
    layout : FileLayout, optional
        How its training files were read.

    Examples
    --------
    >>> from ftrnn.oom import SequenceLearner
    >>> model = SequenceLearner(dimension=3).fit("aab" * 100)
    >>> model.score("aabaabbaab").most_surprising_symbols(1)
    [(0, 6)]
    """

    alphabet: Alphabet
    process: SequentialSystem
    typical_state: np.ndarray
    stabiliser: Stabiliser | None = None
    report: Report | None = None
    layout: FileLayout | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "typical_state", frozen_array("the typical state", self.typical_state))
        if self.process.alphabet != self.alphabet.letters:
            raise InputError("the process must have one operator for each letter of the alphabet, in order.")
        if not self.dimension or self.typical_state.shape != (self.dimension,):
            raise InputError("the typical state must have the system's dimension, which is at least 1.")
        if self.stabiliser and self.stabiliser.floor * self.alphabet.outcomes >= 1:
            raise InputError(
                f"with this alphabet the stabiliser's floor must be under 1/{self.alphabet.outcomes}."
            )

    def __reduce__(self) -> tuple[Callable[[bytes], "SequenceModel"], tuple[bytes]]:
        return _from_bytes, (storage.to_bytes(model_file.to_stored(self)),)

    @classmethod
    def from_system(
        cls, system: SequentialSystem, kind: Kind = "stationary", stabiliser: Stabiliser | None = None
    ) -> "SequenceModel":
        """Use a known system.

        Parameters
        ----------
        system : SequentialSystem
            An OOM, a language's automaton, or a system over (action, observation) pairs.
        kind : str
            As for `SequenceLearner`.
        stabiliser : Stabiliser, optional
            Without one, what the system rules out has probability 0.
        """
        alphabet, process = as_process(system, kind, stabiliser is not None)
        return cls(alphabet, process, process.stationary_state(), stabiliser)

    @property
    def dimension(self) -> int:
        """The size of the state."""
        return self.process.dimension

    @property
    def system(self) -> SequentialSystem:
        """The word function, without the stabiliser: an OOM, an IO-OOM, or a language's automaton."""
        if self.alphabet.kind != "language":
            return self.process
        stop = self.process.sigma @ self.process.tau[-1]
        return SequentialSystem(self.alphabet.symbols, stop, self.process.tau[:-1], self.process.omega)

    def read(self, path: storage.StrPath, format: str | None = None, **options: Any) -> SymbolFiles:
        """Read a file in the way that the training files were read.

        Parameters
        ----------
        path : path
            The file, gzipped or not.
        format : str, optional
            Another format than that of the training files.
        **options
            Arguments of `read_events`, where this file differs.
        """
        return read_for_model(path, self.alphabet, self.layout, format, options)

    def score(self, data: Any, allow_unknown: bool = False) -> Score:
        """How surprising each symbol is, given those before it.

        Parameters
        ----------
        data : sequence, list of sequences, or SymbolFiles
            Controlled sequences hold (action, observation) pairs.
        allow_unknown : bool
            Give a symbol that is not in the alphabet the stabiliser's floor, in place of an error.
        """
        if allow_unknown and not isinstance(data, Corpus):
            sequences = as_sequences(data, self.alphabet.kind, self.alphabet.symbols)
            return score_with_unknowns(self._filter, self.process, self.alphabet, sequences)
        return score_corpus(self._filter, Corpus.over(self.alphabet, data))

    def predict(self, data: Any) -> np.ndarray:
        """For each position, the distribution of its symbol given those before it and its action.

        Columns follow `alphabet.symbols`. A language has one more column and, for each string, one more
        row: the end.

        Parameters
        ----------
        data : sequence, list of sequences, or SymbolFiles
            Controlled sequences hold (action, observation) pairs.
        """
        corpus = Corpus.over(self.alphabet, data)
        require_room(len(corpus.codes) * self.alphabet.outcomes, "the predictions", "Predict in parts.")
        return self._filter.run(corpus.codes, distributions=True).distributions[corpus.positions]

    def next_distribution(
        self, history: Any = (), action: Symbol | None = None
    ) -> dict[Symbol | None, float]:
        """The probability of each next symbol. For a language, the key `None` is the end of the string.

        Parameters
        ----------
        history : sequence
            The symbols so far.
        action : symbol, optional
            The next action, if the model is controlled.
        """
        return self.stream(history).distribution(action)

    def stream(self, history: Iterable[Any] = ()) -> SymbolStream:
        """A running state, which takes one symbol at a time.

        Parameters
        ----------
        history : sequence
            The symbols so far.
        """
        return SymbolStream(self.alphabet, self._filter, self._encode_one(history))

    def forecast(self, ahead: int | Sequence[Symbol], history: Iterable[Any] = ()) -> np.ndarray:
        """One distribution for each coming step, not knowing the symbols between.

        Parameters
        ----------
        ahead : int or sequence
            A number of steps or, for a controlled model, the planned actions.
        history : sequence
            The symbols so far.
        """
        return drawing.forecast(self.alphabet, self._filter, self.process, self.stream(history).state, ahead)

    def probability(self, word: Iterable[Any]) -> float:
        """Of a whole string of a language; for a process, that it begins with this word.

        Parameters
        ----------
        word : sequence
            Its symbols.
        """
        return float(2.0 ** self.score(Corpus.single(self.alphabet, word)).log2_probabilities[0])

    def prefix_probability(self, word: Iterable[Any]) -> float:
        """That a string or a process begins with this word.

        Parameters
        ----------
        word : sequence
            Its symbols.
        """
        return float(np.prod(self._filter.run(self._encode_one(word)).probabilities))

    def sample(self, length: int, seed: Seed = None) -> list[Symbol]:
        """Draw the first symbols of a process.

        Parameters
        ----------
        length : int
            How many.
        seed : int or numpy.random.Generator, optional
            The source of randomness.
        """
        return drawing.sample(self.alphabet, self._filter, length, seed)

    def sample_strings(self, count: int, seed: Seed = None) -> list[list[Symbol]]:
        """Draw whole strings of a language.

        Parameters
        ----------
        count : int
            How many.
        seed : int or numpy.random.Generator, optional
            The source of randomness.
        """
        return drawing.sample_strings(self.alphabet, self._filter, count, seed)

    def simulate(
        self, steps: int | Sequence[Symbol], seed: Seed = None, policy: Policy | None = None
    ) -> list[tuple[Symbol, Symbol]]:
        """Draw (action, observation) pairs from a controlled model.

        Parameters
        ----------
        steps : int or sequence
            A number of steps, or the planned actions.
        seed : int or numpy.random.Generator, optional
            The source of randomness.
        policy : callable, optional
            Maps the pairs so far to each action's probability. The default is uniformly random.
        """
        return drawing.simulate(self.alphabet, self._filter, steps, seed, policy)

    def describe(self) -> list[tuple[str, str]]:
        """The names and values that `ftrnn info` prints."""
        return model_file.described(self)

    def save(self, path: storage.StrPath) -> None:
        """Write the model file, whole or not at all.

        Parameters
        ----------
        path : path
            Where to.
        """
        storage.write(path, model_file.to_stored(self))

    @classmethod
    def load(cls, path: storage.StrPath) -> "SequenceModel":
        """Open a model file.

        Parameters
        ----------
        path : path
            A file from `save` or `ftrnn oom fit`.
        """
        stored = storage.read(path)
        if stored.kind == model_file.FLEET_KIND:
            raise ModelFileError(f"{path} holds a model for each of several systems. Use SequenceFleet.load.")
        if stored.kind != "oom":
            raise ModelFileError(f"{path} holds a {stored.kind!r} model, not a model of symbol sequences.")
        with storage.interpreting(path):
            return cls.from_stored(stored)

    @classmethod
    def from_stored(cls, stored: storage.Stored) -> "SequenceModel":
        """The model in a file that `ftrnn.load` has opened.

        Parameters
        ----------
        stored : Stored
            The file's contents.
        """
        return cls(*model_file.fields_of(stored))

    @cached_property
    def _filter(self) -> Filter:
        return Filter(self.process, self.alphabet.outcomes, self.typical_state, self.stabiliser)

    def _encode_one(self, sequence: Iterable[Any]) -> np.ndarray:
        """Without the markers, or the end of a string."""
        return Corpus.single(self.alphabet, sequence).codes[1 : -1 - (self.alphabet.kind == "language")]


def _from_bytes(content: bytes) -> SequenceModel:
    """Pickles name this function, so it stays here."""
    return SequenceModel.from_stored(storage.from_bytes(content))
