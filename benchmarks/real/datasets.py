"""The real data sets, each with its protocol: which rows are learned from and which are scored.

Rows count from 0. Measured outputs are never inputs, and every test is a free run from a log's first row.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat

from benchmarks.real.known_and_new import FLEETS
from ftrnn import InputError
from ftrnn.data import read_table

JUDGED = (
    *("turbine-first-2015", "turbine-spread-2015", "battery-0C", "battery-n20C", "beijing-Dingling"),
    *("wells-0", "cells-0"),
    *(f"{fleet}-{units}" for fleet in FLEETS for units in ("known", "new")),
)
DEVELOPMENT = (
    *(f"turbine-{labels}-{year}" for labels in ("first", "spread") for year in (2012, 2013, 2014)),
    *("battery-25C", "battery-10C", "battery-n10C"),
    *("beijing-Dongsi", "beijing-Gucheng", "beijing-Huairou"),
    *("wells-2", "cells-1"),
)
SINGLE = (
    *("silverbox", "emps", "cascaded-tanks", "micro-gas-turbine", "coupled-drives"),
    *("groundwater-Germany", "groundwater-Netherlands"),
)

Logs = dict[str, list[pd.DataFrame]]

_TURBINE_INPUTS = ("AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TAT", "TEY", "CDP")
_TEMPERATURES = ("25C", "10C", "0C", "n10C", "n20C")
_AIR_READINGS = ("NO2", "CO", "PM2.5", "TEMP", "PRES", "DEWP", "RAIN", "WSPM")
_STATIONS = (
    *("Aotizhongxin", "Changping", "Dingling", "Dongsi", "Guanyuan", "Gucheng"),
    *("Huairou", "Nongzhanguan", "Shunyi", "Tiantan", "Wanliu", "Wanshouxigong"),
)
_CELLS = (29, 30, 31, 32, 38, 39, 40, 45, 46, 47, 48, 49, 51, 53)  # 41, 50 and 52 have failed runs
_TARGET_CELLS = ((30, 39, 46, 53), (31, 40, 47, 51))


@dataclass(frozen=True)
class Case:
    """Logs with one row per step. Outputs are NaN where they are not to be learned from, or not scored."""

    name: str
    unit: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    sources: Logs
    targets: Logs
    tests: Logs  # of each target, or if there is none, of each source
    unscored: tuple[str, ...] = ()  # outputs that are only learned from

    @property
    def scored(self) -> list[str]:
        return [name for name in self.outputs if name not in self.unscored]

    @property
    def target_name(self) -> str:
        return next(iter(self.targets))

    @property
    def target(self) -> list[pd.DataFrame]:
        return self.targets[self.target_name]

    @property
    def test(self) -> list[pd.DataFrame]:
        return [log for logs in self.tests.values() for log in logs]


def load(name: str, data_folder: str | Path) -> Case:
    if name not in (*JUDGED, *DEVELOPMENT, *SINGLE):
        raise InputError(
            f'there is no case "{name}". Choose from: {", ".join((*JUDGED, *DEVELOPMENT, *SINGLE))}.'
        )
    if name.partition("-")[0] in FLEETS:
        return _known_or_new(name, Path(data_folder))
    protocols: dict[str, tuple[Callable[[str, Path], Case], str]] = {
        "turbine": (_turbine, "gas_turbine_nox"),
        "battery": (_battery, "battery_panasonic"),
        "beijing": (_beijing, "beijing_air"),
        "wells": (_wells, "swiss_wells"),
        "cells": (_cells, "nasa_cells"),
        "silverbox": (partial(_rig, "mV", 1e3, 50), "silverbox"),
        "emps": (partial(_rig, "mm", 1e3, 20), "emps"),
        "coupled": (partial(_rig, "ticks/s", 1.0, 10), "coupled_drives"),
        "cascaded": (_cascaded_tanks, "cascaded_tanks"),
        "micro": (_micro_gas_turbine, "micro_gas_turbine"),
        "groundwater": (_groundwater, "groundwater_challenge"),
    }
    protocol, subfolder = protocols[name.partition("-")[0]]
    return protocol(name, Path(data_folder, subfolder))


def errors(case: Case, predictions: Sequence[np.ndarray | pd.DataFrame]) -> list[pd.DataFrame]:
    """Of each test log and scored output, given one prediction for each of its rows. NaN is unscored."""
    found = []
    for log, predicted in zip(case.test, predictions, strict=True):
        values = np.asarray(predicted[case.scored] if isinstance(predicted, pd.DataFrame) else predicted)
        found.append(
            np.nan_to_num(values.reshape(len(log), -1), nan=np.inf, posinf=np.inf) - log[case.scored]
        )
    return found


def rmse(case: Case, predictions: Sequence[np.ndarray | pd.DataFrame]) -> float:
    """The geometric mean over the tested systems and the outputs. A prediction of NaN gives infinity."""
    found = iter(errors(case, predictions))
    squares = [(pd.concat([next(found) for _ in logs]) ** 2).mean() for logs in case.tests.values()]
    return float(np.exp(np.nanmean(np.log(squares)) / 2))


def _known_or_new(name: str, data_folder: Path) -> Case:
    fleet_name, tested = name.split("-")
    fleet = FLEETS[fleet_name]
    case = Case(name, "", fleet.inputs, fleet.outputs, {}, {}, {})
    for at, (system, unit) in enumerate(fleet.units(data_folder).items()):
        is_new = at % 4 == 1
        if not is_new:
            case.sources[system] = unit.training
        elif tested == "new":
            case.targets[system] = unit.few
        if is_new == (tested == "new"):
            case.tests[system] = unit.tests
    return case


def _labelled(log: pd.DataFrame, output: str, rows: np.ndarray) -> pd.DataFrame:
    return log.assign(**{output: log[output].where(rows)}).reset_index(drop=True)


def _turbine(name: str, folder: Path) -> Case:
    """Kaya, Tufekci and Uzun's gas turbine; each year is a system. 2015 is never a source."""
    _, labels, year = name.split("-")

    def read(year: str) -> pd.DataFrame:
        return read_table(folder / f"gt_{year}.csv", numbers=[*_TURBINE_INPUTS, "NOX"])

    log = read(year)
    row = np.arange(len(log))
    if labels == "first":
        target, scored = _labelled(log, "NOX", row >= 6).iloc[:342], row >= 366
    else:
        target, scored = _labelled(log, "NOX", (row % 480 >= 24) & (row % 480 <= 47)), row % 480 >= 72
    sources = {other: [read(other)] for other in ("2011", "2012", "2013", "2014") if other != year}
    test = _labelled(log, "NOX", scored)
    return Case(name, "mg/m3", _TURBINE_INPUTS, ("NOX",), sources, {year: [target]}, {year: [test]})


def _battery(name: str, folder: Path) -> Case:
    """Kollmeyer's Panasonic 18650PF cell; each chamber temperature is a system."""
    chosen = name.removeprefix("battery-")
    read = partial(_discharge, folder)
    sources = {t: [read(t, "Cycle_1"), read(t, "Cycle_2")] for t in _TEMPERATURES if t != chosen}
    target, test = read(chosen, "Cycle_1").iloc[:930], read(chosen, "US06")
    target, test = (_labelled(log, "Voltage", log.index >= 30) for log in (target, test))
    return Case(name, "mV", ("Current", "Ah"), ("Voltage",), sources, {chosen: [target]}, {chosen: [test]})


def _discharge(folder: Path, temperature: str, cycle: str) -> pd.DataFrame:
    """One row a second from the first current. An empty second holds the inputs and has no label."""
    pattern = f"* {temperature.removesuffix('C')}degC_{cycle}_Pan18650PF.mat"
    path = next(folder.glob(pattern), None)
    if path is None:
        raise InputError(f'{folder} has no file "{pattern}".')
    measured = loadmat(path, simplify_cells=True)["meas"]
    log = pd.DataFrame(
        {"Current": measured["Current"], "Ah": measured["Ah"], "Voltage": 1e3 * measured["Voltage"]}
    )
    start = np.argmax(np.abs(measured["Current"]) > 0.01)
    second = (measured["Time"][start:] - measured["Time"][start]).astype(int)
    log = log.iloc[start:].groupby(second).mean().reindex(range(second.max() + 1))
    return log.assign(Current=log["Current"].ffill(), Ah=log["Ah"].ffill())


def _beijing(name: str, folder: Path) -> Case:
    """Chen's Beijing air quality; each station is a system. The test follows every training row."""
    chosen = name.removeprefix("beijing-")
    logs = {station: station_log(folder, station) for station in _STATIONS}
    own = logs.pop(chosen)
    sources = {
        station: [log.loc["2015-03-01":"2016-02-29"].reset_index(drop=True)] for station, log in logs.items()
    }
    # Each log starts a day before its labels, for a model to warm up on.
    target, test = own.loc["2015-08-31":"2015-09-14"], own.loc["2016-03-01":]
    target, test = (_labelled(log, "O3", np.arange(len(log)) >= 24) for log in (target, test))
    inputs = (*_AIR_READINGS, "hour_sin", "hour_cos")
    return Case(name, "ug/m3", inputs, ("O3",), sources, {chosen: [target]}, {chosen: [test]})


def station_log(folder: Path, station: str) -> pd.DataFrame:
    clock = ["year", "month", "day", "hour"]
    log = read_table(
        folder / f"PRSA_Data_{station}_20130301-20170228.csv.gz", numbers=[*clock, *_AIR_READINGS, "O3"]
    )
    angle = 2 * np.pi * log["hour"] / 24
    hourly = (
        log[list(_AIR_READINGS)].ffill().assign(hour_sin=np.sin(angle), hour_cos=np.cos(angle), O3=log["O3"])
    )
    return hourly.set_axis(pd.to_datetime(log[clock]))


def _wells(name: str, folder: Path) -> Case:
    """Collenteur and others' Swiss wells. Every fourth in name order is a target, from the name's digit."""
    case = Case(name, "m", ("precipitation", "temperature"), ("depth",), {}, {}, {})

    def part(log: pd.DataFrame, days: pd.Index) -> list[pd.DataFrame]:
        return [_labelled(log, "depth", log.index.isin(days))]

    for at, path in enumerate(sorted(folder.glob("*.csv.gz"))):
        log, well = _daily(path, [*case.inputs, "depth"]), path.name.removesuffix(".csv.gz")
        if at % 4 != int(name[-1]):
            case.sources[well] = part(log["1998":"2014"], log["2000":"2014"].index)
        else:
            case.targets[well] = part(log["2010":"2014"], log["2013":"2014"].index[::14])
            case.tests[well] = part(log["2010":"2020"], log["2015":"2020"].index)
    return case


def _daily(path: Path, columns: list[str]) -> pd.DataFrame:
    return read_table(path, numbers=columns, time="date").set_index("date")


def _cells(name: str, folder: Path) -> Case:
    """Saha and Goebel's cells; each discharge is a recording. A target is labelled on its second."""
    inputs, outputs = ("current", "ah", "ambient"), ("voltage", "temperature")
    case = Case(name, "mV", inputs, outputs, {}, {}, {}, unscored=("temperature",))
    for number in _CELLS:
        log = read_table(folder / f"B{number:04}.csv.gz", numbers=["run", *case.inputs, *case.outputs])
        log, cell = log.assign(voltage=1e3 * log["voltage"]), f"B{number:04}"
        runs = [log[log["run"] == run].drop(columns="run").reset_index(drop=True) for run in range(2, 13)]
        if number in _TARGET_CELLS[int(name[-1])]:
            case.targets[cell], case.tests[cell] = runs[:1], runs[1:]
        else:
            case.sources[cell] = runs
    return case


def _cascaded_tanks(name: str, folder: Path) -> Case:
    """Schoukens, Mattsson, Wigren and Noel's two tanks: the level from the pump's voltage."""
    both = read_table(folder / "dataBenchmark.csv", numbers=["uEst", "yEst", "uVal", "yVal"])
    target, test = (both[[f"u{part}", f"y{part}"]].set_axis(["u", "y"], axis=1) for part in ("Est", "Val"))
    test = _labelled(test, "y", test.index >= 50)
    return Case(name, "V", ("u",), ("y",), {}, {name: [target]}, {name: [test]})


def _micro_gas_turbine(name: str, folder: Path) -> Case:
    """Bielski and Kottonau's 3 kW turbine, in its published split. Each row is a step, and all are scored."""

    def read(part: str, experiments: Sequence[int]) -> list[pd.DataFrame]:
        return [
            read_table(folder / part / f"ex_{n}.csv", numbers=["input_voltage", "el_power"])
            for n in experiments
        ]

    target, test = read("train", (1, 9, 20, 21, 23, 24)), read("test", (4, 22))
    return Case(name, "W", ("input_voltage",), ("el_power",), {}, {name: target}, {name: test})


def _rig(unit: str, factor: float, unscored: int, name: str, folder: Path) -> Case:
    """A benchmark of nonlinearbenchmark.org, in its official split."""

    def read(pattern: str, first: int) -> list[pd.DataFrame]:
        logs = [read_table(path, numbers=["u", "y"]) for path in sorted(folder.glob(pattern))]
        return [_labelled(log.assign(y=factor * log["y"]), "y", log.index >= first) for log in logs]

    target, test = read("train*", 0), read("test*", unscored)
    if name == "silverbox":  # the multisine, the arrow, and the arrow within the training range
        test = [test[1], test[0], test[0][:32_000]]
    return Case(name, unit, ("u",), ("y",), {}, {name: target}, {name: test})


def _groundwater(name: str, folder: Path) -> Case:
    """Two wells of Collenteur and others' 2022 challenge."""
    well, inputs = name.removeprefix("groundwater-"), ("rr", "tg", "et")
    log = _daily(folder / f"{well}.csv.gz", [*inputs, "head"])
    last, first = {"Germany": ("2016", "2017"), "Netherlands": ("2015-09-10", "2016")}[well]
    target, test = log[:last].reset_index(drop=True), _labelled(log, "head", log.index >= first)
    return Case(name, "m", inputs, ("head",), {}, {name: [target]}, {name: [test]})
