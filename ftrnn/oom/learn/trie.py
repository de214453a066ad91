"""Finding a set of words at every position of a corpus at once."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ftrnn.oom.data.words import Codes


class Trie:
    """The words and all their beginnings, as nodes numbered by length. Node 0 is the empty word."""

    def __init__(self, words: Sequence[Codes], width: int) -> None:
        beginnings = {word[:length] for word in words for length in range(1, len(word) + 1)}
        self.nodes: list[Codes] = [(), *sorted(beginnings, key=lambda word: (len(word), word))]
        self.numbers = {word: number for number, word in enumerate(self.nodes)}
        self.parents = np.array([self.numbers[word[:-1]] for word in self.nodes])
        self.last_codes = np.array([word[-1] if word else 0 for word in self.nodes])
        self.depths = np.array([len(word) for word in self.nodes])
        edges = (self.parents[1:], self.last_codes[1:])
        self._children = sparse.csr_array(
            (np.arange(1, len(self.nodes), dtype=np.int32), edges), shape=(len(self.nodes), width)
        )

    def find(self, words: Sequence[Codes]) -> np.ndarray:
        return np.array([self.numbers[word] for word in words], dtype=np.int64)

    def children(self, nodes: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Each node extended by a letter, or 0 where that leaves the trie."""
        return self._children[nodes, codes] if len(nodes) else nodes

    def longest(self, codes: np.ndarray) -> np.ndarray:
        """At each position, the longest node that begins there."""
        longest = np.zeros(len(codes), dtype=np.int32)
        starts, nodes = np.arange(len(codes), dtype=np.int32), longest.copy()
        for depth in range(self.depths[-1]):
            nodes = self.children(nodes, codes.take(starts + depth, mode="clip"))
            starts, nodes = starts[nodes > 0], nodes[nodes > 0]
            longest[starts] = nodes
        return longest

    def ancestry(self) -> sparse.csr_array:
        """[a, b] is 1 if node a begins node b. It turns counts of longest nodes into word counts."""
        pairs = [
            (self.numbers[word[:length]], number)
            for number, word in enumerate(self.nodes)
            for length in range(len(word) + 1)
        ]
        return sparse.csr_array((np.ones(len(pairs)), tuple(np.array(pairs).T)), shape=(len(self.nodes),) * 2)
