"""Four fleets whose units are all tested on later rows.

In name order, the second, sixth, tenth unit and so on are *new*: they have only a few labels. The others are
*known*, and have all of theirs before the test. Missing inputs are filled from their neighbours.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ftrnn import InputError
from ftrnn.data import read_table

_TRAINING_SHARE = 0.6
_LEAST_LABELLED = 0.9


@dataclass(frozen=True)
class Unit:
    """Its logs to learn from if it is known, those if it is new, and those that it is tested on."""

    training: list[pd.DataFrame]
    few: list[pd.DataFrame]
    tests: list[pd.DataFrame]


@dataclass(frozen=True)
class Fleet:
    folder: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    unit: Callable[["Fleet", Path], Unit | None]  # None for a unit that the protocol leaves out

    def units(self, data_folder: Path) -> dict[str, Unit]:
        paths = sorted((data_folder / self.folder).glob("*.csv.gz"))
        if not paths:
            raise InputError(f"{data_folder / self.folder} has no .csv.gz files.")
        found = {path.name.removesuffix(".csv.gz"): self.unit(self, path) for path in paths}
        return {name: unit for name, unit in found.items() if unit is not None}

    def filled(self, log: pd.DataFrame) -> pd.DataFrame:
        inputs = log[list(self.inputs)].interpolate(limit_direction="both")
        return inputs.join(log[list(self.outputs)]).reset_index(drop=True)

    def labelled_from(self, log: pd.DataFrame, row: int) -> pd.DataFrame:
        return log.assign(**{name: log[name].where(log.index >= row) for name in self.outputs})

    def cut(self, log: pd.DataFrame, test_row: int, few_labels: int) -> Unit:
        """The test is a free run from the log's first row."""
        before = log[:test_row]
        few = self.labelled_from(before, test_row - few_labels)
        return Unit([before], [few], [self.labelled_from(log, test_row)])


def _greenhouse(fleet: Fleet, path: Path) -> Unit:
    log = fleet.filled(read_table(path, numbers=[*fleet.inputs, *fleet.outputs]))
    return fleet.cut(log, int(_TRAINING_SHARE * len(log)), 864)


def _trip(fleet: Fleet, path: Path) -> Unit:
    log = fleet.filled(read_table(path, numbers=[*fleet.inputs, *fleet.outputs]))
    return fleet.cut(log, int(_TRAINING_SHARE * len(log)), int(0.15 * len(log)))


def _building(fleet: Fleet, path: Path) -> Unit | None:
    columns = ["temperature", "solar", "hour", "weekend"]
    log = read_table(path, numbers=columns, optional=fleet.outputs, time="time")
    log = log[log["time"].dt.year.isin([2018, 2019])]
    if (
        len(log) < 2 * 8760
        or "electricity" not in log
        or log["electricity"].notna().mean() <= _LEAST_LABELLED
    ):
        return None
    angle = 2 * np.pi * log["hour"] / 24
    return fleet.cut(fleet.filled(log.assign(hour_sin=np.sin(angle), hour_cos=np.cos(angle))), 8760, 672)


def _substation(fleet: Fleet, path: Path) -> Unit:
    log = read_table(path, numbers=[*fleet.inputs, *fleet.outputs], text=["run"])
    runs = {name: fleet.filled(run) for name, run in log.groupby("run", sort=False)}
    earlier = [run for name, run in runs.items() if not name.startswith("2024")]
    tests = [fleet.labelled_from(run, 24) for name, run in runs.items() if name.startswith("2024")]
    return Unit(earlier, [max(earlier, key=len)[:336]], tests)


_CLIMATE = ("t_out", "rh_out", "radiation", "wind")
_ACTUATORS = ("pipe_low", "pipe_grow", "vent_lee", "vent_wind", "energy_screen", "lamps")
FLEETS = {
    "greenhouses": Fleet("greenhouses", (*_CLIMATE, *_ACTUATORS), ("t_air", "rh_air"), _greenhouse),
    "trips": Fleet(
        "bmw_trips",
        ("speed", "current", "soc", "heating", "aircon", "t_ambient"),
        ("voltage", "t_cabin"),
        _trip,
    ),
    "buildings": Fleet(
        "cambridge_buildings",
        ("temperature", "solar", "hour_sin", "hour_cos", "weekend"),
        ("electricity",),
        _building,
    ),
    "substations": Fleet(
        "nis_substations", ("t_out", "t_primary", "t_supply"), ("t_return", "heat"), _substation
    ),
}
