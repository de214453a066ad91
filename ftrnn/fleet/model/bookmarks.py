"""How far a system has been learned, and its state there, so that a later log can go on from it."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from ftrnn.data.episodes import Episode, Past
from ftrnn.data.layout import Layout
from ftrnn.data.record import Record
from ftrnn.data.timing import LONGEST_BRIDGE
from ftrnn.fleet.model.dynamics import Dynamics

_MOST_DIGESTS = 1000
_BLOCK = 2**16  # steps


@dataclass(frozen=True)
class Bookmark:
    """Times are those of `Episode.times`."""

    time: float  # of the last step; NaN without stamps
    labelled_until: float  # the date of the last label; NaN unless the stamps are dates
    recording: int  # a digest of the last episode's name
    past: Past  # up to the last step
    digests: np.ndarray  # (episodes, 2): the length and the digest of each one that was learned without dates

    def past_at(self, time: float, recording: str | None, layout: Layout) -> Past | None:
        """What a row with this stamp goes on from, if it continues. Inputs are held across a short gap."""
        if not layout.period or self.recording != name_digest(recording) or not time > self.time:
            return None
        if (missing := round((time - self.time) / layout.period) - 1) > LONGEST_BRIDGE:
            return None
        bridge = layout.bridge(self.past.inputs[-1], self.time, max(missing, 0))
        return replace(self.past, inputs=np.vstack([self.past.inputs, bridge]))

    def resumed(self, episodes: Sequence[Episode], layout: Layout) -> Iterator[Episode]:
        """An episode that continues gets its past. One that runs through the bookmark is cut there first."""
        for episode in episodes:
            later = np.flatnonzero(episode.times > self.time)
            past = self.past_at(episode.times[later[0]], episode.recording, layout) if len(later) else None
            if past is None:
                yield episode
            elif not (cut := episode.steps[later[0]]):
                yield replace(episode, past=past)
            elif cut < past.age and np.array_equal(episode.inputs[cut - 1], past.inputs[-1]):
                yield episode.part(0, cut)
                yield replace(episode.part(cut, len(episode)), past=past)
            else:
                yield episode

    def known_steps(self, episode: Episode) -> int:
        """How many of its first steps have been learned: by their dates, or else as the very same rows."""
        if episode.is_dated:
            return int(episode.steps[episode.times <= self.labelled_until].max(initial=-1)) + 1
        lengths = np.unique(self.digests[self.digests[:, 0] <= len(episode), 0])[::-1]
        return next((int(n) for n in lengths if rows_digest(episode, int(n)) in self.digests[:, 1]), 0)


@dataclass(frozen=True)
class Ending:
    """What a system's episodes say of a bookmark, apart from the state."""

    last: int  # the position of the latest episode
    time: float
    labelled_until: float
    recording: int
    digests: np.ndarray

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> "Ending":
        dated = [x for x in episodes if x.is_dated]
        last = int(np.argmax([x.times[-1] for x in episodes])) if len(dated) == len(episodes) else -1
        labelled = [x.times[~np.isnan(x.measured).all(1)].max(initial=-np.inf) for x in dated]
        digests = [(len(x), rows_digest(x, len(x))) for x in episodes[-_MOST_DIGESTS:] if not x.is_dated]
        return cls(
            last % len(episodes),
            episodes[last].times[-1],
            max(labelled, default=np.nan),
            name_digest(episodes[last].recording),
            np.array(digests, np.int64).reshape(-1, 2),
        )

    @property
    def unlearned(self) -> "Ending":
        """Of episodes that were only run through."""
        return replace(self, labelled_until=np.nan, digests=self.digests[:0])

    def bookmark(
        self, dynamics: Dynamics, record: Record, kept: int, earlier: Bookmark | None = None
    ) -> Bookmark:
        """`record` holds the same episodes. The last `kept` steps of inputs warm the units up again."""
        inputs = record.inputs[slice(*record.bounds[self.last : self.last + 2])]
        before, cut = record.pasts.get(self.last), max(len(inputs) - kept, 0)
        states = np.zeros(0)
        if dynamics.linear is not None:
            standard = dynamics.scalings.inputs.apply(inputs)
            states = dynamics.linear.states_before(standard, cut, before.linear_states if before else None)
        past = Past(inputs[cut:].copy(), states, cut + (before.start_age if before else 0))
        found = Bookmark(self.time, self.labelled_until, self.recording, past, self.digests)
        if earlier is None:
            return found
        is_older = np.isfinite(self.labelled_until) and earlier.time > self.time
        return replace(
            earlier if is_older else found,
            labelled_until=np.fmax(self.labelled_until, earlier.labelled_until),
            digests=np.vstack([earlier.digests, self.digests])[-_MOST_DIGESTS:],
        )


def rows_digest(episode: Episode, steps: int) -> int:
    """By blocks, so that a long log is not copied whole."""
    blocks = [slice(at, min(at + _BLOCK, steps)) for at in range(0, steps, _BLOCK)]
    inputs = (episode.inputs[x].tobytes() for x in blocks)
    outputs = (np.nan_to_num(episode.outputs[x], nan=np.inf).tobytes() for x in blocks)
    return short_digest(chain(inputs, outputs))


def name_digest(name: str | None) -> int:
    return 0 if name is None else short_digest([name.encode(errors="replace")])


def short_digest(parts: Iterable[bytes]) -> int:
    """Of 48 bits, which a float holds exactly."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return int.from_bytes(digest.digest()[:6])
