"""Say whether a system still behaves like its model, and if not, since when and by how much."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ftrnn.data.columns import find_columns
from ftrnn.data.span import Span
from ftrnn.errors import InputError
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.free_run import warn_of_cold_start
from ftrnn.fleet.model.system import System
from ftrnn.fleet.track.alarms import Detector
from ftrnn.fleet.track.residuals import Residuals


@dataclass(frozen=True)
class Monitoring:
    """What an estimator's ``monitor`` found.

    Parameters
    ----------
    table
        A row for each system, the worst first. The manual's page on service explains the columns.
    blocks
        For `ftrnn.plots.monitoring`. For each system and block of labels of the output that `table` names:
        its first ``row``, the ``ratio`` of its error to the expected one, the ``evidence`` as a share of
        the threshold, and whether it had inputs ``outside`` the range.
    """

    table: pd.DataFrame
    blocks: pd.DataFrame


def ranked(found: dict[str, tuple[dict[str, Any], pd.DataFrame]]) -> Monitoring:
    """From what `examine` gives for each system."""
    table = pd.DataFrame([x for x, _ in found.values()], pd.Index(found, name="system"))
    table = table.astype({"since": "Int64", "until": "Int64"})
    blocks = pd.concat({name: x for name, (_, x) in found.items()}, names=["system", "block"])
    return Monitoring(table.sort_values(["alarm", "ratio"], ascending=False, kind="stable"), blocks)


@dataclass(frozen=True)
class _Watch:
    """One channel's evidence."""

    channel: int
    spans: np.ndarray  # (blocks, 2): the first and the last step of each
    misfits: np.ndarray
    evidence: np.ndarray  # as a share of the threshold

    @property
    def strength(self) -> float:
        """Above 1 it is an alarm. Evidence that has faded again counts for less."""
        return float(max(self.evidence[-1:].sum(), defaults.FADED_EVIDENCE * self.evidence.max(initial=0)))


def examine(
    system: System, tables: Sequence[pd.DataFrame], false_alarms: float, judged: Span
) -> tuple[dict[str, Any], pd.DataFrame]:
    """A row of `Monitoring.table`, and the system's blocks. Only rows within the range can raise an alarm."""
    model, outputs = system.model, system.layout.outputs
    detector = Detector.of(model.noise_model.usual if model.noise_model else np.zeros(0), len(outputs))
    channels = range(detector.usual.shape[1])
    residuals = Residuals.of(system, tables, (len(channels) - len(outputs)) // 2)
    counts = np.concatenate([judged.holds(table, system.layout) for table in tables])[residuals.rows]
    outside, known = (
        np.asarray(residuals.outside.any(1)),
        system.facts.labels // defaults.ALARM_BLOCK,
    )
    whole = [residuals.misfits(at, np.ones_like(outside)) for at in channels]
    is_blind = not any(len(spans) for spans, _ in whole[: len(outputs)])
    if residuals.unsettled > (~np.isnan(residuals.errors)).any(1).sum():
        source = tables[0].attrs.get("source", f"the log of {system.name}")
        warn_of_cold_start(model.settling, source, " Those are not judged.")
    elif is_blind:
        raise InputError(f"too few rows: monitor needs {defaults.ALARM_BLOCK} labels after the warm-up.")
    thresholds = [
        detector.threshold(at, max(len(whole[at][0]), 1), known, false_alarms / len(channels))
        for at in channels
    ]

    def strongest(series: list[tuple[np.ndarray, np.ndarray]]) -> _Watch:
        found = (_Watch(at, *x, detector.evidence(x[1], at) / thresholds[at]) for at, x in enumerate(series))
        return max(found, key=lambda x: (x.strength, len(x.spans)))

    within, anywhere = strongest([residuals.misfits(at, ~outside) for at in channels]), strongest(whole)
    alarm, span = within.strength > 1, slice(0, len(outside))
    if (shown := within if alarm else anywhere).strength > 1:
        first, last = detector.change(shown.misfits, shown.channel)
        start, end = shown.spans[first]
        if shown.channel < len(outputs):
            # A block may straddle the change, so its first label that is nearer the new size than the old.
            halfway = (detector.usual[:, shown.channel].mean() + shown.misfits[first : last + 1].mean()) / 2
            start += np.argmax(residuals.scores[start : end + 1, shown.channel] ** 2 > np.exp(halfway))
        span = slice(start, shown.spans[last, 1] + 1)
    sizes = residuals.sizes(span)
    output = (
        shown.channel
        if shown.strength > 1 and shown.channel < len(outputs)
        else int(sizes["ratio"].fillna(-1).argmax())
    )
    since, until = (int(residuals.rows[x]) if alarm else None for x in (span.start, span.stop - 1))
    unjudged = (
        anywhere.strength > 1 or not len(within.spans) or outside[counts].mean() > defaults.MUCH_OUTSIDE
    )
    record = {
        "alarm": alarm,
        "since": since,
        "until": until,
        **_whereabouts(model, tables, since),
        "verdict": "changed"
        if alarm
        else "no data"
        if is_blind
        else "new inputs"
        if unjudged
        else "as usual",
        "output": outputs[output],
        **sizes.iloc[output],
        "evidence": within.strength,
        "outside": float(outside[counts].mean()),
        "inputs": ", ".join(np.array(model.layout.inputs, str)[residuals.outside[counts].any(0)]),
    }
    steps = residuals.blocks(output, np.ones_like(outside))
    blocks = {
        "row": residuals.rows[steps[:, 0]],
        "ratio": np.hypot.reduce(residuals.scores[steps, output], 1) / np.sqrt(defaults.ALARM_BLOCK),
        "evidence": np.append(0, within.evidence)[np.searchsorted(within.spans[:, 1], steps[:, -1], "right")],
        "outside": outside[steps].any(1),
    }
    return record, pd.DataFrame(blocks)


def _whereabouts(model: Model, tables: Sequence[pd.DataFrame], row: int | None) -> dict[str, str | None]:
    """The row's episode and stamp, as its log has them, if the model has such columns."""
    ends, found = np.cumsum([len(x) for x in tables]), {}
    at = int(np.searchsorted(ends, row or 0, "right"))
    table, place = tables[at], (row or 0) - ends[at]
    for role, column in (("episode", model.layout.episode_column), ("time", model.layout.time_column)):
        if column is not None:
            where = find_columns(table.columns, [column], "the log")
            values = table.iloc[:, where[column]].array if where else table.index
            found[role] = (
                str(values[place]) if row is not None and (where or table.index.name == column) else None
            )
    return found
