"""The data of several sources: a corpus for each name, all over one alphabet."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ftrnn.errors import DataWarning, InputError
from ftrnn.oom.alphabet import Alphabet, in_order, listed
from ftrnn.oom.data.corpus import Corpus, kept, split_masks
from ftrnn.oom.data.symbol_files import SymbolFiles
from ftrnn.oom.search.settings import LearnerSettings, corpus_for

Corpora = dict[str, Corpus]


def names_systems(data: Any) -> bool:
    return isinstance(data, Mapping) or (isinstance(data, SymbolFiles) and data.systems is not None)


def by_system(data: Any, system: str | None = None) -> dict[str, Any]:
    """Each system's data. With `system`, all of it is that one's."""
    if system is not None:
        if isinstance(data, Mapping):
            raise InputError("give a dict of systems or one system's name, not both.")
        warn_of_other_systems(data, system)
        data = {system: data}
    elif not names_systems(data):
        if isinstance(data, SymbolFiles):
            raise InputError(f"{data.source} names no system. Give --system NAME, or --system-column COLUMN.")
        raise InputError("the data names no system. Give a dict of each system's sequences, or system=NAME.")
    elif isinstance(data, SymbolFiles):
        return _split_files(data)
    if not data:
        raise InputError("the data holds no systems.")
    for name in data:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"a system's name is a string that is not blank, not {name!r}.")
    return dict(data)


def warn_of_other_systems(data: Any, system: str) -> None:
    """Naming a system does not select its rows."""
    if names_systems(data) and (named := tuple(dict.fromkeys(data.systems))) != (system,):
        message = f"{data.source} names {listed(named)}, and all its rows count as those of {system!r}."
        warnings.warn(message, DataWarning, stacklevel=4)


def in_order_of(data: Any, parts: Mapping[str, Any]) -> np.ndarray | None:
    """Where each of the data's sequences stands among those of its `parts`. None if they keep its order."""
    if not isinstance(data, SymbolFiles) or len(parts) == 1:
        return None
    numbers = {name: number for number, name in enumerate(parts)}
    return np.argsort(np.argsort([numbers[name] for name in data.systems or ()], kind="stable"))


@contextmanager
def naming(system: str) -> Iterator[None]:
    """Say whose data is at fault."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"system {system!r}: {error}") from None


def common_alphabet(settings: LearnerSettings, parts: Mapping[str, Any]) -> Alphabet:
    """All that any source holds or declares."""
    alphabets = []
    for name, data in parts.items():
        with naming(name):
            alphabets.append(corpus_for(settings, data).alphabet)
    if len(set(alphabets)) == 1:
        return alphabets[0]
    symbols, actions = (
        {x for each in alphabets for x in getattr(each, role)} for role in ("symbols", "actions")
    )
    declared = settings.symbols, settings.actions
    return Alphabet(
        settings.kind,
        in_order(symbols) if declared[0] is None else tuple(declared[0]),
        in_order(actions) if declared[1] is None else tuple(declared[1]),
    )


def learnable(alphabet: Alphabet, parts: Mapping[str, Any]) -> Corpora:
    corpora = encoded(alphabet, parts)
    for name, corpus in corpora.items():
        if not corpus.size:
            raise InputError(f"system {name!r}: the data holds no symbols.")
    return corpora


def encoded(alphabet: Alphabet, parts: Mapping[str, Any]) -> Corpora:
    corpora = {}
    for name, data in parts.items():
        with naming(name):
            corpora[name] = Corpus.over(alphabet, data)
    return corpora


def joined(corpora: Corpora) -> Corpus:
    """The sources' sequences, one source after another."""
    parts = list(corpora.values())
    first = parts[0]
    codes = np.concatenate([first.codes[:1], *(part.codes[1:] for part in parts)])
    known = [part.propensities[1:] for part in parts if part.propensities is not None]
    return Corpus(first.alphabet, codes, np.concatenate([[1.0], *known]) if known else None)


def sequence_owners(corpora: Corpora) -> np.ndarray:
    """The source of each sequence of `joined`, by number."""
    return np.repeat(np.arange(len(corpora)), [len(corpus.lengths) for corpus in corpora.values()])


def split(corpora: Corpora, seed: int) -> tuple[Corpora, Corpora]:
    """Each source's share of `joined(corpora).split(seed)`. A small source may be wholly in one part."""
    starts = np.cumsum([0, *(len(corpus.codes) - 1 for corpus in corpora.values())])
    training, held_out = (
        {
            name: kept(corpus, np.append(mask[first:last], True))
            for (name, corpus), (first, last) in zip(corpora.items(), pairwise(starts), strict=True)
        }
        for mask in split_masks(joined(corpora), seed)
    )
    return training, held_out


def _split_files(data: SymbolFiles) -> dict[str, SymbolFiles]:
    """Each part keeps its rows, so that messages can name them."""
    assert data.systems is not None
    numbers: dict[str, list[int]] = {}
    for number, name in enumerate(data.systems):
        numbers.setdefault(name, []).append(number)
    rows = None if data.rows is None else np.split(data.rows, np.cumsum([len(x) for x in data])[:-1])
    return {
        name: replace(
            data,
            sequences=[data[number] for number in own],
            cases=data.cases and [data.cases[number] for number in own],
            rows=None if rows is None else np.concatenate([rows[number] for number in own]),
            systems=None,
        )
        for name, own in numbers.items()
    }
