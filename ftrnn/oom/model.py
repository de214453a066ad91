"""A sequential system put to use: predictions, scores, samples and the model file."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ftrnn import storage
from ftrnn.checks import check_count
from ftrnn.errors import InputError, ModelFileError
from ftrnn.oom.alphabet import Alphabet, Kind, Symbol, listed
from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.data.policy import Policy
from ftrnn.oom.filtering import Filter, Stabiliser
from ftrnn.oom.limits import MAX_SAMPLE, require_room
from ftrnn.oom.report import FileLayout, Report
from ftrnn.oom.stream import SymbolStream
from ftrnn.oom.system import SequentialSystem, frozen_array

Seed = int | np.random.Generator | None


@dataclass(frozen=True, eq=False)
class Score:
    """The loss of some sequences. In a language, the end of each string counts as one more symbol."""

    surprisals: np.ndarray  # -log2 probability of each symbol, all sequences end to end
    lengths: np.ndarray
    setback_rate: float

    @property
    def bits_per_symbol(self) -> float:
        return float(self.surprisals.sum() / max(len(self.surprisals), 1))

    @property
    def per_position(self) -> list[np.ndarray]:
        """The surprisals, one array for each sequence."""
        return [self.surprisals[first:last] for first, last in pairwise(np.r_[0, self.lengths.cumsum()])]

    @property
    def log2_probabilities(self) -> np.ndarray:
        """One for each sequence."""
        owners = np.repeat(np.arange(len(self.lengths)), self.lengths)
        return 0.0 - np.bincount(owners, self.surprisals, len(self.lengths))


@dataclass(frozen=True, eq=False)
class SequenceModel:
    """An immutable model of symbol sequences, from `SequenceLearner.fit`, `from_system` or `load`.

    Every kind runs as a `process` over the alphabet's letters. For a language, that is its strings laid
    end to end. Methods take one sequence or a list of them; controlled ones hold (action, observation) pairs.
    """

    alphabet: Alphabet
    process: SequentialSystem
    typical_state: np.ndarray  # where a setback restarts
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
        return _from_bytes, (storage.to_bytes(self._stored()),)

    @classmethod
    def from_system(
        cls, system: SequentialSystem, kind: Kind = "stationary", stabiliser: Stabiliser | None = None
    ) -> "SequenceModel":
        """Use a known system. Without a stabiliser, what it rules out has probability 0."""
        letters: tuple[Any, ...] = system.alphabet
        if kind == "controlled":
            if not all(isinstance(letter, tuple) and len(letter) == 2 for letter in letters):
                raise InputError("the letters of a controlled system are (action, observation) pairs.")
            actions, symbols = (tuple(dict.fromkeys(part)) for part in zip(*letters, strict=True))
            alphabet = Alphabet(kind, symbols, actions)
            system = replace(
                system, alphabet=alphabet.letters, tau=system.tau[system.encode(alphabet.letters)]
            )
        else:
            alphabet = Alphabet(kind, letters)
        if kind == "language":
            tau = np.concatenate([system.tau, [np.outer(system.omega, system.sigma)]])
            system = SequentialSystem(alphabet.letters, system.prefixes().sigma, tau, system.omega)
        elif stabiliser is None:
            state, sums = (
                system.omega,
                system.tau.reshape(-1, alphabet.outcomes, *system.tau.shape[1:]).sum(1),
            )
            if not np.allclose(system.sigma @ sums @ state, system.sigma @ state, rtol=1e-3):
                raise InputError(
                    "this system is not a process: the values of the first letter do not sum to 1. "
                    'Use the kind "language", or give a stabiliser.'
                )
        return cls(alphabet, system, system.stationary_state(), stabiliser)

    @property
    def dimension(self) -> int:
        return self.process.dimension

    @property
    def system(self) -> SequentialSystem:
        """The word function, without the stabiliser: an OOM, an IO-OOM, or a language's automaton."""
        if self.alphabet.kind != "language":
            return self.process
        stop = self.process.sigma @ self.process.tau[-1]
        return SequentialSystem(self.alphabet.symbols, stop, self.process.tau[:-1], self.process.omega)

    def score(self, data: Any) -> Score:
        corpus = Corpus.over(self.alphabet, data)
        trace = self._filter.run(corpus.codes)
        letters = corpus.codes != corpus.marker
        with np.errstate(divide="ignore"):
            surprisals = 0.0 - np.log2(trace.probabilities[letters])
        # A setback after the last symbol of a sequence touches no prediction.
        setbacks = np.sum(trace.setbacks[:-1] & letters[1:])
        return Score(surprisals, corpus.lengths, float(setbacks / max(corpus.size, 1)))

    def predict(self, data: Any) -> np.ndarray:
        """For each position, the distribution of its symbol given those before it (and its action).

        Columns follow `alphabet.symbols`. A language has one more column and, for each string, one more
        row: the end.
        """
        corpus = Corpus.over(self.alphabet, data)
        require_room(len(corpus.codes) * self.alphabet.outcomes, "the predictions", "Predict in parts.")
        return self._filter.run(corpus.codes, distributions=True).distributions[corpus.positions]

    def next_distribution(
        self, history: Any = (), action: Symbol | None = None
    ) -> dict[Symbol | None, float]:
        """Of the symbol after `history`. For a language, the key `None` is the end of the string."""
        return self.stream(history).distribution(action)

    def stream(self, history: Iterable[Any] = ()) -> SymbolStream:
        return SymbolStream(self.alphabet, self._filter, self._encode_one(history))

    def forecast(self, ahead: int | Sequence[Symbol], history: Iterable[Any] = ()) -> np.ndarray:
        """One distribution for each coming step, not knowing the symbols between.

        `ahead` is a number of steps or, for a controlled model, the planned actions.
        """
        kind = self.alphabet.kind
        if kind == "language" or isinstance(ahead, int | np.integer) == (kind == "controlled"):
            raise InputError(
                "forecast takes planned actions if controlled, and a number of steps for a process."
            )
        steps = ahead if isinstance(ahead, int | np.integer) else len(ahead)
        check_count("the number of steps", steps, 0, MAX_SAMPLE)
        state, outcomes = self.stream(history).state, self.alphabet.outcomes
        require_room(steps * outcomes, "the forecast", "Look fewer steps ahead.")
        plan: Sequence[Symbol | None] = [None] * steps if isinstance(ahead, int | np.integer) else ahead
        marginal = self.process.tau.reshape(-1, outcomes, self.dimension, self.dimension).sum(axis=1)
        rows = np.empty((len(plan), outcomes))
        for row, first in zip(rows, map(self.alphabet.first_code, plan), strict=True):
            row[:] = self._filter.distribution(state)[first : first + outcomes]
            state = marginal[first // outcomes] @ state
            total = self.process.sigma @ state
            state = state / total if total > 1e-8 else self._filter.typical
        return rows

    def probability(self, word: Iterable[Any]) -> float:
        """Of a whole string of a language; for a process, that it begins with this word."""
        return float(2.0 ** self.score(Corpus.single(self.alphabet, word)).log2_probabilities[0])

    def prefix_probability(self, word: Iterable[Any]) -> float:
        """That a string or a process begins with this word."""
        return float(np.prod(self._filter.run(self._encode_one(word)).probabilities))

    def sample(self, length: int, seed: Seed = None) -> list[Symbol]:
        """The first symbols of a process."""
        self._require_kind("sample", "stationary", "runs")
        check_count("length", length, 0, MAX_SAMPLE)
        codes = self._draw(np.zeros(length, dtype=np.int32), np.random.default_rng(seed))
        return [self.alphabet.symbols[code] for code in codes.tolist()]

    def sample_strings(self, count: int, seed: Seed = None) -> list[list[Symbol]]:
        """Whole strings of a language."""
        self._require_kind("sample_strings", "language")
        check_count("count", count, 0, MAX_SAMPLE)
        rng, marker = np.random.default_rng(seed), self.alphabet.size
        codes, state, drawn = np.zeros(0, dtype=np.int32), self._filter.start.copy(), 0
        while np.sum(codes == marker) < count:
            if drawn >= MAX_SAMPLE:
                raise InputError(
                    f"{count:,} strings take over {MAX_SAMPLE:,} symbols. Ask for fewer (--count)."
                )
            codes = np.pad(codes, (0, drawn + 1024))
            draws = rng.random(len(codes) - drawn)
            self._filter.run(codes, state, range(drawn, len(codes)), draws=draws, end=marker - 1)
            drawn = len(codes)
        ends = np.r_[-1, np.flatnonzero(codes == marker)[:count]]
        return [[self.alphabet.symbols[c] for c in codes[a + 1 : b].tolist()] for a, b in pairwise(ends)]

    def simulate(
        self, steps: int | Sequence[Symbol], seed: Seed = None, policy: Policy | None = None
    ) -> list[tuple[Symbol, Symbol]]:
        """(action, observation) pairs: for planned actions, or for so many steps of a policy.

        The policy maps the pairs so far to each action's probability. The default is uniformly random.
        """
        self._require_kind("simulate", "controlled")
        rng, alphabet = np.random.default_rng(seed), self.alphabet
        if isinstance(steps, int | np.integer):
            check_count("the number of steps", steps, 0, MAX_SAMPLE)
            if policy is not None:
                return self._follow(policy, int(steps), rng)
            firsts = rng.integers(len(alphabet.actions), size=steps) * alphabet.outcomes
        elif policy is None:
            firsts = np.array([alphabet.first_code(action) for action in steps])
        else:
            raise InputError("give planned actions or a policy, not both.")
        pairs: tuple[Any, ...] = alphabet.letters
        return [pairs[code] for code in self._draw(firsts.astype(np.int32), rng).tolist()]

    def describe(self) -> list[tuple[str, str]]:
        alphabet, report, rules = self.alphabet, self.report, self.stabiliser
        rows = [("model", "sequential system"), ("kind", alphabet.kind), ("dimension", str(self.dimension))]
        rows.append(("symbols", f"{len(alphabet.symbols):,}: {listed(alphabet.symbols)}"))
        if alphabet.actions:
            rows.append(("actions", f"{len(alphabet.actions):,}: {listed(alphabet.actions)}"))
        if self.layout:
            rows.append(("format", self.layout.format))
        settings = (
            rules and f"floor {rules.floor:.2g}, tolerance {rules.tolerance:.2g}, replay {rules.replay}"
        )
        rows.append(("stabiliser", settings or "off"))
        if report:
            rows += [("method", report.method), ("words", report.words)]
            rows.append(
                ("trained on", f"{report.training_symbols:,} symbols" + ", cut short" * report.cut_short)
            )
            if report.held_out_bits is not None:
                rows.append(("held-out loss", f"{report.held_out_bits:.4f} bits per symbol"))
            data = "training" if report.held_out_bits is None else "held-out"
            rows.append(("setback rate", f"{report.setback_rate:.1%} on {data} data"))
        return rows

    def save(self, path: storage.StrPath) -> None:
        storage.write(path, self._stored())

    def _stored(self) -> storage.Stored:
        parts: dict[str, Any] = {
            name: getattr(self, name) for name in ("alphabet", "stabiliser", "report", "layout")
        }
        description = {name: part and asdict(part) for name, part in parts.items()}
        arrays = {name: getattr(self.process, name) for name in ("sigma", "tau", "omega")}
        return storage.Stored("oom", description, {**arrays, "typical_state": self.typical_state})

    @classmethod
    def load(cls, path: storage.StrPath) -> "SequenceModel":
        stored = storage.read(path)
        if stored.kind != "oom":
            raise ModelFileError(f"{path} holds a {stored.kind!r} model, not a model of symbol sequences.")
        with storage.interpreting(path):
            return cls.from_stored(stored)

    @classmethod
    def from_stored(cls, stored: storage.Stored) -> "SequenceModel":
        """Call it inside `storage.interpreting`, which reports what it raises as a damaged file."""
        parts, arrays = stored.description, stored.arrays
        alphabet = Alphabet(**parts["alphabet"])
        return cls(
            alphabet,
            SequentialSystem(alphabet.letters, arrays["sigma"], arrays["tau"], arrays["omega"]),
            arrays["typical_state"],
            None if parts["stabiliser"] is None else Stabiliser(**parts["stabiliser"]),
            None if parts["report"] is None else Report.from_json(parts["report"]),
            None if parts["layout"] is None else FileLayout(**parts["layout"]),
        )

    @cached_property
    def _filter(self) -> Filter:
        return Filter(self.process, self.alphabet.outcomes, self.typical_state, self.stabiliser)

    def _encode_one(self, sequence: Iterable[Any]) -> np.ndarray:
        """Without the markers, or the end of a string."""
        return Corpus.single(self.alphabet, sequence).codes[1 : -1 - (self.alphabet.kind == "language")]

    def _require_kind(self, method: str, *kinds: Kind) -> None:
        if self.alphabet.kind not in kinds:
            right = {"language": "sample_strings", "controlled": "simulate"}.get(self.alphabet.kind, "sample")
            raise InputError(f"this model's kind is {self.alphabet.kind}, so use {right} and not {method}.")

    def _draw(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        self._filter.run(codes, draws=rng.random(len(codes)))
        return codes

    def _follow(self, policy: Policy, steps: int, rng: np.random.Generator) -> list[tuple[Symbol, Symbol]]:
        stream, history = self.stream(), list[Any]()
        for left in rng.random(steps).tolist():
            chances = policy(history)
            if not (abs(sum(chances.values()) - 1) <= 1e-6 and min(chances.values()) >= 0):
                raise InputError(f"the policy must return probabilities that sum to 1, not {dict(chances)}.")
            for candidate, chance in chances.items():
                if chance > 0 and left >= 0:
                    action, left = candidate, left - chance
            history.append((action, stream.draw(rng, action)))
        return history


def _from_bytes(content: bytes) -> SequenceModel:
    """Pickles name this function, so it stays here."""
    return SequenceModel.from_stored(storage.from_bytes(content))


def assemble(
    alphabet: Alphabet, process: SequentialSystem, typical_state: np.ndarray, stabiliser: Stabiliser | None
) -> SequenceModel:
    """The model of a learnt process, with what is known exactly put right: f("") = 1, and strings restart."""
    total = process.sigma @ process.omega
    omega, tau = process.omega / (total if abs(total) > 1e-8 else 1), process.tau
    if alphabet.kind == "language":
        tau = np.concatenate([tau[:-1], [np.outer(omega, process.sigma @ tau[-1])]])
    return SequenceModel(alphabet, replace(process, tau=tau, omega=omega), typical_state, stabiliser)
