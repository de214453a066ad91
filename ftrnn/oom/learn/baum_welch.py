"""EM for hidden Markov models."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ftrnn.errors import InputError
from ftrnn.oom.data.corpus import Corpus
from ftrnn.oom.learn.em import Automaton
from ftrnn.oom.learn.expectation import Expectation
from ftrnn.oom.limits import require_operator_room


@dataclass(frozen=True, eq=False)
class HmmParameters:
    """An HMM over a corpus's letters, as Baum-Welch sees it."""

    start: np.ndarray
    transitions: np.ndarray
    emissions: np.ndarray
    occupancy: np.ndarray

    @classmethod
    def random(
        cls, states: int, letters: int, rng: np.random.Generator, concentration: float = 1.0
    ) -> "HmmParameters":
        rows = rng.dirichlet(np.full(states, concentration), states + 1)
        return cls(rows[0], rows[1:], rng.dirichlet(np.full(letters, concentration), states), rows[0])

    def softened(self, share: float = 1e-4) -> "HmmParameters":
        """With a little of each distribution spread evenly. New data may contradict EM's zeros."""
        tables = (self.start, self.transitions, self.emissions, self.occupancy)
        return HmmParameters(*((1 - share) * table + share / table.shape[-1] for table in tables))

    def automaton(self) -> Automaton:
        require_operator_room(self.emissions.shape[1], len(self.start))
        return Automaton(self.start, self.emissions.T[:, :, None] * self.transitions, self.occupancy)


def baum_welch_steps(hmm: HmmParameters, corpus: Corpus, tolerance: float = 1e-7) -> Iterator[HmmParameters]:
    """The parameters after each iteration, until the likelihood stalls."""
    expect, previous = Expectation(corpus), -np.inf
    while True:
        expected = expect(hmm.start, hmm.automaton().moves)
        if not np.isfinite(expected.log_likelihood):
            raise InputError("Baum-Welch cannot start from a model that rules out the data.")
        confirmed = expected.moves.sum(axis=0) - expected.lasts[:, None] * hmm.transitions
        hmm = HmmParameters(
            expected.firsts / expected.firsts.sum(),
            _rows(confirmed, hmm.transitions),
            _rows(expected.moves.sum(axis=2).T, hmm.emissions),
            expected.moves.sum(axis=(0, 2)) / corpus.size,
        )
        yield hmm
        if expected.log_likelihood - previous < tolerance * corpus.size:
            return
        previous = expected.log_likelihood


def _rows(counts: np.ndarray, unvisited: np.ndarray) -> np.ndarray:
    counts = np.maximum(counts, 0)
    totals = counts.sum(axis=1, keepdims=True)
    return np.divide(counts, totals, out=np.array(unvisited), where=totals > 1e-12)
