"""Whether single precision can resolve a model's inputs and outputs."""

import warnings

import numpy as np

from ftrnn.data.scaling import Scaling
from ftrnn.errors import DataWarning
from ftrnn.fleet.model.system import System
from ftrnn.fleet.use.reports import expected_errors

# Numbers this far apart, as a share of the model's own error, add about 2 % to that error.
_COARSEST_SHARE = 0.5


def warn_if_too_coarse(system: System) -> None:
    """Single precision has 7 digits, which a column with a large offset spends on that offset."""
    layout, (inputs, outputs) = system.layout, system.dynamics.scalings
    errors = expected_errors(system.model).loc[system.name, "rmse"].to_numpy()
    slopes = system.model.log_units(system.name)[0]
    outputs = Scaling(layout.output_map.undone(outputs.mean), slopes * outputs.spread)
    # An input is taken to move the outputs by one standard deviation for each of its own.
    needed = np.concatenate([inputs.spread * np.min(errors / outputs.spread), errors])
    means = np.concatenate([inputs.mean, outputs.mean])
    sizes = np.abs(means) + np.concatenate([inputs.spread, outputs.spread])
    with np.errstate(over="ignore", invalid="ignore"):
        spacings = np.nan_to_num(np.spacing(sizes.astype(np.float32)), nan=np.inf)

    columns = zip([*layout.inputs, *layout.outputs], means, spacings, needed, strict=True)
    for name, mean, spacing, resolution in columns:
        if spacing > _COARSEST_SHARE * resolution:
            warnings.warn(
                f'single precision cannot resolve "{name}": near {mean:.3g} its numbers are {spacing:.2g} '
                f"apart, and the model resolves {resolution:.2g}. "
                "Export in float64, or take the offset off that column and fit again.",
                DataWarning,
                stacklevel=4,
            )
