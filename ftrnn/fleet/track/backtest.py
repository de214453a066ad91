"""The errors of tracking on logs with labels, beside those of holding the last reading."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ftrnn.data.span import Span
from ftrnn.errors import InputError
from ftrnn.fleet.model.system import System
from ftrnn.fleet.track.log import Schedule, TrackedLog, track, tracked_calibration


def backtest(
    system: System,
    tables: Sequence[pd.DataFrame],
    schedule: Schedule,
    interval: float,
    by_lead: bool,
    span: Span,
) -> pd.DataFrame:
    """Each table is tracked by itself. A lead counts the steps since the prediction was made."""
    runs = [track(system, table, schedule, bands=True) for table in tables]
    leads = np.concatenate([(run.clock - 1) % schedule.horizon + 1 for run in runs])
    held = np.concatenate([_held(run, schedule, bool(system.measured_states)) for run in runs])
    mean, spread, measured, scored = (
        np.concatenate([getattr(run, name) for run in runs])
        for name in ("mean", "spread", "measured", "scored")
    )
    scored &= np.concatenate([span.holds(table, system.layout) for table in tables])
    known = scored[:, None] & ~np.isnan(measured)
    if not known.any():
        raise InputError("too few rows: the log has no label after its warm-up.")
    row, output = np.nonzero(known)
    outward = system.layout.output_map.outward
    errors = np.nan_to_num(np.abs(outward(mean) - measured)[known], nan=np.inf, posinf=np.inf)
    half = tracked_calibration(system.model).half_width(interval) * spread
    with np.errstate(invalid="ignore"):
        covered = (outward(mean - half) <= measured) & (measured <= outward(mean + half))
    with np.errstate(over="ignore"):
        labels = pd.DataFrame(
            {
                "output": pd.Categorical.from_codes(output, system.layout.outputs),
                "lead": leads[row],
                "measured": measured[known],
                "squares": errors**2,
                "mae": errors,
                "coverage": covered[known],
                "held": np.square(held - measured)[known],
            }
        )
    groups = labels.groupby(["output", "lead"] if by_lead else "output", observed=by_lead)
    means = groups[["squares", "mae", "coverage", "held"]].mean()
    return pd.DataFrame(
        {
            "rmse": means["squares"] ** 0.5,
            "mae": means["mae"],
            "r2": 1 - means["squares"] / groups["measured"].var(ddof=0),
            "rows": groups.size(),
            "coverage": means["coverage"],
            "persistence": means["held"] ** 0.5,
        }
    )


def _held(run: TrackedLog, schedule: Schedule, within_episodes: bool) -> np.ndarray:
    """(rows, outputs): the last reading that each row may see."""
    found, order = np.full_like(run.measured, np.nan), np.argsort(run.clock, kind="stable")
    for at, column in enumerate(run.measured.T):
        if len(read := order[~np.isnan(column[order])]):
            count = np.searchsorted(run.clock[read], schedule.last_seen(run.clock), "right")
            usable = (count > 0) & ((run.episodes[read[count - 1]] == run.episodes) | (not within_episodes))
            found[usable, at] = column[read[count[usable] - 1]]
    return found
