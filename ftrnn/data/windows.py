"""Windows on a record. They are only start rows until a batch is drawn, so they cost no copy of the data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ftrnn.data.record import Record

Spans = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Frame:
    """A window predicts `length` rows after `warmup` unscored ones."""

    length: int
    warmup: int = 0


class Windows(ABC):
    """The windows that score labels of the flagged `rows`, and read no other row's labels.

    None crosses the end of an episode: one that would is padded and masked. Sliding windows start at
    every row. With `tiled`, each label is scored once. Values are in the log's units.
    """

    _LEAD: int  # the rows from a step's inputs to the outputs that it predicts

    def __init__(self, record: Record, rows: np.ndarray, frame: Frame, tiled: bool = False) -> None:
        self.record, self._scored = record, rows & record.labelled
        # A window runs from `starts`, and scores the rows from `scored_from` to before `ends`.
        self.starts, self._scored_from, self._ends = self._spans(record, rows, frame, tiled)
        self.systems = record.systems[self.starts]
        self.label_counts = self.count(self._scored)
        self.steps = int((self._ends - self.starts).max(initial=1 + self._LEAD)) - self._LEAD

    def __len__(self) -> int:
        return len(self.starts)

    def count(self, rows: np.ndarray) -> np.ndarray:
        """How many of the flagged rows each window scores."""
        before = np.concatenate([[0], np.cumsum(rows & self._scored)])
        return before[self._ends] - before[self._scored_from]

    @abstractmethod
    def first(self, windows: np.ndarray) -> np.ndarray:
        """What the network's first state is made from."""

    def inputs(self, windows: np.ndarray) -> np.ndarray:
        return self.record.inputs.take(self._rows(windows, 0), 0)

    def outputs(self, windows: np.ndarray) -> np.ndarray:
        return self.record.outputs.take(self.rows(windows), 0)

    def mask(self, windows: np.ndarray) -> np.ndarray:
        rows = self.rows(windows)
        unpadded = self.starts[windows, None] + self._LEAD + np.arange(self.steps)
        scored = (unpadded == rows) & (rows >= self._scored_from[windows, None]) & self._scored[rows]
        return (scored[..., None] & ~np.isnan(self.record.outputs.take(rows, 0))).astype(np.float32)

    def rows(self, windows: np.ndarray) -> np.ndarray:
        """The row that each step predicts."""
        return self._rows(windows, self._LEAD)

    def _rows(self, windows: np.ndarray, shift: int) -> np.ndarray:
        rows = self.starts[windows, None] + shift + np.arange(self.steps)
        return np.minimum(rows, self._ends[windows, None] - 1)

    @staticmethod
    @abstractmethod
    def _spans(record: Record, rows: np.ndarray, frame: Frame, tiled: bool) -> Spans: ...


class SensorWindows(Windows):
    """They start from their first inputs, and may run through the inputs of rows that are not flagged."""

    _LEAD = 0

    def first(self, windows: np.ndarray) -> np.ndarray:
        return self.record.inputs[self.starts[windows]]

    @staticmethod
    def _spans(record: Record, rows: np.ndarray, frame: Frame, tiled: bool) -> Spans:
        scored = rows & record.labelled
        if tiled:
            labels = np.flatnonzero(scored)
            limits = record.bounds[record.episode_of(labels) + 1]
            firsts = labels[_hops(labels, np.minimum(labels + frame.length, limits))]
        else:
            # Windows may begin up to length - 1 rows before a label, so that every label is scored as often.
            ahead = np.concatenate([[0], np.cumsum(scored), np.full(frame.length, scored.sum())])
            firsts = np.flatnonzero(ahead[frame.length :][: len(record)] > ahead[: len(record)])
        episodes = record.episode_of(firsts)
        ends = np.minimum(firsts + frame.length, record.bounds[episodes + 1])
        # At the start of an episode there is nothing to warm up on, as in prediction.
        starts = np.maximum(firsts - frame.warmup, record.bounds[episodes])
        before = np.concatenate([[0], np.cumsum(scored)])
        useful = before[ends] > before[firsts]
        return starts[useful], firsts[useful], ends[useful]


class RecordingWindows(SensorWindows):
    """For a model whose start is that of a recording: each runs from there, or else from far back."""

    @staticmethod
    def _spans(record: Record, rows: np.ndarray, frame: Frame, tiled: bool) -> Spans:
        return SensorWindows._spans(record, rows, Frame(frame.length, frame.length), tiled=True)


class SimulatorWindows(Windows):
    """They start from a logged state, and lie wholly within the flagged rows."""

    _LEAD = 1

    def first(self, windows: np.ndarray) -> np.ndarray:
        return self.record.outputs[self.starts[windows]]

    @staticmethod
    def _spans(record: Record, rows: np.ndarray, frame: Frame, tiled: bool) -> Spans:
        edges = np.union1d(np.flatnonzero(np.diff(rows)) + 1, record.bounds)
        starts = np.flatnonzero(rows & ~np.isnan(record.outputs).any(1))
        pieces = np.searchsorted(edges, starts, "right")
        ends = np.minimum(starts + 1 + frame.length, edges[pieces])
        if tiled:
            kept = _hops(starts, np.maximum(ends - 1, starts + 1))
        else:  # a short window only where the stretch has room for no other
            kept = (ends - starts > frame.length) | (np.diff(pieces, prepend=-1) > 0)
        starts, ends = starts[kept], ends[kept]
        before = np.concatenate([[0], np.cumsum(record.labelled)])
        useful = before[ends] > before[starts + 1]
        return starts[useful], starts[useful] + 1, ends[useful]


class SettlingWindows(SimulatorWindows):
    """For a simulator that guesses some states. Each has a warm-up, of at most half of its steps."""

    @staticmethod
    def _spans(record: Record, rows: np.ndarray, frame: Frame, tiled: bool) -> Spans:
        starts, firsts, ends = SimulatorWindows._spans(record, rows, frame, tiled)
        later = firsts + np.minimum(frame.warmup, (ends - firsts) // 2)
        before = np.concatenate([[0], np.cumsum(record.labelled)])
        return starts, np.where(before[ends] > before[later], later, firsts), ends


def _hops(positions: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Indices into ascending `positions`: the first, then each next one that the last does not `reach`."""
    following, hops = np.searchsorted(positions, reach), [0]
    while hops[-1] < len(positions):
        hops.append(int(following[hops[-1]]))
    return np.array(hops[:-1], np.intp)
