"""What is said of one watched system: its verdict, its changes in words, its trends and its series."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ftrnn.fleet.model.system import System
from ftrnn.fleet.track.position import written
from ftrnn.fleet.track.watch import defaults, detector
from ftrnn.fleet.track.watch.blocks import (
    CLOCK,
    LABELS,
    LOGGED,
    LOGGED_SQUARES,
    MEASURED,
    ROW,
    SCORES,
    SQUARES,
    TIME,
    VARIANCES,
    block_steps,
)
from ftrnn.fleet.track.watch.changes import Change, Moment, sizes
from ftrnn.fleet.track.watch.detector import SIZE, channels
from ftrnn.fleet.track.watch.memory import Memory
from ftrnn.fleet.track.watch.residuals import GAIN, OFFSET, mode_count
from ftrnn.fleet.track.watch.scan import COUNT, SCALE

VERDICTS = "changed", "no data", "new inputs", "as usual"  # the worst first
RANGE, SILENCE = "range", "no readings"
_TREND_POINTS = 30

Record = dict[str, Any]
Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Findings:
    system: System
    memory: Memory
    false_alarms: float
    now: float  # the date up to which readings are due

    @cached_property
    def kinds(self) -> list[str]:
        """Of the channels."""
        inputs = [f"gain of {name}" for name in self.system.layout.logged]
        modes = [f"dynamics {at + 1}" for at in range(mode_count(self.system))]
        modes = [f"constant {name}" for name in self.system.constants] or modes
        return ["offset", "gain", *inputs, *modes, "error size"]

    @cached_property
    def _changes(self) -> list[Change]:
        return self.memory.listed()

    @cached_property
    def _alarming(self) -> list[Change]:
        """An alarm stands until its change is over, and the system has been fitted again."""
        return [x for x in self._changes if x.end is None or not x.acknowledged]

    @cached_property
    def _worst(self) -> Change | None:
        return max(self._alarming, key=lambda x: np.asarray(x.sums)[SCORES], default=None)

    @cached_property
    def _silent(self) -> list[int]:
        """The outputs whose readings have stopped, or have not been judged at all."""
        seen, layout = self.memory.seen, self.system.layout
        labels, found = seen.totals[:, LABELS], []
        judged = seen.blocks.sums[..., LABELS].sum(0)
        for output, last in enumerate(seen.readings):
            if np.isfinite(self.now) and layout.period:
                gap, steps = (self.now - last[TIME]) / layout.period, seen.outside[0]
            else:
                gap, steps = seen.position.rows - 1 - last[ROW], seen.position.rows
            usual = defaults.SILENCE * steps / max(labels[output], 1)
            if not judged[output] or gap >= max(usual, block_steps(layout) - 0.5):
                found.append(output)
        return found

    @cached_property
    def _output(self) -> int:
        if self._worst is not None:
            return self._worst.output
        return self._silent[0] if self._silent else int(_errors(self.memory.seen.totals)["ratio"].argmax())

    def record(self) -> Record:
        """A row of `Monitoring.table`."""
        seen, layout, worst, output = self.memory.seen, self.system.layout, self._worst, self._output
        outside = seen.outside[1] / max(seen.outside[0], 1)
        changes = self.changes
        is_outside = outside > defaults.MUCH_OUTSIDE or any(
            x["kind"] == RANGE and x["ongoing"] for x in changes
        )
        verdict = VERDICTS[[worst is not None, bool(self._silent), is_outside, True].index(True)]
        shown = self._described(worst) if worst else {}
        start = self._described(self._earliest_with(worst)) if worst else {}
        detectable = self._detectable(output)
        return {
            "alarm": worst is not None,
            "since": start.get("since"),
            "until": shown.get("until"),
            **{key: start.get(key) for key in ("episode", "time") if getattr(layout, f"{key}_column")},
            "verdict": verdict,
            "output": layout.outputs[output],
            **_errors(np.asarray(worst.sums) if worst else seen.totals[output]),
            "evidence": worst.evidence if worst else self._evidence,
            "outside": outside,
            "inputs": ", ".join(name for name, x in zip(layout.inputs, seen.outside[2:], strict=True) if x),
            "kind": shown.get("kind"),
            "size": shown.get("size", np.nan),
            "detectable": detectable[OFFSET],
            "detectable_gain": detectable[GAIN],
        }

    def _earliest_with(self, change: Change) -> Change:
        """A fault may show in other outputs first."""
        for other in reversed(self._alarming):
            if other.first < change.first and (other.end is None or other.end > change.first):
                change = other
        return change

    @property
    def _evidence(self) -> float:
        """Just after a change has ended, the last block still has that change's."""
        return min(float(self.memory.evidence[-1:].max(initial=0)), 1.0)

    @cached_property
    def changes(self) -> list[Record]:
        """Rows of `Monitoring.changes`, the earliest first."""
        memory, layout = self.memory, self.system.layout
        found = [self._described(x) for x in self._changes]
        for x in (x for x in memory.excursions if x.blocks > 1):
            name, ongoing = layout.inputs[x.input], x.end == memory.count
            text = f"{name} lies up to {abs(x.excess):.3g} {'above' if x.excess > 0 else 'below'} its range"
            found.append(self._entry(x.since, x.until, ongoing, name, RANGE, x.excess, text))
        for output in self._silent:
            name, last = layout.outputs[output], memory.seen.readings[output]
            if memory.seen.blocks.sums[:, output, LABELS].any():
                since = Moment.of(last + np.array([1, 1, layout.period or 0, 0]), memory.seen)
                text = f"{name} has had no reading that could be judged"
                found.append(self._entry(since, self._latest, True, name, SILENCE, np.nan, text))
        return sorted(found, key=lambda x: x["since"])

    @property
    def _latest(self) -> Moment:
        position = self.memory.seen.position
        return Moment(position.rows - 1, float(np.fmax(position.time, self.now)), position.recording)

    def _described(self, change: Change) -> Record:
        name, kind, size = self.system.layout.outputs[change.output], change.kind, change.size
        amount = f"{size:+.3g}" if kind == OFFSET or "dynamics" in self.kinds[kind][:8] else f"{size:+.0%}"
        text = f"{name}: {self.kinds[kind]} {amount.replace('%', ' %')}"
        until = change.until or Moment.of(self.memory.seen.readings[change.output], self.memory.seen)
        found = self._entry(change.since, until, change.end is None, name, self.kinds[kind], size, text)
        error = self._error_bars(change.output, np.asarray(change.sums), np.array(change.blocks))[kind]
        text = found["text"] + ", with the whole fleet" * change.is_shared
        if change.constants and (others := change.causes[1:]):
            text += f" (or else {', '.join(self.kinds[x] for x in others)})"
        return found | {"error": error, "fleet": change.is_shared, "text": text}

    def _entry(
        self, since: Moment, until: Moment, ongoing: bool, column: str, kind: str, size: float, text: str
    ) -> Record:
        style, layout = self.memory.seen.position.style, self.system.layout
        ends = [written(x.time, style) if style else None for x in (since, until)]
        first, last = (
            time.removesuffix(" 00:00:00") if time else f"row {x.row}"
            for time, x in zip(ends, (since, until), strict=True)
        )
        return {
            "since": since.row,
            "until": max(until.row, since.row),
            **({"episode": since.episode} if layout.episode_column else {}),
            **({"time": ends[0], "until_time": ends[1]} if layout.time_column else {}),
            "ongoing": ongoing,
            "output": column,
            "kind": kind,
            "size": size,
            "error": np.nan,
            "fleet": False,
            "text": f"{text} since {first}" if ongoing else f"{text} from {first} to {last}",
        }

    def _error_bars(self, output: int, sums: np.ndarray, blocks: np.ndarray) -> np.ndarray:
        """(..., channels): the standard errors of the `sizes` of sums over so many blocks."""
        with np.errstate(all="ignore"):
            variance = detector.mean_variance(blocks[..., None], sums[..., LABELS, None])
            found = (
                np.sqrt(variance * self.memory.filters.statistics[output, 0, :, SCALE]) / channels(sums)[1]
            )
        found[..., SIZE] *= 1 + sizes(sums)[..., SIZE]
        return np.where(np.isfinite(found), found, np.nan)

    def _detectable(self, output: int) -> np.ndarray:
        """(channels,): a step of this size, from now on, would soon reach the threshold."""
        memory = self.memory
        sums = memory.seen.blocks.sums[-defaults.KEPT_BLOCKS :, output]
        if output in self._silent or not (blocks := int(np.count_nonzero(sums[:, LABELS]))):
            return np.full(len(self.kinds), np.nan)
        statistics = memory.filters.statistics[output]
        threshold = memory.threshold(np.array(memory.count), self.false_alarms)
        weight, scale = defaults.PRIOR_BLOCKS + statistics[..., COUNT], statistics[..., SCALE]
        views = 1 + np.isfinite(memory.shared[-1, output]).any()
        student = np.sqrt(scale * weight * np.expm1(threshold**2 / weight))[:views].min(0)
        step = detector.step_error(sums[:, LABELS].sum() / blocks, blocks)
        with np.errstate(divide="ignore"):
            return student * step / channels(sums.sum(0))[1]

    def blocks(self) -> Columns:
        """Rows of `Monitoring.blocks`."""
        blocks, output = self.memory.seen.blocks, self._output
        read = blocks.sums[:, output, LABELS] > 0
        return {
            "row": blocks.places[read, ROW].astype(int),
            "ratio": _errors(blocks.sums[read, output])["ratio"],
            "evidence": self.memory.evidence[read].max(1),
            "outside": blocks.excess[read].any(1),
            "time": blocks.places[read, TIME],
        }

    def trends(self) -> list[Columns]:
        """Rows of `Monitoring.trends`, for each output."""
        blocks, found = self.memory.seen.blocks, []
        if not (count := len(blocks.places)):
            return []
        starts = np.arange(0, count, -(-count // _TREND_POINTS))
        middles = blocks.places[(starts + np.append(starts[1:], count)) // 2]
        for output, name in enumerate(self.system.layout.outputs):
            sums = np.add.reduceat(blocks.sums[:, output], starts)
            counts = np.add.reduceat(blocks.sums[:, output, LABELS] > 0, starts, dtype=int)
            values, errors = sizes(sums).T, self._error_bars(output, sums, counts).T
            kinds, points = np.nonzero(np.isfinite(values + errors))
            found.append(
                {
                    "output": np.full(len(kinds), name, object),
                    "kind": np.array(self.kinds, object)[kinds],
                    "row": middles[points, ROW].astype(int),
                    "time": middles[points, TIME],
                    "size": values[kinds, points],
                    "error": errors[kinds, points],
                }
            )
        return found

    def series(self, most: int) -> list[Columns]:
        """Rows of `Monitoring.series`, for each output. Blocks stand in for the steps that are not kept."""
        steps, blocks, found = self.memory.seen.steps, self.memory.seen.blocks, []
        older = blocks.places[:, CLOCK] < steps.places[:, CLOCK].min(initial=np.inf)
        places = np.vstack([(blocks.places[older] + blocks.ends[older]) / 2, steps.places])
        if not len(places):
            return []
        starts = np.arange(0, len(places), -(-len(places) // most))
        middles = places[(starts + np.append(starts[1:], len(places))) // 2]
        for output, name in enumerate(self.system.layout.outputs):
            labels, measured, errors = blocks.sums[older, output][:, [LABELS, MEASURED, LOGGED]].T
            with np.errstate(invalid="ignore"):
                values = np.hstack(
                    [
                        [measured, measured - errors] / labels,
                        [steps.measured[:, output], steps.expected[:, output]],
                    ]
                )
                known = np.isfinite(values)
                means = np.add.reduceat(np.where(known, values, 0), starts, 1) / np.add.reduceat(
                    known, starts, 1, int
                )
            found.append(
                {
                    "output": np.full(len(starts), name, object),
                    "row": middles[:, ROW].astype(int),
                    "time": middles[:, TIME],
                    "measured": means[0],
                    "expected": means[1],
                }
            )
        return found


def _errors(sums: np.ndarray) -> Columns:
    with np.errstate(all="ignore"):
        return {
            "ratio": np.sqrt(sums[..., SQUARES] / sums[..., VARIANCES]),
            "rmse": np.sqrt(sums[..., LOGGED_SQUARES] / sums[..., LABELS]),
            "bias": sums[..., LOGGED] / sums[..., LABELS],
        }
