"""The models of many sources of symbols, fitted together."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np

from ftrnn import storage
from ftrnn.budget import Budget, Progress
from ftrnn.checks import check_count
from ftrnn.errors import InputError, ModelFileError
from ftrnn.oom.alphabet import Alphabet, listed
from ftrnn.oom.data.files import matcher
from ftrnn.oom.data.symbol_files import FileLayout, SymbolFiles
from ftrnn.oom.model import SequenceModel
from ftrnn.oom.scores import Score, joined_scores, reordered
from ftrnn.oom.sharing import fleet_file
from ftrnn.oom.sharing.fitting import adapt_member
from ftrnn.oom.sharing.members import FleetReport, Member
from ftrnn.oom.sharing.operators import SharedOperators
from ftrnn.oom.sharing.sources import by_system, in_order_of, learnable, naming


@dataclass(frozen=True, eq=False)
class SequenceFleet:
    """An immutable model for each of several sources, from `SequenceLearner.fit` or `load`.

    `fleet[name]` is that system's `SequenceModel`, and iterating gives the names.

    Parameters
    ----------
    pooled : SequenceModel
        One model of all the systems' data together. It serves a system of which nothing is known.
    shared : SharedOperators or None
        The operators that the systems share, and how far their gains may stray from 1.
    members : mapping
        For each system, its number of `symbols` and its `choice`: "shared", "pooled" or "own".
    report : FleetReport
        The `held_out_bits` of the pooled and the shared model, and whether the fit was `cut_short`.

    Examples
    --------
    >>> from ftrnn.oom import SequenceLearner
    >>> logs = {"old": ["ab", "ab", "ac"] * 60, "new": ["ab", "ac", "ac"] * 60}
    >>> fleet = SequenceLearner(kind="runs", dimension=2).fit(logs)
    >>> [round(fleet[name].next_distribution("a")["b"], 1) for name in fleet]
    [0.7, 0.3]
    """

    pooled: SequenceModel
    shared: SharedOperators | None
    members: Mapping[str, Member]
    report: FleetReport

    def __post_init__(self) -> None:
        object.__setattr__(self, "members", MappingProxyType(dict(self.members)))

    def __reduce__(self) -> tuple[Callable[[bytes], "SequenceFleet"], tuple[bytes]]:
        return _from_bytes, (storage.to_bytes(fleet_file.to_stored(self)),)

    def __iter__(self) -> Iterator[str]:
        return iter(self.members)

    def __len__(self) -> int:
        return len(self.members)

    def __repr__(self) -> str:
        return f"<SequenceFleet of {listed(self.systems)}>"

    def __getitem__(self, system: str) -> SequenceModel:
        if system not in self.systems:
            raise InputError(
                f"the model has no system {system!r}. It has: {listed(self.systems)}. "
                "Add a new one with adapt (ftrnn oom adapt)."
            )
        member = self.members[system]
        if self.shared is not None and member.gains is not None:
            return replace(self.shared.model(member.gains), layout=self.layout)
        return self.pooled if member.own is None else replace(member.own, layout=self.layout)

    @property
    def systems(self) -> tuple[str, ...]:
        """The systems' names."""
        return tuple(self.members)

    @property
    def alphabet(self) -> Alphabet:
        """The `kind` of data, and the `symbols` and `actions` of all the systems."""
        return self.pooled.alphabet

    @property
    def layout(self) -> FileLayout | None:
        """How the training files were read."""
        return self.pooled.layout

    def read(self, path: storage.StrPath, format: str | None = None, **options: Any) -> SymbolFiles:
        """Read a file in the way that the training files were read, with its system column if it has one.

        Parameters
        ----------
        path : path
            The file, gzipped or not.
        format : str, optional
            Another format than that of the training files.
        **options
            Arguments of `read_events`, where this file differs.
        """
        data, match = self.pooled.read(path, format, **options), matcher(self.systems, "csv")
        if data.systems is None:
            return data
        spellings = {name: str(match(name)) for name in set(data.systems)}
        return replace(data, systems=[spellings[name] for name in data.systems])

    def score(self, data: Any, allow_unknown: bool = False, *, system: str | None = None) -> Score:
        """How surprising each symbol is to its system's model. Sequences keep the data's order.

        Parameters
        ----------
        data : dict, or SymbolFiles with a system column
            Each system's sequences. With `system`, anything that `SequenceModel.score` takes.
        allow_unknown : bool
            Give a symbol that is not in the alphabet the stabiliser's floor, in place of an error.
        system : str, optional
            The system that all the data is of.
        """
        parts = by_system(data, system)
        scores = self._each(parts, lambda model, part: model.score(part, allow_unknown))
        return joined_scores(scores, in_order_of(data, parts))

    def predict(self, data: Any, *, system: str | None = None) -> np.ndarray:
        """As `SequenceModel.predict`, by each system's model. Sequences keep the data's order.

        Parameters
        ----------
        data : dict, or SymbolFiles with a system column
            Each system's sequences. With `system`, anything that `SequenceModel.predict` takes.
        system : str, optional
            The system that all the data is of.
        """
        parts = by_system(data, system)
        rows = np.concatenate(self._each(parts, SequenceModel.predict))
        if (order := in_order_of(data, parts)) is None:
            return rows
        ending = self.alphabet.kind == "language"
        return rows[reordered([len(x) + ending for part in parts.values() for x in part], order)]

    def adapt(
        self, data: Any, *, system: str | None = None, seed: int = 0, progress: Progress | None = None
    ) -> "SequenceFleet":
        """A fleet with these systems too, each learnt from its own data alone. The others do not change.

        Parameters
        ----------
        data : dict, or SymbolFiles with a system column
            Each new system's sequences. A known system is learnt afresh, from this data only.
        system : str, optional
            The system that all the data is of. The data is then one sequence or several.
        seed : int
            The seed of all random choices.
        progress : callable, optional
            Called before each system with the share that is done and its name.
        """
        check_count("seed", seed, 0, 2**64)
        corpora = learnable(self.alphabet, by_system(data, system))
        budget, members = Budget(None, progress), dict(self.members)
        for number, (name, corpus) in enumerate(corpora.items()):
            budget.report(number / len(corpora), name)
            members[name] = adapt_member(self.pooled, self.shared, self.report, corpus, seed)
        return replace(self, members=members)

    def describe(self) -> list[tuple[str, str]]:
        """The names and values that `ftrnn info` prints."""
        return fleet_file.described(self)

    def save(self, path: storage.StrPath) -> None:
        """Write the model file, whole or not at all.

        Parameters
        ----------
        path : path
            Where to.
        """
        storage.write(path, fleet_file.to_stored(self))

    @classmethod
    def load(cls, path: storage.StrPath) -> "SequenceFleet":
        """Open a model file.

        Parameters
        ----------
        path : path
            A file from `save`, or from `ftrnn oom fit` with a system column.
        """
        stored = storage.read(path)
        if stored.kind != fleet_file.KIND:
            raise ModelFileError(f"{path} holds a {stored.kind!r} model, not a fleet of symbol sources.")
        with storage.interpreting(path):
            return cls.from_stored(stored)

    @classmethod
    def from_stored(cls, stored: storage.Stored) -> "SequenceFleet":
        """The fleet in a file that `ftrnn.load` has opened.

        Parameters
        ----------
        stored : Stored
            The file's contents.
        """
        return cls(*fleet_file.fields_of(stored))

    def _each(self, parts: Mapping[str, Any], use: Callable[[SequenceModel, Any], Any]) -> list[Any]:
        """One model at a time, since each may be large."""
        results = []
        for name, part in parts.items():
            model = self[name]
            with naming(name):
                results.append(use(model, part))
        return results


def _from_bytes(content: bytes) -> SequenceFleet:
    """Pickles name this function, so it stays here."""
    return SequenceFleet.from_stored(storage.from_bytes(content))
