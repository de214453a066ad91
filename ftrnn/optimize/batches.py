"""Draw examples, and lay them out in cache-sized tiles of one system a case."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ftrnn.graphs.lanes import case_width
from ftrnn.graphs.stacked import stack

TILE_EXAMPLES = 5120
# Long windows make tiles narrower, so that the forward pass kept for one stays small.
TILE_VALUES = 2**21
# Large models make them narrower too, since the clock is read between tiles. The first counts parameters
# times steps, and the second the values in the gradients of a tile's examples.
_TILE_WORK, _TILE_GRADIENTS = 2**31, 2**23


class Column(Protocol):
    """An array, or anything that gives examples for an array of indices."""

    def __len__(self) -> int: ...
    def __getitem__(self, indices: Any, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Tile:
    systems: np.ndarray  # (cases,)
    data: list[np.ndarray]  # stacked, one for each input of the problem
    shares: np.ndarray  # (cases, examples): the weights that make a sum estimate the mean; 0 for padding


class Examples:
    """A data set. Batches take equally from every system, so a little-observed one is not missed.

    A batch with fewer examples than there are systems takes one each from a random set of them.
    """

    def __init__(
        self, columns: Sequence[Column], systems: np.ndarray, precision: Any, parameters: int = 1
    ) -> None:
        self._columns, self._precision, self._parameters = columns, precision, parameters
        self._order = np.argsort(systems, kind="stable")
        self._systems, self._starts, self._counts = np.unique(
            systems[self._order], return_index=True, return_counts=True
        )
        samples = [column[np.arange(1)] for column in columns]
        self.steps = steps = max((x.shape[1] for x in samples if x.ndim == 3), default=1)
        most = min(TILE_VALUES // max(sum(x.size for x in samples), 1), _TILE_WORK // (steps * parameters))
        self._tile_examples = int(np.clip(most, 64, TILE_EXAMPLES)) // 16 * 16

    def __len__(self) -> int:
        return len(self._order)

    @property
    def system_count(self) -> int:
        return len(self._systems)

    def draw(self, size: int | None, rng: np.random.Generator, sketch: bool = False) -> Iterator[Tile]:
        """About `size` examples, or all. For a `sketch`, a system that has too few gives some twice."""
        most, size = self._tile_examples, len(self) if size is None else size
        drawn = np.arange(self.system_count)
        if size < self.system_count:
            drawn = np.sort(rng.choice(self.system_count, size, replace=False))
        counts = self._counts[drawn]
        if sketch:
            most = min(most, max(_TILE_GRADIENTS // self._parameters // 16, 1) * 16)
            quotas = np.full(len(drawn), -(-size // len(drawn)))
        else:
            quotas = _fill_evenly(counts, size)
        width = case_width(quotas, most, self._precision)
        cases = -(-quotas // width)
        # For each place in a case: its system, and its number among that system's places.
        owner = np.repeat(np.arange(len(drawn)), cases * width)
        number = np.arange(len(owner)) - np.searchsorted(owner, owner)
        count, quota = counts[owner], quotas[owner]
        # Evenly spaced from a random start: unbiased, and sliding windows then cover their rows evenly.
        picks = (number % quota * count + rng.integers(counts)[owner]) // quota
        chosen = self._order[self._starts[drawn][owner] + picks]
        shares = (number < quota) * count / quota / len(self) * (self.system_count / len(drawn))
        chosen, shares = chosen.reshape(-1, width), shares.reshape(-1, width)
        systems = self._systems[drawn].repeat(cases)
        for part in np.array_split(np.arange(len(chosen)), -(-len(chosen) // (most // width))):
            data = [self._gather(column, chosen[part]) for column in self._columns]
            yield Tile(systems[part], data, shares[part])

    def _gather(self, column: Column, chosen: np.ndarray) -> np.ndarray:
        values = np.asarray(column[chosen.ravel()])
        stacked = stack(values.reshape(*chosen.shape, *values.shape[1:]))
        dtype = self._precision if values.dtype.kind == "f" else values.dtype
        if stacked.ndim != 4:
            return np.ascontiguousarray(stacked, dtype)
        # The order in which the compiled loop reads a sequence.
        return np.ascontiguousarray(stacked.transpose(2, 1, 0, 3), dtype).transpose(2, 1, 0, 3)


def _fill_evenly(counts: np.ndarray, total: int) -> np.ndarray:
    """The same quota for all, but for those that have fewer examples; the others make up for them."""
    ascending = np.sort(counts)
    taken_before = np.cumsum(ascending) - ascending
    level = np.max((total - taken_before) / np.arange(len(counts), 0, -1))
    return np.minimum(counts, max(1, int(np.ceil(level))))
