"""Learn from the sources what their descriptors say."""

import numpy as np
import pandas as pd

from ftrnn.data.scaling import Scaling
from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.learn.held_out import evenly
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.descriptors import Descriptors, Regression
from ftrnn.fleet.model.fitted import Model

_STEPS = 4000  # on which the sources' models are compared


def described_sources(data: Dataset) -> np.ndarray:
    return data.sources[:: 1 + (len(data.sources) - 1) // defaults.DESCRIBED_SOURCES]


def learn_descriptors(model: Model, data: Dataset, table: pd.DataFrame) -> Descriptors:
    sources = described_sources(data)
    given, own = (
        table.loc[[data.names[at] for at in sources]].to_numpy(),
        model.dynamics.weights.own[:, sources],
    )
    values = own.swapaxes(0, 1).reshape(len(sources), -1)
    regressions = [Regression.fit(given, values, _outputs(model, data, own))]
    if data.levels is not None and data.levels.all_unlike.any():
        units = [
            data.units.get(at, Scaling(0 * data.levels.centre, 1 + 0 * data.levels.centre)) for at in sources
        ]
        levels, sizes = (
            np.array([x.undo(data.levels.centre) for x in units]),
            np.log([x.spread for x in units]),
        )
        regressions += (
            Regression.fit(given, levels, levels / data.levels.spread),
            Regression.fit(given, sizes, sizes),
        )
    return Descriptors(tuple(table.columns), *regressions)  # type: ignore[arg-type]


def _outputs(model: Model, data: Dataset, own: np.ndarray) -> np.ndarray:
    """(sources, values): of every source's model on the same windows. Parameters that do nothing drop out."""
    dynamics, data = model.dynamics.of_windows, data.widened(model.dynamics.linear)
    windows = data.windows(data.record.labelled, model.hyperparameters.adaptation_frame, tiled=True)
    chosen = evenly(len(windows), max(_STEPS // windows.steps, 16))
    pieces = dynamics.run_all(own, windows.first(chosen), windows.inputs(chosen))
    with np.errstate(all="ignore"):
        outputs = [dynamics.scalings.outputs.apply(x.mean(0)).reshape(own.shape[1], -1) for _, x in pieces]
    return np.nan_to_num(np.hstack(outputs)).clip(-defaults.DIVERGED, defaults.DIVERGED)
