"""Learn the noise model from the sources' errors on held-out rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ftrnn.fleet.learn.dataset import Dataset
from ftrnn.fleet.learn.noise_errors import Errors
from ftrnn.fleet.learn.sensor_noise import sensor_noise
from ftrnn.fleet.learn.simulator_noise import simulator_noise
from ftrnn.fleet.model import defaults
from ftrnn.fleet.model.fitted import Model
from ftrnn.fleet.model.misfit import Stretch, along_modes, by_block, for_windows, windows_of


def with_noise(model: Model, data: Dataset, folds: Sequence[int]) -> Model:
    """Member m did not train on `folds[m]`.

    It stays without one if there are too many outputs to track, or no usable errors.
    """
    if len(model.layout.outputs) > defaults.MAX_TRACKED_OUTPUTS:
        return model
    sources = data.sources[data.labels[data.sources] > 0]
    count = min(len(sources), defaults.TRIAL_SOURCES)
    chosen = sources[np.linspace(0, len(sources) - 1, count).astype(int)]
    found = {data.names[x]: _held_out(model, data, x, folds, defaults.NOISE_ROWS // count) for x in chosen}
    if not (errors := {name: x for name, x in found.items() if x is not None}):
        return model
    each, own = list(errors.values()), {}
    try:
        with np.errstate(all="ignore"):
            if model.kind.copied_rows:
                noise = simulator_noise(for_windows(model), each)
            else:
                noise, variances = sensor_noise(for_windows(model), each)
                own = dict(zip(errors, variances, strict=True))
            noise = replace(noise, usual=_usual(model, each, noise.modes)).checked()
            for x in own.values():
                noise.with_variances(x).checked()
    except (ValueError, RuntimeError):  # degenerate errors must not cost a whole fit
        return model
    changed = {name: replace(model.systems[name], variances=x) for name, x in own.items()}
    return replace(model, noise_model=noise, systems=model.systems | changed)


def _held_out(model: Model, data: Dataset, source: int, folds: Sequence[int], steps: int) -> Errors | None:
    """On the source's last `steps`. None if it has no labels there, or if the model diverges."""
    windows, name = windows_of(model, data.record.of_system(source)), data.names[source]
    if not len(windows):
        return None
    stretch = Stretch.of(windows, np.arange(len(windows))[-max(1, steps // windows.steps) :])
    own, scaling = model.own_of(name), model.step.scalings.outputs
    members = np.empty((len(folds), *stretch.measured.shape))
    for place, outputs in model.step.of_windows.run_all(own, stretch.first, stretch.inputs):
        members[:, *place] = outputs[:, 0]
    if not (np.abs(members := scaling.apply(members)) < defaults.DIVERGED).all():
        return None
    # A simulator's window is of one member, so that no step jumps from one to another.
    rows = stretch.rows[:, :1] if model.kind.copied_rows else stretch.rows
    unseen = np.equal.outer(folds, data.folds[data.record.systems == source][rows])
    shares = np.where(unseen.any(0), unseen, True)[..., None]
    held_out, measured = (members * shares).sum(0) / shares.sum(0), scaling.apply(stretch.measured)
    # All members together are too good on rows that most have seen, and one alone is too noisy. Alarms
    # take the noisy one, to be on the safe side.
    predicted, expected = (members.mean(0) + held_out) / 2, stretch.expected(model, name)[1]
    scores = (measured - held_out) * scaling.spread / expected
    return Errors(stretch, own[0, 0], predicted, measured - predicted, scores, expected)


def _usual(model: Model, sources: list[Errors], modes: np.ndarray) -> np.ndarray:
    """A channel with fewer blocks than another repeats them. One with none leaves the table empty."""
    columns = [
        np.concatenate([by_block(x.scores[..., at][~np.isnan(x.scores[..., at])]) for x in sources])
        for at in range(sources[0].scores.shape[2])
    ]
    if model.kind.copied_rows:
        watched = modes[: defaults.ALARM_MODES]
        columns += list(
            np.vstack(
                [along_modes(model, x.own, x.stretch, x.scores, x.expected, watched) for x in sources]
            ).T
        )
    length = max(map(len, columns)) * all(map(len, columns))
    return np.column_stack([np.resize(x, length) for x in columns])
