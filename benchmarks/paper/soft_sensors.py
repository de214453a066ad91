"""One model of chapter 5, on Kaya, Tufekci and Uzun's public turbine. Each year is a system."""

from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import Ridge

from benchmarks.harness import Row
from benchmarks.paper.effort import Training
from benchmarks.paper.networks import JOINT, architecture, joined, network
from benchmarks.paper.windows import Windows
from ftrnn import nn
from ftrnn.data import read_table

COLUMNS = ["AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TAT", "TEY", "CDP", "NOX"]
YEARS = (2011, 2012, 2013, 2014, 2015)  # the last is the target
TARGET_WINDOWS = 3182
WARMUP, STEPS = 5, 10
_BLOCK = 120  # rows
_LENGTH = WARMUP - 1 + STEPS


@dataclass(frozen=True)
class Split:
    """Training and validation windows by year, and the target's test windows."""

    training: list[Windows]
    validation: list[Windows]
    test: Windows


@dataclass(frozen=True)
class Ensemble:
    model: str
    hidden: int
    windows: int  # of the target
    draw: int
    members: int
    training: Training

    def run(self, folder: Path) -> Row:
        data = split(folder, self.windows, self.draw)
        rows, predictions = zip(*(self._member(data, at) for at in range(self.members)), strict=True)
        return _tested(np.mean(predictions, 0), data.test) | {
            "stopped": any(row["stopped"] for row in rows),
            "updates": sum(row["updates"] for row in rows),
        }

    def _member(self, data: Split, number: int) -> tuple[Row, np.ndarray]:
        name, years = self.model.removesuffix(" RNN"), len(YEARS) if self.model in JOINT else 1
        steps = WARMUP - 1 + (WARMUP if name == "linear" else STEPS)
        columns = []
        for sets in (data.training[-years:], data.validation[-years:]):
            sizes = [len(part.first) for part in sets]
            weights = [*[1.0] * (years - 1), np.mean(sizes[:-1] or sizes) / sizes[-1]]
            shortened = [Windows(first, x[:, :steps], y[:, :steps]) for first, x, y in sets]
            columns.append(joined(shortened, weights, scored_from=WARMUP - 1))
        net, design = network(name, False), architecture(name, False, [self.hidden])
        rng = np.random.default_rng([self.draw, number])
        net.start_as(nn.Sensor(len(COLUMNS) - 1, 1, self.hidden, years, design, rng))
        row = net.train(net.parameters, columns, self.training, rng)
        return row, net.predict(data.test.first, data.test.inputs, years - 1)[:, WARMUP - 1, 0]


@dataclass(frozen=True)
class Regression:
    """Ridge regression on the target alone, from the inputs of the last `lags` rows."""

    lags: int
    draw: int

    def run(self, folder: Path) -> Row:
        data = split(folder, TARGET_WINDOWS, self.draw)
        fitted, judged, tested = (
            (x.inputs[:, WARMUP - self.lags : WARMUP].reshape(len(x.inputs), -1), x.targets[:, WARMUP - 1, 0])
            for x in (data.training[-1], data.validation[-1], data.test)
        )
        models = [Ridge(alpha).fit(*fitted) for alpha in np.logspace(-3, 4, 8)]
        best = max(models, key=lambda model: model.score(*judged))
        return _tested(best.predict(tested[0]), data.test) | {"stopped": False}


def _tested(predicted: np.ndarray, test: Windows) -> Row:
    """The error of the first predicted step."""
    return {"tests": [{"error": np.mean((predicted - test.targets[:, WARMUP - 1, 0]) ** 2)}]}


@lru_cache(maxsize=2)
def split(folder: Path, target_windows: int, draw: int) -> Split:
    """Deal each year's blocks at random, and standardise by the training windows.

    The target has half as many validation windows as training windows, and the same test at every size.
    """
    *sources, target = (np.random.default_rng([draw, x]).permutation(_blocks(folder, x)) for x in YEARS)
    taught, judged = (-(-count // (_BLOCK - _LENGTH + 1)) for count in (TARGET_WINDOWS, TARGET_WINDOWS // 2))
    training = [*(_cut(x[len(x) // 5 :]) for x in sources), _cut(target[:taught])[:target_windows]]
    validation = [*(_cut(x[: len(x) // 5]) for x in sources), _cut(target[taught:])[: target_windows // 2]]
    seen = np.concatenate(training)
    mean, spread = seen.mean((0, 1)), seen.std((0, 1))

    def scaled(windows: np.ndarray) -> Windows:
        x = (windows - mean) / spread
        return Windows(x[:, 0, :-1], x[..., :-1], x[..., -1:])

    return Split(
        [*map(scaled, training)], [*map(scaled, validation)], scaled(_cut(target[taught + judged :]))
    )


def _cut(blocks: np.ndarray) -> np.ndarray:
    return np.concatenate(sliding_window_view(blocks, _LENGTH, 1)).swapaxes(1, 2)


@cache
def _blocks(folder: Path, year: int) -> np.ndarray:
    rows = read_table(folder / "gas_turbine_nox" / f"gt_{year}.csv", numbers=COLUMNS)[COLUMNS].to_numpy()
    return rows[: len(rows) // _BLOCK * _BLOCK].reshape(-1, _BLOCK, len(COLUMNS))
