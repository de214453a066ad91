"""What a system's errors on the model's scale come to in the log's units."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ftrnn.data.record import Record
from ftrnn.fleet.learn.held_out import evenly
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.system import System

_MOST_WINDOWS = 256


def with_log_units(model: Model, records: Mapping[str, Record], before: Model | None = None) -> Model:
    """For systems that were just fitted, or updated from the model `before`."""
    if model.layout.output_map.is_plain:
        return model
    found = {}
    for name, record in records.items():
        factors = _factors(System.of(model, name), record)
        if before is not None and name in before.systems:
            old_share = before.systems[name].labels / max(model.systems[name].labels, 1)
            factors = np.sqrt(old_share * before.log_units(name) ** 2 + (1 - old_share) * factors**2)
        found[name] = factors
    return model.with_facts(log_units=found)


def _factors(system: System, record: Record) -> np.ndarray:
    """They are measured on its own labels, since they depend on the levels at which it errs."""
    model, kind, output_map = system.model, system.kind, system.layout.output_map
    frame = kind.error_frames(model.hyperparameters)[0]
    windows = kind.windows(system.dynamics.widened(record), np.ones(len(record), bool), frame, True)
    errors = np.zeros((2, record.outputs.shape[1]))
    if len(windows):
        chosen = evenly(len(windows), _MOST_WINDOWS)
        [predicted] = system.of_windows.run(windows.first(chosen), windows.inputs(chosen))
        measured = windows.outputs(chosen)
        both = np.array([output_map.outward(predicted) - output_map.undone(measured), predicted - measured])
        errors = np.hypot.reduce(
            np.where(windows.mask(chosen) > 0, both, 0).reshape(2, -1, errors.shape[1]), 1
        )
    as_logged = replace(record, outputs=output_map.undone(record.outputs))
    with np.errstate(all="ignore"):
        factors = np.array(
            [errors[0] / errors[1], kind.baseline_error(as_logged) / kind.baseline_error(record)]
        )
    return np.where(np.isfinite(factors) & (factors > 0), factors, model.log_units(system.name))
