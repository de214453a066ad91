"""What a fitted model tells its user, as tables."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ftrnn.data.columns import counted
from ftrnn.errors import DataWarning, InputError
from ftrnn.fleet.dataset import Named
from ftrnn.fleet.freerun import HORIZONS
from ftrnn.fleet.model import Model
from ftrnn.fleet.prediction import Prediction, check_interval, predict


def predicted(
    model: Model, log: pd.DataFrame, system: str | None, horizon: int | None, interval: float | None
) -> tuple[pd.DataFrame, Prediction]:
    if interval is not None:
        check_interval(interval)
    run = predict(model, log, model.system_name(system), horizon, interval is not None, False)
    names, values = list(model.layout.targets), run.mean
    if interval is not None:
        half = run.half_width(model, interval)
        values = np.stack([values, values - half, values + half], 2).reshape(len(values), -1)
        names = [name + suffix for name in names for suffix in ("", "_lower", "_upper")]
        if len(set(names)) < len(names):
            raise InputError("an output is named like another's band (NAME_lower or NAME_upper). Rename it.")
    return pd.DataFrame(values, log.index, names), run


def scores(model: Model, runs: Sequence[Prediction]) -> pd.DataFrame:
    """A prediction that is not finite gives an infinite error, even where there is no label."""
    mean = np.concatenate([run.mean[run.scored] for run in runs])
    measured = np.concatenate([run.measured[run.scored] for run in runs])
    if np.isnan(measured).all():
        start = "first row" if model.blueprint.simulator else f"warm-up of {model.recipe.warmup} rows"
        raise InputError(f"too few rows: the log has no label after the {start}.")
    rows = []
    for guess, truth in zip(mean.T, measured.T, strict=True):
        known = ~np.isnan(truth)
        errors = pd.Series(guess[known] - truth[known] if np.isfinite(guess).all() else [np.inf])
        with np.errstate(all="ignore"):
            squares = (errors**2).mean()
            r2 = 1 - np.float64(squares) / pd.Series(truth).var(ddof=0)
        rows.append((np.sqrt(squares), errors.abs().mean(), r2, int(known.sum())))
    return pd.DataFrame(rows, pd.Index(model.layout.targets, name="output"), ["rmse", "mae", "r2", "rows"])


def similarity(model: Model, logs: Named, horizon: int | None) -> pd.DataFrame:
    def error(system: str, tables: list[pd.DataFrame]) -> float:
        rmse = scores(model, [predict(model, x, system, horizon, False, True) for x in tables])["rmse"]
        return float(np.sqrt(np.mean((rmse / model.scalings[1].spread) ** 2)))

    with warnings.catch_warnings(action="ignore", category=DataWarning):  # others' inputs are expected
        errors = [[error(system, tables) for tables in logs.values()] for system in model.systems]
    return pd.DataFrame(errors, pd.Index(model.systems, name="model"), pd.Index(logs, name="data"))


def chosen(model: Model) -> dict[str, float]:
    recipe = model.recipe
    sizes = {"hidden": recipe.hidden, "window": recipe.window, "warmup": recipe.warmup}
    return {**sizes, "l2": recipe.l2, "pull": recipe.target_pull}


def history(model: Model) -> pd.DataFrame:
    table = pd.DataFrame(model.history, columns=["member", "update", "training", "validation"])
    return table.astype({"member": int, "update": int})


def description(model: Model, architecture: object) -> list[tuple[str, str]]:
    layout, weights, simulator = model.layout, model.weights, model.blueprint.simulator
    shared = sum(x[0].size for x, is_own in zip(weights.arrays, weights.is_own, strict=True) if not is_own)
    lines = [
        ("kind", "simulator" if simulator else "soft sensor"),
        ("architecture", architecture if isinstance(architecture, str) else "custom"),
        ("inputs", ", ".join(layout.inputs)),
        ("states" if simulator else "outputs", ", ".join(layout.targets)),
        ("members", str(len(weights))),
        ("parameters", f"{shared:,} shared and {weights.own.shape[2]:,} per system, in each member"),
        *((name, f"{value:g}") for name, value in chosen(model).items()),
    ]
    if layout.time_column is not None:
        lines.append(
            ("time", f"{layout.time_column}, {'resampled to ' * layout.resample}every {layout.period:g}")
        )
    if model.cut_short:
        lines.append(("fit", "cut short"))
    at = int(np.searchsorted(HORIZONS, 8)) if simulator else 0
    for name, facts in model.systems.items():
        errors = np.sqrt(facts.error_ratio * model.calibration.squared_errors[at]) * model.scalings[1].spread
        listed = ", ".join(
            f"{output} {error:.3g}" for output, error in zip(layout.targets, errors, strict=True)
        )
        ahead = " 5 to 8 steps ahead" * simulator
        lines.append((f"system {name}", f"{counted(facts.labels, 'label')}; expected rmse{ahead}: {listed}"))
    return lines
