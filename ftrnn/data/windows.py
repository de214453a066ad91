"""Windows on a record. They are only start rows until a batch is drawn, so they cost no copy of the data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ftrnn.data.record import Record
from ftrnn.data.scaling import Scaling


@dataclass(frozen=True)
class Framing:
    """A window predicts `length` rows after `warmup` unscored ones.

    A simulator's window starts from a logged state, and row t's inputs lead to row t + 1's state.
    """

    length: int
    warmup: int = 0
    simulator: bool = False

    @property
    def steps(self) -> int:
        return self.warmup + self.length


@dataclass(frozen=True)
class _Column:
    count: int
    gather: Callable[[np.ndarray], np.ndarray]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, windows: np.ndarray) -> np.ndarray:
        return self.gather(windows)


class Windows:
    """The windows that score labels of the flagged `rows`, and read no other row's labels.

    None crosses the end of an episode: one that would is padded and masked. A simulator's windows
    lie wholly within the flagged rows; a soft sensor's may run through other rows' inputs.
    Sliding windows start at every row. With `tiled`, each label is scored once.
    """

    def __init__(
        self,
        record: Record,
        rows: np.ndarray,
        framing: Framing,
        scalings: tuple[Scaling, Scaling],
        tiled: bool = False,
    ) -> None:
        self.record, self._framing, self._scalings = record, framing, scalings
        self._scored = rows & record.labelled
        place = _simulator_spans if framing.simulator else _sensor_spans
        # A window runs from `starts`, and scores the rows from `scored_from` to before `ends`.
        self.starts, self._scored_from, self._ends = place(record, rows, framing, tiled)
        self.systems = record.systems[self.starts]
        before = np.concatenate([[0], np.cumsum(self._scored)])
        self.label_counts = before[self._ends] - before[self._scored_from]
        self.steps = int((self._ends - self.starts).max(initial=1 + framing.simulator)) - framing.simulator

    def __len__(self) -> int:
        return len(self.starts)

    def columns(self, weights: np.ndarray | None = None) -> list[_Column]:
        """First rows, inputs and targets, standardised; and the mask, times each system's weight."""

        def mask(windows: np.ndarray) -> np.ndarray:
            return self.mask(windows) * (1 if weights is None else weights[self.systems[windows], None, None])

        return [_Column(len(self), gather) for gather in (self.first, self.inputs, self.targets, mask)]

    def first(self, windows: np.ndarray) -> np.ndarray:
        """A simulator's first state, or a soft sensor's first inputs."""
        simulator = self._framing.simulator
        values = self.record.targets if simulator else self.record.inputs
        return self._scalings[simulator].apply(values[self.starts[windows]])

    def inputs(self, windows: np.ndarray) -> np.ndarray:
        return self._scalings[0].apply(self.record.inputs.take(self._rows(windows, 0), 0))

    def targets(self, windows: np.ndarray) -> np.ndarray:
        return self._scalings[1].apply(self.record.targets.take(self.rows(windows), 0))

    def mask(self, windows: np.ndarray) -> np.ndarray:
        rows = self.rows(windows)
        unpadded = self.starts[windows, None] + self._framing.simulator + np.arange(self.steps)
        scored = (unpadded == rows) & (rows >= self._scored_from[windows, None]) & self._scored[rows]
        return (scored[..., None] & ~np.isnan(self.record.targets.take(rows, 0))).astype(np.float32)

    def rows(self, windows: np.ndarray) -> np.ndarray:
        """The row that each step predicts."""
        return self._rows(windows, self._framing.simulator)

    def _rows(self, windows: np.ndarray, shift: int) -> np.ndarray:
        rows = self.starts[windows, None] + shift + np.arange(self.steps)
        return np.minimum(rows, self._ends[windows, None] - 1)


Spans = tuple[np.ndarray, np.ndarray, np.ndarray]


def _sensor_spans(record: Record, rows: np.ndarray, framing: Framing, tiled: bool) -> Spans:
    scored = rows & record.labelled
    if tiled:
        labels = np.flatnonzero(scored)
        limits = record.bounds[record.episode_of(labels) + 1]
        firsts = labels[_hops(labels, np.minimum(labels + framing.length, limits))]
    else:
        # Windows may begin up to length - 1 rows before a label, so that every label is scored as often.
        ahead = np.concatenate([[0], np.cumsum(scored), np.full(framing.length, scored.sum())])
        firsts = np.flatnonzero(ahead[framing.length :][: len(record)] > ahead[: len(record)])
    episodes = record.episode_of(firsts)
    ends = np.minimum(firsts + framing.length, record.bounds[episodes + 1])
    # At the start of an episode there is nothing to warm up on, as in prediction.
    starts = np.maximum(firsts - framing.warmup, record.bounds[episodes])
    before = np.concatenate([[0], np.cumsum(scored)])
    useful = before[ends] > before[firsts]
    return starts[useful], firsts[useful], ends[useful]


def _simulator_spans(record: Record, rows: np.ndarray, framing: Framing, tiled: bool) -> Spans:
    edges = np.union1d(np.flatnonzero(np.diff(rows)) + 1, record.bounds)
    starts = np.flatnonzero(rows & ~np.isnan(record.targets).any(1))
    pieces = np.searchsorted(edges, starts, "right")
    ends = np.minimum(starts + 1 + framing.length, edges[pieces])
    if tiled:
        kept = _hops(starts, np.maximum(ends - 1, starts + 1))
    else:  # a short window only where the stretch has room for no other
        kept = (ends - starts > framing.length) | (np.diff(pieces, prepend=-1) > 0)
    starts, ends = starts[kept], ends[kept]
    before = np.concatenate([[0], np.cumsum(record.labelled)])
    useful = before[ends] > before[starts + 1]
    return starts[useful], starts[useful] + 1, ends[useful]


def _hops(positions: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Indices into ascending `positions`: the first, then each next one that the last does not `reach`."""
    following, hops = np.searchsorted(positions, reach), [0]
    while hops[-1] < len(positions):
        hops.append(int(following[hops[-1]]))
    return np.array(hops[:-1], np.intp)
