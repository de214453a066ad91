"""The logs on which models are kept in service: transformers, ageing cells and cart-poles that change."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.real import datasets
from ftrnn.data import CartPole, read_table, simulate

LOADS = ("HUFL", "HULL", "MUFL", "MULL", "LUFL", "LULL")
TRANSFORMER_INPUTS = (*LOADS, "hour_sin", "hour_cos")
TRAINING_ROWS, DAY = 8640, 24
# The first row of the first and of the last day that is forecast.
DAYS = {"judged": (11520, 14352), "development": (8640, 11496)}

CELL_INPUTS, CELL_OUTPUTS = ("current", "ah", "ambient"), ("voltage", "temperature")
CELLS = {"judged": ("B0030", "B0039", "B0046", "B0053"), "development": ("B0031", "B0040", "B0045", "B0047")}
FAILING_CELLS = ("B0041", "B0050", "B0052")

POLE_LENGTHS, POLE_NOISE = (0.5, 0.6, 0.7, 0.8, 0.9), 0.02


def transformers(folder: Path) -> dict[str, pd.DataFrame]:
    """Zhou et al.'s two transformers, hourly from midnight."""
    logs = {}
    for name in ("ETTh1", "ETTh2"):
        log = read_table(folder / "ett_transformers" / f"{name}.csv", numbers=[*LOADS, "OT"])
        angle = 2 * np.pi * np.arange(len(log)) / DAY
        logs[name] = log.assign(hour_sin=np.sin(angle), hour_cos=np.cos(angle)).reset_index(drop=True)
    return logs


def cells(folder: Path) -> dict[str, pd.DataFrame]:
    """Saha and Goebel's lithium-ion cells from their second discharge on, with the voltage in mV."""
    logs = {}
    for path in sorted((folder / "nasa_cells").glob("B*.csv.gz")):
        log = pd.read_csv(path, usecols=["run", *CELL_INPUTS, *CELL_OUTPUTS]).query("run >= 2")
        logs[path.name[:5]] = log.assign(voltage=1e3 * log["voltage"]).reset_index(drop=True)
    return logs


def young_cells(logs: dict[str, pd.DataFrame], targets: tuple[str, ...]) -> dict[str, pd.DataFrame]:
    """The sources: runs 2 to 12 of the sound cells that are neither judged nor among the `targets`."""
    left_out = {*targets, *CELLS["judged"], *FAILING_CELLS}
    return {name: log[log["run"] <= 12] for name, log in logs.items() if name not in left_out}


def stations_next_year(folder: Path, stations: list[str]) -> dict[str, pd.DataFrame]:
    """Beijing's sources in the year after the one that they were fitted on."""
    return {
        x: datasets.station_log(folder / "beijing_air", x).loc["2016-03-01":].reset_index(drop=True)
        for x in stations
    }


def cart_poles(lengths: list[float], rng: np.random.Generator, episode_rows: int = 500) -> pd.DataFrame:
    """One log, with an episode for each of these lengths of the pole."""
    episodes = [simulate(CartPole(x), episode_rows, rng, episode_length=episode_rows)[0] for x in lengths]
    log, states = pd.concat([x.assign(run=at) for at, x in enumerate(episodes)]), list(CartPole.states)
    log[states] += POLE_NOISE * _usual_spread() * rng.standard_normal((len(log), len(states)))
    return log.reset_index(drop=True)


def _usual_spread() -> np.ndarray:
    """The sensors' noise is the same for every pole, so that it does not give a change away."""
    logs = simulate(CartPole(np.median(POLE_LENGTHS)), 10_000, np.random.default_rng(0))
    return pd.concat(logs)[list(CartPole.states)].std().to_numpy()
