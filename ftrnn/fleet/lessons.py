"""What one system's logs can teach a fitted model, and what they cannot."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ftrnn.data.columns import counted
from ftrnn.data.episodes import Episode
from ftrnn.data.record import Record
from ftrnn.data.screening import frozen_stretch
from ftrnn.errors import DataWarning, InputError
from ftrnn.fleet.learn.held_out import evenly
from ftrnn.fleet.logs import check_alive, extent_of, labelled_episodes
from ftrnn.fleet.model.bookmarks import Ending
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.free_run import warn_of_cold_start
from ftrnn.fleet.model.system import System

# A system may rest, but then its model must agree to within so many expected errors.
_AGREEMENT = 3.0


@dataclass(frozen=True)
class Lesson:
    record: Record  # with only the labels to learn from, which may be none
    ending: Ending

    @classmethod
    def of(cls, model: Model, name: str, tables: list[pd.DataFrame], update: bool) -> "Lesson":
        episodes = labelled_episodes(tables, model.layout, model.kind, name, model.seen)
        record, source = Record.of([episodes]), tables[0].attrs.get("source", f"the log of {name}")
        check_alive(model.layout, model.usual_extent, name, extent_of(record, model.layout))
        _refuse_frozen(model, name, record)
        if not (update and name in model.systems):
            if 2 * record.labelled[record.ages < model.calibration.settling].sum() > record.labelled.sum():
                warn_of_cold_start(model.calibration.settling, source)
            return cls(record, Ending.of(episodes))
        episodes = System.of(model, name).resumed(episodes)
        record = Record.of([_unlearned(model, name, episodes)])
        return cls(_settled(model, record, source), Ending.of(episodes))


def _unlearned(model: Model, name: str, episodes: list[Episode]) -> list[Episode]:
    """Without the labels that the system has been learned from. Their rows still warm the state up."""
    if (bookmark := model.systems[name].bookmark) is None:
        return episodes
    found, known = [], 0
    for episode in episodes:
        outputs, steps = episode.outputs.copy(), bookmark.known_steps(episode)
        known += int((~np.isnan(outputs[:steps])).any(1).sum())
        outputs[: max(steps - model.kind.lead, 0) if steps < len(episode) else steps] = np.nan
        found.append(replace(episode, outputs=outputs))
    if known:
        until = (
            pd.to_datetime(bookmark.labelled_until, unit="s").round("ms") if episodes[0].is_dated else None
        )
        cause = "has learned them already" if until is None else f"has been learned until {until}"
        warnings.warn(
            f"passed over {counted(known, 'label')} of {name}, since it {cause}. To fit it afresh, "
            "give all its rows without --update.",
            DataWarning,
            stacklevel=2,
        )
    elif not episodes[0].is_dated and episodes[0].recording is None and episodes[0].times[0] <= bookmark.time:
        message = f"the stamps of {name} go back from {bookmark.time:.10g} to {episodes[0].times[0]:.10g}"
        warnings.warn(f"{message}, so its rows are taken for a new recording.", DataWarning, stacklevel=2)
    return found


def _settled(model: Model, record: Record, source: str) -> Record:
    """Without the labels on which the linear states are still unknown."""
    cold = record.ages < (model.settling if model.settling > model.hyperparameters.warmup else 0)
    if 2 * record.labelled[cold].sum() > record.labelled.sum():
        warn_of_cold_start(model.settling, source, " Those are not learned from.")
    return replace(record, outputs=np.where(cold[:, None], np.nan, record.outputs))


def _refuse_frozen(model: Model, name: str, record: Record) -> None:
    """An output that mostly holds one value, where the model has it elsewhere, is a failed sensor."""
    for at, column in enumerate(() if model.layout.keep_wild else record.outputs.T):
        labelled = np.flatnonzero(~np.isnan(column))
        frozen = labelled[frozen_stretch(column[labelled], is_output=True)]
        if 2 * len(frozen) > len(labelled) and _disagrees(model, name, record, at, frozen):
            value = model.layout.output_map.undone(record.outputs[frozen[0]])[at]
            raise InputError(
                f'column "{model.layout.outputs[at]}" of {name} is frozen at {value:.10g} for '
                f"{len(frozen):,} of its {len(labelled):,} labels, so it is not learned from. Empty those "
                "cells; or if that is its value, give --keep-wild."
            )


def _disagrees(model: Model, name: str, record: Record, output: int, rows: np.ndarray) -> bool:
    is_known = name in model.systems
    own = model.own_of(name) if is_known else model.prior.own.mean(1, keepdims=True)
    dynamics = System.of(model, name).dynamics if is_known else model.dynamics
    flagged = np.isin(np.arange(len(record)), rows)
    windows = model.kind.windows(
        dynamics.widened(record), flagged, model.hyperparameters.adaptation_frame, True
    )
    chosen = evenly(len(windows), 256)
    predicted = dynamics.of_windows.run_each(
        own.repeat(len(chosen), 1), windows.first(chosen), windows.inputs(chosen)
    )
    output_map = model.layout.output_map  # a system that rests at a bound agrees with a model beyond it
    bounded = output_map.inward(output_map.outward(predicted.mean(0)))
    errors = (bounded - windows.outputs(chosen))[..., output][windows.mask(chosen)[..., output] > 0]
    ratio = model.systems[name].error_ratio[output] if is_known else 1.0
    expected = np.sqrt(ratio * model.stated_errors[output]) * dynamics.scalings.outputs.spread[output]
    # A new system's level is not known yet, so only how the model moves can speak against it.
    return not (np.sqrt(np.mean(errors**2)) if is_known else errors.std()) <= _AGREEMENT * expected
