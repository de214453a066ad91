"""All that is remembered of a watched system, how new blocks add to it, and how a state file holds it."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ftrnn.fleet.model.system import System
from ftrnn.fleet.track.position import Position
from ftrnn.fleet.track.state_file import Values, fit_digest, prefixed, under
from ftrnn.fleet.track.watch import defaults, detector
from ftrnn.fleet.track.watch.blocks import CLOCK, ROW, SCORES, Blocks, Observed, Steps, part
from ftrnn.fleet.track.watch.changes import Change, Excursion, Moment, split_at, with_excursions
from ftrnn.fleet.track.watch.residuals import Carry, direction_count, first_mode
from ftrnn.fleet.track.watch.scan import Filters

_NESTED = {"position": Position, "carry": Carry, "steps": Steps, "blocks": Blocks}


@dataclass(frozen=True)
class Memory:
    seen: Observed
    dropped: int  # the oldest blocks, which `seen` no longer has
    shared: np.ndarray  # (blocks, outputs, channels, 2): of the siblings. It has only the judged blocks.
    evidence: np.ndarray  # (blocks, outputs)
    filters: Filters  # with the outputs as a first axis
    changes: list[Change]
    excursions: list[Excursion]
    fit: str  # a digest of the system's own parameters

    @classmethod
    def new(cls, system: System, seen: Observed) -> "Memory":
        outputs, count = len(system.layout.outputs), direction_count(system) + 1
        filters = Filters(*(np.array([x] * outputs) for x in detector.new_filters(count)))
        return cls(
            seen,
            0,
            np.zeros((0, outputs, count, 2)),
            np.zeros((0, outputs)),
            filters,
            [],
            [],
            fit_digest(system),
        )

    @property
    def count(self) -> int:
        return self.dropped + len(self.shared)

    def threshold(self, numbers: np.ndarray, false_alarms: float) -> np.ndarray:
        return detector.thresholds(numbers, self.shared.shape[1] * self.shared.shape[2], false_alarms)

    def judged(self, system: System, shared: np.ndarray, false_alarms: float) -> "Memory":
        """With the blocks of `seen` that are new, of which the siblings share this."""
        seen, start, fit = self.seen, len(self.shared), fit_digest(system)
        changes = [replace(x, acknowledged=x.acknowledged or fit != self.fit) for x in self.changes]
        found = replace(
            self,
            shared=np.concatenate([self.shared, shared]),
            evidence=np.concatenate([self.evidence, np.zeros(shared.shape[:2])]),
            filters=Filters(*(x.copy() for x in self.filters)),
            changes=changes,
            excursions=with_excursions(self.excursions, seen, start, self.dropped),
            fit=fit,
        )
        limits = self.threshold(np.arange(self.dropped, found.count), false_alarms)
        for output in range(shared.shape[1]) if len(shared) else ():
            found._scan(system, output, start, limits)
        changes.sort(key=lambda x: (x.first, x.output))
        return found

    def _scan(self, system: System, output: int, start: int, limits: np.ndarray) -> None:
        """Moves that output's filters, evidence and changes on, in place."""
        seen, dropped, changes = self.seen, self.dropped, self.changes
        sums, shared, evidence = (
            seen.blocks.sums[:, output],
            self.shared[:, output],
            self.evidence[:, output].copy(),
        )
        series = detector.series_of(system, seen.blocks, shared, output, dropped, limits)
        at = next((at for at, x in enumerate(changes) if x.output == output and x.end is None), -1)
        filters, watched = (
            Filters(*(x[output] for x in self.filters)),
            None if at < 0 else changes[at].watched,
        )
        for step in detector.steps_in(series, filters, watched, start, evidence):
            last, first = (Moment.of(x, seen) for x in split_at(seen, output, step))
            number = dropped + step.onset
            if step.channel is None:
                ended = replace(
                    changes[at], end=number, until=max(last, changes[at].since, key=lambda x: x.row)
                )
                changes[at] = ended.completed(sums, shared, dropped, number)
            else:
                at = len(changes)
                is_pooled = first_mode(system) <= step.channel < direction_count(system)
                found = Change(
                    output, step.channel, is_pooled, number, first, evidence[step.found], number + 1
                )
                changes.append(
                    replace(found, constants=len(system.constants), own_constants=system.own.shape[2])
                )
        self.evidence[:, output] = evidence

    def listed(self) -> list[Change]:
        """With their sums so far, and as one where one goes on as the next."""
        found: list[Change] = []
        latest: dict[int, int] = {}
        for change in self.changes:
            if change.end is None:
                change = change.completed(*self._of_output(change.output), self.dropped, self.count)
            if (at := latest.get(change.output)) is not None and found[at].goes_on_as(change):
                found[at] = found[at].with_later(change)
            elif change.blocks:
                latest[change.output] = len(found)
                found.append(change)
        # Every output finds a change of a mode. It is listed under the one that shows it most.
        pooled = sorted((x for x in found if x.is_pooled), key=lambda x: np.asarray(x.sums)[SCORES])
        shown = {x.first: x for x in pooled}
        return [x for x in found if not x.is_pooled or x is shown[x.first]]

    def _of_output(self, output: int) -> tuple[np.ndarray, np.ndarray]:
        return self.seen.blocks.sums[:, output], self.shared[:, output]

    def trimmed(self) -> "Memory":
        """Without what no later block can depend on, so that a state file stops growing."""
        seen, cut = self.seen, max(len(self.shared) - defaults.KEPT_BLOCKS, 0)
        changes = [
            x if x.end is not None else x.summed(*self._of_output(x.output), self.dropped, self.dropped + cut)
            for x in self.changes
        ]
        blocks = part(seen.blocks, slice(cut, None))
        recent = (
            blocks.places[-defaults.DATED_BLOCKS - 1 :, CLOCK].min(initial=np.inf) if self.count else -np.inf
        )
        ended = sum(first <= blocks.places[:1, ROW].sum() for first, _ in seen.recordings)
        seen = replace(
            seen,
            blocks=blocks,
            steps=part(seen.steps, seen.steps.places[:, CLOCK] >= recent),
            recordings=seen.recordings[max(ended - 1, 0) :],
        )
        kept: dict[str, Any] = {"shared": self.shared[cut:], "evidence": self.evidence[cut:]}
        return replace(self, seen=seen, dropped=self.dropped + cut, changes=changes, **kept)

    def to_values(self) -> Values:
        values = _fields(self) | prefixed("filters", _fields(self.filters))
        del values["filters"], values["seen"]
        for name, value in _fields(self.seen).items():
            values |= prefixed(name, _fields(value)) if name in _NESTED else {f"seen/{name}": value}
        for name in ("changes", "excursions"):
            values[name] = [{key: _plain(x) for key, x in _fields(one).items()} for one in values[name]]
        return values

    @classmethod
    def from_values(cls, values: Values) -> "Memory":
        nested = {name: kind(**under(name, values)) for name, kind in _NESTED.items()}
        seen = replace(Observed(**nested, **under("seen", values)), skipped=0)
        filters = Filters(**under("filters", values))
        # Compiled code checks no index.
        outputs, channels = values["shared"].shape[1:3]
        like = detector.new_filters(channels)
        if [x.shape for x in filters] != [(outputs, *x.shape) for x in like]:
            raise ValueError("its filters have other shapes")
        changes = [Change(**_restored(x)) for x in values["changes"]]
        excursions = [Excursion(**_restored(x)) for x in values["excursions"]]
        arrays = values["shared"], values["evidence"]
        return cls(seen, values["dropped"], *arrays, filters, changes, excursions, values["fit"])


def _fields(record: Any) -> Values:
    return (
        record._asdict()
        if hasattr(record, "_asdict")
        else {x.name: getattr(record, x.name) for x in fields(record)}
    )


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _restored(values: Values) -> Values:
    moments = {key: Moment(*values[key]) for key in ("since", "until") if values[key] is not None}
    return values | moments | {key: np.array(values[key]) for key in ("sums", "values") if key in values}
