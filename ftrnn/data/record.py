"""All episodes of a fleet, end to end in two arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ftrnn.data.episodes import Episode


@dataclass(frozen=True)
class Record:
    inputs: np.ndarray  # (rows, inputs)
    outputs: np.ndarray  # (rows, outputs), NaN where there is no label
    bounds: np.ndarray  # episode e has the rows from bounds[e] to before bounds[e + 1]
    episode_systems: np.ndarray  # ascending

    @classmethod
    def of(cls, systems: Sequence[Sequence[Episode]]) -> "Record":
        episodes = [episode for system in systems for episode in system]
        alone = len(episodes) == 1  # a single long log is not copied
        return cls(
            episodes[0].inputs if alone else np.concatenate([episode.inputs for episode in episodes]),
            episodes[0].outputs if alone else np.concatenate([episode.outputs for episode in episodes]),
            np.cumsum([0, *map(len, episodes)]),
            np.repeat(np.arange(len(systems)), [len(system) for system in systems]),
        )

    def __len__(self) -> int:
        return len(self.inputs)

    @cached_property
    def labelled(self) -> np.ndarray:
        return ~np.isnan(self.outputs).all(1)

    @cached_property
    def systems(self) -> np.ndarray:
        """The system of each row."""
        return np.repeat(self.episode_systems.astype(np.int32), np.diff(self.bounds))

    def per_system(self, rows: np.ndarray) -> np.ndarray:
        """How many of the flagged rows each system has."""
        return np.bincount(self.systems[rows], minlength=self.episode_systems[-1] + 1)

    def of_system(self, system: int) -> "Record":
        """A view of one system's episodes."""
        first, end = np.searchsorted(self.episode_systems, [system, system + 1])
        rows = slice(self.bounds[first], self.bounds[end])
        bounds = self.bounds[first : end + 1] - rows.start
        return Record(self.inputs[rows], self.outputs[rows], bounds, np.zeros(end - first, int))

    def episode_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.bounds, rows, "right") - 1
