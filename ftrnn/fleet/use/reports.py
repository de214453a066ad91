"""What a fitted model tells its user, as tables."""

from dataclasses import fields

import numpy as np
import pandas as pd

from ftrnn.data.columns import counted
from ftrnn.data.layout import Layout
from ftrnn.data.options import ReadOptions
from ftrnn.errors import InputError
from ftrnn.fleet.model import Model, horizon_bins
from ftrnn.fleet.use.predict import Prediction

_STATED_HORIZON = 8  # steps ahead of a simulator's expected error


def check_interval(model: Model, interval: float | None) -> None:
    if interval is not None and not 0 < interval <= (most := model.calibration.levels[-1]):
        raise InputError(f"the interval must be above 0 and at most {most}, such as 0.9, not {interval}.")


def prediction_table(model: Model, run: Prediction, interval: float | None, details: bool) -> pd.DataFrame:
    names, values = list(model.layout.outputs), run.mean
    if interval is not None and run.spread is not None:
        half = run.spread * np.interp(interval, model.calibration.levels, model.calibration.quantiles)
        values = np.stack([values, values - half, values + half], 2).reshape(len(values), -1)
        names = [name + suffix for name in names for suffix in ("", "_lower", "_upper")]
        if len(set(names)) < len(names):
            raise InputError("an output is named like another's band (NAME_lower or NAME_upper). Rename it.")
    table = pd.DataFrame(values, columns=names)
    if not details:
        return table
    measured = pd.DataFrame(run.measured, columns=model.layout.outputs)
    flags = pd.DataFrame({"warmup": run.starting})
    return pd.concat({"predicted": table, "measured": measured, "flags": flags}, axis=1)


def chosen(model: Model) -> dict[str, float]:
    found = model.hyperparameters
    sizes = {"hidden": found.hidden, "window": found.window, "warmup": found.warmup, "memory": found.memory}
    return {**sizes, "l2": found.l2, "pull": found.target_pull}


def history(model: Model) -> pd.DataFrame:
    table = pd.DataFrame(model.history, columns=["member", "update", "training", "validation"])
    return table.astype({"member": int, "update": int})


def expected_errors(model: Model) -> pd.DataFrame:
    """Of each system and output, with the system's number of labels."""
    calibration = model.calibration
    squares = calibration.squared_errors[horizon_bins(calibration.horizons, np.array(_STATED_HORIZON))]
    rows = [
        (name, output, facts.labels, error)
        for name, facts in model.systems.items()
        for output, error in zip(
            model.layout.outputs,
            np.sqrt(facts.error_ratio * squares) * model.output_scaling(name).spread,
            strict=True,
        )
    ]
    return pd.DataFrame(rows, columns=["system", "output", "labels", "rmse"]).set_index(["system", "output"])


def description(model: Model, architecture: object) -> list[tuple[str, str]]:
    layout, weights = model.layout, model.step.weights
    shared = sum(x[0].size for x in weights.shared)
    lines = [
        ("kind", model.kind.title),
        ("architecture", architecture if isinstance(architecture, str) else "custom"),
        ("inputs", ", ".join(layout.inputs)),
        (model.kind.outputs_word, ", ".join(layout.outputs)),
        ("members", str(len(weights))),
        ("parameters", f"{shared:,} shared and {weights.own.shape[2]:,} per system, in each member"),
        *((name, f"{value:g}") for name, value in chosen(model).items()),
    ]
    if model.loss != "squared":
        lines.append(("loss", model.loss))
    if layout.time_column is not None:
        lines.append(
            ("time", f"{layout.time_column}, {'resampled to ' * layout.resample}every {layout.period:g}")
        )
    if remembered := _remembered(layout):
        lines.append(("logs", remembered))
    if model.cut_short:
        lines.append(("fit", "cut short"))
    ahead = f" {_STATED_HORIZON // 2 + 1} to {_STATED_HORIZON} steps ahead" * (
        len(model.calibration.horizons) > 1
    )
    errors = expected_errors(model)["rmse"].to_numpy().reshape(len(model.systems), -1)
    for (name, facts), own in zip(model.systems.items(), errors, strict=True):
        listed = ", ".join(f"{output} {x:.3g}" for output, x in zip(layout.outputs, own, strict=True))
        lines.append((f"system {name}", f"{counted(facts.labels, 'label')}; expected rmse{ahead}: {listed}"))
    return lines


def _remembered(layout: Layout) -> str:
    plain = vars(ReadOptions())
    cells = {x.name: getattr(layout.cells, x.name) for x in fields(ReadOptions)}
    rows = {
        name: getattr(layout, name)
        for name in ("system_column", "episode_column", "hold", "changes_only", "keep_wild")
    }
    given = {name: x for name, x in rows.items() if x} | {
        name: x for name, x in cells.items() if x != plain[name]
    }
    return "; ".join(f"{name} {', '.join(x) if isinstance(x, tuple) else x}" for name, x in given.items())
