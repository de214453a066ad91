"""Chronos-2's day-ahead forecasts of the transformers. It needs `chronos-forecasting`, and not PyTensor."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from chronos import Chronos2Pipeline

from benchmarks.real import service_cases as cases
from benchmarks.real.service_peers import rmse


def _task(log: pd.DataFrame, day: int, context: int, inputs: tuple[str, ...]) -> dict:
    """The inputs are known for the day ahead too, as they are to ftrnn."""
    past, ahead = log.iloc[day - context : day], log.iloc[day : day + cases.DAY]
    return {
        "target": past["OT"].to_numpy(np.float32),
        "past_covariates": {x: past[x].to_numpy(np.float32) for x in inputs},
        "future_covariates": {x: ahead[x].to_numpy(np.float32) for x in inputs},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--context", type=int, default=2048, help="rows of the output that it is shown")
    options, (first, last) = parser.parse_args(), cases.DAYS["judged"]
    model = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    for name, log in cases.transformers(options.data_folder).items():
        days, measured = range(first, last + 1, cases.DAY), log["OT"].to_numpy()[first : last + cases.DAY]
        for label, inputs in (("alone", ()), ("with the inputs", cases.TRANSFORMER_INPUTS)):
            tasks = [_task(log, day, options.context, inputs) for day in days]
            _, forecasts = model.predict_quantiles(tasks, prediction_length=cases.DAY, batch_size=16)
            print(f"{name}, {label}: {rmse(np.ravel(forecasts) - measured):.3f}", flush=True)


if __name__ == "__main__":
    main()
