import warnings

import numpy as np
import pandas as pd
import pytest

from ftrnn import DataWarning, InputError
from ftrnn.data import ReadOptions
from ftrnn.data.episodes import episodes_of
from ftrnn.data.layout import Layout


def test_a_held_input_counts_in_its_bin_for_as_long_as_each_value_lasted():
    rng = np.random.default_rng(0)
    changes, values = np.append(0, np.sort(rng.choice(np.arange(1, 600), 30, False))), rng.uniform(0, 9, 31)
    labels = pd.DataFrame({"t": np.arange(5, 600, 10), "y": rng.standard_normal(60)})
    log = pd.concat([pd.DataFrame({"t": changes, "u": values}), labels]).sort_values("t", ignore_index=True)
    with warnings.catch_warnings(action="ignore"):
        [episode] = episodes_of(log, Layout(("u",), ("y",), "t", 10.0, resample=True, hold=("u",)), "a")
    every_second = values[np.searchsorted(changes, np.arange(600), "right") - 1]
    np.testing.assert_allclose(episode.inputs[:, 0], every_second.reshape(60, 10).mean(1))


def test_stamps_that_count_microseconds_are_asked_for_their_unit():
    log = pd.DataFrame(
        {"t": 13_550_000 + 10_000 * np.arange(600), "u": np.sin(np.arange(600)), "y": np.arange(600)}
    )
    settings = {"time_column": "t", "period": 0.02, "resample": True, "in_seconds": True}
    with pytest.raises(InputError, match="give --time-unit"):
        episodes_of(log, Layout(("u",), ("y",), **settings), "a")
    [episode] = episodes_of(log, Layout(("u",), ("y",), **settings, cells=ReadOptions(time_unit="us")), "a")
    assert len(episode) == 301


@pytest.mark.parametrize(
    ("low", "turn", "label"), [(0, 360, "360"), (-180, 360, "360"), (-np.pi, 2 * np.pi, "2 pi")]
)
def test_an_angle_that_wraps_is_reported_and_a_signal_of_its_range_is_not(low, turn, label):
    rng = np.random.default_rng(0)
    angle = low + (turn * (0.97 + np.cumsum(rng.normal(0.003, 0.002, 1200)))) % turn
    steps, switch = rng.uniform(low, low + turn, 240).repeat(5), rng.choice([low, low + turn], 1200)
    log = pd.DataFrame({"steps": steps, "switch": switch, "heading": angle})
    with pytest.warns(DataWarning) as caught:
        episodes_of(log, Layout(("steps", "switch"), ("heading",)), "a")
    [said] = [str(x.message) for x in caught]
    assert f'"heading" jumps by {label} at row {np.argmin(np.diff(angle) > -turn / 2) + 1}' in said
    assert "Unwrap it" in said
