"""Labels in rows that belong to no episode, and why."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ftrnn.data.columns import find_columns, listed
from ftrnn.data.episodes import GAP_ADVICE, Episode
from ftrnn.data.layout import Layout
from ftrnn.data.numerals import numbers_of
from ftrnn.data.stamps import stamps_of
from ftrnn.errors import InputError


@dataclass
class LostLabels:
    """A count over all the logs of a fit."""

    layout: Layout
    labels: int = 0
    lost: int = 0
    causes: Counter[str] = field(default_factory=Counter)  # the lost rows in which each column is empty

    def count(self, table: pd.DataFrame, episodes: Sequence[Episode]) -> None:
        layout, source = self.layout, table.attrs.get("source", "the log")

        def empty(rows: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
            found = find_columns(rows.columns, names, source)
            columns = [rows.iloc[:, found[name]] for name in names]
            return np.isnan(numbers_of(columns, source, layout.cells.decimal, layout.cells.missing))

        lost = np.asarray(~empty(table, layout.outputs).all(0))
        self.labels += int(lost.sum())
        for episode in episodes:
            lost[episode.rows] = False
        if not lost.any():
            return
        self.lost += int(lost.sum())
        for name in (name for name in layout.logged if name not in layout.sum):
            self.causes[name] += int(empty(table, [name])[0, lost].sum())
        if (time := layout.time_column) is not None:
            self.causes[time] += int(stamps_of(table, time, source, layout.cells)[lost].isna().sum())

    def add(self, other: "LostLabels") -> None:
        self.labels += other.labels
        self.lost += other.lost
        self.causes += other.causes

    def refuse_if_most(self) -> None:
        if 2 * self.lost <= self.labels:
            return
        causes = {name: rows for name, rows in self.causes.most_common() if rows}
        named = listed((f'"{name}" in {rows:,}' for name, rows in causes.items()), 4)
        advice = GAP_ADVICE.replace("COLUMN", next(iter(causes), "COLUMN"))
        if next(iter(causes), None) == self.layout.time_column:
            advice = "Fill in the stamps, or leave --time-column out."
        raise InputError(
            f"the fit would lose {self.lost:,} of its {self.labels:,} labels, since their rows lack a recent "
            f"value{': ' * bool(named)}{named}. {advice} Otherwise leave that column out, or choose the rows "
            "that have it with --start and --end."
        )
