"""Say whether each system still behaves like its model, and if not, what changed, when and by how much."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ftrnn.data.columns import listed
from ftrnn.data.display import as_html
from ftrnn.data.span import Span
from ftrnn.data.systems import for_each_system
from ftrnn.errors import DataWarning
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.system import System
from ftrnn.fleet.track.position import stamps_from, warn_of_seen
from ftrnn.fleet.track.state_file import StateFile
from ftrnn.fleet.track.watch.blocks import Observed, block_steps, observe
from ftrnn.fleet.track.watch.findings import VERDICTS, Columns, Findings
from ftrnn.fleet.track.watch.memory import Memory
from ftrnn.fleet.track.watch.siblings import shared_values
from ftrnn.storage import StrPath

# Of all series together, and the least and the most of each.
_POINTS = 300_000, 200, 20_000
_CHANGES = ["since", "until", "ongoing", "output", "kind", "size", "error", "fleet", "text"]


@dataclass(frozen=True)
class Monitoring:
    """What an estimator's ``monitor`` found. Tables have a column ``time`` if the logs have stamps.

    Parameters
    ----------
    table
        A row for each system, the worst first. The manual's page on service explains the columns.
    blocks
        For `ftrnn.plots.monitoring`. For each system and block of steps of the output that `table` names:
        its first ``row``, the ``ratio`` of its error to the expected one, the ``evidence`` as a share of
        the threshold, and whether it had inputs ``outside`` the range.
    changes
        A row for each change, indexed by system. The same page explains the columns.
    trends
        For each system, ``output`` and ``kind`` of change: its ``size`` about each of some ``row``s, and
        that size's standard ``error``.
    series
        For each system and ``output``: the ``measured`` and the ``expected`` value at each ``row``. In a
        long log or a large fleet, neighbouring rows are averaged.
    """

    table: pd.DataFrame
    blocks: pd.DataFrame
    changes: pd.DataFrame = field(default_factory=pd.DataFrame)
    trends: pd.DataFrame = field(default_factory=pd.DataFrame)
    series: pd.DataFrame = field(default_factory=pd.DataFrame)

    def report(self, path: StrPath) -> None:
        """Write one HTML file, which needs no network.

        Parameters
        ----------
        path
            A file that is there is replaced whole, or not at all.
        """
        from ftrnn.fleet.track.watch.report import write_report  # it loads Jinja and Plotly

        write_report(self.table, self.changes, self.trends, self.series, path)

    def _repr_html_(self) -> str:
        return as_html({"systems": self.table, "changes": self.changes.filter(["text"])})


def monitor(
    model: Model,
    logs: Mapping[str, list[pd.DataFrame]],
    span: Span,
    false_alarms: float,
    state: StateFile | None,
    skip_unusable: bool,
) -> Monitoring:
    """A system that has been removed from the model stays in the state file, and is not watched."""
    known: dict[str, Memory] = {}
    if state is not None:
        known = {
            name: state.read(name, Memory.from_values) for name in state.systems if name in model.systems
        }
    before = {name: x.seen for name, x in known.items()}

    def alone(name: str, tables: list[pd.DataFrame]) -> Observed:
        system = System.of(model, name)
        return observe(system, tables, span, before.get(system.name))

    observed = {model.system_name(name): x for name, x in for_each_system(logs, alone, skip_unusable).items()}
    return _across_fleet(model, observed, known, false_alarms, state)


def _across_fleet(
    model: Model,
    observed: dict[str, Observed],
    known: dict[str, Memory],
    false_alarms: float,
    state: StateFile | None,
) -> Monitoring:
    warn_of_seen([x.skipped for x in observed.values()])
    systems = {name: System.of(model, name) for name in known | observed}
    memories = known | {
        name: replace(known[name], seen=x) if name in known else Memory.new(systems[name], x)
        for name, x in observed.items()
    }
    blocks, judged = [x.seen.blocks for x in memories.values()], [len(x.shared) for x in memories.values()]
    shared = shared_values(blocks, judged, block_steps(model.layout))
    # In a daily job, a system whose rows have stopped coming is late. Other logs may be of any time.
    latest = max(x.seen.position.date for x in memories.values()) if state else -np.inf
    findings = {}
    for (name, memory), common in zip(memories.items(), shared, strict=True):
        memory, date = memory.judged(systems[name], common, false_alarms), memory.seen.position.date
        now = max(latest, date) if np.isfinite(date) else np.nan
        findings[name] = Findings(systems[name], memory, false_alarms, now)
    found = _tables(findings)
    if state is not None:
        state.systems |= {name: x.memory.trimmed().to_values() for name, x in findings.items()}
        state.save()
    if blind := list(found.table.index[found.table["verdict"] == "no data"]):
        message = f"there is no data to judge {listed(blind)} by: readings have stopped, or are too few."
        warnings.warn(message, DataWarning, stacklevel=4)
    return found


def _tables(findings: dict[str, Findings]) -> Monitoring:
    table = pd.DataFrame([x.record() for x in findings.values()], pd.Index(findings, name="system"))
    table = table.astype({"since": "Int64", "until": "Int64", "ratio": float, "rmse": float, "bias": float})
    table = table.iloc[np.lexsort([-table["ratio"], table["verdict"].map(VERDICTS.index)])]
    ranked = {name: findings[name] for name in table.index}
    owners = pd.Index([name for name, x in ranked.items() for _ in x.changes], str, name="system")
    changes = [change for x in ranked.values() for change in x.changes]
    styles = {x.memory.seen.position.style for x in findings.values()}
    style = styles.pop() if len(styles) == 1 else ""
    blocks = _stacked({name: [x.blocks()] for name, x in findings.items()}, style)
    outputs = sum(len(x.system.layout.outputs) for x in findings.values())
    points = int(np.clip(_POINTS[0] // outputs, *_POINTS[1:]))
    return Monitoring(
        table,
        blocks.set_index(blocks.groupby(level=0).cumcount().rename("block"), append=True),
        pd.DataFrame(changes, owners, None if changes else _CHANGES),
        _stacked({name: x.trends() for name, x in ranked.items()}, style),
        _stacked({name: x.series(points) for name, x in ranked.items()}, style),
    )


def _stacked(systems: dict[str, Sequence[Columns]], style: str) -> pd.DataFrame:
    """One table, which is much quicker than one for each of a thousand systems."""
    parts = [(name, x) for name, found in systems.items() for x in found]
    owners = np.repeat(np.array([name for name, _ in parts], object), [len(x["row"]) for _, x in parts])
    columns = {key: np.concatenate([x[key] for _, x in parts]) for key in (parts[0][1] if parts else ())}
    if style and columns:
        columns["time"] = stamps_from(columns["time"], style).array
    else:
        columns.pop("time", None)
    return pd.DataFrame(columns, pd.Index(owners, str, name="system"))
