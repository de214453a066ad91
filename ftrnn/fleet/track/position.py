"""How far a system's logs have been read, so that the next log goes on from there."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ftrnn.data.columns import counted, find_columns
from ftrnn.data.episodes import Episode
from ftrnn.data.layout import Layout
from ftrnn.data.stamps import seconds_of, stamps_of
from ftrnn.data.timing import LONGEST_BRIDGE
from ftrnn.errors import DataWarning, InputError
from ftrnn.fleet.model.bookmarks import short_digest

_MOST_DIGESTS = 100
_UNIX_FROM = 1e8  # seconds; earlier stamps are a stopwatch's, or dates without a year


@dataclass(frozen=True)
class Unseen:
    """The rows of a table that are new."""

    table: pd.DataFrame
    rows: np.ndarray  # their positions in the given table
    times: np.ndarray  # as `seconds_of` gives them; NaN without stamps
    style: str  # how the stamps are written, for `written`
    extends: bool  # the given table begins with the last one that was read
    digest: tuple[int, int]  # the given table's length and its digest

    @property
    def is_dated(self) -> bool:
        return _are_dates(self.times, self.style)


@dataclass(frozen=True)
class Position:
    """Dated rows are known by their stamps. Others are known as a log that repeats or extends one."""

    rows: int = 0
    date: float = -np.inf  # the latest
    digests: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))  # of the logs without dates
    style: str = ""
    # Of the last step of the last episode:
    time: float = np.nan
    clock: int = -1
    recording: str | None = None
    inputs: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def unseen(self, table: pd.DataFrame, layout: Layout, name: str) -> Unseen:
        source, times, style = table.attrs.get("source", name), np.full(len(table), np.nan), ""
        if layout.time_column is not None:
            stamps = stamps_of(table, layout.time_column, source, layout.cells)
            times, style = seconds_of(stamps), _style(stamps, layout)
        columns = list(find_columns(table.columns, [*layout.logged, *layout.outputs], source).values())
        seen, digest, extends = ~(times > self.date), 0, False
        if not _are_dates(times, style):
            hashes = pd.util.hash_pandas_object(table.iloc[:, columns], index=False).to_numpy()
            known = [
                int(n)
                for n, x in self.digests
                if n <= len(table) and short_digest([hashes[: int(n)].tobytes()]) == x
            ]
            seen, digest = np.arange(len(table)) < max(known, default=0), short_digest([hashes.tobytes()])
            extends = bool(known) and max(known) == self.digests[-1, 0]
        elif not self.rows:
            seen[:] = False
        rows = np.flatnonzero(~seen)
        new = table.iloc[rows] if seen.any() else table
        return Unseen(new, rows, times[rows], style, extends, (len(table), digest))

    def held(self, new: Unseen, layout: Layout) -> pd.DataFrame:
        """The new rows. Where the first lacks an input, the last value is held, as within one log."""
        table, first = new.table, int(np.argmin(np.nan_to_num(new.times, nan=np.inf)))
        if self._missing_steps(new.times[first], new.extends, layout) is None:
            return table
        for name, at in find_columns(table.columns, layout.logged, "the log").items():
            if name not in layout.sum and pd.isna(table.iat[first, at]):
                column = table.iloc[:, at].astype(object)
                column.iloc[first] = self.inputs[layout.inputs.index(name)]
                table = table.copy(deep=False)
                table.isetitem(at, column.infer_objects())
        return table

    def continued(self, episode: Episode, extends: bool, layout: Layout) -> Episode | None:
        """With the steps since the last, if it goes on from there."""
        missing = self._missing_steps(episode.times[0], extends, layout)
        if missing is None or episode.recording != self.recording:
            return None
        bridge = layout.bridge(self.inputs, self.time, missing)
        return replace(
            episode,
            inputs=np.vstack([bridge, episode.inputs]),
            outputs=np.pad(episode.outputs, ((missing, 0), (0, 0)), constant_values=np.nan),
            steps=episode.steps + missing,
        )

    def after(self, episode: Episode, first_clock: int) -> "Position":
        last = {"time": episode.times[-1], "recording": episode.recording, "inputs": episode.inputs[-1]}
        return replace(self, clock=first_clock + len(episode) - 1, **last)  # type: ignore[arg-type]

    def past(self, new: Unseen) -> "Position":
        """Once those rows have been read."""
        moved = replace(self, rows=self.rows + len(new.rows), style=new.style)
        if new.is_dated:
            return replace(moved, date=max(self.date, np.fmax.reduce(new.times)))
        return replace(moved, digests=np.vstack([self.digests, new.digest])[-_MOST_DIGESTS:])

    def check_style(self, new: Unseen, name: str) -> None:
        def kind(style: str) -> tuple[str, bool]:
            return style.partition(" ")[0], " " in style

        if self.rows and kind(new.style) != kind(self.style):
            raise InputError(
                f"the stamps of {name} are {new.style or 'missing'}, but those in the state file are "
                f"{self.style or 'missing'}. Write them as before, or start a new state file."
            )

    def _missing_steps(self, time: float, extends: bool, layout: Layout) -> int | None:
        if self.clock < 0 or not (layout.period and time > self.time):
            return 0 if extends and self.clock >= 0 and np.isnan(time) else None
        missing = round((time - self.time) / layout.period) - 1
        return max(missing, 0) if missing <= LONGEST_BRIDGE else None


def warn_of_seen(skipped: Sequence[int]) -> None:
    """One warning for the whole fleet, from each system's number."""
    if total := sum(skipped):
        systems = counted(sum(map(bool, skipped)), "system")
        message = f"passed over {counted(total, 'row')} of {systems}, which the state file is past already."
        warnings.warn(message, DataWarning, stacklevel=3)


def _are_dates(times: np.ndarray, style: str) -> bool:
    return style not in ("", "numbers") and np.fmin.reduce(times, initial=np.inf) > (
        -2e9 if style.startswith("dates") else _UNIX_FROM
    )


def _style(stamps: pd.Series, layout: Layout) -> str:
    if stamps.dtype.kind == "M":
        return "dates" if stamps.dt.tz is None else f"dates in {stamps.dt.tz}"
    return "numbers" if stamps.dtype.kind == "f" else f"counts of {layout.cells.time_unit or 'time'}"


def stamps_from(times: np.ndarray, style: str) -> pd.Index:
    """Undo `seconds_of`."""
    microseconds, (kind, _, detail) = np.round(np.asarray(times, float) * 1e6), style.partition(" ")
    if kind == "dates":
        dates = pd.to_datetime(microseconds, unit="us", utc=bool(detail))
        return dates.tz_convert(detail.removeprefix("in ")) if detail else dates
    if style == "counts of time":
        return pd.to_timedelta(microseconds, "us")
    unit = pd.Timedelta(1, detail.removeprefix("of ").replace("d", "D")).total_seconds() if detail else 1
    return pd.Index(np.asarray(times, float) / (unit or 1e-9))


def written(time: float, style: str) -> str | None:
    if np.isnan(time):
        return None
    [stamp] = stamps_from(np.array([time]), style)
    return f"{stamp:.15g}" if isinstance(stamp, float) else str(stamp)
