"""Finding columns by name, and the wording of messages about them."""

import difflib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from ftrnn.errors import InputError

LINE = "line"  # an index of this name counts a file's lines, not a table's rows


def loosely(label: object) -> str:
    """A name without what people and programs vary: blanks, letter case, quotes, a header's "#"."""
    words = unicodedata.normalize("NFKC", str(label)).lstrip("#\ufeff").split()
    return " ".join(words).strip('" ').casefold()


def find_columns(labels: Iterable[object], names: Sequence[str], source: str) -> dict[str, int]:
    """The position of each name that is among the labels. The closest spelling wins; a tie is an error."""
    free = dict(enumerate(map(str, labels)))
    found: dict[str, int] = {}
    for spelling in (str, str.strip, loosely):
        positions: dict[str, list[int]] = {}
        for position, label in free.items():
            positions.setdefault(spelling(label), []).append(position)
        for name in names:
            matches = [] if name in found else positions.get(spelling(str(name)), [])
            if len(matches) > 1:
                numbers = " and ".join(str(position + 1) for position in matches[:2])
                raise InputError(f'{source}: columns {numbers} could both be "{name}". Rename one of them.')
            if matches and free.pop(matches[0], None) is not None:
                found[name] = matches[0]
    return found


def time_parts(labels: Iterable[object], time: str | None) -> list[str]:
    """ "Date,Time" names two columns, unless one is called so."""
    if time is None:
        return []
    whole = "," not in time or loosely(time) in map(loosely, labels)
    return [time] if whole else [part.strip() for part in time.split(",")]


def require_columns(
    found: Mapping[str, int], labels: Sequence[object], needed: Sequence[str], source: str
) -> None:
    if not (missing := [name for name in needed if name not in found]):
        return
    taken = set(found.values())
    others = {loosely(label): str(label).strip() for at, label in enumerate(labels) if at not in taken}
    unnamed = others.pop("", None) is not None and not loosely(labels[0])
    wanted, advice = (
        loosely(missing[0]),
        ' Column 1 has no name: call it "", as in --time-column "".' * unnamed,
    )
    if closest := difflib.get_close_matches(wanted, others, n=1) or [key for key in others if wanted in key]:
        hint = f" (closest: {quoted(others[closest[0]])})"
        if "," in closest[0]:
            advice = f' Give a name with a comma a new one: --rename "{others[closest[0]]}=NAME".'
    else:
        hint = f" (unused columns: {listed(map(quoted, others.values()))})" if others else ""
    raise InputError(f'{source} has no column "{missing[0]}"{hint}. Needed: {", ".join(needed)}.{advice}')


def quoted(cell: object) -> str:
    text = str(cell)
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'


def listed(items: Iterable[str], most: int = 12) -> str:
    items = list(items)
    return ", ".join(items[:most]) + ", ..." * (len(items) > most)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * int(number != 1)}"


def place(column: pd.Series, at: int, source: str) -> str:
    return (
        f'{source}, column "{column.name}", {LINE if column.index.name == LINE else "row"} {column.index[at]}'
    )


def refuse_cells(column: pd.Series, flagged: np.ndarray | pd.Series, source: str, problem: str) -> None:
    """Raise an error that points at the first flagged cell, if there is one."""
    if flagged.any():
        at = int(np.argmax(flagged))
        raise InputError(f"{place(column, at, source)}: {quoted(column.iloc[at])} {problem}")
