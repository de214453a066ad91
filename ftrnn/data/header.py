"""Finding a table's header: it is the line that holds the names of the needed columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NoReturn

from ftrnn.data.columns import find_columns, loosely, require_columns, time_parts
from ftrnn.data.options import ReadOptions
from ftrnn.errors import InputError

HEADER_LINES = 1000
# A cell that starts like a number or a date, though a unit may be 1/min.
VALUE = re.compile(r"\s*(?:\W?\W?(?!1/\D)\d|(?:true|false|on|off|[+-]?inf(?:inity)?)\s*$)", re.IGNORECASE)
# 1e3 and 2x are numbers.
_CODE = re.compile(r"\W*\d[\d.^]* ?[a-df-wyz][^:]{0,3}", re.IGNORECASE)

Cells = Sequence[object]


@dataclass(frozen=True)
class Wanted:
    """The columns to read from the file called `source`."""

    source: str
    time: str | None
    needed: Sequence[str]
    optional: Sequence[str]
    options: ReadOptions
    has_values: bool  # rows of words can be told from the data only if that has numbers or times

    def may_be_in(self, line: str) -> bool:
        """A quick test, before a line is split."""
        names = [*(self.time or "").split(","), *self.needed, *self.optional, *self.options.rename]
        loose = loosely(line)
        return line.count('"') % 2 == 1 or any(loosely(name) in loose for name in filter(None, names))

    def renamed(self, labels: Cells) -> list[str]:
        found = find_columns(labels, list(self.options.rename), self.source)
        new_names = {position: self.options.rename[old] for old, position in found.items()}
        # A renamed column takes the place of one that already had its new name.
        displaced = {name.strip() for name in new_names.values()}
        kept = ["" if str(label).strip() in displaced else str(label) for label in labels]
        return [new_names.get(position, label) for position, label in enumerate(kept)]

    def positions(self, labels: Cells) -> dict[str, int] | None:
        """Of every wanted column that there is, if these labels are the header."""
        names, needed, present = self._search(labels)
        if not present or not present >= set(needed):
            return None
        found = find_columns(names, [*needed, *self.optional], self.source)
        return found if found.keys() >= set(needed) else None

    def refuse(self, rows: Sequence[Cells]) -> NoReturn:
        """Say why none of the top rows is the header."""

        def merit(row: Cells) -> tuple[int, int]:
            return len(self._search(row)[2]), sum(loosely(cell)[:1].isalpha() for cell in row)

        closest = max(rows, key=merit)
        table = [row for row in rows if len(row) == len(closest) > 1]
        names = set(map(loosely, self.needed))
        tags = Counter(at for row in table for at, cell in enumerate(row) if loosely(cell) in names)
        if tags and max(tags.values()) > 2:
            at = max(tags, key=tags.__getitem__)
            above = list(takewhile(lambda row: loosely(row[at]) not in names and not _has_digits(row), table))
            # Rows of annotations or of units may lie beside the header, which has the most names.
            tag = max(reversed(above or table[:1]), key=lambda row: (merit(row)[0], len(set(row))))[at]
            raise InputError(
                f'{self.source} has the needed names as values of the column "{tag}". '
                f'Give --tag-column "{tag}" with --value-column and --time-column.'
            )
        words = [row for row in rows if len(row) == len(rows[-1]) and not any(map(is_value, row))]
        if not merit(closest)[0] and not words and any(map(is_value, closest)):
            raise InputError(f"{self.source} has no header. Give its columns' names with --names A,B,C.")
        labels, needed, _ = self._search(closest)
        found = find_columns(labels, needed, self.source)
        require_columns(found, labels, needed or self.optional, self.source)
        raise InputError(f"{self.source} has the needed names in a title, but no header.")

    def _search(self, labels: Cells) -> tuple[list[str], list[str], set[str]]:
        """The labels once renamed, the names that are needed, and the wanted names that are there."""
        names = self.renamed(labels)
        needed = list(dict.fromkeys([*time_parts(names, self.time), *self.needed]))
        loose = set(map(loosely, names))
        return names, needed, {name for name in (*needed, *self.optional) if loosely(name) in loose}


def starts_note(word: str) -> bool:
    """As in "Site: North", which splits at blanks as a header or a row would."""
    return word.endswith(":")


def is_value(cell: object) -> bool:
    return VALUE.match(str(cell)) is not None


def is_reading(cell: object) -> bool:
    """A value, unlike the likes of "8s" or "1000 m3", which only start as one."""
    return is_value(cell) and not _CODE.fullmatch(str(cell).strip())


def _has_digits(row: Cells) -> bool:
    return any(is_reading(cell) and re.search(r"\d", str(cell)) for cell in row)
