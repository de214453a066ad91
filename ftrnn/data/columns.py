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
    return (
        " ".join(unicodedata.normalize("NFKC", str(label)).lstrip("#\ufeff").split()).strip('" ').casefold()
    )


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


def require_columns(
    found: Mapping[str, int], labels: Iterable[object], needed: Sequence[str], source: str
) -> None:
    missing = [name for name in needed if name not in found]
    if not missing:
        return
    taken = set(found.values())
    others = {loosely(label): str(label).strip() for at, label in enumerate(labels) if at not in taken}
    others.pop("", None)
    wanted = loosely(missing[0])
    closest = difflib.get_close_matches(wanted, others, n=1) or [key for key in others if wanted in key]
    if closest:
        hint = f" (closest: {quoted(others[closest[0]])})"
    else:
        shown = ", ".join(map(quoted, list(others.values())[:12])) + (", ..." if len(others) > 12 else "")
        hint = f" (unused columns: {shown})" if others else ""
    raise InputError(f'{source} has no column "{missing[0]}"{hint}. Needed: {", ".join(map(str, needed))}.')


def quoted(cell: object) -> str:
    text = str(cell)
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * int(number != 1)}"


def refuse_cells(column: pd.Series, flagged: np.ndarray | pd.Series, source: str, problem: str) -> None:
    """Raise an error that points at the first flagged cell, if there is one."""
    if flagged.any():
        at = int(np.argmax(flagged))
        row = f"{LINE if column.index.name == LINE else 'row'} {column.index[at]}"
        raise InputError(f'{source}, column "{column.name}", {row}: {quoted(column.iloc[at])} {problem}')
