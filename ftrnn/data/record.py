"""All episodes of a fleet, end to end in two arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ftrnn.data.episodes import Episode, Past


@dataclass(frozen=True)
class Record:
    inputs: np.ndarray  # (rows, inputs)
    outputs: np.ndarray  # (rows, outputs), NaN where there is no label
    bounds: np.ndarray  # episode e has the rows from bounds[e] to before bounds[e + 1]
    episode_systems: np.ndarray  # ascending
    pasts: dict[int, Past] = field(default_factory=dict)  # of the episodes that begin with one's inputs

    @classmethod
    def of(cls, systems: Sequence[Sequence[Episode]]) -> "Record":
        """An episode with a past begins with that past's steps, which have no labels."""
        episodes = [episode for system in systems for episode in system]
        inputs = [x.inputs if x.past is None else np.vstack([x.past.inputs, x.inputs]) for x in episodes]
        outputs = [
            x.outputs
            if x.past is None
            else np.pad(x.outputs, ((len(x.past.inputs), 0), (0, 0)), constant_values=np.nan)
            for x in episodes
        ]
        alone = len(episodes) == 1  # a single long log is not copied
        return cls(
            inputs[0] if alone else np.concatenate(inputs),
            outputs[0] if alone else np.concatenate(outputs),
            np.cumsum([0, *map(len, inputs)]),
            np.repeat(np.arange(len(systems)), [len(system) for system in systems]),
            {at: x.past for at, x in enumerate(episodes) if x.past is not None},
        )

    @classmethod
    def joined(cls, systems: Sequence[Sequence["Record"]]) -> "Record":
        """From each system's records, which have no pasts."""
        parts = [record for system in systems for record in system]
        return cls(
            np.concatenate([x.inputs for x in parts]),
            np.concatenate([x.outputs for x in parts]),
            np.cumsum(np.concatenate([[0], *(np.diff(x.bounds) for x in parts)])),
            np.repeat(np.arange(len(systems)), [sum(len(x.bounds) - 1 for x in own) for own in systems]),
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

    @property
    def ages(self) -> np.ndarray:
        """For each row, the steps since its recording started."""
        starts = self.bounds[:-1].copy()
        for episode, past in self.pasts.items():
            starts[episode] -= past.start_age
        return np.arange(len(self)) - np.repeat(starts, np.diff(self.bounds))
