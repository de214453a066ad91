"""A system's changes: when each began and ended, and what kind it is."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ftrnn.fleet.track.watch import defaults
from ftrnn.fleet.track.watch.blocks import CLOCK, LABELS, ROW, SCORES, TIME, Observed, along
from ftrnn.fleet.track.watch.detector import MEDIAN, SIZE, Step, channels
from ftrnn.fleet.track.watch.residuals import FIRST_INPUT, OFFSET

_CLEAR_SPLIT = 12.0  # twice the log of the likelihood ratio, which the best of so many rows has by chance
_LEAST_VARIANCE = 0.25  # of a score, so that a few rows that happen to agree do not decide a split


class Moment(NamedTuple):
    row: int
    time: float
    episode: str | None

    @classmethod
    def of(cls, place: np.ndarray, seen: Observed) -> "Moment":
        names = [name for first, name in seen.recordings if first <= place[ROW]]
        return cls(int(place[ROW]), float(place[TIME]), names[-1] if names else None)


@dataclass(frozen=True)
class Change:
    """Of an output. Blocks are counted from the system's first."""

    output: int
    watched: int  # the channel in which it was found
    is_pooled: bool  # that channel is one of all outputs
    first: int
    since: Moment
    evidence: float
    # Over its blocks before `summed_to`: their sums, and (2, channels) their values and the siblings'.
    summed_to: int
    blocks: int = 0
    sums: np.ndarray | float = 0.0
    values: np.ndarray | float = 0.0
    end: int | None = None  # the first block after it
    until: Moment | None = None
    acknowledged: bool = False  # the system has been fitted again since it was found
    # The number of the last directions that are physical constants, and of those, the first that are its own.
    constants: int = 0
    own_constants: int = 0

    def summed(self, sums: np.ndarray, shared: np.ndarray, dropped: int, end: int) -> "Change":
        """With the blocks before `end`. The arrays are of its output, and lack the `dropped` oldest."""
        which = slice(self.summed_to - dropped, max(end, self.summed_to) - dropped)
        values = np.array([channels(sums[which])[0], shared[which, :, MEDIAN]])
        return replace(
            self,
            summed_to=max(end, self.summed_to),
            blocks=self.blocks + int(np.count_nonzero(sums[which, LABELS])),
            sums=self.sums + sums[which].sum(0),
            values=self.values + np.where(np.isnan(values).any(0), 0, values).sum(1),
        )

    def completed(self, sums: np.ndarray, shared: np.ndarray, dropped: int, end: int) -> "Change":
        """Its first and last block may straddle its ends, so they count only if it has no others."""
        inner = self.summed(sums, shared, dropped, end - (self.end is not None))
        if inner.blocks:
            return inner
        return replace(self, summed_to=max(self.first, dropped)).summed(sums, shared, dropped, end)

    @cached_property
    def kind(self) -> int:
        """The direction that explains its errors best, or SIZE if none explains half of their excess."""
        if self.constants:
            return next(iter(self.causes), SIZE)
        if self.is_pooled:
            return self.watched
        sums = np.asarray(self.sums)
        values, _ = channels(sums)
        explained = np.nan_to_num(values[:SIZE] ** 2) * sums[LABELS]
        (scores, squares, _), excess = along(sums), sums[SCORES] - sums[LABELS]
        explained[:FIRST_INPUT] = scores[:FIRST_INPUT] ** 2 / np.maximum(squares[:FIRST_INPUT], 1e-300)
        plain = int(explained[:FIRST_INPUT].argmax())
        # An input's gain comes with an offset, and has to earn that second parameter: it must not be dwarfed
        # by the offset, and the two must explain a fifth of what the better of the first two kinds leaves.
        is_earned = 10 * explained > explained[OFFSET]
        explained[FIRST_INPUT:] += explained[OFFSET]
        is_earned &= 5 * (explained - explained[plain]) > sums[SCORES] - explained[plain]
        is_earned &= np.abs(sizes(sums)[:SIZE]) < defaults.MOST_INPUT_GAIN
        best = int((explained * is_earned).argmax()) if is_earned.any() else plain
        return best if 2 * explained[best] > excess else SIZE

    @property
    def causes(self) -> list[int]:
        """With a physical cell, the directions that explain its errors about equally well.

        A system's own constants come first, since those are the ones that differ, and then the shared ones.
        The equations say how an input acts, so its gain is no further cause.
        """
        sums = np.asarray(self.sums)
        scores, squares, _ = along(sums)
        explained, first = scores**2 / np.maximum(squares, 1e-300), len(scores) - self.constants
        explained[FIRST_INPUT:first] = 0
        left = (1 - explained / sums[SCORES]).clip(defaults.LEAST_LEFT)
        is_rival = (explained >= defaults.RIVAL * explained.max()) & (
            left <= defaults.RIVAL_LEAVES * left.min()
        )
        if 2 * explained.max() <= sums[SCORES] - sums[LABELS]:
            return []
        rivals = np.flatnonzero(is_rival).tolist()
        return sorted(rivals, key=lambda x: (x < first, x >= first + self.own_constants, -explained[x]))

    @property
    def size(self) -> float:
        return float(sizes(np.asarray(self.sums))[self.kind])

    @property
    def is_shared(self) -> bool:
        """Whether the siblings show over half of it."""
        own, shared = np.asarray(self.values)[:, self.kind]
        return bool(2 * own * shared > own**2)

    def goes_on_as(self, later: "Change") -> bool:
        """Whether the two are one change, which was still growing or has hardly moved."""
        if self.end is None or later.output != self.output or later.first > self.end + 1:
            return False
        if (
            later.kind == self.kind
            and 1 / defaults.ALIKE < later.size / (self.size or np.inf) < defaults.ALIKE
        ):
            return True
        return (
            self.end - self.first <= defaults.BRIEF
            and sizes(np.asarray(later.sums))[self.kind] / self.size > 1
        )

    def with_later(self, later: "Change") -> "Change":
        totals = {name: getattr(self, name) + getattr(later, name) for name in ("blocks", "sums", "values")}
        return replace(later, first=self.first, since=self.since, **totals)


def sizes(sums: np.ndarray) -> np.ndarray:
    """(..., channels): an offset in the output's units, and the others as shares of what the model has."""
    values, reach = channels(sums)
    with np.errstate(all="ignore"):
        found = values / reach
        found[..., SIZE] = np.sqrt(sums[..., SCORES] / sums[..., LABELS]) - 1
    return found


def split_at(seen: Observed, output: int, step: Step) -> tuple[np.ndarray, np.ndarray]:
    """The places of the last label before a step and the first after it: to the row, if that is clear."""
    starts, ends = seen.blocks.places, seen.blocks.ends
    before = max(step.onset - 1, 0)
    if step.found - step.onset >= defaults.DATED_BLOCKS:  # the rows are no longer kept
        return ends[before], starts[step.onset]
    clock = seen.steps.places[:, CLOCK]
    near = slice(*np.searchsorted(clock, [starts[before, CLOCK], ends[step.found, CLOCK] + 1]))
    known = near.start + np.flatnonzero(~np.isnan(seen.steps.scores[near, output]))
    if not len(known):
        return ends[before], starts[step.onset]
    scores = seen.steps.scores[known, output]
    costs = (np.append(0, _costs(scores)) + np.append(_costs(scores[::-1])[::-1], 0))[:-1]
    usual = min(np.searchsorted(clock[known], starts[step.onset, CLOCK]), len(known) - 1)
    costs[usual] -= _CLEAR_SPLIT
    costs[clock[known] > ends[min(step.onset + 1, step.found), CLOCK]] = np.inf
    at = int(costs.argmin())
    return seen.steps.places[known[at - 1]] if at else ends[max(before - 1, 0)], seen.steps.places[known[at]]


def _costs(scores: np.ndarray) -> np.ndarray:
    """For each first few, twice the negative log likelihood under a mean and a variance of their own."""
    counts, centred = np.arange(1, len(scores) + 1), scores - scores[0]
    variances = np.cumsum(centred**2) / counts - (np.cumsum(centred) / counts) ** 2
    return counts * np.log(np.maximum(variances, 0) + _LEAST_VARIANCE)


@dataclass(frozen=True)
class Excursion:
    """An input outside its range."""

    input: int
    since: Moment
    until: Moment
    end: int  # the first block after it, so far
    blocks: int
    excess: float  # the farthest


def with_excursions(known: list[Excursion], seen: Observed, start: int, dropped: int) -> list[Excursion]:
    """Those of the blocks from `start` on are added, or extend the known ones."""
    found, blocks = list(known), seen.blocks
    going_on = {x.input: at for at, x in enumerate(found)}
    for block, column in np.argwhere(blocks.excess[start:]) + np.array([start, 0]):
        excess, until = float(blocks.excess[block, column]), Moment.of(blocks.ends[block], seen)
        number, at = int(dropped + block), going_on.get(column)
        if at is not None and found[at].end == number:
            last = found[at]
            farthest = max(last.excess, excess, key=abs)
            found[at] = replace(last, until=until, end=number + 1, blocks=last.blocks + 1, excess=farthest)
        else:
            going_on[column] = len(found)
            found.append(
                Excursion(int(column), Moment.of(blocks.places[block], seen), until, number + 1, 1, excess)
            )
    return found
