"""Hessian-free training against Adam and SOAP on every fourth river, by validation error on one clock."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Journal, Row, show
from benchmarks.real import rivers
from benchmarks.speed import jax_peers
from benchmarks.speed.cases import Case
from benchmarks.speed.race import hessian_free
from ftrnn import nn
from ftrnn.optimize import Settings

_WINDOW, _WARMUP = 144, 72
_WINDOWS = 48  # of each basin to train on; 4 more are for validation
_LAGS = (10, 30, 100)  # of the inputs' moving means, which stand in for the linear states
_RATES = (0.003, 0.01, 0.03, 0.1)
_DEFAULT = nn.Architecture.named("default", simulator=False)
NETWORKS = {
    "default": lambda *sizes: nn.Sensor(*sizes, _DEFAULT, memory=_WARMUP / 2),
    "factored": lambda *sizes: nn.Sensor(*sizes, _DEFAULT, memory=_WARMUP / 2, transition=nn.Factored()),
    "LSTM": lambda *sizes: nn.LSTM(*sizes, bias=nn.PerSystem(), offset=nn.PerSystem()),
}


def windows(folder: Path) -> list[list[np.ndarray]]:
    """Of the training years alone, for the square root of the flow. The last fifth is for validation."""
    logs = []
    for log in rivers.basins(folder, 4).values():
        log = rivers.period(log, rivers.TRAINING)
        inputs = log[list(rivers.INPUTS)]
        logs.append(np.column_stack([inputs, *(inputs.ewm(com=x).mean() for x in _LAGS), np.sqrt(log["q"])]))
    values = np.array(logs, np.float32)
    values = (values - np.nanmean(values, (0, 1))) / np.nanstd(values, (0, 1))
    rows, parts = values.shape[1], []
    for first, end, count in ((rows // 10, rows * 4 // 5, _WINDOWS), (rows * 4 // 5, rows, 4)):
        starts = np.linspace(first, end - _WINDOW, count).astype(int)
        cut = np.concatenate(values[:, starts[:, None] + np.arange(-_WARMUP, _WINDOW)])
        inputs, measured = cut[..., :-1], cut[..., -1:]
        mask = ~np.isnan(measured) * (np.arange(-_WARMUP, _WINDOW) >= 0)[:, None] / _WINDOW
        parts.append(
            [inputs[:, 0], inputs, np.nan_to_num(measured), mask, np.arange(len(logs)).repeat(count)]
        )
    return parts


def race(data: list[list[np.ndarray]], network: str, units: int, method: str, seconds: float) -> Row:
    inputs, systems = data[0][1].shape[2], data[0][-1].max() + 1
    case, row = Case(NETWORKS[network](inputs, 1, units, systems), *data), {}
    if method == "ftrnn":  # with the batches and the damping that the estimators would use
        batches = {"gradient_batch": 128, "max_batch": 512, "validation_batch": 256}
        settings = Settings(max_updates=10**9, patience=10**9, damping=0.03, **batches)
        run = hessian_free(case, settings, seconds)
    else:
        peer = jax_peers.Descent(case, method)
        tried = [peer.run(seconds / 5, rate, systems, "cosine").snapshots[-1] for rate in _RATES]
        row["rate"] = _RATES[np.argmin(case.errors(tried))]
        run = peer.run(seconds, row["rate"], systems, "cosine")
    halfway = np.searchsorted(run.seconds, seconds / 2).clip(max=len(run.seconds) - 1)
    errors = case.errors([run.snapshots[halfway], run.snapshots[-1]])
    return row | {"MSE halfway": errors[0], "MSE": errors[1]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=["default"])
    parser.add_argument("--units", nargs="+", type=int, default=[64])
    parser.add_argument("--methods", nargs="+", default=["ftrnn", *jax_peers.DIRECTIONS])
    parser.add_argument("--seconds", type=float, default=30.0)
    options, journal = parser.parse_args(), Journal("river-race")
    data, rows = windows(options.data_folder), []
    for network in options.networks:
        for units in options.units:
            for method in options.methods if network == "default" else ["ftrnn"]:  # the peers have no other
                labels = {"network": network, "units": units, "method": method, "seconds": options.seconds}
                rows.append(journal.measured(labels, race, data, *labels.values()))
    show(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
