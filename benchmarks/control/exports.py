"""Every format against `predict`, for every built-in architecture of both estimators."""

import argparse
import ctypes
import re
import runpy
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import casadi
import numpy as np
import onnxruntime
import pandas as pd

from benchmarks.harness import Row, show
from ftrnn import DataWarning, Simulator, SoftSensor, nn
from ftrnn.data import MountainCar, simulate

FleetModel = SoftSensor | Simulator
NAMED = ("default", "pooled", "rnn", "naive", "rnn+id", "tensor", "ftrnn", "linear")
_BRIEF = {"hidden": 8, "window": 10, "l2": 1e-5, "members": 2, "updates": 10}


def in_numpy(model: FleetModel, folder: Path, first: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    [path] = model.export(folder / "car.py", "b")
    return runpy.run_path(str(path))["run"](first, inputs)


def in_c(
    precision: str,
    model: FleetModel,
    folder: Path,
    first: np.ndarray,
    inputs: np.ndarray,
    readings: np.ndarray | None = None,
    system: str = "b",
) -> np.ndarray:
    source, header = model.export(
        folder / "car.c", system, format="c", precision=precision, track=readings is not None
    )
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", folder / "car.so", "-lm"], check=True)
    library, outputs = (
        ctypes.CDLL(folder / "car.so"),
        np.zeros((len(inputs), len(model.columns().outputs)), precision),
    )
    state = np.zeros(int(re.findall(r"CAR_STATE (\d+)", header.read_text())[0]), precision)
    library.car_start(state.ctypes, first.astype(precision).ctypes)
    for at, row in enumerate(inputs.astype(precision, order="C")):
        library.car_step(state.ctypes, row.ctypes, outputs[at].ctypes)
        if readings is not None:
            library.car_read(state.ctypes, readings[at].astype(precision).ctypes)
    return outputs


def in_onnx(
    precision: str, model: FleetModel, folder: Path, first: np.ndarray, inputs: np.ndarray
) -> np.ndarray:
    paths = model.export(folder / "car.onnx", "b", format="onnx", precision=precision)
    step, start = map(onnxruntime.InferenceSession, paths)
    [state], outputs = start.run(None, {"first": first.astype(precision)}), []
    for row in inputs.astype(precision):
        state, output = step.run(None, {"state": state, "inputs": row})
        outputs.append(output)
    return np.array(outputs)


def in_casadi(model: FleetModel, folder: Path, first: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    step, start = (
        casadi.Function.load(str(x)) for x in model.export(folder / "car.casadi", "b", format="casadi")
    )
    return np.array(step.mapaccum(len(inputs))(start(first), inputs.T)[1]).T


FORMATS = {
    "numpy": in_numpy,
    "c": partial(in_c, "float64"),
    "onnx": partial(in_onnx, "float64"),
    "casadi": in_casadi,
    "c, float32": partial(in_c, "float32"),
    "onnx, float32": partial(in_onnx, "float32"),
}


def models() -> Iterator[FleetModel]:
    for design in (*NAMED, nn.GRU, nn.LSTM):
        yield SoftSensor(["throttle", "velocity"], ["position"], architecture=design, **_BRIEF)
    yield SoftSensor(["throttle", "velocity"], ["position"], memory=100, **_BRIEF)  # with linear states
    for design in NAMED:
        yield Simulator(MountainCar.inputs, MountainCar.states, architecture=design, **_BRIEF)


def measure(model: FleetModel, logs: dict[str, list[pd.DataFrame]]) -> Row:
    """Each format's largest difference over 200 rows, in the outputs' deviations."""
    log, columns = logs["b"][0][:200], model.fit(logs, jobs=1).columns()
    inputs, outputs = (log[list(x)].to_numpy() for x in (columns.inputs, columns.outputs))
    first, expected = inputs[0], model.predict(log, "b").to_numpy()
    if isinstance(model, Simulator):
        first, inputs, expected = outputs[0], inputs[:-1], expected[1:]
    row: Row = {
        "model": f"{type(model).__name__}, {getattr(model.architecture, '__name__', model.architecture)}"
    }
    for name, run in FORMATS.items():
        with tempfile.TemporaryDirectory() as folder:
            row[name] = np.max(np.abs(run(model, Path(folder), first, inputs) - expected) / outputs.std(0))
    return row


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    warnings.simplefilter("ignore", DataWarning)  # a car that rests at the wall looks like a frozen sensor
    rng = np.random.default_rng(0)
    logs = {name: simulate(MountainCar(x), 2000, rng) for name, x in {"a": 0.002, "b": 0.003}.items()}
    table = pd.DataFrame(measure(model, logs) for model in models()).set_index("model")
    show(pd.concat([table, table.max(skipna=False).to_frame("largest").T]))


if __name__ == "__main__":
    main()
