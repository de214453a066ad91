"""A data folder of small stand-ins, each in the layout of the published files."""

import gzip

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from scipy.signal import lfilter

from benchmarks.real.known_and_new import FLEETS
from tests.oom.test_formats import AUTOMATON, MATRICES, PREAMBLE

TURBINE = ["AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TAT", "TEY", "CDP", "NOX"]


def lagging(columns, rows, rng):
    """The last column follows the first."""
    values = rng.standard_normal((len(columns), rows))
    values[-1] = lfilter([0, 1], [1, -0.3], values[0])
    return pd.DataFrame(values.T, columns=columns)


def tables(rng):
    for year in range(2011, 2016):
        yield f"gas_turbine_nox/gt_{year}.csv", lagging(TURBINE, 600, rng)
    tanks = [lagging([f"u{part}", f"y{part}"], 300, rng) for part in ("Est", "Val")]
    yield "cascaded_tanks/dataBenchmark.csv", pd.concat(tanks, axis=1)
    for name in ("B0029", "B0030"):
        log = lagging(["current", "ah", "ambient", "temperature", "voltage"], 200, rng)
        yield f"nasa_cells/{name}.csv.gz", log.assign(run=2 + log.index // 100)
    for name in ("ETTh1", "ETTh2"):
        loads = ["HUFL", "HULL", "MUFL", "MULL", "LUFL", "LULL", "OT"]
        yield f"ett_transformers/{name}.csv", lagging(loads, 300, rng)
    for name, fleet in FLEETS.items():
        for unit in "abc":
            log = lagging([*fleet.inputs, *fleet.outputs], 2 * 8760 if name == "buildings" else 1500, rng)
            time = pd.date_range("2018-01-01", periods=len(log), freq="h")
            run = np.where(log.index < 1000, "2023", "2024")
            yield f"{fleet.folder}/{unit}.csv.gz", log.round(2).assign(time=time, hour=time.hour, run=run)
    basins, days = [f"0{at}" for at in range(5)], pd.date_range("1989-06-01", "2000-06-01", freq="10D")
    for name in basins:
        log = lagging(["prcp", "srad", "tmax", "tmin", "vp", "q"], len(days), rng)
        yield f"camels_us/{name}.csv.gz", log.abs().assign(date=days + pd.to_timedelta(3 * log.index, "D"))
    yield "camels_us/descriptors.csv", pd.DataFrame({"unit": basins, "aridity": rng.random(5)})
    people, minutes = [f"p{at}" for at in range(16)], np.arange(21) / 2
    for name in people:
        rate = 100.0 * (minutes < 5)
        level = rng.uniform(0.03, 0.06) * lfilter([0, 1], [1, -0.8], rate) * rng.uniform(0.9, 1.1, 21)
        log = pd.DataFrame({"time": minutes, "rate": rate, "conc": np.where(minutes > 0, level, np.nan)})
        yield f"remifentanil/{name}.csv.gz", log
    bodies = {"unit": people, "age": rng.uniform(20, 80, 16), "lean_mass": rng.uniform(40, 70, 16)}
    yield "remifentanil/descriptors.csv", pd.DataFrame(bodies)
    events = {"case:concept:name": np.arange(600) // 3, "concept:name": rng.choice(["pay", "ship"], 600)}
    yield "event_logs/receipt.csv.gz", pd.DataFrame(events)
    cases = {"case:concept:name": range(200), "case:channel": ["desk", "post"] * 100}
    yield "event_logs/receipt_cases.csv", pd.DataFrame(cases)


def texts(rng):
    yield "bible/bible.txt.gz", " ".join(rng.choice(["in", "the", "beginning", "was", "light"], 18_000))
    bases = "".join(rng.choice([*"acgt"], 3000))
    yield "dna/lambda_virus.fa", f">phage\n{bases.upper()}\n"
    yield "dna/NC_000932.gb.gz", f"LOCUS\nORIGIN\n 1 {bases}\n//\n"
    yield "pomdp/tiger.95.POMDP", PREAMBLE + MATRICES
    strings = rng.choice(["0", "1 0", "1 1"], 3500, p=np.array([0.2, 0.04, 0.228]) / 0.468)
    yield "pautomac/3.pautomac.train.gz", "\n".join(["3500 2", *strings])
    yield "pautomac/3.pautomac.test.gz", "3 2\n0\n1 0\n1 1\n"
    yield "pautomac/3.pautomac_solution.txt.gz", f"3\n{0.2 / 0.468}\n{0.04 / 0.468}\n{0.228 / 0.468}\n"
    yield "pautomac/3.pautomac_model.txt.gz", AUTOMATON
    points = "\n".join(f"{2 * (1 - np.exp(-x / 2)):.12f} {x}" for x in range(1, 9))
    yield "nist/Misra1a.dat", f" b1 = 5 3 2 0\n b2 = 1 0.4 0.5 0\nData: y x\n{points}\n"


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)

    def placed(name):
        (folder / name).parent.mkdir(exist_ok=True)
        return folder / name

    for name, table in tables(rng):
        table.to_csv(placed(name), index=False)
    for name, text in texts(rng):
        placed(name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    for temperature in ("25", "10", "0", "n10", "n20"):
        for cycle in ("Cycle_1", "Cycle_2", "US06"):
            log = lagging(["Current", "Ah", "Voltage"], 150, rng).rename_axis("Time").reset_index()
            path = placed(f"battery_panasonic/a {temperature}degC_{cycle}_Pan18650PF.mat")
            savemat(path, {"meas": log.to_dict("list")})
    return folder
