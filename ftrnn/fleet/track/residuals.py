"""A system's errors on its logs, as the series of misfits that alarms are raised on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d

from ftrnn.data.record import Record
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.free_run import unscored_steps
from ftrnn.fleet.model.misfit import Stretch, along_modes, by_block
from ftrnn.fleet.model.system import System
from ftrnn.fleet.track.log import unscreened_episodes

_STEPS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Residuals:
    """The logs lie end to end. A *channel* is an output, or after those a column of `along`."""

    rows: np.ndarray  # the row of each step, counted through all the logs
    errors: np.ndarray  # (steps, outputs): measured minus predicted; NaN where nothing is scored
    expected: np.ndarray  # their standard deviations
    logged_errors: np.ndarray  # the errors in the log's units; the others are on the model's scale
    outside: np.ndarray  # (steps, inputs): flags an input beyond the range, and the steps that remember it
    windows: np.ndarray  # (windows, 2): the first and the last step of each
    along: np.ndarray  # their `along_modes`
    unsettled: int  # labelled steps that are left out, since the linear states had not warmed up

    @classmethod
    def of(cls, system: System, tables: Sequence[pd.DataFrame], modes: int) -> "Residuals":
        model, episodes, rows, before = system.model, [], [], 0
        for table in tables:
            for episode in system.resumed(unscreened_episodes(system, table, need_outputs=True)):
                steps = np.arange(-len(episode.past.inputs) if episode.past else 0, len(episode))
                episodes.append(episode)
                rows.append(
                    before
                    + episode.rows[np.searchsorted(episode.steps, steps).clip(max=len(episode.rows) - 1)]
                )
            before += len(table)
        record, frame = Record.of([episodes]), system.kind.error_frames(model.hyperparameters)[0]
        windows = system.kind.windows(
            system.dynamics.widened(record), np.ones(len(record), bool), frame, True
        )
        errors, expected = np.full((2, *record.outputs.shape), np.nan)
        spans, along = np.zeros((len(windows), 2), int), np.zeros((len(windows), 2 * modes))
        count = max(_STEPS_AT_ONCE // windows.steps, 1)
        for chosen in (np.arange(at, min(at + count, len(windows))) for at in range(0, len(windows), count)):
            stretch = Stretch.of(windows, chosen)
            (mean, variance), scored = (
                system.of_windows.run(stretch.first, stretch.inputs, True),
                stretch.scored,
            )
            # A run that diverges is as wrong as can be.
            found = stretch.measured - np.where(np.isfinite(mean), mean, np.inf)
            spread = np.where(np.isfinite(variance), np.sqrt(variance), 1)
            errors[stretch.rows[scored]], expected[stretch.rows[scored]] = found[scored], spread[scored]
            spans[chosen] = stretch.rows[:, [0, -1]]
            if modes and model.noise_model:
                watched = model.noise_model.modes[:modes]
                along[chosen] = along_modes(system.of_windows, stretch, found / spread, spread, watched)
        errors[record.ages < unscored_steps(model)] = np.nan
        unsettled = int((~np.isnan(errors[record.ages < model.settling])).any(1).sum())
        errors[record.ages < model.settling] = np.nan
        outside, output_map = _outside(system, record.inputs), system.layout.output_map
        logged = errors
        if not output_map.is_plain:
            logged = output_map.undone(record.outputs) - output_map.outward(record.outputs - errors)
        return cls(np.concatenate(rows), errors, expected, logged, outside, spans, along, unsettled)

    @cached_property
    def scores(self) -> np.ndarray:
        return self.errors / self.expected

    def blocks(self, output: int, among: np.ndarray) -> np.ndarray:
        """(blocks, labels in each): the steps that `by_block` puts together."""
        used = np.flatnonzero(~np.isnan(self.errors[:, output]) & among)
        return used[: len(used) - len(used) % defaults.ALARM_BLOCK].reshape(-1, defaults.ALARM_BLOCK)

    def misfits(self, channel: int, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the flagged steps: the first and last step of each block, and its misfit."""
        if (column := channel - self.errors.shape[1]) >= 0:
            used = among[self.windows].all(1)
            return self.windows[used], self.along[used, column]
        steps = self.blocks(channel, among)
        return steps[:, [0, -1]], by_block(self.scores[steps.ravel(), channel])

    def sizes(self, span: slice) -> pd.DataFrame:
        """For each output: its ``rmse`` there, that as a ``ratio`` to the expected one, and its ``bias``."""
        errors = pd.DataFrame(self.errors[span])
        rmse, expected = (
            (x**2).mean() ** 0.5 for x in (errors, pd.DataFrame(self.expected[span])[errors.notna()])
        )
        logged = pd.DataFrame(self.logged_errors[span])
        return pd.DataFrame(
            {"ratio": rmse / expected, "rmse": (logged**2).mean() ** 0.5, "bias": logged.mean()}
        )


def _outside(system: System, inputs: np.ndarray) -> np.ndarray:
    fleet_range = system.model.seen[:, : inputs.shape[1]]
    own, margin = system.input_limits, defaults.ALARM_MARGIN * np.ptp(fleet_range, axis=0)
    low, high = np.maximum(own[0], fleet_range[0] - margin), np.minimum(own[1], fleet_range[1] + margin)
    memory = system.kind.input_memory(system.model.hyperparameters)
    return maximum_filter1d(
        (inputs < low) | (inputs > high), memory + 1, 0, mode="constant", origin=memory // 2
    )
