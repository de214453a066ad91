"""What a fitted model tells its user, as tables."""

import warnings
from collections.abc import Iterable
from dataclasses import fields

import numpy as np
import pandas as pd

from ftrnn.data.columns import counted, listed
from ftrnn.data.layout import Layout
from ftrnn.data.options import ReadOptions
from ftrnn.errors import DataWarning, InputError
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.free_run import Prediction
from ftrnn.fleet.use import constants


def check_interval(model: Model, interval: float | None) -> None:
    if interval is not None and not 0 < interval <= (most := model.calibration.levels[-1]):
        raise InputError(f"the interval must be above 0 and at most {most}, such as 0.9, not {interval}.")


def prediction_table(model: Model, run: Prediction, half_width: float | None, details: bool) -> pd.DataFrame:
    outward = model.layout.output_map.outward
    names, values = list(model.layout.outputs), outward(run.mean)
    if half_width is not None and run.spread is not None:
        half = run.spread * half_width
        values = np.stack([values, outward(run.mean - half), outward(run.mean + half)], 2).reshape(
            len(values), -1
        )
        names = [name + suffix for name in names for suffix in ("", "_lower", "_upper")]
        if len(set(names)) < len(names):
            raise InputError("an output is named like another's band (NAME_lower or NAME_upper). Rename it.")
    table = pd.DataFrame(values, columns=names)
    if not details:
        return table
    measured = pd.DataFrame(run.measured, columns=model.layout.outputs)
    flags = pd.DataFrame({"warmup": run.starting | ~run.settled})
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
    squares = model.stated_errors
    rows = []
    for name, facts in model.systems.items():
        baseline = np.nan * squares if facts.baseline is None else facts.baseline
        scale = model.output_scaling(name).spread * model.log_units(name)
        ridge = np.nan * squares if facts.ridge is None else facts.ridge.rmse
        errors = np.vstack([np.array([np.sqrt(facts.error_ratio * squares), baseline]) * scale, ridge])
        rows += [
            (name, output, facts.labels, *x) for output, x in zip(model.layout.outputs, errors.T, strict=True)
        ]
    table = pd.DataFrame(rows, columns=["system", "output", "labels", "rmse", "baseline", "ridge"])
    return table.set_index(["system", "output"])


def warn_if_no_better(model: Model, systems: Iterable[str]) -> None:
    errors = expected_errors(model).loc[list(systems)].query("baseline > 0")
    for output, poor in errors[errors["rmse"] > defaults.NO_BETTER * errors["baseline"]].groupby("output"):
        warnings.warn(
            f'"{output}" is predicted no better than by {model.kind.baseline} for '
            f"{listed(poor.index.get_level_values('system'))}. An input may be missing.",
            DataWarning,
            stacklevel=3,
        )


def description(model: Model, architecture: object) -> list[tuple[str, str]]:
    layout, weights = model.layout, model.dynamics.weights
    architecture = "physical" if model.kind.is_physical else architecture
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
    if model.hyperparameters.factored:
        lines.append(("transition", "factored"))
    if (described := model.prior.descriptors) is not None:
        pairs = zip(described.columns, described.used, strict=True)
        lines.append(("descriptors", ", ".join(name + " (no help)" * (not used) for name, used in pairs)))
    if model.loss != "squared":
        lines.append(("loss", model.loss))
    if layout.time_column is not None:
        lines.append(
            ("time", f"{layout.time_column}, {'resampled to ' * layout.resample}every {layout.period:g}")
        )
    if remembered := _remembered(layout):
        lines.append(("logs", remembered))
    if layout.transform:
        lines.append(("transform", ", ".join(f"{name}={kind}" for name, kind in layout.transform)))
    if layout.bounds:
        ends = {name: ("" if x is None else f"{x:.10g}" for x in pair) for name, *pair in layout.bounds}
        lines.append(("bounds", ", ".join(f"{name}={':'.join(x)}" for name, x in ends.items())))
    if model.ridge is None:
        lines.append(("ridge", "none; fit again to get one"))
    if model.cut_short:
        lines.append(("fit", "cut short"))
    ahead, errors = _stated_horizon(model.calibration.horizons), expected_errors(model)
    by_system = errors[["rmse", "baseline", "ridge"]].to_numpy().reshape(len(model.systems), -1, 3)
    for (name, facts), own in zip(model.systems.items(), by_system, strict=True):
        expected = ", ".join(f"{output} {x:.3g}" for output, x in zip(layout.outputs, own[:, 0], strict=True))
        text = f"{counted(facts.labels, 'label')}; expected rmse{ahead}: {expected}"
        if facts.baseline is not None:
            text += f"; by {model.kind.baseline}: {', '.join(f'{x:.3g}' for x in own[:, 1])}"
        if not np.isnan(own[:, 2]).all():
            text += f"; by a ridge: {', '.join(f'{x:.3g}' for x in own[:, 2])}"
        lines.append((f"system {name}", text))
    return lines + constants.description(model)


def _stated_horizon(horizons: np.ndarray) -> str:
    """Files of format 1 keep errors for ranges of steps."""
    if len(horizons) == 1:
        return ""
    first = int(horizons[horizons < defaults.STATED_HORIZON].max(initial=0)) + 1
    return f" {f'{first} to ' * (first < defaults.STATED_HORIZON)}{defaults.STATED_HORIZON} steps ahead"


def _remembered(layout: Layout) -> str:
    plain = vars(ReadOptions())
    cells = {x.name: getattr(layout.cells, x.name) for x in fields(ReadOptions)}
    rows = {
        name: getattr(layout, name)
        for name in ("system_column", "episode_column", "hold", "sum", "clock", "changes_only", "keep_wild")
    }
    given = {name: x for name, x in rows.items() if x} | {
        name: x for name, x in cells.items() if x != plain[name]
    }
    return "; ".join(f"{name} {', '.join(x) if isinstance(x, tuple) else x}" for name, x in given.items())
