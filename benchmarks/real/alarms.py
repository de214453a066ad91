"""What `monitor` finds, how well it dates it, and how often it is wrong. All with its defaults."""

import argparse
import copy
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import RESULTS, Row, show, version
from benchmarks.real import alarm_cases as cases
from benchmarks.real import alarm_peers as peers
from benchmarks.real import datasets, service_cases
from ftrnn import DataWarning, SoftSensor, load
from ftrnn.data import MountainCar, simulate

_LOSS, _PUMP_ROWS, _POLE_ROWS = 0.8, 60, 200
_LOGS, _EPISODES, _HEATERS, _DAYS = 10, 10, 200, 365


@dataclass(frozen=True)
class Trial:
    data: Path
    models: Path
    seed: int

    def model(self, name: str, fit: Callable[..., Any], *arguments: Any) -> Any:
        if not (path := self.models / f"{name}-{self.seed}.ftrnn").exists():
            self.models.mkdir(parents=True, exist_ok=True)
            fit(*arguments, seed=self.seed).save(path)
        return load(path)

    def rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])


def _row(case: str, flags: Any, **more: Any) -> Row:
    return {"case": case, "count": int(np.sum(flags)), "of": len(flags), **more}


def _within(times: pd.Series, date: str, days: int) -> pd.Series:
    return (pd.to_datetime(times) - pd.Timestamp(date)).abs() <= pd.Timedelta(days=days)


def buildings(trial: Trial, year: int = 2020) -> Iterator[Row]:
    """A loss or a lockdown counts only by the one date that `table` gives."""
    logs = cases.buildings(trial.data)
    model = trial.model(f"buildings-{year - 1}", cases.fitted_buildings, logs, year - 1)
    recent = {name: x[x["time"] >= f"{year}"] for name, x in logs.items()}
    calm, onset = {"start": f"{year}-01-13", "end": f"{year}-03-09"}, f"{year}-02-10"
    yield _row("alarms on calm logs", model.monitor(recent, **calm).table["alarm"])
    found = []
    for names in (list(logs)[at::4] for at in range(4)):
        lower = {x: cases.scaled_from(recent[x], "electricity", onset, _LOSS) for x in names}
        found.append(model.monitor(recent | lower, **calm).table.loc[names])
    table = pd.concat(found)
    dated = _within(table["time"], onset, 7)
    yield _row("losses with an alarm", table["alarm"])
    yield _row("losses dated within a week", dated)
    yield _row("of those, called a gain", table["kind"][dated] == "gain")
    yield {"case": "their median size", "value": table["size"][dated & (table["kind"] == "gain")].median()}
    halved = {name: x.assign(electricity=x["electricity"] / 2) for name, x in recent.items()}
    yield _row("alarms if halved from the first row", model.monitor(halved, **calm).table["alarm"])
    if year == 2020:
        closed = [name for name, x in logs.items() if cases.was_locked_down(x)]
        whole = model.monitor(recent, start=calm["start"])
        dated, changes = _within(whole.table["time"][closed], "2020-03-23", 10), whole.changes
        listed = changes[_within(changes["time"], "2020-03-23", 10) & (changes["output"] == "electricity")]
        yield _row("lockdowns dated within ten days", dated)
        yield _row("or listed with such a date", dated.index.isin(listed.index))
        yield _row("and laid to the whole fleet", dated.index.isin(listed.index[listed["fleet"]]))


def pumps(trial: Trial) -> Iterator[Row]:
    """An early alarm is one on the rows between the training and the fault."""
    logs, first = cases.pumps(trial.data), cases.PUMP_TRAINING_ROWS
    model = trial.model("pumps", cases.fitted_pumps, logs)
    faults = pd.Series({name: x["anomaly"][first:].idxmax() for name, x in logs.items()})
    before = {name: logs[name][first:row] for name, row in faults.items() if row > first}
    early = model.monitor(before).table["alarm"]
    since = first + model.monitor({name: x[first:] for name, x in logs.items()}).table["since"]
    yield _row("early alarms", early)
    yield _row("faults with an alarm", since.notna())
    yield _row("faults dated within 60 rows", ((since - faults).abs() <= _PUMP_ROWS).fillna(False))
    columns = [*cases.PUMP_INPUTS, *cases.PUMP_OUTPUTS]
    pairs = {name: (x[columns][:first], x[columns][first:]) for name, x in logs.items()}

    def dated(charts: dict[str, pd.Series]) -> list[bool]:
        limit = peers.limit([charts[name][x.index] for name, x in before.items()], early.sum())
        return [abs(x.index[x > limit].min() - faults[name]) <= _PUMP_ROWS for name, x in charts.items()]

    for statistic in peers.STATISTICS:
        yield _row(f"dated by {statistic}", max(map(dated, peers.pca_charts(statistic, pairs)), key=sum))


def plant(trial: Trial) -> Iterator[Row]:
    logs, onset = cases.plant(trial.data), cases.PLANT_FAULT_ROW
    model, training = trial.model("plant", cases.fitted_plant, logs), logs.pop("train")
    table = pd.concat({name: model.monitor(x).table for name, x in logs.items()}).droplevel(1)
    faults = table.drop("sound")
    yield _row("alarms on the sound log", table["alarm"][["sound"]])
    yield _row("it has other findings", table["verdict"][["sound"]] != "as usual")
    yield _row("early alarms", [model.monitor(logs[x][:onset]).table["alarm"].item() for x in faults.index])
    yield _row("faults with an alarm", faults["alarm"])
    yield _row("with an alarm or new inputs", faults["verdict"] != "as usual")

    def found(charts: dict[str, pd.Series]) -> list[bool]:
        limit = peers.limit([charts["sound"]], table["alarm"]["sound"])
        return [charts[name][onset:].max() > limit for name in faults.index]

    pairs = {name: (training, x) for name, x in logs.items()}
    for statistic in peers.STATISTICS:
        yield _row(f"found by {statistic}", max(map(found, peers.pca_charts(statistic, pairs)), key=sum))


def arrays(trial: Trial) -> Iterator[Row]:
    """A quarter at a time has the fault. The value is the median of the days that it took to see."""
    logs, first = cases.arrays(trial.rng(0)), cases.ARRAYS_WATCHED
    model = trial.model("arrays", cases.fitted_arrays, logs)
    yield _row("alarms on sound logs", model.monitor(logs, start=first).table["alarm"])
    faults = {
        "a fifth lost": ("2024-05-15", _LOSS),
        "dead": ("2024-05-15", 0),
        "dead from the start": (first, 0),
    }
    for fault, (onset, factor) in faults.items():
        days = []
        for names in (list(logs)[at::4] for at in range(4)):
            lower = {x: cases.scaled_from(logs[x], "power", onset, factor) for x in names}
            blocks = model.monitor(logs | lower, start=first).blocks.query("evidence > 1")
            days += [
                *(blocks["time"].groupby("system").min().reindex(names) - pd.Timestamp(onset)).dt.days + 1
            ]
        yield _row(f"{fault}: found; days", np.array(days) > 0, value=pd.Series(days).median())
    alone = [
        model.monitor({name: cases.scaled_from(x, "power", *faults["a fifth lost"])}, start=first)
        for name, x in logs.items()
    ]
    yield _row("a fifth lost, without siblings", [x.table["alarm"].item() for x in alone])


def poles(trial: Trial) -> Iterator[Row]:
    model, rng, alarms, lags = trial.model("poles", cases.fitted_poles, trial.rng(0)), trial.rng(1), [], []
    for at, length in enumerate(np.resize(service_cases.POLE_LENGTHS, _LOGS).tolist()):
        sound = service_cases.cart_poles([length] * _EPISODES, rng)
        alarms.append(model.monitor({str(length): sound}).table["alarm"].item())
        before, changed = int(rng.integers(2, _EPISODES - 1)), length * (1.1, 0.9)[at % 2]
        log = service_cases.cart_poles([length] * before + [changed] * (_EPISODES - before), rng)
        since = model.monitor({str(length): log}).table["since"].item()
        lags.append(np.inf if pd.isna(since) else abs(since - np.argmax(log["run"] == before)))
    yield _row("alarms on sound logs", alarms)
    yield _row("changes dated; the worst, in rows", np.array(lags) <= _POLE_ROWS, value=max(lags))


def cars(trial: Trial) -> Iterator[Row]:
    model, rng = trial.model("cars", cases.fitted_cars, trial.rng(0)), trial.rng(1)
    fleets = ({str(x): simulate(MountainCar(x), 2000, rng) for x in cases.GRAVITIES} for _ in range(_LOGS))
    yield _row("alarms on sound logs", pd.concat(model.monitor(x).table["alarm"] for x in fleets))


def _heaters(trial: Trial, count: int, rows: int) -> tuple[SoftSensor, dict[str, pd.DataFrame]]:
    """Each is adapted on two weeks, and then logs so many rows."""
    model, rng = trial.model("heaters", cases.fitted_heaters, trial.rng(0)), trial.rng(1)
    logs = {f"unit-{at}": cases.heater(x, 336 + rows, rng) for at, x in enumerate(rng.uniform(1, 2, count))}

    def adapted(seed: int) -> SoftSensor:
        return copy.deepcopy(model).adapt({name: x[:336] for name, x in logs.items()}, jobs=1)

    return trial.model(f"heaters-{count}-{rows}", adapted), {name: x[336:] for name, x in logs.items()}


def heaters(trial: Trial) -> Iterator[Row]:
    model, logs = _heaters(trial, _HEATERS, 24 * _DAYS)
    for days in (30, _DAYS):
        given = {name: x[: 24 * days] for name, x in logs.items()}
        for rate in (0.01, 0.1):
            alarms = model.monitor(given, false_alarms=rate).table["alarm"]
            yield _row(f"alarms in {days} days, at {rate:.0%}", alarms)


def daily(trial: Trial) -> Iterator[Row]:
    """A year of daily runs on a few of the heaters, of which one loses a twentieth. Day 100 comes twice."""
    model, logs = _heaters(trial, _HEATERS, 24 * _DAYS)
    logs = {name: logs[name] for name in list(logs)[:5]}
    logs["unit-0"] = cases.scaled_from(logs["unit-0"], "heat", "2024-06-15", 0.95)
    with tempfile.TemporaryDirectory() as folder:
        for day in sorted([*range(_DAYS), min(100, _DAYS - 1)]):
            today = {name: x[24 * day : 24 * day + 24] for name, x in logs.items()}
            found = model.monitor(today, state=Path(folder, "state"))
        size = Path(folder, "state").stat().st_size
    whole = model.monitor(logs)
    pd.testing.assert_frame_equal(found.changes, whole.changes)
    pd.testing.assert_frame_equal(found.table, whole.table)
    yield _row("alarms, and all else as of one log", found.table["alarm"])
    yield {"case": "kB of state for each system", "value": size / len(logs) / 1e3}


def cells(trial: Trial) -> Iterator[Row]:
    logs = service_cases.cells(trial.data)
    model = trial.model("cells", cases.fitted_cells, logs)
    sound = {name: logs[name].query("2 < run <= 12") for name in service_cases.CELLS["judged"]}
    yield _row("alarms on sound cells, runs 3 to 12", model.monitor(sound).table["alarm"])
    table = model.monitor({name: logs[name].query("run > 2") for name in ("B0050", "B0052")}).table
    for name, run in table["episode"].items():
        yield {"case": f"the run that {name} is dated to", "value": pd.to_numeric(run)}


def unmarked(trial: Trial) -> Iterator[Row]:
    """Real logs that follow the training, and whose changes nobody has marked."""
    for name in ("beijing-Dingling", "turbine-first-2015"):
        case = datasets.load(name, trial.data)
        model = trial.model(name, cases.fitted_case, case)
        yield _row(f"{name}: alarms on the target", model.monitor(case.tests).table["alarm"])
        if name.startswith("beijing"):
            later = service_cases.stations_next_year(trial.data, list(case.sources))
            yield _row("alarms in the sources' next year", model.monitor(later).table["alarm"])
    logs = service_cases.transformers(trial.data)
    model = trial.model("transformers", cases.fitted_transformers, logs)
    later = {name: x[service_cases.TRAINING_ROWS : 11520] for name, x in logs.items()}
    yield _row("alarms in the transformers' next four months", model.monitor(later).table["alarm"])


PARTS: dict[str, Callable[[Trial], Iterator[Row]]] = {
    "buildings": buildings,
    "buildings-2019": lambda trial: buildings(trial, 2019),
    **{x.__name__: x for x in (pumps, plant, arrays, poles, cars, heaters, daily, cells, unmarked)},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--models", type=Path, help="a folder that keeps the fits from run to run")
    options = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)  # these logs leave the training range on purpose
    trial = Trial(options.data_folder, options.models or RESULTS / f"alarms-{version()}", options.seed)
    for part in options.parts:
        show(pd.DataFrame(PARTS[part](trial)).set_index("case").rename_axis(part))


if __name__ == "__main__":
    main()
