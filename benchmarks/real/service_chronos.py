"""Chronos-2's day-ahead forecasts of the transformers. It needs `chronos-forecasting`, and not PyTensor."""

import argparse
from pathlib import Path

import numpy as np
import torch
from chronos import Chronos2Pipeline

from benchmarks.real import service_cases as cases
from benchmarks.real.service_peers import rmse


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--context", type=int, default=2048, help="rows of the output that it is shown")
    options, (first, last) = parser.parse_args(), cases.DAYS["judged"]
    model = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    for name, log in cases.transformers(options.data_folder).items():
        values, days = log["OT"].to_numpy(np.float32), range(first, last + 1, cases.DAY)
        past = torch.tensor(np.array([values[None, day - options.context : day] for day in days]))
        _, forecasts = model.predict_quantiles(past, prediction_length=cases.DAY, batch_size=16)
        print(f"{name}: {rmse(np.ravel(forecasts) - values[first : last + cases.DAY]):.3f}", flush=True)


if __name__ == "__main__":
    main()
