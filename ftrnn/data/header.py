"""Finding a table's header: it is the line that holds the names of the needed columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ftrnn.data.columns import find_columns, loosely, require_columns

HEADER_LINES = 100


@dataclass(frozen=True)
class Wanted:
    """The columns to read from the file called `source`."""

    source: str
    needed: Sequence[str]
    optional: Sequence[str]
    rename: Mapping[str, str]

    def renamed(self, labels: Sequence[object]) -> list[str]:
        found = find_columns(labels, list(self.rename), self.source)
        new_names = {position: self.rename[old] for old, position in found.items()}
        # A renamed column takes the place of one that already had its new name.
        displaced = {name.strip() for name in new_names.values()}
        kept = ["" if str(label).strip() in displaced else str(label) for label in labels]
        return [new_names.get(position, label) for position, label in enumerate(kept)]

    def matches(self, labels: Sequence[object]) -> int:
        """How many of the needed columns (or, if none is needed, of the optional ones) a line names."""
        present = set(map(loosely, labels))
        present |= {loosely(new) for old, new in self.rename.items() if loosely(old) in present}
        return sum(loosely(name) in present for name in self.needed or self.optional)

    def is_header(self, labels: Sequence[object]) -> bool:
        return self.matches(labels) >= max(1, len(self.needed))

    def positions(self, labels: Sequence[object]) -> dict[str, int]:
        names = self.renamed(labels)
        found = find_columns(names, [*self.needed, *self.optional], self.source)
        require_columns(found, names, self.needed or ([] if found else self.optional), self.source)
        return found

    def best_header(self, candidates: Sequence[Sequence[object]]) -> int:
        """The first candidate with the most needed names and, among those, the most words."""

        def merit(at: int) -> tuple[int, int]:
            return self.matches(candidates[at]), sum(loosely(cell)[:1].isalpha() for cell in candidates[at])

        return max(range(len(candidates)), key=merit)
