"""The exported C filter beside `predict(track=True)`, on the turbine with sparse readings."""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.control.exports import in_c
from benchmarks.harness import RESULTS, Row, show
from benchmarks.real import datasets
from ftrnn import DataWarning, SoftSensor

_SPACINGS = (6, 24, 168)


def measure(model: SoftSensor, case: datasets.Case, spacing: int) -> Row:
    [log], outputs, name = case.test, list(case.outputs), case.target_name
    read = log[outputs].where(pd.Series(np.arange(len(log)) % spacing == 0, log.index), axis=0)
    inputs = log[list(case.inputs)].to_numpy()
    predicted = {
        "free run": model.predict(log, name),
        "--track": model.predict(log.assign(**read), name, track=True),
    }
    for precision in ("float64", "float32"):
        with tempfile.TemporaryDirectory() as folder:
            predicted[f"C, {precision}"] = in_c(
                precision, model, Path(folder), inputs[0], inputs, read.to_numpy(), name
            )
    labelled = log[outputs].notna().to_numpy()
    errors = {way: (np.asarray(x) - log[outputs].to_numpy())[labelled] for way, x in predicted.items()}
    return {way: np.sqrt(np.mean(x**2)) for way, x in errors.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    case = datasets.load("turbine-first-2015", parser.parse_args().data_folder)
    warnings.simplefilter("ignore", DataWarning)  # the year goes beyond the range of its first two weeks
    model = SoftSensor(case.inputs, case.outputs)
    model.fit(case.sources, jobs=1, checkpoints=RESULTS / "sources").adapt(case.targets, jobs=1)
    show(
        pd.DataFrame(
            [measure(model, case, x) for x in _SPACINGS], pd.Index(_SPACINGS, name="a reading every")
        )
    )


if __name__ == "__main__":
    main()
