"""The fleets with known changes on which alarms are measured, and how each is fitted."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.real import service_cases
from benchmarks.real.datasets import Case
from ftrnn import InputError, Simulator, SoftSensor
from ftrnn.data import CartPole, MountainCar, simulate

BUILDING_INPUTS = ("temperature", "solar", "hour_sin", "hour_cos", "weekend")
PUMP_INPUTS = ("voltage", "current", "t_fluid")
PUMP_OUTPUTS = ("flow", "pressure", "t_motor", "vibration1", "vibration2")
PUMP_TRAINING_ROWS = 400
VALVES = tuple(f"xmv{at}" for at in range(1, 12))
MEASUREMENTS = tuple(f"xmeas{at}" for at in range(1, 23))
PLANT_FAULT_ROW = 160
GRAVITIES = (0.0015, 0.002, 0.0025, 0.003)
_ARRAYS, _ARRAY_DAYS, ARRAYS_WATCHED = 16, 180, "2024-04-01"


def _logs(folder: Path) -> dict[str, pd.DataFrame]:
    if not (paths := sorted(folder.glob("*.csv.gz"))):
        raise InputError(f"{folder} has no .csv.gz files.")
    return {path.name.removesuffix(".csv.gz"): pd.read_csv(path) for path in paths}


def buildings(folder: Path) -> dict[str, pd.DataFrame]:
    """Those with 2018 to 2020, and over 90 % of their electricity before June 2020."""
    found = {}
    for name, log in _logs(folder / "cambridge_buildings").items():
        log = log.assign(time=pd.to_datetime(log["time"])).query("time < '2020-06-01'")
        if "electricity" in log and log["time"].dt.year.nunique() == 3:
            angle, weather = 2 * np.pi * log["hour"] / 24, log[["temperature", "solar"]]
            log = log.assign(hour_sin=np.sin(angle), hour_cos=np.cos(angle))
            log = log.assign(**weather.interpolate(limit_direction="both"))
            if log["electricity"].notna().mean() > 0.9:
                found[name] = log[["time", *BUILDING_INPUTS, "electricity"]]
    return found


def fitted_buildings(logs: dict[str, pd.DataFrame], year: int, **options: object) -> SoftSensor:
    model = SoftSensor(BUILDING_INPUTS, ["electricity"], time_column="time", **options)
    return model.fit({name: x[x["time"].dt.year == year] for name, x in logs.items()}, jobs=1)


def scaled_from(log: pd.DataFrame, output: str, date: str, factor: float) -> pd.DataFrame:
    return log.assign(**{output: log[output].where(log["time"] < date, factor * log[output])})


def was_locked_down(log: pd.DataFrame) -> bool:
    """Whether it used under 80 % of the year before in April 2020, after over 90 % in February."""
    used = log.groupby(log["time"].dt.to_period("M"))["electricity"].mean()
    return bool(used["2020-04"] < 0.8 * used["2019-04"] and used["2020-02"] > 0.9 * used["2019-02"])


def pumps(folder: Path) -> dict[str, pd.DataFrame]:
    """SKAB's experiments. They ran one after another, so their stamps are left out."""
    return {name: x.drop(columns="time") for name, x in _logs(folder / "skab").items() if name != "sound"}


def fitted_pumps(logs: dict[str, pd.DataFrame], **options: object) -> SoftSensor:
    model = SoftSensor(PUMP_INPUTS, PUMP_OUTPUTS, **options)
    return model.fit({name: x[:PUMP_TRAINING_ROWS] for name, x in logs.items()}, jobs=1)


def plant(folder: Path) -> dict[str, pd.DataFrame]:
    """Tennessee Eastman: `train`, `sound` and the faults."""
    return {name: x[[*VALVES, *MEASUREMENTS]] for name, x in _logs(folder / "tennessee_eastman").items()}


def fitted_plant(logs: dict[str, pd.DataFrame], **options: object) -> SoftSensor:
    return SoftSensor(VALVES, MEASUREMENTS, **options).fit({"plant": logs["train"]}, jobs=1)


def fitted_cells(logs: dict[str, pd.DataFrame], **options: object) -> SoftSensor:
    """The watched cells are adapted on their second run alone."""
    watched = (*service_cases.CELLS["judged"], "B0050", "B0052")
    model = SoftSensor(service_cases.CELL_INPUTS, service_cases.CELL_OUTPUTS, episode_column="run", **options)
    model.fit(service_cases.young_cells(logs, ()), jobs=1)
    return model.adapt({name: logs[name].query("run == 2") for name in watched}, jobs=1)


def fitted_poles(rng: np.random.Generator, **options: object) -> Simulator:
    model = Simulator(CartPole.inputs, list(CartPole.states), episode_column="run", **options)
    logs = {str(x): service_cases.cart_poles([x] * 30, rng) for x in service_cases.POLE_LENGTHS}
    return model.fit(logs, jobs=1)


def fitted_cars(rng: np.random.Generator, **options: object) -> Simulator:
    """Without noise, so that all errors are the network's own, and far from Gaussian."""
    model = Simulator(MountainCar.inputs, list(MountainCar.states), **options)
    return model.fit({str(x): simulate(MountainCar(x), 5000, rng) for x in GRAVITIES}, jobs=1)


def heater(gain: float, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Hourly. A lag of its power, a curve of the wind, white noise and a disturbance that lasts for hours."""
    from scipy.signal import lfilter

    power, wind, white, slow = rng.standard_normal((4, rows))
    power, wind = 3 + lfilter([0.6], [1, -0.8], power), lfilter([0.44], [1, -0.9], wind)
    heat = gain * lfilter([0.4], [1, -0.6], power, zi=[1.8])[0] - 0.5 * np.tanh(wind)
    heat += 0.05 * white + lfilter([0.03], [1, -0.8], slow)
    time = pd.date_range("2024-01-01", periods=rows, freq="h")
    return pd.DataFrame({"time": time, "power": power, "wind": wind, "heat": heat})


def fitted_heaters(rng: np.random.Generator, **options: object) -> SoftSensor:
    logs = {f"source-{at}": heater(gain, 1500, rng) for at, gain in enumerate(np.linspace(1, 2, 8))}
    return SoftSensor(["power", "wind"], ["heat"], time_column="time", **options).fit(logs, jobs=1)


def fitted_case(case: Case, **options: object) -> SoftSensor:
    model = SoftSensor(case.inputs, case.outputs, **options).fit(case.sources, jobs=1)
    return model.adapt(case.targets, jobs=1)


def fitted_transformers(logs: dict[str, pd.DataFrame], **options: object) -> SoftSensor:
    model = SoftSensor(service_cases.TRANSFORMER_INPUTS, ["OT"], **options)
    return model.fit({name: x[: service_cases.TRAINING_ROWS] for name, x in logs.items()}, jobs=1)


def arrays(rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    """Solar arrays, hourly for half a year. The logged sun misses much of the cloud that they share."""
    time = pd.date_range("2024-01-01", periods=24 * _ARRAY_DAYS, freq="h")
    cloud, unlogged = rng.standard_normal((2, _ARRAY_DAYS)).repeat(24, 1)
    sun = np.sin(np.pi * (time.hour.to_numpy() - 6) / 12).clip(0) / (1 + np.exp(cloud - 1))
    shared, logs = sun * np.exp(0.25 * unlogged + 0.2 * rng.standard_normal(len(time))), {}
    for at, size in enumerate(rng.uniform(3, 6, _ARRAYS)):
        own = 0.03 * rng.standard_t(4, _ARRAY_DAYS).repeat(24) + 0.05 * rng.standard_normal(len(time))
        logs[f"array-{at}"] = pd.DataFrame({"time": time, "sun": sun, "power": size * shared * np.exp(own)})
    return logs


def fitted_arrays(logs: dict[str, pd.DataFrame], **options: object) -> SoftSensor:
    model = SoftSensor(["sun"], ["power"], time_column="time", **options)
    return model.fit({name: x[x["time"] < ARRAYS_WATCHED] for name, x in logs.items()}, jobs=1)
